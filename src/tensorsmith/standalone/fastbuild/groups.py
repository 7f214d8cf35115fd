"""Decides which files are compiled together, with which extra flags, and in what order."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from .graph import Source

_DEFINE = re.compile(r"^\s*#\s*define\s+(\w+)", re.MULTILINE)
_INCLUDE = re.compile(r"^\s*#\s*include\b", re.MULTILINE)
_DIAGNOSTIC = re.compile(r"^(?:In file included from | +from )?([^\s:]+):\d+[:,]")


class Family(NamedTuple):
    """Files that may share a group, and what a group of them costs."""

    name: str
    files: Sequence[str]
    contains: str = ""
    seconds: float = 1.0
    base_mb: int = 0
    file_mb: float = 1.0
    alone: bool = False


class Unit(NamedTuple):
    """One compiler run."""

    family: str
    paths: tuple[str, ...]
    command: tuple[str, ...]
    seconds: float
    root: bool


_UNKNOWN = Family("other", (), alone=True)


def matches(path: str, patterns: Sequence[str]) -> bool:
    """Whether `path` fits a pattern. `*` crosses folders, and a later `!pattern` excludes."""
    found = False
    for pattern in patterns:
        if fnmatchcase(path, pattern.lstrip("!")):
            found = not pattern.startswith("!")
    return found


def with_flags(source: Source, rules: Sequence[dict[str, Any]]) -> Source:
    """Append the flags of every rule that names this file."""
    extra = [f for rule in rules if matches(source.path, rule["files"]) for f in rule["flags"]]
    return source._replace(command=(*source.command, *extra))


def arrange(
    sources: Sequence[Source], families: Sequence[Family], alone: set[str], jobs: int, job_mb: int
) -> list[Unit]:
    """Turn files into compiler runs that fit `job_mb` and keep `jobs` busy, longest first."""
    pools: dict[tuple[int, tuple[str, ...], bool], list[str]] = {}
    known = [*families, _UNKNOWN]
    for source in sources:
        key = (_family_index(source.path, families), source.command, source.root)
        pools.setdefault(key, []).append(source.path)
    longest = sum(known[key[0]].seconds * len(paths) for key, paths in pools.items()) / jobs
    units = []
    for (index, command, root), paths in pools.items():
        family = known[index]
        size = min((job_mb - family.base_mb) / family.file_mb, longest / family.seconds)
        for chunk in _chunks(paths, family, alone, max(1, int(size))):
            # A group parses its headers once, where each single file parses them again.
            units.append(Unit(family.name, chunk, command, family.seconds * (len(chunk) + 2), root))
    return sorted(units, key=lambda unit: (-unit.seconds, unit.paths))


def unity_text(paths: Sequence[str], prefix: str) -> str:
    """The source of a group. A member's own macros end with that member."""
    lines = []
    for path in paths:
        macros = sorted(set(_DEFINE.findall(_text(path))))
        lines += [f'#pragma push_macro("{name}")' for name in macros]
        lines.append(f'#include "{os.path.join(prefix, path)}"')
        lines += [f'#pragma pop_macro("{name}")' for name in macros]
    return "\n".join(lines) + "\n"


def blame(paths: Sequence[str], output: str) -> set[str]:
    """The members in which, or under whose includes, the compiler reported an error."""
    blamed, current = set(), ""
    for line in output.splitlines():
        place = _DIAGNOSTIC.match(line)
        if place and " note: " not in line:
            current = next((p for p in paths if place.group(1).endswith("/" + p)), current)
        if " error: " in line and current:
            blamed.add(current)
    return blamed


def mentioning(sources: Sequence[Source], symbols: Sequence[str]) -> list[Source]:
    """The files that may define one of `symbols`, judged by its unqualified name."""
    names = {re.split(r"[(<\[]", symbol)[0].rpartition("::")[2] for symbol in symbols}
    return [s for s in sources if not names.isdisjoint(re.findall(r"~?\w+", _text(s.path)))]


def _family_index(path: str, families: Sequence[Family]) -> int:
    if path.endswith((".c", ".cc", ".cpp")):
        for index, family in enumerate(families):
            if matches(path, family.files) and family.contains in _text(path):
                return index
    return len(families)


def _chunks(paths: list[str], family: Family, alone: set[str], size: int) -> list[tuple[str, ...]]:
    """Split evenly. A file that configures its headers with macros must be read first."""
    single = [path for path in paths if family.alone or path in alone]
    shared = [path for path in paths if path not in single]
    leaders = [path for path in shared if _configures_headers(path)]
    shared = leaders[:1] + [path for path in shared if path not in leaders]
    count = -(-len(shared) // size)
    groups = [shared[len(shared) * i // count : len(shared) * (i + 1) // count] for i in range(count)]
    return [tuple(group) for group in groups] + [(path,) for path in single + leaders[1:]]


def _configures_headers(path: str) -> bool:
    text = _text(path)
    define = _DEFINE.search(text)
    return bool(define and _INCLUDE.search(text, define.end()))


def _text(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()
