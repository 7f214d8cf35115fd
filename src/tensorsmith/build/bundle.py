"""Bundles: the cache entries that one plan needs, as one file for a machine with no network.

A bundle is a plain tar of those entries and `bundle.json`, which has the plan and every file's sha256. Only
entries that are free of paths travel; toolchains are installed again from their packages on the other side.
"""

import io
import json
import os
import shutil
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorsmith.build import pipeline
from tensorsmith.plan.model import Plan
from tensorsmith.standalone import archive, files
from tensorsmith.standalone.cache import MARKER
from tensorsmith.standalone.confined import ArchiveError
from tensorsmith.standalone.errors import StepError, UsageError
from tensorsmith.standalone.files import locked
from tensorsmith.standalone.session import Reporter
from tensorsmith.store.packages import scratch
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context

FORMAT = 1
MANIFEST = "bundle.json"
_KINDS = ("downloads", "answers", "packages")
_BAZEL_REPOSITORIES = ("bazel", "repositories")
_AGAIN = "Copy it again, or make it again with `tensorsmith cache bundle`."


@dataclass(frozen=True)
class Bundle:
    """What a bundle holds."""

    path: Path
    plan: dict[str, Any]
    entries: int

    def to_json(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        return {
            "path": str(self.path),
            "bytes": self.path.stat().st_size,
            "entries": self.entries,
            "plan": self.plan,
        }


class _Borrowing(Cache):
    """An empty cache that takes from another whatever it is asked for. So it ends up with just what was needed."""

    def __init__(self, root: Path, lender: Cache) -> None:
        super().__init__(root)
        self._lender = lender

    def is_complete(self, kind: str, name: str) -> bool:
        entry = self.entry(kind, name)
        if kind in _KINDS and not entry.exists() and self._lender.is_complete(kind, name):
            self._lender.hold(kind, name)
            shutil.copytree(self._lender.entry(kind, name), entry, copy_function=_link_or_copy)
        return super().is_complete(kind, name)


def create(plan: Plan, path: Path, cache: Cache, reporter: Reporter) -> Bundle:
    """Fetch all that a plan needs, and pack it. What was fetched also stays in `cache`."""
    with scratch(Context(cache), f"bundle-{plan.folder_name}") as folder:
        inner = _Borrowing(folder / "cache", cache)
        try:
            final = pipeline.gather(plan, pipeline.context_for(plan, inner, reporter))
            reporter.activity("Pack the bundle")
            return _pack(inner.root, final, path)
        except StepError as failure:
            kept = cache.folder("logs", "bundle") / os.path.basename(failure.log)
            files.copy_file(Path(failure.log), kept)
            failure.log = str(kept)
            raise
        finally:
            inner.release()
            for entry, names in _contents(inner.root).items():
                _adopt(inner.root, entry, names, cache)


def may_replace(path: Path) -> bool:
    """Whether a file is an earlier bundle, or empty."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(MANIFEST)) in (b"", MANIFEST.encode())


def add_to(cache: Cache, path: Path) -> Bundle:
    """Check a bundle whole, then put its entries in a cache."""
    with scratch(Context(cache), "bundle-import") as folder:
        try:
            archive.extract(path, folder)
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if manifest["format"] > FORMAT:
                raise UsageError(f"{path} is a bundle of a newer format.", "Upgrade tensorsmith.")
            plan, listed = dict(manifest["plan"]), dict(manifest["sha256"])
        except ArchiveError as error:
            raise UsageError(error.message, _AGAIN) from None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise UsageError(f"{path} is not a bundle: it has no readable {MANIFEST}.", _AGAIN) from None
        contents = _contents(folder)
        found = dict(_hashes(folder, contents))
        if wrong := sorted(name for name in {*found, *listed} if found.get(name) != listed.get(name)):
            raise UsageError(f"{path} is damaged: {wrong[0]} is missing or altered.", _AGAIN)
        for entry, names in contents.items():
            _adopt(folder, entry, names, cache)
    return Bundle(path, plan, len(contents))


def _contents(root: Path) -> dict[tuple[str, str], list[Path]]:
    """The complete entries that may travel, each with its ordinary files, the marker last."""
    entries = [entry for kind in _KINDS for entry in sorted(root.glob(f"{kind}/[!.]*"))]
    contents = {}
    for entry in (*entries, root.joinpath(*_BAZEL_REPOSITORIES)):
        if (entry / MARKER).is_file() and entry.resolve() == entry:
            inside = (path for path in entry.rglob("*") if path.is_file() and not path.is_symlink())
            names = sorted(
                (path.relative_to(entry) for path in inside), key=lambda name: (name == Path(MARKER), name)
            )
            contents[entry.parent.name, entry.name] = names
    return contents


def _hashes(root: Path, contents: dict[tuple[str, str], list[Path]]) -> Iterator[tuple[str, str]]:
    for entry, names in contents.items():
        for name in (Path(*entry, name) for name in names):
            yield str(name), files.sha256_file(root / name)


def _pack(root: Path, plan: Plan, path: Path) -> Bundle:
    contents = _contents(root)
    hashes = dict(_hashes(root, contents))
    choices = plan.choices.to_json()
    manifest = json.dumps({"format": FORMAT, "plan": choices, "sha256": hashes}, indent=1).encode()
    with files.replacing(path) as temporary, tarfile.open(temporary, "w", dereference=True) as tar:
        header = tarfile.TarInfo(MANIFEST)
        header.size = len(manifest)
        tar.addfile(header, io.BytesIO(manifest))
        for name in hashes:
            tar.add(root / name, name)
    return Bundle(path, choices, len(contents))


def _adopt(root: Path, entry: tuple[str, str], names: list[Path], cache: Cache) -> None:
    """Move an entry's files over whatever the cache has of it, one by one, so that it is never half there."""
    cache.hold(*entry)
    with locked(cache.lock_path(*entry, "make")):
        for name in names:
            target = cache.entry(*entry) / name
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(root.joinpath(*entry, name), target)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
