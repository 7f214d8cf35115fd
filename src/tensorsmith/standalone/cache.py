"""The cache: all of tensorsmith's state, in entries that are either complete or count as absent.

<root>/<kind>/<name>/                  an entry (kinds: toolchains, envs, builds, ...)
<root>/<kind>/<name>/.tensorsmith.json its marker, written last
<root>/<kind>/.<name>.partial/         an entry being made
<root>/locks/<kind>/<name>.{make,use}  held exclusively by its maker; shared by each of its users
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .errors import TensorsmithError, UsageError
from .files import FileLock, locked, remove, write_file

FORMAT = 1
MARKER = ".tensorsmith.json"
_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n# tensorsmith's cache; backups may leave it out.\n"


class CacheFolder:
    """One process's handle on the cache. Entries it uses stay safe from cleaning until `release`."""

    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        self._held: dict[tuple[str, str], FileLock] = {}
        self.used: list[tuple[str, str]] = []  # every (kind, name) that `ensure` gave out, in order

    def prepare(self) -> None:
        """Create the cache if needed, and refuse one that cannot be written or is of a newer format."""
        description = self.root / "cache.json"
        try:
            with suppress(FileExistsError):  # a file of that name is reported below
                self.root.mkdir(parents=True, exist_ok=True)
            if not self.root.is_dir():
                raise NotADirectoryError(0, "it is not a folder")
            if not os.access(self.root, os.W_OK):
                raise PermissionError(0, "it is read-only")
            found = _read_json(description).get("format")
            if not isinstance(found, int):
                if not any(self.root.iterdir()):  # backups must not skip a folder that holds other things
                    write_file(self.root / "CACHEDIR.TAG", _TAG)
                write_file(description, json.dumps({"format": FORMAT}))
        except OSError as error:
            raise UsageError(
                f"Cannot use {self.root} as the cache: {error.strerror}.",
                "Set TENSORSMITH_CACHE to a folder you can write to.",
            ) from None
        if isinstance(found, int) and found > FORMAT:
            raise UsageError(
                f"The cache in {self.root} has format {found}; this tensorsmith reads format {FORMAT}.",
                "Upgrade tensorsmith, or set TENSORSMITH_CACHE to another folder.",
            )

    def entry(self, kind: str, name: str) -> Path:
        """Where an entry is, or will be."""
        if not name or name.startswith(".") or "/" in name or "\0" in name:
            raise TensorsmithError(f"{name!r} cannot name a cache entry.", "Use a plain version or name.")
        return self.root / kind / name

    def staging(self, kind: str, name: str) -> Path:
        """Where an entry is while it is being made."""
        return self.entry(kind, name).with_name(f".{name}.partial")

    def lock_path(self, kind: str, name: str, purpose: str) -> Path:
        """The lock file for `make` (exclusive) or `use` (shared; exclusive to delete the entry)."""
        return self.root / "locks" / kind / f"{name}.{purpose}"

    def is_complete(self, kind: str, name: str) -> bool:
        """Whether an entry was made and checked."""
        return (self.entry(kind, name) / MARKER).is_file()

    def info(self, kind: str, name: str) -> dict[str, Any]:
        """What the entry's maker returned; empty for an absent entry."""
        found = _read_json(self.entry(kind, name) / MARKER).get("info")
        return found if isinstance(found, dict) else {}

    def hold(self, kind: str, name: str) -> None:
        """Mark an entry as in use by this process."""
        if (kind, name) not in self._held:
            lock = FileLock(self.lock_path(kind, name, "use"))
            lock.acquire(shared=True)
            with suppress(PermissionError):  # another user's, in a shared cache
                os.utime(lock.path)  # the time of last use
            self._held[kind, name] = lock

    def release(self) -> None:
        """Stop using every entry."""
        while self._held:
            self._held.popitem()[1].release()

    def folder(self, kind: str, name: str) -> Path:
        """An entry that starts empty and grows in place, such as a build folder or a compiler cache."""
        return self.ensure(kind, name, lambda _: None)

    def ensure(
        self,
        kind: str,
        name: str,
        make: Callable[[Path], dict[str, Any] | None],
        check: Callable[[Path], object] | None = None,
        *,
        on_wait: Callable[[], None] | None = None,
    ) -> Path:
        """Return an entry, making it first unless it is complete. One process makes it; the others wait.

        `make` fills an empty staging folder and may return JSON data for `info`; paths it writes into files
        should name `entry(kind, name)`. The folder then moves there, `check` tries it, and only then does it
        count as complete.
        """
        final = self.entry(kind, name)
        self.prepare()
        self.hold(kind, name)
        if not self.is_complete(kind, name):
            with locked(self.lock_path(kind, name, "make"), on_wait):
                if not self.is_complete(kind, name):
                    _make(self.staging(kind, name), final, make, check)
        self.used.append((kind, name))
        return final


def _make(
    staging: Path,
    final: Path,
    make: Callable[[Path], dict[str, Any] | None],
    check: Callable[[Path], object] | None,
) -> None:
    remove(staging)
    remove(final)
    staging.mkdir(parents=True)
    try:
        info = make(staging)
        staging.rename(final)
        if check:
            check(final)
        write_file(final / MARKER, json.dumps({"format": FORMAT, "info": info or {}}))
    except BaseException:
        remove(staging)
        remove(final)
        raise


def _read_json(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return data if isinstance(data, dict) else {}
