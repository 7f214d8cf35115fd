"""`doctor`, `audit` and `verify`."""

from collections.abc import Sequence
from pathlib import Path

from tensorsmith.api.planning import plan
from tensorsmith.api.shared import Machine, StrPath, load_host, open_context
from tensorsmith.catalog import boards
from tensorsmith.checks import audit as auditing
from tensorsmith.checks import emulated, environments, library_audit, library_file, wheel_file
from tensorsmith.checks import verify as verifying
from tensorsmith.checks.audit import Audit
from tensorsmith.checks.child import ANY_GPU, Expected
from tensorsmith.checks.doctor import Diagnosis, diagnose
from tensorsmith.checks.library_audit import LibraryAudit
from tensorsmith.checks.library_setting import verify_libraries
from tensorsmith.checks.verify import Verification
from tensorsmith.host import probe
from tensorsmith.request.model import Request
from tensorsmith.resolve.board import board_host
from tensorsmith.standalone.errors import (
    UsageError,
)
from tensorsmith.standalone.session import Reporter


def doctor(host: Machine | None = None) -> Diagnosis:
    """Say what is wrong with a machine, by default this one, and whether an official wheel works on it."""
    return diagnose(load_host(host) or probe.probe())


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
    machine = load_host(host) if board is None else board_host(boards.board(board), boards.system(target_os))
    if is_library:
        with open_context(cache, None) as ctx, library_file.opened(ctx, path, "audit") as installed:
            return library_audit.audit(path.name, installed, machine or probe.probe(), here=machine is None)
    with open_context(cache, None) as ctx, environments.scratch(ctx, "audit", path) as scratch:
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
            open_context(cache, reporter, offline=offline) as ctx,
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
    with open_context(cache, reporter, offline=offline) as ctx:
        if runtime is None:
            named = None if python is None else environments.named_python(ctx, host, python)
            return list(verifying.verify_installed(ctx, host, named, expected))
        if board is not None:
            return [emulated.verify_wheel(ctx, runtime, host, boards.board(board), expected)]
        chosen = environments.python_for(ctx, host, runtime, python)
        return list(verifying.verify_wheel(ctx, runtime, host, chosen.path, chosen.version, expected))
