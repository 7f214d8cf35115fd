"""Just enough of the FlatBuffer format to write a model: tables, vectors, strings and scalars."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import numpy as np

_VECTOR_ALIGNMENT = 16


class Scalar(NamedTuple):
    """A number stored inside its table, with its ``struct`` code."""

    code: str
    value: float


class Table:
    """Fields in the schema's order; ``None`` leaves one out.

    A field is a Scalar, an int (32 bits), a str, a NumPy array, a Table or a list of Tables.
    """

    def __init__(self, *fields: Any) -> None:
        self.fields = [Scalar("i", each) if isinstance(each, int) else each for each in fields]


def byte(value: int) -> Scalar:
    """A one-byte field: a flag or a small enumeration."""
    return Scalar("b", value)


def serialize(root: Table, identifier: bytes) -> bytes:
    """The file whose root is ``root``. Children follow their parents, as offsets are unsigned."""
    out = bytearray(4) + identifier
    _point(out, 0, root)
    return bytes(out) + bytes(_VECTOR_ALIGNMENT)  # kernels may read a little past the last weights


def _align(out: bytearray, alignment: int, ahead: int = 0) -> int:
    out.extend(bytes(-(len(out) + ahead) % alignment))
    return len(out)


def _point(out: bytearray, slot: int, value: Any) -> None:
    """Append ``value`` and store its offset in the four bytes at ``slot``."""
    start = _table(out, value) if isinstance(value, Table) else _vector(out, value)
    struct.pack_into("<I", out, slot, start - slot)


def _vector(out: bytearray, value: Any) -> int:
    start = _align(out, _VECTOR_ALIGNMENT, ahead=4)
    if isinstance(value, str):
        text = value.encode()
        out.extend(struct.pack("<I", len(text)) + text + b"\0")
    elif isinstance(value, np.ndarray):
        out.extend(struct.pack("<I", value.size) + value.tobytes())
    else:
        out.extend(struct.pack("<I", len(value)) + bytes(4 * len(value)))
        for index, item in enumerate(value):
            _point(out, start + 4 + 4 * index, item)
    return start


def _table(out: bytearray, table: Table) -> int:
    """Append a vtable and its table, in which every field has a four-byte slot."""
    count = len(table.fields)
    slots = [0 if field is None else 4 + 4 * index for index, field in enumerate(table.fields)]
    vtable = _align(out, 2)
    out.extend(struct.pack(f"<{count + 2}H", 4 + 2 * count, 4 + 4 * count, *slots))
    start = _align(out, 4)
    out.extend(struct.pack("<i", start - vtable) + bytes(4 * count))
    for slot, field in zip(slots, table.fields):
        if isinstance(field, Scalar):
            struct.pack_into("<" + field.code, out, start + slot, field.value)
        elif field is not None:
            _point(out, start + slot, field)
    return start
