"""What audit and verify know about wheels and the systems that load them."""

from collections.abc import Mapping
from dataclasses import dataclass

from tensorsmith.catalog.rows import Conditional, Range, Row, Version, matching
from tensorsmith.catalog.table import Table


@dataclass(frozen=True, kw_only=True)
class SystemLibraries(Row):
    """The libraries that every Linux system has."""

    libraries: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Manylinux(Row):
    """The glibc behind each of the older platform tags."""

    glibc: Mapping[str, Version]


@dataclass(frozen=True, kw_only=True)
class Cxxabi(Row):
    """The GLIBCXX version that came with each CXXABI version."""

    glibcxx: Mapping[str, Version]


@dataclass(frozen=True, kw_only=True)
class GlibcSymbols(Row):
    """The glibc that introduced each symbol version that is a name and not a number."""

    named: Mapping[str, Version]


@dataclass(frozen=True, kw_only=True)
class Numpy(Row):
    """The Pythons that each major version of NumPy supports."""

    python: Mapping[str, Range]


@dataclass(frozen=True, kw_only=True)
class Limit(Conditional):
    """A requirement that a release needs at run time, whatever its metadata says."""

    package: str
    requirement: str


@dataclass(frozen=True, kw_only=True)
class CpuFeatures(Row):
    """The features whose instructions a compiler generates without being asked."""

    generated: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Wheels(Row):
    """The table `wheels`."""

    system: SystemLibraries
    manylinux: Manylinux
    cxxabi: Cxxabi
    glibc: GlibcSymbols
    numpy: Numpy
    limits: tuple[Limit, ...]
    driver_status: Mapping[str, tuple[str, str, str]]  # by cuInit's error: the cause, the reason and the fix
    cpu: CpuFeatures


table = Table("wheels", Wheels)


def limits_for(package: str, version: str) -> list[str]:
    """The run-time limits of a release."""
    return [row.requirement for row in matching(table().limits, {"tf": [version]}) if row.package == package]
