"""Files: changes that leave either the old state or the new one, fingerprints, and advisory locks."""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import shutil
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import UsageError

GIB = 1 << 30
_exclusive: set[int] = set()
_registry = threading.Lock()


def sha256_file(path: Path) -> str:
    """A file's SHA-256, in hex."""
    total = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            total.update(chunk)
    return total.hexdigest()


def digest(*values: object, length: int = 10, sort_keys: bool = True) -> str:
    """A fingerprint of JSON data. Cache entries are named by it, so its output must never change."""
    return hashlib.sha256(json.dumps(values, sort_keys=sort_keys).encode()).hexdigest()[:length]


def is_inside(path: Path | str, folder: Path | str) -> bool:
    """Whether a path is a folder or lies below it. Links are not resolved."""
    return Path(folder) in (Path(path), *Path(path).parents)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary path that takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name[:100]}.{os.getpid()}-{threading.get_native_id()}.part")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes, *, executable: bool = False) -> None:
    """Write a file atomically. One that already has this content keeps its modification time."""
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    unchanged = path.is_file() and not path.is_symlink() and path.read_bytes() == data
    if unchanged and (not executable or os.access(path, os.X_OK)):
        return
    with replacing(path) as temporary:
        temporary.write_bytes(data)
        if executable:
            temporary.chmod(0o755)


def copy_file(source: Path, destination: Path) -> None:
    """Copy a file atomically."""
    with replacing(destination) as temporary:
        shutil.copyfile(source, temporary)


def remove(path: Path) -> None:
    """Delete a file, link or folder if it exists, read-only folders included. Links are not followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        path.chmod(stat.S_IRWXU)
        for parent, folders, _ in os.walk(path):
            for folder in (Path(parent, name) for name in folders):
                if not folder.is_symlink():
                    folder.chmod(stat.S_IRWXU)
        shutil.rmtree(path)


def nearest_existing(path: Path) -> Path:
    """`path`, or the closest of its parents that exists."""
    path = path.absolute()
    return next(candidate for candidate in (path, *path.parents) if os.path.exists(candidate))


def users_file_hash(path: str) -> str:
    """The SHA-256 of a file that the user named."""
    if not Path(path).is_file():
        raise UsageError(f"There is no file at {path}.", "Check the path.")
    return sha256_file(Path(path))


class FileLock:
    """A lock on a file of its own. The file stays: removing it would let two holders in."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor: int | None = None

    def try_acquire(self, *, shared: bool = False) -> bool:
        """Take the lock if nobody is in the way."""
        return self._lock(shared, fcntl.LOCK_NB)

    def acquire(self, *, shared: bool = False, on_wait: Callable[[], None] | None = None) -> None:
        """Take the lock, calling `on_wait` first if that means waiting."""
        if not self.try_acquire(shared=shared):
            if on_wait:
                on_wait()
            self._lock(shared, 0)

    def release(self) -> None:
        """Let go; harmless when the lock is not held."""
        if self._descriptor is not None:
            with _registry:
                _exclusive.discard(self._descriptor)
                os.close(self._descriptor)
            self._descriptor = None

    def _lock(self, shared: bool, flags: int) -> bool:
        self.release()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | flags)
        except BaseException as error:
            self.release()
            if isinstance(error, BlockingIOError):
                return False
            raise
        if not shared:
            with _registry:
                _exclusive.add(self._descriptor)
        return True


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
    """Hold an exclusive lock for the length of a `with` block."""
    lock = FileLock(path)
    lock.acquire(on_wait=on_wait)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def exclusive_descriptors() -> Iterator[tuple[int, ...]]:
    """The descriptors of the exclusive locks now held, for a child that must keep them alive."""
    with _registry:
        yield tuple(_exclusive)
