"""Conda and PyPI packages as files in the cache, and the pinned sets they form.

Every entry of kind `packages` is free of paths, so a copy in another cache installs with no network. An
entry is one package file, or the answer to one request: the exact files that it resolved to.
"""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tensorsmith.standalone import store
from tensorsmith.standalone.cache import MARKER
from tensorsmith.standalone.errors import UnreachableError, UsageError
from tensorsmith.standalone.files import digest, locked, remove
from tensorsmith.system.context import Context

KIND = "packages"
OFFLINE_FIX = "Run the command once without --offline, or import a bundle made for the same plan."


@dataclass(frozen=True)
class Package:
    """One file. `subdir` is a conda package's platform; `built` marks a wheel made here from its source."""

    name: str
    version: str
    file: str
    sha256: str
    subdir: str = ""
    built: bool = False

    @property
    def entry(self) -> str:
        """The name of its cache entry."""
        return f"{self.file}-{self.sha256[:8]}"

    def to_json(self) -> dict[str, Any]:
        """The form that lock files hold."""
        return {key: value for key, value in asdict(self).items() if value}


def parse(rows: Any, request: str) -> list[Package]:
    """Read a list of packages, which may come from a lock file that someone edited."""
    try:
        packages = [Package(**row) for row in rows]
        words = [word for p in packages for word in (p.name, p.version, p.file, p.subdir or "none")]
        sound = all(re.fullmatch(r"\w[\w.+!-]*", word) for word in words) and all(
            re.fullmatch("[0-9a-f]{64}", package.sha256) for package in packages
        )
    except TypeError:
        sound = False
    if not sound:
        raise UsageError(
            f"The recorded packages for '{request}' are damaged.",
            "Use the lock file as it was written, or build without --lock.",
        )
    return packages


def pinned(
    ctx: Context, request: str, solve: Callable[[], Sequence[Package]], *, solves_offline: bool = False
) -> list[Package]:
    """The packages for a request: the lock file's, else those it resolved to before, else `solve`'s."""

    def make(_: Path) -> dict[str, Any]:
        if ctx.offline and not solves_offline:
            raise UnreachableError(f"Offline, and the cache has no packages for '{request}'.", OFFLINE_FIX)
        return {"request": request, "packages": [package.to_json() for package in solve()]}

    rows = ctx.recorded("packages", request)
    if rows is None:
        ctx.cache.prepare()
        name = f"request-{digest(request)}"
        with locked(ctx.cache.lock_path(KIND, name, "make")):
            if ctx.cache.info(KIND, name).get("request") != request:  # damaged
                remove(ctx.cache.entry(KIND, name) / MARKER)
        ctx.cache.ensure(KIND, name, make)
        rows = ctx.cache.info(KIND, name)["packages"]
    packages = parse(rows, request)
    ctx.record("packages", request, [package.to_json() for package in packages])
    ctx.cache.used.extend((KIND, p.entry) for p in packages if ctx.cache.is_complete(KIND, p.entry))
    return packages


def location(ctx: Context, package: Package) -> Path:
    """Where a package's file is, or will be."""
    return ctx.cache.entry(KIND, package.entry) / package.file


def missing(ctx: Context, packages: Sequence[Package]) -> list[Package]:
    """Those that are absent or corrupt, and so need fetching. Offline, that is an error naming them all."""
    absent = [each for each in packages if not store.cached(ctx, each.entry, each.file, each.sha256, KIND)]
    if absent and ctx.offline:
        raise store.OfflineError([package.file for package in absent])
    return absent


def keep(ctx: Context, package: Package, file: Path) -> None:
    """Move a fetched file into the cache, if it is the one that was pinned."""

    def move(folder: Path) -> Path:
        return Path(shutil.move(file, folder / package.file))

    store.stored(ctx, package.entry, package.file, move, package.sha256, KIND)


@contextmanager
def scratch(ctx: Context, name: str) -> Iterator[Path]:
    """An empty folder on the cache's disk, for one process at a time. The next use clears a killed one's."""
    ctx.cache.prepare()
    ctx.cache.hold(KIND, name)
    folder = ctx.cache.staging(KIND, name)
    with locked(ctx.cache.lock_path(KIND, name, "make")):
        remove(folder)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            remove(folder)
