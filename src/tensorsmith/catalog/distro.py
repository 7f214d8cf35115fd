"""Which of Debian's packages stand in for upstream's sources, and where their files are."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tensorsmith.catalog.rows import Range, Row, Version
from tensorsmith.catalog.table import Table
from tensorsmith.standalone import versions


@dataclass(frozen=True, kw_only=True)
class SourcePackage(Row):
    """A source package's orig tarball, known by its sha256."""

    package: str
    sha256: str
    suites: tuple[str, ...]
    version: str = ""
    by_variable: bool = False  # CMake takes its folder as <NAME>_SOURCE_DIR


@dataclass(frozen=True, kw_only=True)
class DebianRelease(Row):
    """A TensorFlow release as Debian has it: the tree, and Lite's dependencies by their CMake names."""

    tree: SourcePackage | None = None
    lite: Mapping[str, SourcePackage] = field(default_factory=dict)
    serves: Range | None = None  # the releases that these dependencies suit, if more than this one
    empty: tuple[str, ...] = ()  # dependencies that need no source


@dataclass(frozen=True, kw_only=True)
class Debian(Row):
    """The names of Debian's releases and architectures, and the public archives' addresses."""

    suites: tuple[str, ...]
    architectures: Mapping[str, str]  # by the name that `uname -m` gives
    archives: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Tarball(Row):
    """Where a source tarball is in the archive."""

    path: str
    sha1: str = ""


@dataclass(frozen=True, kw_only=True)
class RuyBuild(Row):
    """Debian's static ruy libraries for one architecture."""

    triplet: str
    sha256: str
    neon: bool = True
    glibc: Version | None = None  # the oldest that they link against


@dataclass(frozen=True, kw_only=True)
class PrebuiltRuy(Row):
    """The package that stands in for ruy's source."""

    rest_field = "builds"

    package: str
    suite: str
    builds: Mapping[str, RuyBuild]  # by Debian's architecture


@dataclass(frozen=True, kw_only=True)
class Distro(Row):
    """The table `distro`."""

    debian: Debian
    releases: Mapping[str, DebianRelease]
    tarballs: Mapping[str, Tarball]  # by sha256
    prebuilt_ruy: PrebuiltRuy


@dataclass(frozen=True, kw_only=True)
class PinnedSet(Row):
    """The version, path and sha256 of each binary package in a set."""

    date: str = ""
    packages: Mapping[str, tuple[str, str, str]]


@dataclass(frozen=True, kw_only=True)
class PinnedSets(Row):
    """The table `debian_packages`."""

    sets: Mapping[str, PinnedSet]


table = Table("distro", Distro)
pinned = Table("debian_packages", PinnedSets)


def releases() -> list[str]:
    """The TensorFlow releases that Debian's archive has."""
    return list(table().releases)


def tree(version: str) -> SourcePackage | None:
    """The source package of a TensorFlow release, if there is one."""
    release = table().releases.get(version)
    return release.tree if release else None


def lite_dependencies() -> dict[str, DebianRelease]:
    """The sets of Lite's dependencies, by the range of releases that each serves."""
    return {release.serves or name: release for name, release in table().releases.items() if release.lite}


def architecture(machine: str) -> str | None:
    """Debian's name for an architecture as `uname -m` spells it; None if Debian has no such port."""
    return table().debian.architectures.get(machine)


def prebuilt_ruy(machine: str) -> RuyBuild | None:
    """Debian's ruy for an architecture."""
    return table().prebuilt_ruy.builds.get(architecture(machine) or "")


def builds_lite(version: str, machine: str, glibc: str | None) -> bool:
    """Whether Debian has the tree and all dependencies of a Lite release, for a target with that glibc."""
    ruy = prebuilt_ruy(machine)
    if not (ruy and tree(version) and any(versions.matches(version, span) for span in lite_dependencies())):
        return False
    return not (glibc and ruy.glibc) or versions.matches(glibc, f">={ruy.glibc}")
