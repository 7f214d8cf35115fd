"""conda-forge's own builds of the products, which `install` takes where no official wheel runs."""

from collections.abc import Mapping
from dataclasses import dataclass

from tensorsmith.catalog.rows import Range, Row, Version
from tensorsmith.catalog.table import Table


@dataclass(frozen=True, kw_only=True)
class CondaBuild(Row):
    """One release. None of these uses a GPU."""

    product: str
    package: str  # what one imports
    version: Version
    python: Range
    newest_python: Version
    glibc: Mapping[str, Version]  # by architecture
    cpu: str  # the oldest that it runs on
    specs: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class CondaBuilds(Row):
    """The table `conda_builds`, newest first."""

    build: tuple[CondaBuild, ...]


table = Table("conda_builds", CondaBuilds)
