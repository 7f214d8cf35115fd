"""Read the user's own source folder. Nothing here writes to it."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ..errors import UsageError
from ..files import is_inside

# Version control, and what earlier builds by hand or by tensorsmith leave in a checkout.
_LEFT_OUT = frozenset(
    {".git", "__pycache__", ".tf_configure.bazelrc", "tensorsmith.lock", "tensorsmith.toml"}
)
_FOREIGN_FOLDER_MARKS = frozenset({"CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"})


class _Entry(NamedTuple):
    name: str  # from the top of the tree
    path: str
    status: os.stat_result
    link: str | None = None


def fingerprint(folder: Path, cache: Path) -> str:
    """A value that changes whenever a file of the tree does. It reads no file's content."""
    digest = hashlib.sha256()
    for name, _, status, link in _entries(folder, cache):
        facts = (name, link, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        digest.update(ascii(facts).encode())
    return digest.hexdigest()


def copy(folder: Path, destination: Path, cache: Path) -> str:
    """Copy the tree into an empty folder, writable and dated now; return the sha256 of names and content."""
    digest = hashlib.sha256()
    made = {""}
    for name, path, status, link in _entries(folder, cache):
        if (parent := os.path.dirname(name)) not in made:
            os.makedirs(f"{destination}/{parent}", exist_ok=True)
            made.add(parent)
        executable = bool(status.st_mode & stat.S_IXUSR)
        digest.update(ascii((name, link or (executable, status.st_size))).encode())
        if link:
            os.symlink(link, f"{destination}/{name}")
            continue
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666
        with open(path, "rb") as source, open(os.open(f"{destination}/{name}", flags, mode), "wb") as target:
            while chunk := source.read(1 << 16):
                digest.update(chunk)
                target.write(chunk)
    return digest.hexdigest()


def _entries(folder: Path, cache: Path) -> Iterator[_Entry]:
    root = os.path.realpath(folder)
    try:
        yield from _walk(root, "", (root,), str(cache))
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.", "Check --source.") from error


def _walk(folder: str, prefix: str, roots: tuple[str, ...], cache: str) -> Iterator[_Entry]:
    """Files and links. A link to somewhere else gives what it points at, so no patch can write through it."""
    entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    if folder == cache or (prefix and any(entry.name in _FOREIGN_FOLDER_MARKS for entry in entries)):
        return
    for entry in entries:
        name, path, followed = prefix + entry.name, entry.path, roots
        if entry.name in _LEFT_OUT or name.endswith(".whl"):
            continue
        if entry.is_symlink():
            path = os.path.realpath(path)
            if name.startswith("bazel-") or not os.path.exists(path):
                continue
            if is_inside(path, roots[0]):
                link = os.path.relpath(path, os.path.dirname(f"{roots[0]}/{name}"))
                yield _Entry(name, path, entry.stat(follow_symlinks=False), link)
                continue
            if any(is_inside(above, path) for above in (*roots, folder)):
                continue  # It would hold itself.
            followed = (*roots, path)
        if entry.is_dir():
            yield from _walk(path, f"{name}/", followed, cache)
        elif entry.is_file():
            yield _Entry(name, path, entry.stat())
