"""Units: the small files that Bazel compiles, each of which includes one or more of the real sources."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .kernels import COMPONENT_TYPES, PART_OF_ONE_KERNEL, Files, Operators, read_table, shared_types, types_of

# Each type, as its TF_CALL_ macro names it, and the words by which the name of a kernel's class mentions it.
TYPE_WORDS = {
    **{name: [name] for name in ("float", "double", "half", "bfloat16", "complex64", "complex128", "bool")},
    **{f"{u}int{bits}": [f"{u}int{bits}", f"{u}int{bits}_t"] for u in ("", "u") for bits in (8, 16, 32, 64)},
    **{name: [name] for name in ("qint8", "quint8", "qint16", "quint16", "qint32")},
    **{name: [name] for name in ("float8_e5m2", "float8_e4m3fn")},
    "string": ["tstring"],
    "resource": ["ResourceHandle"],
    "variant": ["Variant"],
}
# This file names its operators by variables of its header, which the compiler cannot compare with a list.
_FUNCTION_OPS = "tensorflow/core/kernels/function_ops.cc"
_FUNCTION_OPS_NAMES = {
    "kArgOp": '"_Arg"',
    "kDeviceArgOp": '"_DeviceArg"',
    "kRetOp": '"_Retval"',
    "kDeviceRetOp": '"_DeviceRetval"',
}
# These files pass string views to RE2, whose release here is older than the tree's and takes its own type.
_PASS_VIEWS_TO_RE2 = ("/checkpoint_callback_manager.cc", "/regex_full_match_op.cc")
_RE2_WITH_VIEWS = """\
#ifndef TENSORSMITH_RE2_WITH_VIEWS
#define TENSORSMITH_RE2_WITH_VIEWS
#include "absl/strings/string_view.h"
#include "tensorflow/core/platform/regexp.h"
struct RE2WithViews : re2::RE2 {
  using re2::RE2::RE2;
  static re2::StringPiece Piece(absl::string_view text) { return {text.data(), text.size()}; }
  static bool FullMatch(absl::string_view text, const re2::RE2& regex) {
    return re2::RE2::FullMatch(Piece(text), regex);
  }
  static bool PartialMatch(absl::string_view text, absl::string_view pattern) {
    return re2::RE2::PartialMatch(Piece(text), re2::RE2(Piece(pattern)));
  }
};
#endif"""


class Unit(NamedTuple):
    """One run of the compiler. The head of sources.ini explains the fields."""

    part: str
    name: str
    sources: list[str]
    first: list[str]
    rename: list[str]

    @property
    def path(self) -> str:
        """Its file in the workspace."""
        return f"units/{self.part}/{self.name}.cc"


def listed_units(table: Path) -> Iterator[Unit]:
    """The units of sources.ini."""
    for section, rows in read_table(table).items():
        part, name = section.split()
        first, rename = rows.pop("first", []), rows.pop("rename", [])
        paths = (f"{folder}/{file}" for folder, files in rows.items() for file in files)
        sources = [path if path.endswith((".c", ".inc")) else f"{path}.cc" for path in paths]
        yield Unit(part, name, sources, first, rename)


def chosen_units(listed: Iterable[Unit], chosen: Files, *, plain: bool) -> list[Unit]:
    """Cut the units of operators down to the chosen files. A kernel that is in no unit is compiled alone."""
    units = [
        unit._replace(sources=[file for file in unit.sources if file in chosen])
        if unit.part in ("definitions", "kernels")
        else unit
        for unit in listed
    ]
    grouped = {file for unit in units for file in unit.sources}
    units += [_alone("kernels", file) for file in sorted(chosen.keys() - grouped)]
    if plain:
        return [
            _alone(unit.part, file) for unit in units for file in unit.sources if not file.endswith(".inc")
        ]
    return [unit for unit in units if unit.sources]


def _alone(part: str, source: str) -> Unit:
    name = re.sub(r"^tensorflow/core/(kernels/)?|\.cc?$", "", source).replace("/", "-")
    return Unit(part, name, [source], [], [])


def unit_text(unit: Unit, chosen: Files, used: Operators, *, plain: bool) -> str:
    """The C++ of a unit."""
    lines = ["#include <cstdint>"]  # the tree predates compilers whose other headers no longer bring it in
    if unit.part == "kernels" or (unit.part == "runtime" and not plain):
        lines.append("#define EIGEN_USE_THREADS")  # it has no effect once Eigen has been included
    if unit.part == "kernels":
        lines.append('#include "newer_eigen.h"')
    if unit.part == "kernels" and not plain:
        is_part = PART_OF_ONE_KERNEL.match(os.path.basename(unit.sources[0]))
        lines += _only_types(types_of(chosen[unit.sources[0]], used) if is_part else shared_types(used))
    lines += [f'#include "{header}"' for header in unit.first]
    for number, source in enumerate(unit.sources):
        macros = {name: f"{name}_{number}" for name in unit.rename}
        if source == _FUNCTION_OPS:
            lines.append('#include "tensorflow/core/kernels/function_ops.h"')
            macros.update(_FUNCTION_OPS_NAMES)
        if source.endswith(_PASS_VIEWS_TO_RE2):
            lines.append(_RE2_WITH_VIEWS)
            macros["RE2"] = "RE2WithViews"
        if source in chosen:
            macros["TENSORSMITH_OPERATORS"] = _word_list(sorted(chosen[source]))
            macros["TENSORSMITH_UNUSED_TYPES"] = _word_list(_unused_words(types_of(chosen[source], used)))
        lines += [f"#define {name} {value}" for name, value in macros.items()]
        lines.append(f'#include "{source}"')
        lines += [f"#undef {name}" for name in macros]
    return "\n".join(lines) + "\n"


def _only_types(types: set[str]) -> list[str]:
    """The lines that make the tree's lists of types, such as TF_CALL_ALL_TYPES, hold only `types`."""
    lines = ['#include "tensorflow/core/framework/register_types.h"']
    for name in sorted(TYPE_WORDS.keys() - types):
        for macro in ("string", "tstring") if name == "string" else (name,):
            lines += [f"#undef TF_CALL_{macro}", f"#define TF_CALL_{macro}(m)"]
    return [*lines, '#include "only_used_types.h"']


def _unused_words(types: set[str]) -> list[str]:
    """The words that mark a kernel's class as one for none of `types`."""
    words = [word for name, spellings in TYPE_WORDS.items() if name not in types for word in spellings]
    return words if types & COMPONENT_TYPES.keys() else [*words, "complex"]


def _word_list(words: Iterable[str]) -> str:
    """A list as ops_to_register.h reads it."""
    return f'" {" ".join(words)} "'
