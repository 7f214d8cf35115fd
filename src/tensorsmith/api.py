"""The Python API, on which the command line is built. Every failure is a `TensorsmithError`.

from tensorsmith.api import Request, build, plan
result = build(plan(Request("lite", "2.14.1")), out="dist")
"""

import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from tensorsmith.build import lockfile, pipeline
from tensorsmith.build.pipeline import BuildResult
from tensorsmith.build.runner import StepResult
from tensorsmith.build.toolchain import provide_logged
from tensorsmith.catalog import boards
from tensorsmith.catalog.table import check_user_catalog
from tensorsmith.checks import audit as auditing
from tensorsmith.checks import emulated, environments, library_audit, library_file, wheel_file
from tensorsmith.checks import verify as verifying
from tensorsmith.checks.audit import Audit
from tensorsmith.checks.child import ANY_GPU, Expected
from tensorsmith.checks.doctor import Diagnosis, Verdict, diagnose
from tensorsmith.checks.library_audit import LibraryAudit
from tensorsmith.checks.library_setting import verify_libraries
from tensorsmith.checks.verify import Verification
from tensorsmith.export import FORMATS
from tensorsmith.host import file as host_file
from tensorsmith.host import probe
from tensorsmith.host.model import Gpu, Host, Tool
from tensorsmith.installer import destination
from tensorsmith.installer.choose import choose
from tensorsmith.installer.installation import Installation, Installer
from tensorsmith.plan.choices import Choice, Choices, Estimate
from tensorsmith.plan.model import Plan, Step, declare_product_tables, make_plan
from tensorsmith.products.lite.yocto.export import ExportedLayer, write_layer
from tensorsmith.request.model import TOOLS, Request
from tensorsmith.request.normalise import check_paths, normalise, without_secrets
from tensorsmith.resolve import fleet
from tensorsmith.resolve.board import board_host
from tensorsmith.resolve.release import names_release
from tensorsmith.resolve.resolver import Refusal, resolve
from tensorsmith.sources import facts
from tensorsmith.standalone import credentials
from tensorsmith.standalone.errors import (
    Finding,
    Line,
    NoPlanError,
    StepError,
    TensorsmithError,
    UnverifiedError,
    UsageError,
    did_you_mean,
    from_os_error,
)
from tensorsmith.standalone.session import Reporter
from tensorsmith.standalone.tensorflow.tree import is_folder, tree_version
from tensorsmith.standalone.trees import unpack
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context
from tensorsmith.system.userinput import user_path
from tensorsmith.toolchain.single import Toolchain, ToolchainRequest

__all__ = [
    "Audit",
    "BuildResult",
    "Choice",
    "Choices",
    "Diagnosis",
    "Estimate",
    "Export",
    "ExportedLayer",
    "Finding",
    "Gpu",
    "Host",
    "Installation",
    "LibraryAudit",
    "Line",
    "NoPlanError",
    "Plan",
    "Reporter",
    "Request",
    "Step",
    "StepError",
    "StepResult",
    "TensorsmithError",
    "Tool",
    "Toolchain",
    "UnverifiedError",
    "UsageError",
    "Verdict",
    "Verification",
    "audit",
    "build",
    "doctor",
    "export",
    "export_yocto",
    "install",
    "plan",
    "plan_from_lock",
    "toolchain",
    "verify",
]

StrPath = str | os.PathLike[str]
Machine = Host | StrPath  # or the path of its host file


@dataclasses.dataclass(frozen=True)
class Export:
    """The text of an exported file, and the plan that it carries out."""

    text: str
    plan: Plan


def doctor(host: Machine | None = None) -> Diagnosis:
    """Say what is wrong with a machine, by default this one, and whether an official wheel works on it."""
    return diagnose(_loaded(host) or probe.probe())


def plan(
    request: Request, *, host: Machine | None = None, target: Machine | Sequence[Machine] | None = None
) -> Plan:
    """Choose versions and make the steps. Nothing is downloaded or written.

    `host` is the machine that builds (default: this one) and `target` the one the result is for (default: the
    same), or a list of those that it must all serve. Each is a Host or the path of a host file.
    """
    _check_catalog()
    request = normalise(request)
    check_paths(request, tools=host is None)
    tree = facts.read(Path(request.source)) if request.source and tree_version(Path(request.source)) else None
    builder = _loaded(host) or _this_machine(request)
    targets = [target] if isinstance(target, Host | str | os.PathLike) else list(target or ())
    try:
        if len(targets) < 2:
            return make_plan(resolve(request, builder, _loaded(targets[0]) if targets else None, tree))
        machines = {
            f"machine {number}" if isinstance(each, Host) else str(each): _loaded(each) or builder
            for number, each in enumerate(targets, 1)
        }
        return make_plan(fleet.plan_for_all(machines, lambda common: resolve(request, builder, common, tree)))
    except Refusal as refusal:
        named = [("--host", host), *(("--target", each) for each in targets)]
        files = [(flag, str(file)) for flag, file in named if isinstance(file, str | os.PathLike)]
        raise refusal.with_arguments(*chain.from_iterable(files)) from None


def plan_from_lock(lock: StrPath, **settings: Any) -> Plan:
    """The plan that repeats a lock file's build here. `settings` are Request fields such as `jobs`."""
    if fixed := sorted(settings.keys() - {*lockfile.RUN_SETTINGS, "sources"}):
        raise UsageError(
            f"The lock file fixes {', '.join(fixed)}.", "Leave that out, or build without the lock file."
        )
    stored = lockfile.read(Path(lock))
    repeat = plan(dataclasses.replace(stored.request, **settings), target=stored.target)
    return dataclasses.replace(repeat, locked=stored.records)


def build(
    what: Plan | Request,
    *,
    out: StrPath = "dist",
    until: str | None = None,
    install: bool = False,
    prefix: StrPath | None = None,
    mend: bool = True,
    cache: StrPath | None = None,
    reporter: Reporter | None = None,
) -> BuildResult:
    """Build, check and deliver a wheel or a library to `out`, continuing from whatever an earlier run finished.

    A library is also unpacked into `prefix`, if that is given.
    """
    folder = None if prefix is None else Path(os.path.abspath(os.path.expanduser(prefix)))
    chosen = plan(what) if isinstance(what, Request) else what
    with _context(cache, reporter) as plain:
        ctx = pipeline.context_for(chosen, plain.cache, plain.reporter)
        ctx.mend = mend
        return pipeline.run(
            chosen, ctx, Path(os.path.abspath(out)), until=until, install_it=install, prefix=folder
        )


def install(
    what: StrPath,
    version: str | None = None,
    *,
    python: StrPath | None = None,
    prefix: StrPath | None = None,
    host: Host | StrPath | None = None,
    dry_run: bool = False,
    build: bool | Callable[[str], bool] = False,
    route: str | None = None,
    out: StrPath = "dist",
    cache: StrPath | None = None,
    reporter: Reporter | None = None,
    **settings: Any,
) -> Installation:
    """Install a product or a wheel by the cheapest route, and verify it. A failure changes nothing.

    `build` is the consent to compile, or a function that is told why and gives it. `settings` are Request
    fields such as `offline` and `jobs`.
    """
    _check_catalog()
    target = _loaded(host) or probe.probe()
    here = target if host is None or dry_run else probe.probe()
    if target.arch != here.arch:
        raise UsageError(
            f"--host is {target.arch}, and this machine {here.arch}.", "Run it there, or add --dry-run."
        )
    folder = None if prefix is None else user_path(prefix)
    host_path = os.fspath(host) if isinstance(host, str | os.PathLike) else None
    named = None if python is None else os.fspath(python)
    place = destination.find(named, folder, use_active=not (host_path and dry_run))
    dist, name = user_path(out), os.fspath(what)
    words = [name, *filter(None, [version])]
    words += ["--host", host_path] if host_path else []
    words += [] if out == "dist" else ["--out", os.fspath(out)]
    installer = Installer(words, place, target)
    planner = functools.partial(plan, host=here, target=None if here is target else target)
    chosen, later = choose(
        name, version, target, place, only=route, out=dist, settings=settings, plan=planner
    )
    described = installer.describe(chosen, forced=route is not None)
    if dry_run:
        return described
    installer.check_destination(chosen, described.command)
    if chosen.plan and not (build(chosen.why) if callable(build) else build):
        raise NoPlanError(chosen.why, f"To agree to that, run `{described.command}`.")
    with _context(cache, reporter, offline=settings.get("offline", False)) as ctx:
        return installer.install(ctx, chosen, later, here, dist)


def export(what: Plan | Request, format: str = "shell") -> Export:
    """Write a plan as a `shell` script, a `slurm` job, a `dockerfile` or an `apptainer` definition."""
    if format not in FORMATS:
        raise UsageError(f"There is no export format {format!r}.", did_you_mean(format, FORMATS))
    chosen = _with_known_release(plan(what) if isinstance(what, Request) else what)
    if (public := without_secrets(chosen.choices.request)) != chosen.choices.request:
        warning = f"Logins and tokens are not exported. To run it, put the whole addresses in {credentials.VARIABLE}."
        warnings = (*chosen.choices.warnings, warning)
        chosen = make_plan(dataclasses.replace(chosen.choices, request=public, warnings=warnings))
    return Export(FORMATS[format].render(chosen), chosen)


def export_yocto(
    request: Request,
    out: StrPath,
    *,
    release: str | None = None,
    camera: bool = False,
    host: Machine | None = None,
    force: bool = False,
    cache: StrPath | None = None,
    reporter: Reporter | None = None,
) -> ExportedLayer:
    """Write a Yocto layer for the request's board into the folder `out`."""
    _check_catalog()
    request, path = normalise(request), user_path(out)
    with _context(
        cache, reporter, offline=request.offline, sources=request.sources, mirror=request.mirror
    ) as ctx:
        return write_layer(ctx, request, path, release, _loaded(host), camera=camera, force=force)


def audit(
    wheel: StrPath,
    *,
    host: Machine | None = None,
    board: str | None = None,
    target_os: str | None = None,
    cache: StrPath | None = None,
) -> Audit | LibraryAudit:
    """Say whether a wheel, or a library's archive or folder, will work on a machine or a board (default: here)."""
    is_library = library_file.is_library(Path(wheel))
    path = Path(wheel) if is_library else wheel_file.read(Path(wheel)).path
    if board is None and target_os is not None:
        raise UsageError("--target-os names a board's system, and no board is named.", "Add --board.")
    if board is not None and host is not None:
        raise UsageError("--board and --host both name a machine.", "Give one of them.")
    machine = _loaded(host) if board is None else board_host(boards.board(board), boards.system(target_os))
    if is_library:
        with _context(cache, None) as ctx, library_file.opened(ctx, path, "audit") as installed:
            return library_audit.audit(path.name, installed, machine or probe.probe(), here=machine is None)
    with _context(cache, None) as ctx, environments.scratch(ctx, "audit", path) as scratch:
        return auditing.audit(path, machine or probe.probe(), here=machine is None, scratch=scratch)


def verify(
    wheel: StrPath | None = None,
    *,
    python: str | None = None,
    gpu: bool = False,
    models: Sequence[StrPath] = (),
    board: str | None = None,
    partial: bool = False,
    offline: bool = False,
    cache: StrPath | None = None,
    reporter: Reporter | None = None,
) -> list[Verification]:
    """Run the checks on a wheel, a library's archive or folder, or what a Python has installed.

    There is one result for each environment that a wheel needs, and for each shared or static library.
    """
    paths = tuple(str(verifying.model_path(each)) for each in models)
    expected = Expected(models=paths, partial=partial, gpus=(ANY_GPU,) if gpu else ())
    if wheel is not None and library_file.is_library(Path(wheel)):
        if python or gpu:
            raise UsageError("--python and --gpu are for wheels, and this is a library.", "Leave them out.")
        with (
            _context(cache, reporter, offline=offline) as ctx,
            library_file.opened(ctx, Path(wheel), "verify") as installed,
        ):
            for_board = None if board is None else plan(Request(installed[0].product, board=board)).choices
            return list(verify_libraries(ctx, installed, expected, for_board))
    runtime = None if wheel is None else wheel_file.read_runtime(Path(wheel))
    if board is not None and (runtime is None or python or gpu):
        raise UsageError(
            "--board needs a wheel, and goes with neither --python nor --gpu.", "Give just the wheel."
        )
    if runtime and gpu and runtime.package != wheel_file.FULL:
        raise UsageError("A Lite wheel has no CUDA support to check.", "Leave out --gpu.")
    host = probe.probe()
    with _context(cache, reporter, offline=offline) as ctx:
        if runtime is None:
            named = None if python is None else environments.named_python(ctx, host, python)
            return list(verifying.verify_installed(ctx, host, named, expected))
        if board is not None:
            return [emulated.verify_wheel(ctx, runtime, host, boards.board(board), expected)]
        chosen = environments.python_for(ctx, host, runtime, python)
        return list(verifying.verify_wheel(ctx, runtime, host, chosen.path, chosen.version, expected))


def toolchain(
    kind: str,
    version: str,
    *,
    origin: str = "auto",
    bootstrap: bool = False,
    cuda: str | None = None,
    jobs: int | None = None,
    sources: str = "auto",
    mirror: str | None = None,
    offline: bool = False,
    cache: StrPath | None = None,
    reporter: Reporter | None = None,
) -> Toolchain:
    """Provide `gcc`, `clang`, `bazel`, `cuda`, `cudnn`, `nccl` or `python` in the cache, with a modulefile."""
    wanted = ToolchainRequest(kind, version.removeprefix("v"), origin, bootstrap, cuda)
    with _context(cache, reporter, offline=offline, sources=sources, mirror=mirror) as ctx:
        return provide_logged(ctx, wanted, probe.probe(), jobs)


@contextmanager
def _context(cache: StrPath | None, reporter: Reporter | None, **settings: Any) -> Iterator[Context]:
    """A context whose cache entries are released at the end, and whose system errors become ours."""
    ctx = Context(Cache(None if cache is None else Path(cache)), reporter=reporter or Reporter(), **settings)
    try:
        yield ctx
    except OSError as error:
        raise from_os_error(error) from error
    finally:
        ctx.cache.release()


def _check_catalog() -> None:
    declare_product_tables()
    check_user_catalog()


def _with_known_release(chosen: Plan) -> Plan:
    """A build plans again once it has the tree. A script cannot, so the release has to be certain now."""
    request = chosen.choices.request
    if request.ref and not request.version and not names_release(request.ref):
        raise UsageError(
            f"An exported build cannot find out which release {request.ref} is.",
            f"Name the release as well, as in `{request.product} {chosen.choices.version} --ref {request.ref}`.",
        )
    if not request.source or chosen.choices.tree or is_folder(request.source):
        return chosen
    with tempfile.TemporaryDirectory(prefix="tensorsmith-") as folder:
        unpack(Path(request.source), Path(folder, "tree"))
        return pipeline.replanned(chosen, Path(folder, "tree"))


def _loaded(host: Machine | None) -> Host | None:
    return host if host is None or isinstance(host, Host) else host_file.load(Path(host))


def _this_machine(request: Request) -> Host:
    host = probe.probe()
    for kind in TOOLS:
        path = getattr(request, kind) or ""
        is_archive = kind in ("cudnn", "nccl") and os.path.isfile(path)
        if "/" in path and not is_archive:
            host = probe.with_tool_at(host, kind, os.path.abspath(os.path.expanduser(path)))
    return host
