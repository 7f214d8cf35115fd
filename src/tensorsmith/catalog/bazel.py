"""What is known about Bazel's releases."""

from collections.abc import Mapping
from dataclasses import dataclass

from tensorsmith.catalog.rows import Conditional, Row, Version, first, matching
from tensorsmith.catalog.table import Table
from tensorsmith.standalone import versions
from tensorsmith.standalone.names import fill_names


@dataclass(frozen=True, kw_only=True)
class Downloads(Row):
    """The addresses of releases, with `{version}` and `{arch}` to fill."""

    binary: str
    dist: str
    architectures: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Family(Conditional):
    """How many components of a version name the releases that can replace each other."""

    components: int


@dataclass(frozen=True, kw_only=True)
class Bootstrap(Conditional):
    """What one release's compile.sh needs: a JDK's major version, and EXTRA_BAZEL_ARGS."""

    jdk: Version
    args: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class NativeRules(Conditional):
    """A rule set that can be replaced by a file that forwards to Bazel's built-in rules."""

    repository: str
    file: str
    rules: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Spelling(Conditional):
    """The flags that do one `role` in some versions of Bazel."""

    role: str
    flags: tuple[str, ...]

    def __post_init__(self) -> None:
        if "bazel" not in self.when:
            raise ValueError('bazel is missing. Give the range of versions, or "*" for all.')


@dataclass(frozen=True, kw_only=True)
class BazelFacts(Row):
    """The table `bazel`."""

    downloads: Downloads
    families: tuple[Family, ...]
    bootstrap: tuple[Bootstrap, ...]
    native_rules: tuple[NativeRules, ...]
    options: tuple[Spelling, ...]


table = Table("bazel", BazelFacts)


def options(role: str, version: str) -> list[str]:
    """The flags, still with their `{names}`, that do `role` in a version. Empty if it has none."""
    rows = matching(table().options, {"bazel": [version]})
    return [flag for row in rows if row.role == role for flag in row.flags]


def family(version: str) -> str:
    """What a release shares with those that can replace it: `6` for 6.1.0, `0.26` for 0.26.1."""
    return versions.series(version, first(table().families, {"bazel": [version]}).components)


def bootstrap(version: str) -> Bootstrap:
    """How a release is built from its dist archive."""
    return first(table().bootstrap, {"bazel": [version]})


def native_rules(version: str) -> list[NativeRules]:
    """The rule sets that a version can do without downloading."""
    return matching(table().native_rules, {"bazel": [version]})


def binary_url(version: str, arch: str) -> str | None:
    """Where the official binary is; None for an architecture that has none."""
    name = table().downloads.architectures.get(arch)
    return fill_names(table().downloads.binary, version=version, arch=name) if name else None


def dist_url(version: str) -> str:
    """Where the archive for bootstrapping is."""
    return fill_names(table().downloads.dist, version=version)
