"""What the resolver decided, and why."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tensorsmith.catalog import products
from tensorsmith.catalog.boards import Board, System
from tensorsmith.catalog.products import Proof
from tensorsmith.catalog.rows import Facts
from tensorsmith.host.model import Host
from tensorsmith.request.model import TOOLS, Request

Origin = Literal["host", "conda", "source", "download", "hermetic"]


@dataclass(frozen=True)
class TreeFacts:
    """Read from a TensorFlow tree. None, or an empty collection, means that the tree does not say."""

    version: str | None = None  # "2.14.1", "2.9.0rc2"
    bazel: str | None = None  # .bazelversion
    bazel_min: str | None = None  # the range that configure.py enforces
    bazel_max: str | None = None
    pythons: tuple[str, ...] = ()  # those with a requirements lock: "3.9", "3.10"
    configs: frozenset[str] = frozenset()  # the names that .bazelrc defines for --config
    configure_variables: frozenset[str] = frozenset()  # the variables that configure.py mentions
    wheel_targets: frozenset[str] = frozenset()  # in tensorflow/tools/pip_package/BUILD: "wheel", ...
    system_libs: frozenset[str] = frozenset()  # VALID_LIBS
    cuda: str | None = None  # HERMETIC_CUDA_VERSION in .bazelrc
    cudnn: str | None = None  # HERMETIC_CUDNN_VERSION in .bazelrc
    cuda_downloads: tuple[str, ...] = ()  # the keys of CUDA_REDIST_JSON_DICT, where the tree holds it
    cudnn_downloads: tuple[str, ...] = ()  # likewise CUDNN_REDIST_JSON_DICT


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
    passed_over: str = field(default="", compare=False)  # why the first installed one was not taken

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

    @property
    def time_in_words(self) -> str:
        """Such as `3 to 10 minutes` or `1.0 to 3.2 hours`."""
        low, high = self.minutes
        return f"{low / 60:.1f} to {high / 60:.1f} hours" if high > 120 else f"{low} to {high} minutes"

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
    gpu_archs: tuple[str, ...] = ()  # ascending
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
    debian_by_default: bool = False  # `--sources auto` takes Debian's files
    extra_cpu_features: frozenset[str] = frozenset()  # beyond `cpu`, for kernels that are chosen at run time
    variant: str = ""  # the product's variant of its engine, if a flag chose one
    prebuilt: str = ""  # a sentence on a packager's build that would do instead

    @property
    def tools(self) -> dict[str, Choice | None]:
        """The chosen tools, by their fields."""
        return {kind: getattr(self, kind) for kind in TOOLS}

    @property
    def artifact(self) -> str:
        """What comes out: a `wheel` or a `library`."""
        return products.get(self.product).artifact

    @property
    def engine_facts(self) -> products.Engine:
        """What the product declares about this engine."""
        return products.get(self.product).engine[self.variant or self.engine]

    @property
    def origin(self) -> str:
        """Where the release's sources come from: `upstream` or `distro`."""
        if self.request.sources != "auto":
            return self.request.sources
        return "distro" if self.debian_by_default else "upstream"

    @property
    def facts(self) -> Facts:
        """What the conditions of a recipe's rows are tested against."""
        return {
            "tf": [self.version],
            "arch": [self.target.arch],
            "python": [self.python.version],
            "compiler": [self.compiler.name],
            "compiler_version": [self.compiler.version],
            self.compiler.name: [self.compiler.version],
            "cpu_feature": self.cpu_features,
            "tuned": ["false" if self.request.plain else "true"],
        }

    def to_json(self) -> dict[str, Any]:
        """The plan's JSON, less its steps."""
        return {
            "product": self.product,
            "version": self.version,
            "proof": self.proof,
            "engine": self.engine,
            **{kind: tool.to_json() if tool else None for kind, tool in self.tools.items()},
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
            "prebuilt": self.prebuilt or None,
            "warnings": list(self.warnings),
        }


class SummaryRow(NamedTuple):
    """One choice. `origin` is empty for what is not a tool."""

    kind: str
    value: str
    origin: str
    why: str


def summary_rows(choices: Choices) -> list[SummaryRow]:
    """What was chosen, for a printed plan and an export's header. What does not apply is left out."""
    why = dict(choices.reasons)
    found = []
    for kind, tool in choices.tools.items():
        if tool:
            name = f"{tool.name} " if kind == "compiler" else ""
            found.append(
                SummaryRow(kind, name + tool.version, tool.origin, f"{why.get(kind, '')} {tool.why}".strip())
            )
        elif kind in why:
            found.append(SummaryRow(kind, "none", "", why[kind]))
    if "gpu" in why:
        found.append(SummaryRow("gpu", ", ".join(choices.gpu_archs) or "none", "", why["gpu"]))
    if choices.cuda_compiler:
        found.append(SummaryRow("gpu compiler", choices.cuda_compiler, "", why.get("cuda_compiler", "")))
    flags = f" Flags: {' '.join(choices.cpu_flags)}" if choices.cpu_flags else ""
    found.append(SummaryRow("cpu", choices.cpu, "", why.get("cpu", "") + flags))
    return [*found, SummaryRow("jobs", str(choices.jobs), "", why.get("jobs", ""))]
