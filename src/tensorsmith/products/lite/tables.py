"""The catalog's tables that are Lite's own. The files in `data/` explain the fields."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from tensorsmith.catalog.rows import Conditional, Range, Row
from tensorsmith.catalog.table import Table
from tensorsmith.products.lite.yocto import tables as yocto_tables  # noqa: F401 - declares its table


@dataclass(frozen=True, kw_only=True)
class CmakeSettings(Conditional):
    """CMake variables and compiler flags that belong together."""

    options: Mapping[str, str] = field(default_factory=dict)
    flags: tuple[str, ...] = ()
    c_flags: tuple[str, ...] = ()
    cxx_flags: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class KernelSets(Row):
    """By architecture, the CPU features that each of XNNPACK's kernel sets needs."""

    rest_field = "by_arch"

    levels: tuple[str, ...]  # patterns for the CPU names that stand for many processors
    by_arch: Mapping[str, Mapping[str, tuple[str, ...]]]

    def unusable(self, arch: str, cpu: str, features: frozenset[str]) -> list[str]:
        """The sets that no machine this wheel is for can run."""
        if not cpu or not features or any(fnmatchcase(cpu, level) for level in self.levels):
            return []
        return [name for name, needs in self.by_arch.get(arch, {}).items() if not features.issuperset(needs)]


@dataclass(frozen=True, kw_only=True)
class LiteSettings(Row):
    """How the wheel is configured."""

    target: str
    requires: tuple[str, ...]
    packages: tuple[str, ...]
    features: Mapping[str, str]  # each one's CMake variable
    settings: tuple[CmakeSettings, ...]
    kernel_sets: KernelSets


@dataclass(frozen=True, kw_only=True)
class Files(Conditional):
    """Some source files, and any flags that they get."""

    files: tuple[str, ...]
    flags: tuple[str, ...] = ()
    why: str = ""


@dataclass(frozen=True, kw_only=True)
class FileFamily(Conditional):
    """Files that may be compiled together, and what a group of them costs."""

    name: str
    files: tuple[str, ...]
    contains: str = ""
    seconds: float = 1.0
    base_mb: int = 0
    file_mb: float = 1.0
    alone: bool = False


@dataclass(frozen=True, kw_only=True)
class LiteCompile(Row):
    """How the wheel is compiled quickly."""

    link_flags: tuple[str, ...]
    deferred: tuple[str, ...]
    clashes: tuple[Files, ...]
    families: tuple[FileFamily, ...]
    flags: tuple[Files, ...]


@dataclass(frozen=True, kw_only=True)
class Replacement(Row):
    """One edit of a change."""

    old: str
    new: str
    file: str | tuple[str, ...] = ""  # where it differs from the change's
    count: int = 1
    regex: bool = False
    optional: bool = False


@dataclass(frozen=True, kw_only=True)
class SourceChange(Conditional):
    """A change to XNNPACK or to the code that calls it."""

    why: str
    folder: str
    file: str | tuple[str, ...] = ""
    header: str | tuple[str, ...] = ()  # files in cxx/ to put in the folder
    edits: tuple[Replacement, ...]


@dataclass(frozen=True, kw_only=True)
class LiteXnnpack(Row):
    """The changes for Debian's XNNPACK, and for the one that the tree pins."""

    changes: tuple[SourceChange, ...]
    upstream_changes: tuple[SourceChange, ...]


@dataclass(frozen=True, kw_only=True)
class BazelOptions(Conditional):
    """Options for Bazel that belong together."""

    flags: tuple[str, ...]
    local_compiler: bool = False  # only where Bazel does not download the compiler


@dataclass(frozen=True, kw_only=True)
class LiteByBazel(Row):
    """How the module is built with upstream's Bazel rules."""

    package: str
    features: Mapping[str, str]  # each one's --define
    numpy_1: Range
    fixes: tuple[str, ...]
    options: tuple[BazelOptions, ...]


@dataclass(frozen=True, kw_only=True)
class LitePins(Row):
    """Where a tree's CMake files pin their dependencies, and which of those a build can do without."""

    pin_files: tuple[str, ...]
    nested: tuple[str, ...]
    nested_pin_files: str
    unused: tuple[str, ...]
    only_on: Mapping[str, str]


lite_settings = Table("lite", LiteSettings)
lite_compile = Table("lite_compile", LiteCompile)
lite_xnnpack = Table("lite_xnnpack", LiteXnnpack)
lite_by_bazel = Table("bazel.lite", LiteByBazel)
lite_pins = Table("upstream.lite", LitePins)
