"""The cures that a running build may apply to the files that failed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from tensorsmith.catalog.rows import Regex, Row
from tensorsmith.catalog.table import Table


@dataclass(frozen=True, kw_only=True)
class Cure(Row):
    """One thing to try for one of `explain`'s causes. `data/mends.toml` explains the fields."""

    cause: str
    method: Literal["add-flags", "include-header", "remove-flag"] = "add-flags"
    files: Regex | None = None
    match: Regex | None = None
    unless: Regex | None = None
    flags: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    effect: str = ""


@dataclass(frozen=True, kw_only=True)
class Header(Row):
    """A standard header and the names that it declares."""

    names: Regex
    cxx: str
    c: str = ""


@dataclass(frozen=True, kw_only=True)
class Mends(Row):
    """The table `mends`."""

    cure: tuple[Cure, ...]
    header: tuple[Header, ...]
    limits: Mapping[str, int]


table = Table("mends", Mends)
