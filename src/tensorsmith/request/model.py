"""What the user asks for. None, or an empty tuple, leaves a choice to the resolver."""

from dataclasses import dataclass, field

LATEST = "latest"  # as a version: the newest release that fits, whether or not it has been built


TOOLS = ("python", "compiler", "bazel", "cuda", "cudnn", "nccl")  # the fields that choose a tool


@dataclass(frozen=True)
class Request:
    """One field for each choice on the command line. Every value can be written as JSON."""

    product: str  # the name of a folder in tensorsmith.products
    version: str | None = None
    python: str | None = None  # "3.10" or a path
    compiler: str | None = None  # "gcc@11", "clang" or a path
    bazel: str | None = None
    cuda: str | None = None  # a version or a path
    cudnn: str | None = None  # a version, folder or archive
    nccl: str | None = None  # likewise, or "none"
    gpu: str | None = None  # "auto", "none" or "6.1,12.0"
    cuda_compiler: str | None = None  # "nvcc" or "clang"
    cuda_mode: str | None = None  # "local" or "hermetic"
    cpu: str | None = None
    board: str | None = None
    target_os: str | None = None
    jobs: int | None = None
    memory: int | None = None  # bytes
    name: str | None = None
    engine: str | None = None  # "cmake" or "bazel"
    plain: bool = False
    cxx_abi: str | None = None  # "0" or "1"
    cxx_std: str | None = None
    copts: tuple[str, ...] = ()
    bazel_args: tuple[str, ...] = ()
    with_features: tuple[str, ...] = ()
    without_features: tuple[str, ...] = ()
    patches: tuple[str, ...] = ()  # absolute paths, as all paths here
    system_libs: tuple[str, ...] = ()
    pin_deps: tuple[str, ...] = ()  # "NAME=VERSION" or "NAME=ARCHIVE"
    override_repos: tuple[str, ...] = ()  # "NAME=DIR"
    ops_from: tuple[str, ...] = ()
    sources: str = "auto"  # "auto", "upstream" or "distro"
    source: str | None = None  # a folder or archive
    ref: str | None = None  # a git ref
    repository: str | None = None  # the git repository that `ref` is in
    mirror: str | None = None
    offline: bool = False
    ccache_dir: str | None = None
    remote_cache: str | None = None
    remote_executor: str | None = None
    remote_headers: tuple[str, ...] = field(default=(), repr=False)  # "NAME=VALUE"; secret
    cpu_features: tuple[str, ...] = ()  # beyond those of `cpu`

    @property
    def features(self) -> dict[str, bool]:
        """What --with turns on and --without turns off."""
        return dict.fromkeys(self.with_features, True) | dict.fromkeys(self.without_features, False)
