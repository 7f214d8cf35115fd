"""The catalog's table `yocto`. The file `../data/yocto.toml` explains the fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorsmith.catalog.rows import NO_RANGE, Conditional, Range, Row, Version
from tensorsmith.catalog.table import Table
from tensorsmith.standalone import versions


class Repository(NamedTuple):
    """A repository of layers, as one release has it. Without a commit it follows its branch."""

    name: str
    url: str
    layers: Sequence[str]
    branch: str
    commit: str | None


@dataclass(frozen=True, kw_only=True)
class YoctoRelease(Row):
    """A release of the Yocto Project."""

    key_field = "name"

    name: str
    number: Version
    gcc: Version
    python: Version
    suits: Range = NO_RANGE  # a range of TensorFlow releases; empty for none
    maintained: bool = False
    lacks: tuple[str, ...] = ()  # machines that its meta-raspberrypi does not have
    branches: Mapping[str, str] = field(default_factory=dict)
    commits: Mapping[str, str] = field(default_factory=dict)

    def has(self, trait: str) -> bool:
        """Whether it is new enough for a key of the `since` table."""
        return versions.matches(self.number, ">=" + yocto().since[trait])

    def is_suited_to(self, version: str) -> bool:
        """Whether that TensorFlow release is known to build with this one's compiler and Python."""
        return bool(self.suits) and versions.matches(version, self.suits)

    def repositories(self, *, raspberry_pi: bool) -> list[Repository]:
        """What a build checks out; the one that holds oe-init-build-env comes first."""
        names = ["openembedded-core", "bitbake", "meta-yocto"] if self.has("split_poky") else ["poky"]
        names += ["meta-openembedded", *(["meta-raspberrypi"] if raspberry_pi else [])]
        rows = yocto().repositories
        return [
            Repository(
                name,
                rows[name].url,
                rows[name].layers,
                self.branches.get(name, self.name),
                self.commits.get(name),
            )
            for name in names
        ]


@dataclass(frozen=True, kw_only=True)
class Layers(Row):
    """A repository's address, and the layers in it."""

    url: str
    layers: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Unsupported(Row):
    """Releases that are too old for a layer."""

    releases: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class KnownBad(Conditional):
    """A TensorFlow release and a compiler that do not build together."""

    reason: str


@dataclass(frozen=True, kw_only=True)
class RecipeSettings(Conditional):
    """CMake variables and compiler flags that only a recipe needs."""

    options: Mapping[str, str] = field(default_factory=dict)
    c_flags: tuple[str, ...] = ()
    cxx_flags: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Camera(Row):
    """The machines whose firmware has no start_x."""

    without_start_x: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class TreeLicence(Conditional):
    """The checksum of the tree's licence."""

    checksums: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class GitPin(TreeLicence):
    """A dependency's commit, and the checksums of its licences."""

    url: str
    commit: str
    tag: str = ""
    by_variable: bool = False


@dataclass(frozen=True, kw_only=True)
class Yocto(Row):
    """The whole table."""

    unsupported: Unsupported
    since: Mapping[str, Version]
    repositories: Mapping[str, Layers]
    release: Mapping[str, YoctoRelease]
    known_bad: tuple[KnownBad, ...]
    settings: tuple[RecipeSettings, ...]
    camera: Camera
    licences: Mapping[str, str]
    licence_files: Mapping[str, tuple[str, ...]]
    tree: TreeLicence
    pybind11: tuple[GitPin, ...]
    pins: Mapping[str, Mapping[str, GitPin]]  # by release and dependency


yocto = Table("yocto", Yocto)


def all_releases() -> list[YoctoRelease]:
    """Every release that a layer can be written for, oldest first."""
    return sorted(yocto().release.values(), key=lambda release: versions.key(release.number))
