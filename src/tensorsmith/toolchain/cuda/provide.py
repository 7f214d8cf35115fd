"""Find or fetch CUDA, cuDNN or NCCL, assemble it as an entry of the cache, try it, and publish it."""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tensorsmith.catalog import nvidia
from tensorsmith.host.machine import LiveMachine
from tensorsmith.host.model import Tool
from tensorsmith.host.probes import cuda as cuda_probe
from tensorsmith.standalone import cuda_layout, process, versions
from tensorsmith.standalone.cuda_layout import TITLES
from tensorsmith.standalone.errors import CommandError, Finding, NoPlanError, TensorsmithError, UsageError
from tensorsmith.standalone.files import digest
from tensorsmith.store import conda, modules
from tensorsmith.system.context import Context
from tensorsmith.system.userinput import user_path
from tensorsmith.toolchain.cuda import registries
from tensorsmith.toolchain.cuda.registries import SUPPLIERS, Component

_VERSION = re.compile(r"\d+(\.\d+){0,3}", re.ASCII)
_REGISTRY_NAMES = {"conda": "conda-forge", "debian": "Debian", "pypi": "PyPI"}
_CAUSES = {"cuda": "cuda-toolkit-not-found", "cudnn": "cudnn-not-found", "nccl": "nccl-not-found"}

# Run in a process of its own: a damaged library may crash whatever loads it.
_ASK_LIBRARY = """import ctypes, sys
library = ctypes.CDLL(sys.argv[1], mode=1)
print("loaded", flush=True)
if hasattr(library, "cudnnGetCudartVersion"):
    print("cuda", library.cudnnGetCudartVersion() // 1000)
"""


def provide(ctx: Context, kind: str, version: str, origin: str = "auto", cuda: str | None = None) -> Path:
    """Return the folder of `cuda`, `cudnn` or `nccl`, with `include` and `lib64`.

    `origin` is `auto` (an installed one, else a registry's), `host`, `conda`, `debian`, `pypi`, or the
    path of a folder or archive. `cuda` is the toolkit release that cuDNN or NCCL is for.
    """
    for given in filter(None, (version or "(none)", cuda)):
        if not _VERSION.fullmatch(given):
            raise UsageError(f"'{given}' is not a version.", "Write it in numbers, such as 12.8 or 8.9.")
    wanted = Component(kind, version, "" if kind == "cuda" else cuda or "")
    if origin in ("auto", "host") and (path := _installed(wanted)):
        return from_path(ctx, wanted, path)
    if origin == "host":
        raise UsageError(
            f"The plan uses an installed {wanted}, but this machine has none.",
            f"Give its path with --{kind}, or plan again on this machine so that it is provided.",
        )
    if origin == "source":
        raise UsageError(f"{TITLES[kind]} is not built from source.", "Use --from auto, conda, or a path.")
    if origin == "auto" or origin in SUPPLIERS:
        return from_registry(ctx, wanted, origin)
    return from_path(ctx, wanted, user_path(origin))


def from_registry(ctx: Context, wanted: Component, origin: str) -> Path:
    """Take it from the first registry that has it."""
    if wanted.kind != "cuda" and not wanted.cuda:
        wanted = replace(wanted, cuda=_likeliest_cuda(wanted))
    errors: list[TensorsmithError] = []
    for name, supplier in registries.suppliers(wanted, origin).items():
        try:
            source = supplier.fetch(ctx)
        except TensorsmithError as error:
            ctx.log(error.message)
            errors.append(error)
        else:
            return _finish(ctx, wanted, source, name, f"{_REGISTRY_NAMES[name]}'s packages")
    if isinstance(errors[0], conda.NotServedError):
        reasons = " ".join(error.message for error in errors)
        raise NoPlanError(f"{wanted} is not available. {reasons}", registries.instead(wanted))
    errors[0].fix = f"{errors[0].fix} {registries.instead(wanted)}".strip()
    raise errors[0]


def from_path(ctx: Context, wanted: Component, path: Path) -> Path:
    """Take it from the user's folder or archive, which is only read."""
    if not path.exists():
        raise UsageError(f"There is no folder or archive at {path}.", "Check the path.")
    source = cuda_layout.unpacked(ctx, wanted.kind, path) if path.is_file() else path
    return _finish(ctx, wanted, source, "host", str(path))


def _finish(ctx: Context, wanted: Component, source: Path, origin: str, shown: str) -> Path:
    kind = wanted.kind
    prefix, version = ensure(ctx, wanted, source, shown)
    ctx.record("toolchains", kind, {"version": version, "origin": origin})
    licence = nvidia.packaging().licences[kind]
    ctx.notice(f"{replace(wanted, version=version)}, from {shown}, is NVIDIA's and comes under {licence}.")
    paths = {"LD_LIBRARY_PATH": [prefix / "lib64"]}
    if kind == "cuda":
        paths["PATH"] = [prefix / "bin"]
    else:
        paths |= {"CPATH": [prefix / "include"], "LIBRARY_PATH": [prefix / "lib64"]}
        version += f"-cuda{versions.major(wanted.cuda)}" if wanted.cuda else ""
    modules.publish(ctx, kind, version, prefix, paths=paths, variables={f"{kind.upper()}_HOME": prefix})
    return prefix


def _tools(kind: str) -> list[Tool]:
    found = (
        cuda_probe.toolkits(LiveMachine()) if kind == "cuda" else cuda_probe.libraries(LiveMachine(), kind)
    )
    return [tool for tool in found if tool.usable and tool.path]


def _installed(wanted: Component) -> Path | None:
    for tool in _tools(wanted.kind):
        for_this_cuda = versions.agree(tool.cuda or "", wanted.cuda)
        if tool.path and for_this_cuda and versions.agree(tool.version, wanted.version):
            return Path(tool.path)
    return None


def _likeliest_cuda(wanted: Component) -> str:
    """The installed toolkit if the library comes for it, else the usual release that it comes for."""
    candidates = [*(tool.version for tool in _tools("cuda")), *nvidia.packaging().usual.cuda]
    lines = nvidia.cudnn_lines().line if wanted.kind == "cudnn" else ()
    spans = [line.cuda for line in lines if versions.matches(wanted.version, line.versions)]
    newest = spans[-1:] if "." not in wanted.version else spans[:1]
    return next((c for c in candidates if all(versions.matches(c, span) for span in newest)), candidates[0])


@contextmanager
def _draft(kind: str, source: Path, version: str) -> Iterator[tuple[Path, str]]:
    """Assemble into a temporary folder. Gives it, and the version found."""
    with tempfile.TemporaryDirectory(prefix="tensorsmith-") as folder:
        yield Path(folder), cuda_layout.assemble(kind, source, Path(folder), version)


def _digest(draft: Path) -> str:
    """Changes when a file that the folder links to is added, removed or replaced."""
    rows = []
    for path in sorted(draft.rglob("*")):
        if path.is_symlink() and path.is_file():
            rows.append([str(path.relative_to(draft)), os.readlink(path), path.stat().st_size])
        elif path.is_file():
            rows.append([path.name, path.read_text()])
    return digest(rows)


def fingerprint(kind: str, source: Path, version: str) -> str:
    """What a folder or archive holds now, for telling whether it changed."""
    try:
        if source.is_file():
            return json.dumps([source.stat().st_size, source.stat().st_mtime_ns])
        with _draft(kind, source, version) as (draft, _):
            return _digest(draft)
    except (UsageError, OSError):
        return "unusable"


def ensure(ctx: Context, wanted: Component, source: Path, shown: str) -> tuple[Path, str]:
    """The folder assembled from `source`, and its version. Messages call the source `shown`."""
    kind = wanted.kind
    try:
        with _draft(kind, source, wanted.version) as (draft, version):

            def make(staging: Path) -> None:
                shutil.copytree(draft, staging, symlinks=True, dirs_exist_ok=True)
                staging.chmod(0o755)

            def check(folder: Path) -> None:
                if kind == "cuda":
                    _try_toolkit(ctx, folder, version, shown)
                else:
                    _try_library(ctx, wanted, folder, shown)

            tie = versions.major(wanted.cuda) if wanted.cuda else ""
            name = f"{kind}-{version}-{digest(_digest(draft), tie)}"
            return ctx.cache.ensure(conda.KIND, name, make, check), version
    except UsageError as refusal:
        if refusal.findings:  # from a check of the assembled folder
            raise
        message, fix = refusal.message, refusal.fix
        if source.is_relative_to(ctx.cache.root):
            message = re.sub(re.escape(str(source)) + r"(/[^\s:]*)?", lambda _: shown, message)
        raise _refused(_CAUSES[kind], message, fix) from None


def _refused(cause: str, message: str, fix: str) -> TensorsmithError:
    return UsageError(message, fix, [Finding(cause, "error", message, fix)])


def _try_toolkit(ctx: Context, folder: Path, version: str, shown: str) -> None:
    """Run its programs. Compiling needs a host compiler that suits it, and is left to the canary."""
    fix = "Give a toolkit for this machine's architecture and system, or reinstall this one."
    try:
        ctx.run([folder / "bin/ptxas", "--version"])
        banner = ctx.run([folder / "bin/nvcc", "--version"]).output
    except CommandError as error:
        message = f"The CUDA toolkit in {shown} does not run. {error.message} {error.output.strip()[-200:]}"
        raise _refused(_CAUSES["cuda"], message.strip(), fix) from None
    release = re.search(r"release (\d+\.\d+)", banner)
    if not release or release[1] != version:
        found = release[1] if release else "of no known version"
        message = f"{shown} has the headers of CUDA {version}, but nvcc {found}."
        raise _refused(
            _CAUSES["cuda"], message, "Two toolkits are mixed there; reinstall one in its own folder."
        )


def _try_library(ctx: Context, wanted: Component, folder: Path, shown: str) -> None:
    """Load it, and ask cuDNN which CUDA it was built for. The toolkit's libraries need not be at hand."""
    title, libraries = cuda_layout.TITLES[wanted.kind], folder / "lib64"
    env = process.user_settings("own python")
    env["LD_LIBRARY_PATH"] = ":".join(filter(None, [str(libraries), env.get("LD_LIBRARY_PATH")]))
    argv = [sys.executable, "-P", "-c", _ASK_LIBRARY, str(libraries / f"lib{wanted.kind}.so")]
    output = ctx.run(argv, env=env, check=False).output
    if "loaded\n" not in output and not re.search(r"libcu(?!dnn)\w+\.so[.\d]*: cannot open", output):
        reason = output.strip().rpartition("\n")[2].removeprefix("OSError: ") or "it crashed"
        raise _refused(
            _CAUSES[wanted.kind],
            f"The {title} in {shown} does not load: {reason}",
            f"Give a {title} for this machine's architecture and system, or download it again.",
        )
    built_for = re.search(r"^cuda (\d+)$", output, re.MULTILINE)
    if built_for and wanted.cuda and not versions.matches(wanted.cuda, built_for[1]):
        raise _refused(
            "cudnn-version-mismatch",
            f"The cuDNN in {shown} is for CUDA {built_for[1]}, not {wanted.cuda}.",
            f"Take NVIDIA's archive for CUDA {versions.major(wanted.cuda)}, or give --cudnn a version.",
        )
