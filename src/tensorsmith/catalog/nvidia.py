"""NVIDIA's GPUs, CUDA's releases, cuDNN's lines, and the packages that hold them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from tensorsmith.catalog import compilers
from tensorsmith.catalog.rows import NO_RANGE, Range, Regex, Row, Version
from tensorsmith.catalog.table import Table, inherit_by_series
from tensorsmith.standalone import versions


@dataclass(frozen=True, kw_only=True)
class GpuModels(Row):
    """The products that have one compute capability."""

    capability: Version
    names: tuple[Regex, ...]


@dataclass(frozen=True, kw_only=True)
class Gpus(Row):
    """GPUs by name; the first row that matches decides."""

    jetson: tuple[Version, ...]  # the capabilities of Jetson chips
    rows: tuple[GpuModels, ...]


@dataclass(frozen=True, kw_only=True)
class Cuda(Row):
    """What one CUDA release needs and can do."""

    key_field = "series"

    series: str
    driver: Version  # the one it came with
    driver_floor: Version | None = None  # an older one that runs it through minor version compatibility
    gcc: Version  # the newest major versions that nvcc accepts
    clang: Version
    archs: Range  # of compute capabilities

    @property
    def oldest_driver(self) -> str:
        """The oldest driver that runs it."""
        return self.driver_floor or self.driver

    def targets(self, arch: str) -> bool:
        """Whether it compiles for a compute capability."""
        return arch in known_archs() and versions.matches(arch, self.archs)


@dataclass(frozen=True, kw_only=True)
class CudaReleases(Row):
    """The releases, oldest first."""

    rest_field = "series"

    series: Mapping[str, Cuda]


@dataclass(frozen=True, kw_only=True)
class Cudnn(Row):
    """The CUDA releases and compute capabilities that a cuDNN line serves."""

    versions: Range
    cuda: Range
    archs: Range
    cuda_listed: Range = NO_RANGE  # the part of `cuda` that NVIDIA's matrix names


@dataclass(frozen=True, kw_only=True)
class CudnnLines(Row):
    """The lines, oldest first."""

    line: tuple[Cudnn, ...]


@dataclass(frozen=True, kw_only=True)
class CondaPackages(Row):
    """conda-forge's packages. `tie` is, by range of CUDA, the spec that ties a library to that toolkit."""

    toolkits: Range
    cuda: tuple[str, ...]
    cudnn: tuple[str, ...]
    nccl: tuple[str, ...]
    tie: Mapping[Range, str]


@dataclass(frozen=True, kw_only=True)
class PypiPackages(Row):
    """NVIDIA's wheels of cuDNN and NCCL."""

    cuda: Range
    name: str


@dataclass(frozen=True, kw_only=True)
class DebianToolkit(Row):
    """The packages that are particular to one release of the toolkit."""

    suite: str
    packages: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class DebianPackages(Row):
    """Debian's packages of the toolkit, and the files in them that are not unpacked."""

    components: tuple[str, ...]
    packages: tuple[str, ...]
    unwanted: tuple[str, ...]
    toolkits: Mapping[str, DebianToolkit]


@dataclass(frozen=True, kw_only=True)
class UsualReleases(Row):
    """The CUDA releases to assume when a library is asked for without one."""

    cuda: tuple[Version, ...]


@dataclass(frozen=True, kw_only=True)
class Packaging(Row):
    """Where NVIDIA's files are served, and under which licences."""

    licences: Mapping[str, str]
    conda: CondaPackages
    pypi: PypiPackages
    debian: DebianPackages
    usual: UsualReleases


@dataclass(frozen=True, kw_only=True)
class RuntimeToolkit(Row):
    """The packages of one major CUDA whose versions are the toolkit's own."""

    follows: tuple[str, ...]
    libraries: tuple[str, ...]  # the files to load, in order
    folder: str  # of libdevice and ptxas, inside the package `nvidia`


@dataclass(frozen=True, kw_only=True)
class RuntimeRelease(Row):
    """CUDA releases that PyPI has. `first` has, by library, the first version that belongs to the release."""

    cuda: Range
    arch: tuple[str, ...] = ("x86_64", "aarch64")
    first: Mapping[str, Version] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RuntimeCudnn(Row):
    """By architecture, the cuDNN lines that a package on PyPI can stand in for."""

    published: Mapping[str, Range]
    libraries: Mapping[Range, tuple[str, ...]]  # by cuDNN's version, the files to load


@dataclass(frozen=True, kw_only=True)
class RuntimeLibrary(Row):
    """By TensorFlow's release, the oldest version of a library that it works with."""

    least: Mapping[Range, Version]
    libraries: tuple[str, ...] = ()  # the files to load


@dataclass(frozen=True, kw_only=True)
class Runtime(Row):
    """NVIDIA's packages on PyPI that a CUDA build loads when it runs."""

    toolkit: Mapping[str, RuntimeToolkit]
    release: tuple[RuntimeRelease, ...]
    cudnn: RuntimeCudnn
    nccl: RuntimeLibrary
    nvshmem: RuntimeLibrary


gpus = Table("gpus", Gpus)
cuda_releases = Table("cuda", CudaReleases, complete=partial(inherit_by_series, "cuda"))
cudnn_lines = Table("cudnn", CudnnLines)
packaging = Table("nvidia", Packaging)
runtime = Table("runtime", Runtime)


def driver_reaches(driver: str, wanted: str) -> bool:
    """Whether a driver is `wanted` or later, as far as its number is given: 550.54 reaches 550.54.14."""
    return versions.key(driver) >= versions.key(wanted)[: len(versions.key(driver))]


def cuda_series() -> list[str]:
    """List the CUDA releases in the catalog, oldest first."""
    return list(cuda_releases().series)


def cuda(version: str) -> Cuda | None:
    """Look up a CUDA version."""
    return cuda_releases().series.get(versions.series(version))


def cudas_for(arch: str) -> list[str]:
    """List the CUDA releases that compile for a compute capability, oldest first."""
    return [series for series, facts in cuda_releases().series.items() if facts.targets(arch)]


def cudnn(version: str) -> Cudnn | None:
    """Look up the line that a cuDNN version belongs to."""
    return next((line for line in cudnn_lines().line if versions.matches(version, line.versions)), None)


def known_archs() -> tuple[str, ...]:
    """The compute capabilities that exist."""
    return compilers.table().gpu.archs


def common_archs() -> tuple[str, ...]:
    """The compute capabilities to compile for when no GPU is named or seen."""
    return compilers.table().gpu.common
