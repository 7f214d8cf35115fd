"""Write an archive's entries under one folder, and nowhere else."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .errors import TensorsmithError
from .files import GIB

CHUNK = 1 << 20


class ArchiveError(TensorsmithError):
    """An archive is damaged, too large, or holds an entry that would leave its folder."""


@dataclass(frozen=True)
class Limits:
    """The most that one archive may hold. TensorFlow's has about 30,000 entries in 0.3 GiB."""

    archive_bytes: int = 16 * GIB
    total_bytes: int = 64 * GIB
    file_bytes: int = 16 * GIB
    entries: int = 1_000_000


class ConfinedFolder:
    """A folder that takes entries by their names in an archive.

    Symbolic links are made last, so no entry is written through a link of the same archive.
    With `is_root` the folder stands for `/`, as in a package: absolute links are made relative.
    """

    def __init__(self, folder: Path, archive: str, limits: Limits, *, is_root: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._root = os.path.realpath(folder)
        self._archive = archive
        self._limits = limits
        self._is_root = is_root
        self._folders = {"": self._root}
        self._links: dict[str, str] = {}
        self._entries = 0
        self._bytes = 0

    def refuse(self, reason: str) -> ArchiveError:
        """Return the error that refuses this archive for `reason`."""
        return ArchiveError(
            f"Refusing to unpack {self._archive}: {reason}.",
            "Check where the archive came from. If you trust it, unpack it yourself.",
        )

    def count(self, name: str, size: int) -> None:
        """Hold one more entry against the limits, before any of it is read."""
        self._entries += 1
        self._bytes += size
        limits = self._limits
        if self._entries > limits.entries:
            raise self.refuse(f"it has more than {limits.entries:,} entries")
        if not 0 <= size <= limits.file_bytes:
            raise self.refuse(f"{name!r} has {size:,} bytes; the limit is {limits.file_bytes:,}")
        if self._bytes > limits.total_bytes:
            raise self.refuse(f"it unpacks to more than {limits.total_bytes:,} bytes")

    def relative(self, name: str, strip: int) -> str:
        """Return `name` without its first `strip` folders; empty if nothing is left."""
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if name.startswith("/") or ".." in parts or "\0" in name:
            raise self.refuse(f"the entry {name!r} lies outside its folder")
        return "/".join(parts[strip:])

    def add_folder(self, name: str) -> str:
        """Make the folder `name` and its parents, and return its real path."""
        if name in self._folders:
            return self._folders[name]
        known = ""
        for part in name.split("/"):
            child = f"{known}/{part}" if known else part
            if child not in self._folders:
                self._folders[child] = self._make_folder(f"{self._folders[known]}/{part}", child)
            known = child
        return self._folders[name]

    def add_file(
        self, name: str, read: Callable[[int], bytes], size: int, mode: int, mtime: float | None
    ) -> None:
        """Write `size` bytes from `read` to `name`. Of `mode`, only "executable" is kept."""
        path = self._place(name)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_CLOEXEC
        mode = 0o777 if mode & 0o111 else 0o666
        try:
            descriptor = os.open(path, flags, mode)
        except FileExistsError:
            self._vacate(path, name)
            descriptor = os.open(path, flags, mode)
        try:
            while size:
                chunk = memoryview(read(min(size, CHUNK)))
                if not chunk:
                    raise EOFError(f"{name} is cut short")
                size -= len(chunk)
                while chunk:
                    chunk = chunk[os.write(descriptor, chunk) :]
            if mtime is not None and 0 <= mtime < 1 << 33:
                os.utime(descriptor, (mtime, mtime))
        finally:
            os.close(descriptor)

    def add_hard_link(self, name: str, target: str) -> None:
        """Give the already unpacked file `target` the second name `name`."""
        if target in self._links:
            self.add_symlink(name, self._links[target])
            return
        source = os.path.realpath(f"{self._root}/{target}")
        if not self._holds(source) or not os.path.isfile(source):
            raise self.refuse(f"{name!r} is a hard link to {target!r}, which it does not hold")
        path = self._place(name)
        if path != source:
            self._vacate(path, name)
            os.link(source, path)

    def add_symlink(self, name: str, target: str) -> None:
        """Note a symbolic link, to be made by `finish`."""
        if self._is_root and target.startswith("/"):
            target = posixpath.relpath(target, "/" + posixpath.dirname(name))
        reached = posixpath.normpath(posixpath.join(posixpath.dirname(name), target))
        if not target or "\0" in target or reached.split("/")[0] in ("", ".."):
            raise self.refuse(f"the link {name!r} points outside its folder, to {target!r}")
        self._links[name] = target

    def finish(self) -> None:
        """Make the links; refuse, and remove, any that only a chain of links leads outside."""
        # All parent folders are made before any link, so that nothing is created through a link.
        places = {self._place(name, forget=False): name for name in self._links}
        try:
            for path, name in places.items():
                if os.path.isdir(path) and not os.path.islink(path):
                    if self._is_root:  # As dpkg does, a folder wins over a link.
                        continue
                    raise self.refuse(f"it has entries under the link {name!r}")
                self._vacate(path, name)
                os.symlink(self._links[name], path)
        finally:
            escaping = [path for path in places if not self._holds(os.path.realpath(path))]
            for path in escaping:
                os.unlink(path)
        if escaping:
            raise self.refuse(f"the link {places[escaping[0]]!r} leads outside its folder")

    def _holds(self, real_path: str) -> bool:
        return real_path == self._root or real_path.startswith(self._root + "/")

    def _place(self, name: str, *, forget: bool = True) -> str:
        if forget:
            self._links.pop(name, None)  # The later of two entries with one name wins.
        parent, _, leaf = name.rpartition("/")
        return f"{self.add_folder(parent)}/{leaf}"

    def _make_folder(self, path: str, name: str) -> str:
        try:
            os.mkdir(path)
        except FileExistsError:
            path = os.path.realpath(path)
            if not self._holds(path):
                raise self.refuse(f"{name!r} is a link that leads outside its folder") from None
            if not os.path.isdir(path):
                raise self.refuse(f"{name!r} is both a file and a folder") from None
        return path

    def _vacate(self, path: str, name: str) -> None:
        try:
            os.unlink(path)
        except FileNotFoundError:
            pass
        except IsADirectoryError:
            raise self.refuse(f"{name!r} is both a file and a folder") from None
