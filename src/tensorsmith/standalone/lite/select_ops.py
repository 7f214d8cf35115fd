"""Finds the operators that models use, and the kernel files that a wheel for them can do without.

Usage: select_ops.py TREE OUT MODEL...
Writes OUT/selection.h for selected_ops.h, and OUT/unneeded.txt for the fast build to defer.
"""

from __future__ import annotations

import mmap
import re
import struct
import sys
from pathlib import Path

_CUSTOM = 32  # BuiltinOperator_CUSTOM
_TABLES = ("core/kernels/register.cc", "kernels/register.cc", "kernels/register_ref.cc")
_SCHEMAS = ("lite/schema/schema_generated.h", "compiler/mlir/lite/schema/schema_generated.h")
_REGISTERS = re.compile(
    r'Add(?:Builtin|Custom)\(\s*(?:BuiltinOperator_(\w+)|"(\w+)"),[\s\w:]*?(Register_\w+)\('
)
_DEFINES = re.compile(r"TfLiteRegistration\s*\*\s*(Register_\w+)\(\)\s*\{")


def model_operators(path: Path) -> tuple[set[int], set[str]]:
    """The built-in codes and custom names in a model. Raises ValueError if it is not one."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data[4:8] != b"TFL3":
            raise ValueError("it is not a TensorFlow Lite model")
        try:
            codes = [_operator_code(data, at) for at in _tables(data, _field(data, _follow(data, 0), 1))]
        except struct.error:
            raise ValueError("it is damaged or cut short") from None
    return {code for code, _ in codes if code != _CUSTOM}, {name for code, name in codes if code == _CUSTOM}


def unneeded_files(lite: Path, names: set[str]) -> list[Path]:
    """The kernel files that serve none of the named operators, and the helpers that only they use."""
    needed = {function for name, function in _registrations(lite) if name in names}
    texts = {p: _text(p) for p in (lite / "kernels").rglob("*") if p.suffix in (".cc", ".h")}
    texts = {path: text for path, text in texts.items() if "test" not in path.name}
    defined = {path: set(_DEFINES.findall(text)) for path, text in texts.items() if path.suffix == ".cc"}
    dropped = {path for path, functions in defined.items() if functions and not functions & needed}
    for helper in (path for path, functions in defined.items() if not functions):
        include = f'/{helper.relative_to(lite).with_suffix(".h")}"'
        users = {path for path, text in texts.items() if include in text and path != helper}
        if users and all(defined.get(user) and user in dropped for user in users):
            dropped.add(helper)
    return sorted(dropped)


def main(tree: Path, out: Path, models: list[Path]) -> None:
    """Write the selection for `models`."""
    lite = tree / "tensorflow" / "lite"
    schema = "".join(_text(tree / "tensorflow" / name) for name in _SCHEMAS)
    known = {int(code): name for name, code in re.findall(r"\bBuiltinOperator_(\w+) = (\d+),", schema)}
    offered = {name for name, _ in _registrations(lite)}
    builtins: set[int] = set()
    customs: set[str] = set()
    for model in models:
        codes, names = model_operators(model)
        if codes - known.keys():
            sys.exit(f"error: {model} uses operator {min(codes - known.keys())}, which this release lacks")
        for name in sorted(names - offered):
            sys.stdout.write(f"{model} also needs the custom operator {name!r}, which is not part of Lite\n")
        builtins, customs = builtins | codes, customs | (names & offered)
    selected = {known[code] for code in builtins} | customs
    _write(out / "selection.h", _header(builtins, customs))
    _write(
        out / "unneeded.txt",
        "".join(f"*/lite/{p.relative_to(lite)}\n" for p in unneeded_files(lite, selected)),
    )
    sys.stdout.write(" ".join(sorted(selected)) + "\n")


def _registrations(lite: Path) -> list[tuple[str, str]]:
    tables = "".join(_text(lite / name) for name in _TABLES)
    return [(builtin or custom, function) for builtin, custom, function in _REGISTERS.findall(tables)]


def _header(builtins: set[int], customs: set[str]) -> str:
    codes = ", ".join(map(str, [-1, *sorted(builtins)]))
    names = ", ".join(f'"{name}"' for name in ["", *sorted(customs)])
    return (
        "namespace tensorsmith {\n"
        f"constexpr int kSelectedBuiltins[] = {{{codes}}};\n"
        f"constexpr std::string_view kSelectedCustoms[] = {{{names}}};\n"
        "}\n"
    )


def _operator_code(data: mmap.mmap, table: int) -> tuple[int, str]:
    """Codes up to 127 are in the first field; newer files also hold every code in the fourth."""
    old, custom, new = (_field(data, table, index) for index in (0, 1, 3))
    code = max(_number(data, "b", old) if old else 0, _number(data, "i", new) if new else 0)
    start = _follow(data, custom) if custom else 0
    name = data[start + 4 : start + 4 + _number(data, "I", start)] if start else b""
    return code, name.decode(errors="replace")


def _number(data: mmap.mmap, kind: str, at: int) -> int:
    if at < 0:
        raise struct.error(at)
    return int(struct.unpack_from("<" + kind, data, at)[0])


def _follow(data: mmap.mmap, at: int) -> int:
    return at + _number(data, "I", at)


def _field(data: mmap.mmap, table: int, index: int) -> int:
    """Where a field of a FlatBuffers table is, or 0 if it is absent."""
    vtable, slot = table - _number(data, "i", table), 4 + 2 * index
    offset = _number(data, "H", vtable + slot) if slot < _number(data, "H", vtable) else 0
    return table + offset if offset else 0


def _tables(data: mmap.mmap, field: int) -> list[int]:
    if not field:
        return []
    vector = _follow(data, field)
    return [_follow(data, vector + 4 + 4 * index) for index in range(_number(data, "I", vector))]


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""


def _write(path: Path, text: str) -> None:
    if _text(path) != text or not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), [Path(name) for name in sys.argv[3:]])
