"""Make a tree again so that a build tool sees exactly the files whose content changed.

A file that comes out the same keeps its modification time, and any other is dated now. Dates inside an
archive are never used: one older than the objects built from the last tree would hide a change. For the
same reason, the times of replaced files are remembered for one run only.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Dict, Tuple

from . import archive, files
from .errors import TensorsmithError
from .session import Session

_Earlier = Dict[Path, Tuple[str, int]]


@contextmanager
def remaking(ctx: Session, tree: Path) -> Iterator[Path]:
    """Give an empty folder to fill; if the block ends well, `tree` is made to equal it."""
    staged = tree.with_name(f".{tree.name}.new")
    files.remove(staged)
    staged.mkdir(parents=True)
    try:
        yield staged
        if tree.is_dir() and not tree.is_symlink():
            earlier = ctx.replaced_files
            for path in [path for path in earlier if files.is_inside(path, tree)]:
                del earlier[path]
            _merge(str(staged), str(tree), earlier)
        else:
            files.remove(tree)
            staged.rename(tree)
    finally:
        files.remove(staged)


def restore_times(ctx: Session) -> None:
    """After a patch or edit: files that are again what they were before `remaking` get their time back."""
    for path, (sha256, mtime) in ctx.replaced_files.items():
        if path.is_file() and files.sha256_file(path) == sha256:
            os.utime(path, ns=(mtime, mtime))


def unpack(source: Path, folder: Path) -> None:
    """Unpack into an empty folder. One folder that holds it all is dropped."""
    archive.extract(source, folder, keep_times=False)
    inside = list(folder.iterdir())
    if not inside:
        raise TensorsmithError(f"{source} holds no files.", "Check that it is the right archive.")
    if len(inside) == 1 and inside[0].is_dir() and not inside[0].is_symlink():
        outer = folder.with_name(f"{folder.name}.outer")
        files.remove(outer)
        folder.rename(outer)
        (outer / inside[0].name).rename(folder)
        outer.rmdir()


def _merge(staged: str, tree: str, earlier: _Earlier) -> None:
    old = {entry.name: entry for entry in os.scandir(tree)}
    for new in list(os.scandir(staged)):
        present = old.pop(new.name, None)
        if present and new.is_dir(follow_symlinks=False) and present.is_dir(follow_symlinks=False):
            _merge(new.path, present.path, earlier)
        elif not (present and _same(new, present)):
            if present:
                _discard(Path(present.path), earlier)
            os.rename(new.path, os.path.join(tree, new.name))
    for entry in old.values():
        _discard(Path(entry.path), earlier)


def _same(new: os.DirEntry[str], old: os.DirEntry[str]) -> bool:
    ours, theirs = new.stat(follow_symlinks=False), old.stat(follow_symlinks=False)
    if (ours.st_mode, ours.st_size) != (theirs.st_mode, theirs.st_size):
        return False
    if stat.S_ISLNK(ours.st_mode):
        return os.readlink(new) == os.readlink(old)
    with open(new, "rb", buffering=0) as first, open(old, "rb", buffering=0) as second:
        while chunk := first.read(1 << 16):
            if chunk != second.read(1 << 16):
                return False
    return True


def _discard(path: Path, earlier: _Earlier) -> None:
    for file in path.rglob("*") if path.is_dir() and not path.is_symlink() else [path]:
        if file.is_file() and not file.is_symlink():
            earlier[file] = files.sha256_file(file), file.stat().st_mtime_ns
    files.remove(path)
