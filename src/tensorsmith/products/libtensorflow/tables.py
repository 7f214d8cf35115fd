"""The catalog's table that is libtensorflow's own. `data/libtensorflow.toml` explains the fields."""

from collections.abc import Mapping
from dataclasses import dataclass

from tensorsmith.catalog.distro import SourcePackage
from tensorsmith.catalog.rows import Conditional, Row
from tensorsmith.catalog.table import Table


@dataclass(frozen=True, kw_only=True)
class SourceEdit(Row):
    """A replacement, by a regular expression, in one file of the tree."""

    why: str
    file: str
    old: str
    new: str
    done: str


@dataclass(frozen=True, kw_only=True)
class Portable(Row):
    """What the portable runtime is made from."""

    dependencies: Mapping[str, SourcePackage]
    edits: tuple[SourceEdit, ...]
    options: tuple[str, ...]
    headers: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class BazelOptions(Conditional):
    """Options that the full libraries need besides the wheel's."""

    flags: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Libtensorflow(Row):
    """The table `libtensorflow`."""

    portable: Portable
    full_options: tuple[BazelOptions, ...]


table = Table("libtensorflow", Libtensorflow)
