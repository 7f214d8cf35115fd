"""What the resolver decided, and why."""

from dataclasses import dataclass
from typing import Any, Literal

from tensorsmith.catalog.boards import Board, System
from tensorsmith.host.model import Host
from tensorsmith.resolve.request import Request
from tensorsmith.resolve.tree import TreeFacts

Origin = Literal["host", "conda", "source", "download", "hermetic"]
Proof = Literal["built", "toolchain", "documented"]


@dataclass(frozen=True)
class Choice:
    """One tool or library of a plan.

    `origin` is `host` (installed, or a path the user gave), `conda`, `source` (compiled first),
    `download` (a release binary, or a Debian or PyPI package) or `hermetic` (Bazel fetches it).
    """

    name: str  # "python", "gcc", "clang", "bazel", "cuda", "cudnn" or "nccl"
    version: str  # may be a prefix: "3.11" is any 3.11.x
    origin: Origin
    why: str = ""
    path: str | None = None  # for origin "host"; a host file may leave it out
    cxx: str | None = None  # an installed compiler's C++ driver
    layout: str | None = None  # of installed NVIDIA files

    def to_json(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        shown = {"name": self.name, "version": self.version, "origin": self.origin, "why": self.why}
        return shown | ({"path": self.path} if self.path else {})


@dataclass(frozen=True)
class Estimate:
    """What a cold build should take, each as a (low, high) range, and what that rests on."""

    minutes: tuple[int, int] = (0, 0)
    memory_gib: tuple[float, float] = (0, 0)
    disk_gib: tuple[float, float] = (0, 0)
    basis: str = ""

    def to_json(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        return {
            "minutes": list(self.minutes),
            "memory_gib": list(self.memory_gib),
            "disk_gib": list(self.disk_gib),
            "basis": self.basis,
        }


@dataclass(frozen=True)
class BoardChoice:
    """A board, its system, and the Debian releases whose packages serve the cross build."""

    board: Board
    system: System
    compiler_from: System | None  # None: the compiler is conda-forge's or the user's
    python_from: System | None  # None: the board's Python is conda-forge's


@dataclass(frozen=True)
class Choices:
    """Everything a recipe needs. What the resolver only passes on, such as `copts`, is in `request`."""

    product: str
    version: str  # "2.14.1" or "2.9.0rc2"; for a git ref or --source, a guess until `tree` is known
    request: Request
    build_host: Host
    target: Host
    python: Choice
    compiler: Choice
    proof: Proof = "documented"
    version_why: str = ""
    engine: str = "bazel"  # or "cmake"
    bazel: Choice | None = None
    cuda: Choice | None = None
    cudnn: Choice | None = None
    nccl: Choice | None = None  # None: built without NCCL
    cuda_compiler: str | None = None  # "nvcc" or "clang"; None without CUDA
    gpu_archs: tuple[str, ...] = ()  # ascending; the last one also gets PTX
    cpu: str = ""  # archspec's name, never "native"
    cpu_flags: tuple[str, ...] = ()  # as `compiler` spells them
    cpu_features: frozenset[str] = frozenset()  # of `cpu`, as /proc/cpuinfo spells them
    static_libstdcxx: bool = False  # the compiler's libstdc++ is newer than the target's: link it in
    glibcxx: str | None = None  # the newest GLIBCXX version that the wheel may need, where known
    jobs: int = 1
    memory: int = 4 << 30  # bytes that the build may use
    python_packages: tuple[str, ...] = ()  # pip requirements of the build environment
    fixes: tuple[str, ...] = ()  # ids in catalog.fixes
    warnings: tuple[str, ...] = ()
    reasons: tuple[tuple[str, str], ...] = ()  # ("cpu", why), and so for "gpu", "nccl", "jobs" and "proof"
    estimate: Estimate = Estimate()
    tree: TreeFacts | None = None
    board: BoardChoice | None = None
    newer_releases: str = ""  # a sentence on them, where the default release is not the newest

    def to_json(self) -> dict[str, Any]:
        """The plan's JSON, less its steps."""
        tools = {
            "python": self.python,
            "compiler": self.compiler,
            "bazel": self.bazel,
            "cuda": self.cuda,
            "cudnn": self.cudnn,
            "nccl": self.nccl,
        }
        return {
            "product": self.product,
            "version": self.version,
            "proof": self.proof,
            "engine": self.engine,
            **{kind: tool.to_json() if tool else None for kind, tool in tools.items()},
            "cuda_compiler": self.cuda_compiler,
            "gpu_archs": list(self.gpu_archs),
            "board": self.board.board.name if self.board else None,
            "target_os": self.board.system.name if self.board else None,
            "cpu": self.cpu,
            "cpu_flags": list(self.cpu_flags),
            "static_libstdcxx": self.static_libstdcxx,
            "jobs": self.jobs,
            "memory": self.memory,
            "python_packages": list(self.python_packages),
            "fixes": list(self.fixes),
            "why": {"version": self.version_why, **dict(self.reasons)},
            "estimate": self.estimate.to_json(),
            "warnings": list(self.warnings),
        }
