"""Find the operators and types that a frozen graph or a SavedModel uses.

The protocol buffers are read directly, without TensorFlow. The field numbers below are those of
tensorflow/core/framework/*.proto.
"""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# The values of the enum DataType, from 1. A reference type is 100 higher.
TYPES = (
    *("float", "double", "int32", "uint8", "int16", "int8", "string", "complex64", "int64", "bool", "qint8"),
    *("quint8", "qint32", "bfloat16", "qint16", "quint16", "uint16", "complex128", "half", "resource"),
    *("variant", "uint32", "uint64", "float8_e5m2", "float8_e4m3fn"),
)
REFERENCE_OFFSET = 100

SAVED_MODEL_META_GRAPH, META_GRAPH_GRAPH = 2, 2
GRAPH_NODE, GRAPH_LIBRARY, LIBRARY_FUNCTION = 1, 2, 1
FUNCTION_SIGNATURE, FUNCTION_NODE, NAME = 1, 3, 1
NODE_OPERATOR, NODE_ATTRIBUTE, MAP_VALUE = 2, 5, 2
ATTRIBUTE_LIST, ATTRIBUTE_TYPE, ATTRIBUTE_PLACEHOLDER, ATTRIBUTE_FUNCTION = 1, 6, 9, 10
LIST_TYPE, LIST_FUNCTION = 6, 9
VARINT, FIXED_64, BYTES, FIXED_32 = 0, 1, 2, 5

# How files that users may mistake for a graph begin, and what to do with them.
OTHER_FORMATS = (
    (rb"(?s)....TFL3", "it is a TensorFlow Lite model. Build libtensorflowlite for it"),
    (rb"\x89HDF|PK\x03\x04", "it is a Keras file or an archive. Export it as a SavedModel, or unpack it"),
    (rb"version https://git-lfs", "it is a Git LFS pointer. Run `git lfs pull`"),
    (
        rb"(\xef\xbb\xbf)?\s*(#.*\s*)*(node|library|versions|meta_graphs|saved_model_schema_version) ?[:{]",
        "it is in the text format, which the C API does not import. Save it with as_text=False",
    ),
)


class ModelError(Exception):
    """A model cannot be used. The message says why."""


class Node(NamedTuple):
    """What matters of a node. `generic` is set if it takes a type from the caller of its function."""

    operator: str
    types: set[str]
    functions: set[str]
    generic: bool


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """The number that starts at `at`, and where it ends."""
    number = 0
    for count, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    raise ValueError("a number is cut short")


def _fields(message: memoryview, wanted: int) -> Iterator[memoryview]:
    """The bytes of each occurrence of one field."""
    at = 0
    while at < len(message):
        key, start = _varint(message, at)
        number, kind = divmod(key, 8)
        if kind == VARINT:
            at = _varint(message, start)[1]
        elif kind == BYTES:
            size, start = _varint(message, start)
            at = start + size
        elif kind in (FIXED_32, FIXED_64):
            at = start + (4 if kind == FIXED_32 else 8)
        else:
            raise ValueError("a field has an unknown encoding")
        if at > len(message) or number == 0:
            raise ValueError("a field is cut short")
        if number == wanted:
            yield message[start:at]


def _nested(message: memoryview, *path: int) -> Iterator[memoryview]:
    """The fields at the end of a path of field numbers."""
    for field in _fields(message, path[0]):
        yield from _nested(field, *path[1:]) if path[1:] else [field]


def _texts(message: memoryview, *path: int) -> list[str]:
    """The strings at the end of a path."""
    return [str(field, "utf-8") for field in _nested(message, *path)]


def _type_names(numbers: memoryview) -> Iterator[str]:
    """The types in one field, which may hold several."""
    at = 0
    while at < len(numbers):
        number, at = _varint(numbers, at)
        number %= REFERENCE_OFFSET
        if number > len(TYPES):
            raise ModelError(f"it has a data type (number {number}) that is newer than this release")
        if number:
            yield TYPES[number - 1]


def _read_node(node: memoryview) -> Node:
    """Read a NodeDef."""
    operator = "".join(_texts(node, NODE_OPERATOR))
    if not re.fullmatch(r"[\w>./-]+", operator):
        raise ValueError("a node has no operator")
    types: set[str] = set()
    functions: set[str] = set()
    generic = False
    for value in _nested(node, NODE_ATTRIBUTE, MAP_VALUE):
        for numbers in (*_fields(value, ATTRIBUTE_TYPE), *_nested(value, ATTRIBUTE_LIST, LIST_TYPE)):
            types.update(_type_names(numbers))
        functions.update(
            _texts(value, ATTRIBUTE_FUNCTION, NAME), _texts(value, ATTRIBUTE_LIST, LIST_FUNCTION, NAME)
        )
        generic = generic or bool(_texts(value, ATTRIBUTE_PLACEHOLDER))
    return Node(operator, types, functions - {""}, generic)


def _graph_nodes(graph: memoryview) -> Iterator[Node]:
    """A graph's nodes and those of the functions that it can call. A SavedModel holds many that it cannot.

    A node that calls a function by name has types, but no operator.
    """
    library = {
        "".join(_texts(function, FUNCTION_SIGNATURE, NAME)): function
        for function in _nested(graph, GRAPH_LIBRARY, LIBRARY_FUNCTION)
    }
    waiting = list(_fields(graph, GRAPH_NODE))
    called: set[str] = set()
    while waiting:
        node = _read_node(waiting.pop())
        for name in ({node.operator, *node.functions} & library.keys()) - called:
            called.add(name)
            waiting += _fields(library[name], FUNCTION_NODE)
        yield node._replace(operator="") if node.operator in library else node


def _file_nodes(data: memoryview) -> list[Node]:
    """The nodes in a GraphDef or a SavedModel. Only the latter starts with a number, its schema version."""
    for start, advice in OTHER_FORMATS:
        if re.match(start, bytes(data[:4096])):
            raise ModelError(advice)
    is_saved_model = data[0] == 1 << 3 | VARINT
    try:
        graphs = _nested(data, SAVED_MODEL_META_GRAPH, META_GRAPH_GRAPH) if is_saved_model else [data]
        nodes = [node for graph in graphs for node in _graph_nodes(graph)]
    except ValueError:
        nodes = []
    if not nodes:
        raise ModelError("it is not a frozen graph or a SavedModel, or it is damaged")
    return nodes


def model_operators(model: Path) -> dict[str, set[str]]:
    """Each operator of a model, with the types that its nodes name. Raises ModelError or OSError."""
    file = model / "saved_model.pb" if model.is_dir() else model
    if not file.is_file():
        raise ModelError("that folder has no saved_model.pb" if model.is_dir() else "there is no such file")
    if not file.stat().st_size:
        raise ModelError("it is empty")
    with file.open("rb") as stream:  # mapped, because a frozen graph holds its weights
        nodes = _file_nodes(memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)))
    every_type = {name for node in nodes for name in node.types}
    operators: dict[str, set[str]] = {}
    for node in (node for node in nodes if node.operator):
        operators.setdefault(node.operator, set()).update(every_type if node.generic else node.types)
    return operators
