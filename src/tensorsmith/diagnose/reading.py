"""Turn a log as people have it into blocks of plain UTF-8, in constant memory."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import webencodings

from tensorsmith.diagnose.context import Ends
from tensorsmith.diagnose.search import Needles
from tensorsmith.standalone.errors import UsageError

BLOCK = 1 << 20
_SNIFF = 4096
_KEPT = 1 << 15  # bytes at each end of a log in which versions are looked for
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    b"BZh": bz2.open,
}
_ARCHIVES = {b"PK\x03\x04": "a zip archive", b"\x28\xb5\x2f\xfd": "compressed with zstd"}
_ESCAPE = re.compile(rb"\x1b(?:\[[0-9;?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,500}(?:\x07|\x1b\\)?|\([A-B0-2])")
_PASTED_ESCAPE = re.compile(rb"\[[0-9;]{0,20}m|\[K")  # the escape character itself was lost or spelled out
_RESETS = Needles([b"[0m", b"[m[K", b"[m^[", b"[m\\", "[m\u241b".encode(), "[m\ufffd".encode()])
_SPELLED_ESCAPES = (b"^[[", b"\\x1b[", b"\\033[", b"\\u001b[", "\u241b[".encode(), "\ufffd[".encode())


def blocks(stream: BinaryIO) -> Iterator[bytes]:
    """The log's text without colour codes, in blocks that end at a line's end where one is near."""
    pending, old_mac = b"", None
    for chunk in _as_utf8(_decompressed(stream)):
        data = pending + chunk
        if old_mac is None:
            old_mac = b"\n" not in data.rstrip(b"\n") and b"\r" in data
        cut = data.rfind(b"\n", max(len(data) - _SNIFF, 0)) + 1 or max(len(data) - 64, 0)
        while (
            0 < cut < len(data)
            and b"\x1b" in data[max(cut - 48, 0) : cut]
            and data[cut - 1] != 10
            and len(data) - cut < _SNIFF
        ):
            cut = data.rfind(b"\x1b", 0, cut)  # do not split a colour code
        pending = data[cut:]
        yield _plain(data[:cut], old_mac)
    yield _plain(pending, bool(old_mac))


class EndKeeper:
    """Passes blocks on, and keeps the start and the end of the log."""

    def __init__(self, source: Iterator[bytes]) -> None:
        self._source, self._head, self._tail = source, b"", b""

    def __iter__(self) -> Iterator[bytes]:
        for block in self._source:
            self._head += block[: _KEPT - len(self._head)]
            self._tail = (self._tail + block[-_KEPT:])[-_KEPT:]
            yield block

    @property
    def ends(self) -> Ends:
        """The start and the end of what has been read."""
        return Ends(self._head.decode(errors="replace"), self._tail.decode(errors="replace"))


class _Rewound(io.RawIOBase):
    """A stream with the bytes already taken from it put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._rest = head, rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data, self._head = self._head[: len(buffer)], self._head[len(buffer) :]
        data = data or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _decompressed(stream: BinaryIO) -> Iterator[bytes]:
    head = stream.read(BLOCK)
    for magic, what in _ARCHIVES.items():
        if head.startswith(magic):
            raise UsageError(f"That is {what}, not a log.", "Unpack it, and give the log inside.")
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), None)
    if opener is None:
        while head:
            yield head
            head = stream.read(BLOCK)
        return
    gathered, total = bytearray(), 0
    with opener(io.BufferedReader(_Rewound(head, stream))) as inner:
        try:
            while piece := inner.read1(BLOCK):
                gathered += piece
                total += len(piece)
                if len(gathered) >= BLOCK:
                    yield bytes(gathered)
                    gathered.clear()
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if not total:  # a log that was cut short is read as far as it goes
                raise UsageError(f"The compressed log is damaged: {error}", "Get a fresh copy.") from None
    yield bytes(gathered)


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A log is UTF-8, unless a byte-order mark says otherwise."""
    return (text.encode() for text in webencodings.iter_decode(chunks, "utf-8")[0])


def _plain(data: bytes, old_mac: bool) -> bytes:
    if b"\x1b" in data:
        data = _ESCAPE.sub(b"", data)
    elif _RESETS.find(data):
        for spelled in _SPELLED_ESCAPES:
            data = data.replace(spelled, b"[")
        data = _PASTED_ESCAPE.sub(b"", data)
    return data.replace(b"\r", b"\n") if old_mac and b"\n" not in data.rstrip(b"\n") else data
