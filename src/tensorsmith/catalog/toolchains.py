"""The tools that can be provided without root: their versions, their packages, and container images."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal

from tensorsmith.catalog.rows import NO_RANGE, Conditional, Range, Row, Version, When
from tensorsmith.catalog.table import Table


@dataclass(frozen=True, kw_only=True)
class Offer(Conditional):
    """Some versions of a tool from one origin: those listed, or any in `range`."""

    tool: Literal["python", "gcc", "clang", "bazel", "cuda", "cudnn", "nccl"]
    origin: Literal["conda", "source", "download", "hermetic"]
    versions: tuple[Version, ...] = ()
    range: Range | None = None
    glibc: Version | None = None  # the oldest that it runs on
    cuda: Range = NO_RANGE  # the toolkits that a library is for
    registry: bool = True  # whether `--sources distro` can have it
    jetson: bool = True
    not_os: tuple[str, ...] = ()
    note: str = ""

    def runs_on(self, arch: str, glibc: str | None, platform: str | None, os: str | None) -> bool:
        """Whether it serves a build host. An unknown glibc is taken to be new enough."""
        conditions = When(self.when, os=tuple(f"!{name}" for name in self.not_os))
        if self.glibc and glibc:
            conditions["glibc"] = (f">={self.glibc}",)
        if not self.jetson:
            conditions["platform"] = ("!jetson",)
        system = re.split(r"[\s-]", (os or "").lower())
        return conditions.holds(
            {"arch": [arch], "glibc": [glibc or ""], "platform": [platform or ""], "os": system}
        )


@dataclass(frozen=True, kw_only=True)
class Supply(Row):
    """The offers, each tool's preferred origin first."""

    offer: tuple[Offer, ...]


@dataclass(frozen=True, kw_only=True)
class ByCompiler(Conditional):
    """A row for some versions of a compiler."""

    shorthands: ClassVar[Mapping[str, str]] = {"gcc": "gcc", "clang": "clang"}


@dataclass(frozen=True, kw_only=True)
class Sysroot(ByCompiler):
    """The glibc versions that conda-forge serves for a GCC, the newest first."""

    glibc: tuple[Version, ...]


@dataclass(frozen=True, kw_only=True)
class Libstdcxx(ByCompiler):
    """conda-forge's package of a GCC's C++ runtime."""

    package: str


@dataclass(frozen=True, kw_only=True)
class ClangLibstdcxx(ByCompiler):
    """The GCC versions whose C++ library a Clang compiles against, the newest first."""

    gcc: tuple[Version, ...]


@dataclass(frozen=True, kw_only=True)
class GccDialect(ByCompiler):
    """The C++ dialect that a GCC's own source is written in."""

    std: str


@dataclass(frozen=True, kw_only=True)
class Sysroots(Row):
    rows: tuple[Sysroot, ...]


@dataclass(frozen=True, kw_only=True)
class LibstdcxxPackages(Row):
    rows: tuple[Libstdcxx, ...]


@dataclass(frozen=True, kw_only=True)
class ClangLibraries(Row):
    rows: tuple[ClangLibstdcxx, ...]


@dataclass(frozen=True, kw_only=True)
class GccBuild(Row):
    """What building GCC takes."""

    rows: tuple[GccDialect, ...]
    prerequisites: tuple[str, ...]
    compiles: int
    disk_gib: int


@dataclass(frozen=True, kw_only=True)
class GccPackage(Row):
    """Debian's binary package that holds a GCC's source."""

    package: str
    suite: str
    sha256: str | None = None


@dataclass(frozen=True, kw_only=True)
class GccArchives(Row):
    """GCC's own releases. Each of `urls` has a `{version}` to fill."""

    urls: tuple[str, ...]
    sha256: Mapping[str, str]


@dataclass(frozen=True, kw_only=True)
class Pythons(Row):
    """The Pythons that uv can make environments for."""

    uv: Range


@dataclass(frozen=True, kw_only=True)
class Toolchains(Row):
    """The table `toolchains`."""

    python: Pythons
    sysroot: Sysroots
    libstdcxx: LibstdcxxPackages
    clang_libstdcxx: ClangLibraries
    gcc_build: GccBuild
    gcc_debian: Mapping[str, GccPackage]
    gcc_upstream: GccArchives


@dataclass(frozen=True, kw_only=True)
class Image(Row):
    """A base image for an exported container recipe."""

    name: str
    os: str
    glibc: Version
    glibcxx: Version
    manager: str


@dataclass(frozen=True, kw_only=True)
class ToolImages(Row):
    """The images that micromamba and uv are copied from."""

    micromamba: str
    uv: str


@dataclass(frozen=True, kw_only=True)
class Images(Row):
    """The base images, the newest first, and each package manager's install command."""

    tools: ToolImages
    image: tuple[Image, ...]
    install: Mapping[str, str]


supply = Table("supply", Supply)
table = Table("toolchains", Toolchains)
images = Table("images", Images)


def offers(tool: str) -> list[Offer]:
    """List the offers of a tool. GCC is offered from source in exactly the releases that can be fetched."""
    listed = [offer for offer in supply().offer if offer.tool == tool]
    if tool == "gcc":
        for releases, registry in ((table().gcc_upstream.sha256, False), (table().gcc_debian, True)):
            known = tuple(map(Version, releases))
            listed.append(Offer(tool="gcc", origin="source", versions=known, registry=registry))
    return listed
