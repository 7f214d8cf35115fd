"""Reading a library's soname with the standard library alone, as an exported script has no pyelftools."""

from __future__ import annotations

import struct
from pathlib import Path
from typing import BinaryIO, NamedTuple

MAGIC_64_BIT_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
PT_LOAD, PT_DYNAMIC = 1, 2
DT_STRTAB, DT_SONAME = 5, 14
DYNAMIC_ENTRY = "<qQ"  # tag, value


class _Segment(NamedTuple):
    kind: int
    offset: int
    address: int
    size: int


def soname(library: Path) -> str | None:
    """The name that a 64-bit ELF library is loaded by; None for any other file, or a damaged one."""
    with library.open("rb") as file:
        if file.read(len(MAGIC_64_BIT_LITTLE_ENDIAN)) != MAGIC_64_BIT_LITTLE_ENDIAN:
            return None
        try:
            segments = _segments(file)
            tags = _dynamic_tags(file, segments)
            if DT_SONAME not in tags:
                return library.name
            file.seek(_file_offset(segments, tags[DT_STRTAB] + tags[DT_SONAME]))
            return file.read(256).split(b"\0")[0].decode(errors="replace")
        # An offset that no file can have raises OSError or ValueError.
        except (struct.error, StopIteration, KeyError, OSError, ValueError):
            return None


def _read(file: BinaryIO, offset: int, layout: str) -> tuple[int, ...]:
    file.seek(offset)
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _segments(file: BinaryIO) -> list[_Segment]:
    (table,) = _read(file, 32, "<Q")  # e_phoff
    entry_size, count = _read(file, 54, "<HH")  # e_phentsize, e_phnum
    return [_Segment(*_read(file, table + index * entry_size, "<I4xQQ8xQ")) for index in range(count)]


def _dynamic_tags(file: BinaryIO, segments: list[_Segment]) -> dict[int, int]:
    dynamic = next(segment for segment in segments if segment.kind == PT_DYNAMIC)
    offsets = range(dynamic.offset, dynamic.offset + dynamic.size, struct.calcsize(DYNAMIC_ENTRY))
    tags = {}
    for offset in offsets:
        tag, value = _read(file, offset, DYNAMIC_ENTRY)
        tags[tag] = value
    return tags


def _file_offset(segments: list[_Segment], address: int) -> int:
    """Where the file holds the byte that is loaded at `address`."""
    return next(
        segment.offset + address - segment.address
        for segment in segments
        if segment.kind == PT_LOAD and segment.address <= address < segment.address + segment.size
    )
