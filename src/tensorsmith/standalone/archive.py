"""Unpack tar, zip and Debian archives, within limits and never outside the given folder."""

from __future__ import annotations

import errno
import io
import stat
import sys
import tarfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, Any, cast

from .confined import CHUNK, ArchiveError, ConfinedFolder, Limits
from .errors import TensorsmithError, UsageError, from_os_error

LIMITS = Limits()
_DEB = b"!<arch>\n"
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
COMPRESSIONS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ\0": "lzma",
    b"\x28\xb5\x2f\xfd": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}
_LONGEST_LINK = 4096


@dataclass(frozen=True)
class _Options:
    strip: int
    keep: Callable[[str], bool] | None
    keep_times: bool

    def name(self, folder: ConfinedFolder, entry: str) -> str:
        """Return where `entry` goes; empty if it is left out."""
        name = folder.relative(entry, self.strip)
        return name if name and (self.keep is None or self.keep(name)) else ""


def is_archive(path: Path) -> bool:
    """Tell from a file's first bytes whether `extract` knows its format."""
    with path.open("rb") as stream:
        head = stream.read(512)
    return head.startswith((_DEB, *_ZIP, *COMPRESSIONS)) or head[257:262] == b"ustar"


def extract(
    archive: Path,
    destination: Path,
    *,
    strip: int = 0,
    keep: Callable[[str], bool] | None = None,
    keep_times: bool = True,
    limits: Limits = LIMITS,
) -> None:
    """Unpack `archive` over whatever `destination` holds. The format is told from the content.

    `strip` drops leading folders, and `keep` chooses entries by what is left of their names.
    Without `keep_times` files are dated now. A .deb gives its data, with absolute links made
    relative. After a failure `destination` is half filled: unpack into a temporary folder.
    """
    if not archive.is_file():
        raise UsageError(f"There is no archive at {archive}.", "Check the path.")
    options = _Options(strip, keep, keep_times)
    with _explained(archive, destination), archive.open("rb") as stream:
        head = stream.peek(8)
        is_deb = head.startswith(_DEB)
        folder = ConfinedFolder(destination, str(archive), limits, is_root=is_deb)
        if archive.stat().st_size > limits.archive_bytes:
            raise folder.refuse(f"it is larger than {limits.archive_bytes:,} bytes")
        if head.startswith(_ZIP):
            _extract_zip(stream, folder, options)
        else:
            _extract_tar(_deb_data(stream) if is_deb else stream, folder, options)
        folder.finish()


@contextmanager
def _explained(archive: Path, destination: Path) -> Iterator[None]:
    """Tell a fault of the disk from a fault of the archive."""
    try:
        yield
    except TensorsmithError:
        raise
    except Exception as error:  # Each decoder has exception types of its own.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            error.filename = error.filename or str(destination)
            raise from_os_error(error) from error
        raise ArchiveError(
            f"{archive} is damaged, or is not a tar, zip or .deb archive: {error}",
            "Get the file again.",
        ) from error


class _Member(io.RawIOBase):
    """The next `size` bytes of a stream."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream = stream
        self._left = size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(min(len(buffer), self._left))
        self._left -= len(data)
        buffer[: len(data)] = data
        return len(data)


class _Forward:
    """As much of a file as `tarfile` needs to read it once; faster than its own stream mode."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._position = 0
        self.last = b""

    def tell(self) -> int:
        return self._position

    def read(self, size: int) -> bytes:
        if not 0 <= size <= CHUNK:  # tarfile reads extended headers whole.
            raise ValueError(f"a header claims {size:,} bytes")
        self.last = self._stream.read(size)
        self._position += len(self.last)
        return self.last

    def seek(self, position: int) -> None:
        if position < self._position:
            raise ValueError("entries overlap")
        while self._position < position and self.read(min(position - self._position, CHUNK)):
            pass


def _deb_data(stream: IO[bytes]) -> "io.BufferedReader[Any]":
    """Return the data.tar member of a Debian package."""
    stream.seek(len(_DEB))
    while len(header := stream.read(60)) == 60 and header[48:58].strip().isdigit():
        size = int(header[48:58])
        if header.startswith(b"data.tar"):
            return io.BufferedReader(_Member(stream, size), CHUNK)
        stream.seek(size + size % 2, io.SEEK_CUR)
    raise ValueError("the package has no data.tar")


def _decompressed(stream: "io.BufferedReader[Any]") -> IO[bytes]:
    head = stream.peek(512)
    for magic, module in COMPRESSIONS.items():
        if head.startswith(magic) and head[257:262] != b"ustar":
            try:
                return io.BufferedReader(import_module(module).open(stream, "rb"), CHUNK)
            except ModuleNotFoundError:  # backports.zstd has no wheel for 32-bit Arm
                raise TensorsmithError(
                    f"Unpacking {getattr(stream, 'name', 'this package')} needs the module {module}, which "
                    f"{sys.executable} lacks.",
                    "Install it, run tensorsmith with another Python (3.14 has zstd built in), "
                    "or give the archive in another format.",
                ) from None
    return stream


def _extract_tar(stream: "io.BufferedReader[Any]", folder: ConfinedFolder, options: _Options) -> None:
    data = _Forward(_decompressed(stream))
    with tarfile.TarFile(fileobj=cast("IO[bytes]", data)) as tar:
        while entry := tar.next():
            folder.count(entry.name, entry.size)
            if not (name := options.name(folder, entry.name)):
                continue
            if entry.isdir():
                folder.add_folder(name)
            elif entry.issym():
                folder.add_symlink(name, entry.linkname)
            elif entry.islnk():
                target = folder.relative(entry.linkname, options.strip)
                if options.name(folder, entry.linkname) or not target:
                    folder.add_hard_link(name, target)
            elif entry.isreg() and not entry.issparse():
                mtime = entry.mtime if options.keep_times else None
                folder.add_file(name, data.read, entry.size, entry.mode, mtime)
            else:
                raise folder.refuse(f"{entry.name!r} is a device, a pipe or a sparse file")
    # tarfile takes a missing or broken header for the end of the archive.
    if data.last != bytes(512):
        raise EOFError("it ends without an end marker")
    # A compressed stream's checksum is compared only at its end. Padding is much shorter than this.
    data.seek(data.tell() + 16 * CHUNK)


def _extract_zip(stream: IO[bytes], folder: ConfinedFolder, options: _Options) -> None:
    with zipfile.ZipFile(stream) as archive:
        for entry in archive.infolist():
            folder.count(entry.filename, entry.file_size)
        for entry in archive.infolist():
            if not (name := options.name(folder, entry.filename)):
                continue
            if entry.is_dir():
                folder.add_folder(name)
                continue
            mode = entry.external_attr >> 16
            mtime = time.mktime((*entry.date_time, 0, 0, -1)) if options.keep_times else None
            with archive.open(entry) as member:
                if stat.S_ISLNK(mode):
                    folder.add_symlink(name, member.read(_LONGEST_LINK).decode())
                else:
                    folder.add_file(name, member.read, entry.file_size, mode, mtime)
