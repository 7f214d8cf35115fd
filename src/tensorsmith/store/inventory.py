"""What the cache holds, and freeing it.

Only what tensorsmith made counts: a folder with its marker, or one that its lock files show it began.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from tensorsmith.standalone.cache import MARKER
from tensorsmith.standalone.errors import UsageError, did_you_mean
from tensorsmith.standalone.files import FileLock, remove
from tensorsmith.store import modules
from tensorsmith.system.cache import Cache

KINDS = {
    "builds": "source trees, objects and logs",
    "toolchains": "compilers, Bazel, CUDA, Python",
    "compiler-builds": "unfinished builds of GCC",
    "envs": "Python environments",
    "ccache": "compiled objects",
    "bazel": "Bazel's downloads and results",
    "downloads": "sources and Debian packages",
    "packages": "conda and PyPI packages",
    "answers": "versions that servers named",
    "indexes": "conda-forge's package lists",
    "apt": "Debian's package lists",
    "logs": "logs of the toolchain command",
}
_BOOKKEEPING = ("locks", "cache.json", "CACHEDIR.TAG", modules.MODULES, modules.SCRIPTS)
_UNFINISHED = re.compile(r"\.(.+?)\.(?:partial|download(?:\.part(?:\.etag)?)?)")
_LOCKS = ("use", "make", "run")


@dataclass(frozen=True)
class Entry:
    """One thing in the cache. `paths` are its folder, last, and whatever belongs to it elsewhere."""

    kind: str
    name: str
    paths: tuple[Path, ...]

    @property
    def label(self) -> str:
        """Such as `toolchains/gcc-11.4.0-5884f2cde2`."""
        return f"{self.kind}/{self.name}"

    def size(self) -> int:
        """Bytes on disk, each hard-linked file counted once."""
        sizes = {(s.st_dev, s.st_ino): s.st_blocks * 512 for path in self.paths for s in _statuses(path)}
        return sum(sizes.values())


def survey(cache: Cache) -> tuple[list[Entry], list[Path]]:
    """The cache's entries, and the paths in it that tensorsmith did not make."""
    entries, foreign = [], []
    for folder in _children(cache.root):
        if folder.name in _BOOKKEEPING:
            continue
        if not (folder.is_dir() and (folder.name in KINDS or (cache.root / "locks" / folder.name).is_dir())):
            foreign.append(folder)
            continue
        owned: dict[str, list[Path]] = {}
        for path in _children(folder):
            if name := _owner(cache, path):
                owned.setdefault(name, []).append(path)
            else:
                foreign.append(path)
        for name, paths in sorted(owned.items()):
            entries.append(Entry(folder.name, name, (*_moved_output(folder / name), *paths)))
    return entries, foreign


def select(entries: Sequence[Entry], patterns: Sequence[str]) -> list[Entry]:
    """Those named by kind, name or `kind/name`, with shell wildcards; all of them when nothing is named."""
    chosen = set() if patterns else set(entries)
    for pattern in (pattern.rstrip("/") for pattern in patterns):
        found = {e for e in entries if any(fnmatchcase(text, pattern) for text in (e.kind, e.name, e.label))}
        if not found and pattern not in KINDS:
            raise UsageError(
                f"Nothing in the cache is called '{pattern}'.",
                f"{did_you_mean(pattern, KINDS)} `tensorsmith cache list` shows the names.",
            )
        chosen |= found
    return [entry for entry in entries if entry in chosen]


def last_used(cache: Cache, entry: Entry) -> float:
    """When a command last made or used it, in seconds since 1970."""
    times = [0.0]
    for path in (*entry.paths, cache.lock_path(entry.kind, entry.name, "use")):
        with suppress(OSError):
            times.append(path.lstat().st_mtime)
    return max(times)


def in_use(cache: Cache, entry: Entry) -> bool:
    """Whether a running command holds it."""
    try:
        with _claimed(cache, entry) as free:
            return not free
    except OSError:  # a read-only cache can still be listed
        return False


def delete(cache: Cache, entry: Entry) -> bool:
    """Remove an entry unless it is in use; say whether it went. Stopped part-way, it counts as absent."""
    with _claimed(cache, entry) as free:
        if free:
            (cache.entry(entry.kind, entry.name) / MARKER).unlink(missing_ok=True)
            for path in entry.paths:
                remove(path)
        return free


@contextmanager
def _claimed(cache: Cache, entry: Entry) -> Iterator[bool]:
    """Hold all of an entry's locks if nobody has any. A killed build's last child keeps the later ones."""
    with ExitStack() as stack:
        for purpose in _LOCKS:
            lock = FileLock(cache.lock_path(entry.kind, entry.name, purpose))
            if purpose != "use" and not lock.path.exists():
                continue
            if not lock.try_acquire():
                yield False
                return
            stack.callback(lock.release)
        yield True


def _owner(cache: Cache, path: Path) -> str | None:
    """The name of the entry that a path belongs to."""
    unfinished = _UNFINISHED.fullmatch(path.name)
    name = unfinished[1] if unfinished else path.name
    if path.is_symlink() or name.startswith(".") or not (unfinished or path.is_dir()):
        return None
    begun = os.path.exists(cache.lock_path(path.parent.name, name, "make"))
    return name if begun or os.path.isfile(path / MARKER) else None


def _moved_output(folder: Path) -> list[Path]:
    """The scratch folder that a build's Bazel output was moved to, which is named after the link to it."""
    link = folder / "bazel"
    if not link.is_symlink():
        return []
    target = link.readlink()
    expected = f"tensorsmith-{os.getuid()}", hashlib.sha256(bytes(link)).hexdigest()[:16]
    return [target] if (target.parent.name, target.name) == expected else []


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except FileNotFoundError:
        return []


def _statuses(top: Path) -> Iterator[os.stat_result]:
    """Of a path and all below it. Files may vanish meanwhile, as builds run."""
    with suppress(OSError):
        yield top.lstat()
    for parent, folders, files in os.walk(top):
        for name in (*folders, *files):
            with suppress(OSError):
                yield os.lstat(os.path.join(parent, name))
