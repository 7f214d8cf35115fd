"""A machine, as a value. It comes from probing, from a host file, or from a board's description."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tensorsmith.host import cpu
from tensorsmith.standalone.errors import Finding, has_error

KINDS = ("gcc", "clang", "python", "bazel", "bazelisk", "jdk", "cuda", "cudnn", "nccl", "tensorrt")


@dataclass(frozen=True)
class Gpu:
    """A GPU and its compute capability, such as `8.6`."""

    capability: str
    name: str = ""


@dataclass(frozen=True)
class Tool:
    """Something installed. Found is not healthy: see `problems`.

    `path` is the program (the C driver, for a compiler), or the prefix of a library or toolkit. A host file
    may leave it out.
    """

    version: str
    path: str | None = None
    layout: str | None = None  # of NVIDIA's files: "nvidia", "debian", "conda" or "pip"
    cxx: str | None = None  # a compiler's C++ driver
    glibcxx: str | None = None  # of the libstdc++ that a Python loads, or that a compiler links against
    cuda: str | None = None  # the CUDA major version that a cuDNN or NCCL was built for, where known
    problems: tuple[Finding, ...] = ()
    binutils: str | None = None  # the version of the GNU assembler that a GCC runs
    lld: str | None = None  # the path of the lld that a Clang finds, or "none"

    @property
    def usable(self) -> bool:
        """Whether a build can use it; problems that are only warnings are worked around."""
        return not has_error(self.problems)


@dataclass(frozen=True)
class Host:
    """Only `arch` (`x86_64`, `aarch64`, `armv7l` or `armv6l`) is always known; None means unknown."""

    arch: str
    os: str | None = None  # "debian 12"
    glibc: str | None = None  # "2.36"
    glibcxx: str | None = None  # the newest GLIBCXX version of the system's libstdc++: "3.4.30"
    cpu: str | None = None  # archspec's name: "zen3", "x86_64_v3"
    cpu_features: frozenset[str] = frozenset()  # as /proc/cpuinfo spells them; filled in from `cpu`
    cores: int | None = None  # usable, within cgroup and Slurm limits
    memory_gib: float | None = None  # likewise
    swap_gib: float | None = None
    disk_free_gib: float | None = None  # under the cache, within any quota
    cache_filesystem: str | None = None  # "ext4", "nfs"
    driver: str | None = None  # NVIDIA's: "575.57"
    gpus: tuple[Gpu, ...] = ()
    platform: str | None = None  # "wsl" or "jetson"
    installed: Mapping[str, tuple[Tool, ...]] = field(default_factory=dict)  # by kind, the default first
    problems: tuple[Finding, ...] = ()  # those that belong to no one tool

    def __post_init__(self) -> None:
        if self.cpu and not self.cpu_features:
            object.__setattr__(self, "cpu_features", cpu.features(self.cpu))
        object.__setattr__(
            self, "gpus", tuple(Gpu(gpu) if isinstance(gpu, str) else gpu for gpu in self.gpus)
        )

    def tools(self, kind: str) -> tuple[Tool, ...]:
        """What is installed of one of `KINDS`."""
        return self.installed.get(kind, ())
