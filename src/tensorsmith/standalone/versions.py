"""Version numbers as tools print them, and ranges as people mean them.

A range compares only as many components as it names, so 2.14.1 is inside `<=2.14` and outside
`>2.14`, and a release candidate counts as its release. That differs from PEP 440 on purpose: a
fact such as "CUDA 11.8 takes GCC up to 11" covers 11.4.0.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

_NUMBERS = re.compile(r"v?([0-9]{1,9}(?:\.[0-9]{1,9})*)")
_RELEASE = re.compile(
    r"v?([0-9]{1,4}(?:\.[0-9]{1,4}){0,2})(?:[-._]?(rc|a|b|alpha|beta|dev)[-._]?([0-9]{1,8}))?",
    re.IGNORECASE,
)
_PIP_KINDS = {"alpha": "a", "beta": "b", "dev": ".dev"}
_TAG_KINDS = {"a": "alpha", "b": "beta"}
_CLAUSE = re.compile(r"(>=|<=|==|!=|>|<|)\s*([0-9]+(?:\.[0-9]+)*)(?:\.\*)?")
_COMPARE: dict[str, Callable[[tuple[int, ...], tuple[int, ...]], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "==": operator.eq,
    "": operator.eq,
    "!=": operator.ne,
}


def parse(text: str) -> str:
    """Spell a release as pip does: `2.9.0rc2` for `v2.9.0-rc2`. ValueError for anything else."""
    numbers, kind, serial = _parts(text)
    return ".".join(map(str, numbers)) + (f"{_PIP_KINDS.get(kind, kind)}{serial}" if kind else "")


def _parts(text: str) -> tuple[tuple[int, ...], str, int]:
    if not (found := _RELEASE.fullmatch(text.strip())):
        raise ValueError(f"{text!r} is not a release number")
    return key(found[1]), (found[2] or "").lower(), int(found[3] or 0)


def is_release(text: str) -> bool:
    """Tell a release number from a branch name or a commit id."""
    return _RELEASE.fullmatch(text.strip()) is not None


def tag(version: str) -> str:
    """Return upstream's git tag for a release: `v2.9.0-rc2` for `2.9.0rc2`."""
    numbers, kind, serial = _parts(version)
    base = ".".join(map(str, (*numbers, 0, 0)[:3]))
    return f"v{base}" if kind in ("", "dev") else f"v{base}-{_TAG_KINDS.get(kind, kind)}{serial}"


@lru_cache(maxsize=None)
def key(version: str) -> tuple[int, ...]:
    """Return the leading numbers, for sorting: `(6, 5, 0)` for `6.5.0- (@non-git)`, else `()`."""
    found = _NUMBERS.match(version.strip())
    return tuple(map(int, found[1].split("."))) if found else ()


@lru_cache(maxsize=None)
def series(version: str, parts: int = 2) -> str:
    """Cut a version to its first components: `2.14` for `2.14.1`."""
    return ".".join(map(str, key(version)[:parts]))


def agree(one: str, other: str) -> bool:
    """Tell whether two versions are equal as far as both go: `11.8` and `11.8.0` do."""
    return all(a == b for a, b in zip(key(one), key(other)))


def found_in(text: str) -> tuple[int, ...]:
    """Return the first version that stands anywhere in a name, for sorting: `(11, 8)` for `cuda-11.8`."""
    return key(re.sub(r"^\D*", "", text))


def major(version: str) -> str:
    """Return the first component: `11` for `11.8.0`."""
    return series(version, 1)


def newest(versions: Iterable[str]) -> str:
    """Return the highest of some versions."""
    return max(versions, key=key)


@lru_cache(maxsize=None)
def matches(version: str, spec: str) -> bool:
    """Tell whether a version lies in a range.

    Commas mean "and", `|` means "or", a bare `2.14` means any 2.14.x, and an empty range or
    `*` holds everything. Text with no leading number lies in no other range.
    """
    alternatives = clauses(spec)
    if not alternatives:
        return True
    numbers = key(version)
    return bool(numbers) and any(
        all(_COMPARE[op]((*numbers, 0, 0, 0)[: len(bound)], bound) for op, bound in alternative)
        for alternative in alternatives
    )


@lru_cache(maxsize=None)
def describe(spec: str) -> str:
    """Put a range into words: `3.9 to 3.11` for `>=3.9,<=3.11`."""
    words = {">=": "{} or later", "<=": "up to {}", ">": "after {}", "<": "before {}", "!=": "not {}"}
    parts = []
    for alternative in clauses(spec):
        bounds = [(op, ".".join(map(str, bound))) for op, bound in alternative]
        said = [words.get(op, "{}").format(bound) for op, bound in bounds]
        if [op for op, _ in bounds[:2]] == [">=", "<="]:
            low, high = bounds[0][1], bounds[1][1]
            wildcard = ".x" if high.count(".") < low.count(".") else ""
            said[:2] = [low if low == high else f"{low} to {high}{wildcard}"]
        parts.append(", ".join(said))
    return " or ".join(parts) or "any"


@lru_cache(maxsize=None)
def clauses(spec: str) -> tuple[tuple[tuple[str, tuple[int, ...]], ...], ...]:
    """Split a range into alternatives of (operator, bound) pairs; ValueError if it is malformed."""
    if spec.strip() in ("", "*"):
        return ()
    return tuple(tuple(_clause(c, spec) for c in part.split(",")) for part in spec.split("|"))


def is_range(text: str) -> bool:
    """Tell whether text is a well-formed range."""
    try:
        clauses(text)
    except ValueError:
        return False
    return True


def _clause(text: str, spec: str) -> tuple[str, tuple[int, ...]]:
    found = _CLAUSE.fullmatch(text.strip())
    if found is None:
        raise ValueError(f"{spec!r} is not a version range such as '>=2.9,<2.15'")
    return found[1], key(found[2])
