"""Provide one toolchain for use outside a build."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from tensorsmith.host.model import Host
from tensorsmith.standalone.errors import TensorsmithError, UsageError, did_you_mean
from tensorsmith.store import conda, modules
from tensorsmith.system.context import Context
from tensorsmith.toolchain import bazel, conda_compiler, cuda, python
from tensorsmith.toolchain.compiler import Compiler
from tensorsmith.toolchain.gcc_source import BuildGcc, candidates

KINDS = ("gcc", "clang", "bazel", "cuda", "cudnn", "nccl", "python")
_COMPILER_ORIGINS = {"gcc": ("auto", "conda", "source"), "clang": ("auto", "conda")}


@dataclass(frozen=True)
class ToolchainRequest:
    """A request for a toolchain. `origin` is a word such as `conda`, or a path."""

    kind: str
    version: str
    origin: str = "auto"
    bootstrap: bool = False
    cuda: str | None = None  # the CUDA that a cuDNN or NCCL is for

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise UsageError(f"There is no toolchain '{self.kind}'.", did_you_mean(self.kind, KINDS))
        pattern = r"\d{1,4}(\.\d{1,4}){0,3}" + (r"(rc\d+)?" if self.kind == "bazel" else "")
        if not re.fullmatch(pattern, self.version, re.ASCII):
            raise UsageError(
                f"{self.version!r} is not a version.",
                "Write one such as 11 or 11.2. A file goes after --from.",
            )
        if self.bootstrap and (self.kind != "gcc" or self.origin == "conda"):
            raise UsageError("--bootstrap is for GCC built from source.", "Leave it out.")
        if self.cuda and self.kind not in ("cudnn", "nccl"):
            raise UsageError("--cuda is for cudnn and nccl.", "Leave it out.")


@dataclass(frozen=True)
class Toolchain:
    """A toolchain in the cache. `programs` holds `cc` and `cxx`, `python`, `bazel` or `nvcc`."""

    published: modules.Published
    programs: dict[str, Path] = field(default_factory=dict)


def provide(ctx: Context, wanted: ToolchainRequest, host: Host) -> Toolchain:
    """Install a toolchain unless the cache has it, and write its modulefile."""
    if os.pathsep in str(ctx.cache.root):
        raise UsageError(
            f"PATH cannot hold a folder under {ctx.cache.root}, because of the colon.",
            "Set TENSORSMITH_CACHE to another folder.",
        )
    if wanted.kind in _COMPILER_ORIGINS:
        compiler = _compiler(ctx, wanted, host)
        path, programs = compiler.prefix, {"cc": compiler.cc, "cxx": compiler.cxx}
    elif wanted.kind == "python":
        path = _python(ctx, wanted)
        programs = {"python": path}
    elif wanted.kind == "bazel":
        path = bazel.provide(ctx, wanted.version, wanted.origin)
        programs = {"bazel": path}
    else:
        path = cuda.provide(ctx, wanted.kind, wanted.version, wanted.origin, cuda=wanted.cuda)
        programs = {"nvcc": path / "bin/nvcc"} if wanted.kind == "cuda" else {}
    published = modules.lookup(ctx.cache, path)
    if published is None:
        raise TensorsmithError(f"The modulefile of {path} is gone.", "Run the command again.")
    return Toolchain(published, programs)


def _compiler(ctx: Context, wanted: ToolchainRequest, host: Host) -> Compiler:
    origin, known = wanted.origin, _COMPILER_ORIGINS[wanted.kind]
    if origin not in known:
        return BuildGcc(wanted.version, wanted.bootstrap, _archive(wanted)).provide(ctx)
    if origin == "source" or wanted.bootstrap:
        return BuildGcc(wanted.version, wanted.bootstrap).provide(ctx)
    try:
        return conda_compiler.standalone(wanted.kind, wanted.version, host).provide(ctx)
    except conda.NotServedError:
        package = "clangxx" if wanted.kind == "clang" else f"gxx_impl_{conda.subdir(host.arch)}"
        served = f"conda-forge has {', '.join(conda.versions(ctx, package))}."
        missing = f"conda-forge cannot provide {wanted.kind} {wanted.version} for this machine."
        if origin == "conda" or wanted.kind == "clang":
            raise conda.NotServedError(missing, served) from None
    try:
        candidates(wanted.version, ctx.sources)
    except TensorsmithError as error:
        raise conda.NotServedError(
            f"{missing} {error.message}", f"{served} From source: {error.fix}"
        ) from None
    ctx.notice(f"{missing} Building it from source.")
    return BuildGcc(wanted.version).provide(ctx)


def _python(ctx: Context, wanted: ToolchainRequest) -> Path:
    if wanted.origin not in ("auto", "conda"):
        raise UsageError("Python comes only from conda-forge.", "Leave out --from.")
    program = python.provide(ctx, wanted.version)
    prefix = program.parents[1]
    modules.publish(
        ctx, "python", conda.installed(prefix)["python"], prefix, paths={"PATH": [program.parent]}
    )
    return program


def _archive(wanted: ToolchainRequest) -> str:
    known = _COMPILER_ORIGINS[wanted.kind]
    if wanted.kind == "clang":
        raise UsageError("Clang comes only from conda-forge.", "Leave out --from.")
    path = os.path.abspath(os.path.expanduser(wanted.origin))
    if not os.path.isfile(path):
        raise UsageError(
            f"--from {wanted.origin} is neither an origin nor an archive.", did_you_mean(wanted.origin, known)
        )
    return path
