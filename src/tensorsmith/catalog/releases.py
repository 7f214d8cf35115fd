"""TensorFlow's releases: what each series is built with, where its source is, and its official wheels."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from tensorsmith.catalog.rows import NO_RANGE, Range, Row, Version
from tensorsmith.catalog.table import Table, inherit_by_series
from tensorsmith.standalone import versions
from tensorsmith.standalone.names import fill_names


@dataclass(frozen=True, kw_only=True)
class Release(Row):
    """One series. `*_fit` is the range the planner chooses from; a pin outside `*_limit` is refused."""

    key_field = "series"

    series: str
    latest: Version
    python: Range  # the tested range
    python_limit: Range
    compiler: str  # the tested one: "clang 16.0.0"
    gcc: Version  # the major version to provide
    gcc_fit: Range
    cxx: int
    bazel: Version
    bazel_fit: Range
    bazel_limit: Range
    cuda: Version
    cuda_fit: Range
    cuda_limit: Range
    cudnn: Version
    cudnn_fit: Range
    cudnn_limit: Range
    nccl: Version  # the version that the tree itself fetches
    packages: tuple[str, ...]
    clang_fit: Range = NO_RANGE  # empty where no build with Clang is known
    cuda_downloads: Range = NO_RANGE  # what Bazel can download; empty before 2.18
    cudnn_downloads: Range = NO_RANGE
    shipped: Mapping[str, Range] = field(default_factory=dict)  # by tool, what packagers built it with
    like: str | None = None  # for a series that the catalog lacks: the one whose facts are used

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(gcc|clang) [0-9]+(\.[0-9]+)*", self.compiler):
            raise ValueError('compiler has to be a name and a version, such as "clang 18.1.8".')

    def shipped_as(self, tool: str, version: str) -> str | None:
        """What packagers built this series with, if it covers a version: `9` for 9.5.0."""
        known = self.shipped[tool].split("|") if tool in self.shipped else ()
        return next((each for each in known if versions.matches(version, each)), None)

    def changed(self, changes: Mapping[str, Any]) -> "Release":
        """A copy with other values for some fields."""
        return replace(self, **changes)


@dataclass(frozen=True, kw_only=True)
class Releases(Row):
    """The series, oldest first."""

    rest_field = "series"

    series: Mapping[str, Release]


@dataclass(frozen=True, kw_only=True)
class Upstream(Row):
    """Where TensorFlow's source is published. `archive` has a `{tag}` to fill."""

    repository: str
    archive: str
    sha256: Mapping[str, str]  # by release

    def archive_url(self, version: str) -> str:
        """The address of a release's archive."""
        return fill_names(self.archive, tag=versions.tag(version))


@dataclass(frozen=True, kw_only=True)
class OfficialWheel(Row):
    """A wheel on PyPI."""

    product: str
    package: str
    version: Version
    python: Range
    glibc: Mapping[str, Version]  # by architecture
    avx: bool = False
    cuda: Version | None = None
    cudnn: Version | None = None
    extra: str | None = None
    gpu_code: tuple[Version, ...] = ()  # the compute capabilities with machine code for every kernel
    ptx: tuple[str, ...] = ()  # those whose kernels the driver must compile; "9.0a" serves 9.0 alone
    ptx_cuda: Version | None = None  # the CUDA whose driver is the first to read that PTX
    links: Mapping[str, str] = field(default_factory=dict)  # symbolic links that it needs in site-packages
    beside: tuple[str, ...] = ()  # requirements to install with it

    def __str__(self) -> str:
        return f"{self.package} {self.version}"


@dataclass(frozen=True, kw_only=True)
class Official(Row):
    """The official wheels, each product's newest first."""

    wheel: tuple[OfficialWheel, ...]


table = Table("releases", Releases, complete=partial(inherit_by_series, "releases"))
upstream = Table("upstream.tensorflow", Upstream)
official = Table("official", Official)


def all_series() -> list[str]:
    """List the series in the catalog, oldest first."""
    return list(table().series)


def release(version: str) -> Release:
    """Look up a version's series. One that the catalog lacks takes the facts of the nearest earlier one."""
    rows, series = table().series, versions.series(version)
    if series in rows:
        return rows[series]
    earlier = [name for name in rows if versions.key(name) < versions.key(series)]
    like = earlier[-1] if earlier else next(iter(rows))
    return rows[like].changed({"series": series, "latest": f"{series}.0", "shipped": {}, "like": like})
