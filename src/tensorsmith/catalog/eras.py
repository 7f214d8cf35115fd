"""How each TensorFlow release is configured, compiled and packaged. `data/eras.toml` explains the fields."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from tensorsmith.catalog.rows import Conditional, Facts, Regex, Row, first, matching
from tensorsmith.catalog.table import Table


@dataclass(frozen=True, kw_only=True)
class Setting(Conditional):
    """Answers for configure and options for Bazel that belong together."""

    answers: Mapping[str, str] = field(default_factory=dict)
    written: tuple[str, ...] = ()
    blank: tuple[Regex, ...] = ()
    optional: bool = False
    options: tuple[str, ...] = ()
    fixes: tuple[str, ...] = ()
    refuse: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Feature(Conditional):
    """Something that --with and --without name."""

    name: str
    default: bool
    needs: str = ""
    answer: str = ""
    on: tuple[str, ...] = ()
    off: tuple[str, ...] = ()

    @property
    def fixed(self) -> bool:
        """Whether the release offers no choice."""
        return not (self.answer or self.on or self.off)


@dataclass(frozen=True, kw_only=True)
class Packaging(Conditional):
    """A way to make the wheel: `script` builds a program that makes it, and `rule` makes it in Bazel."""

    target: str


@dataclass(frozen=True, kw_only=True)
class Library(Row):
    """A bundled library that systems often have too, and its names in TF_SYSTEM_LIBS."""

    key_field = "name"

    name: str
    header: str
    names: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class DownloadsCompiler(Conditional):
    """The releases whose Bazel fetches a compiler, and the config by which a tree shows that."""

    config: str


@dataclass(frozen=True, kw_only=True)
class Eras(Row):
    """The table `eras`."""

    downloads_compiler: DownloadsCompiler
    host_configuration: Conditional
    setting: tuple[Setting, ...]
    packaging: tuple[Packaging, ...]
    feature: tuple[Feature, ...]
    libraries: Mapping[str, Library]


table = Table("eras", Eras)


def settings(version: str, traits: Set[str]) -> list[Setting]:
    """The settings of a build, in the order in which their options must be given."""
    return matching(table().setting, {"tf": [version], "traits": traits})


def features(version: str, traits: Set[str] = frozenset()) -> dict[str, Feature]:
    """The features that a release knows, by name."""
    facts: Facts = {"tf": [version], "traits": traits}
    names = [row.name for row in table().feature if row.when.holds(facts)]
    return {name: first((row for row in table().feature if row.name == name), facts) for name in names}


def packaging(version: str, targets: Set[str] = frozenset()) -> Packaging:
    """The release's way to package, or another if only that one is among the tree's `targets`."""
    return max(table().packaging, key=lambda row: (row.target in targets, row.when.holds({"tf": [version]})))


def downloads_compiler(version: str, configs: Set[str] = frozenset()) -> bool:
    """Whether Bazel fetches the C++ compiler unless told not to. The tree's `configs`, if known, decide."""
    fact = table().downloads_compiler
    return fact.config in configs if configs else fact.when.holds({"tf": [version]})


def has_host_configuration(bazel: str) -> bool:
    """Whether this Bazel can be told to build its helper programs in the target's configuration."""
    return table().host_configuration.when.holds({"bazel": [bazel]})


def libraries() -> list[Library]:
    """The libraries whose system headers can get in the way, or be used with --system-libs."""
    return list(table().libraries.values())
