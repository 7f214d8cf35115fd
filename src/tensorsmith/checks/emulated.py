"""Runs a board's wheel on this machine: under the board's Python, on its emulated CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tensorsmith.catalog import boards
from tensorsmith.catalog.boards import Board
from tensorsmith.checks import audit, child, environments, verify, wheel_file
from tensorsmith.checks.child import Expected
from tensorsmith.checks.steps import RunChecks, Unchecked, WriteChecks
from tensorsmith.host.model import Host
from tensorsmith.plan.actions import Action, Remove, Run
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import ARTIFACT, PYTHON, WORK
from tensorsmith.resolve.board import check_host, python_source
from tensorsmith.standalone import archive, versions
from tensorsmith.standalone.errors import UsageError
from tensorsmith.system.context import Context
from tensorsmith.toolchain.board_python import BoardPython, board_python

_FOLDER = WORK / "verify"


def verify_step(choices: Choices, board: Board, python: BoardPython, expected: Expected) -> Step:
    """The verify step of a build for a board."""
    if reason := _cannot_run(choices.build_host, board, python):
        return Step("verify", (Unchecked("running the wheel", reason),))
    site, label = _FOLDER / "site", _label(python)
    actions: list[Action] = [
        Remove(site),
        WriteChecks(),
        Run((PYTHON, "-m", "zipfile", "--extract", ARTIFACT, site), "Unpack the wheel"),
        RunChecks(label, python.path, expected, python.launcher, python.env_with(site)),
    ]
    if python.cpu != board.qemu_cpu:
        actions.append(Unchecked(f"running on {board.cpu}", f"the checks ran on {label}"))
    return Step("verify", (*actions, Remove(_FOLDER)))


def verify_wheel(
    ctx: Context, wheel: wheel_file.Wheel, host: Host, board: Board, expected: Expected
) -> verify.Verification:
    """Check any Lite wheel as a build for `board` checks its own."""
    expected = replace(expected, package=wheel.package, version=wheel.version)
    with installed(ctx, wheel, host, board) as python:
        ctx.activity(f"Check {wheel.name} {wheel.version} for {board.name}")
        return verify.check(ctx, python, expected)


@contextmanager
def installed(ctx: Context, wheel: wheel_file.Wheel, host: Host, board: Board) -> Iterator[child.Python]:
    """The board's Python of the wheel's version, with the wheel on its path."""
    if (
        wheel.package == wheel_file.FULL
        or not audit.platforms(wheel, board.arch)
        or not wheel.python_versions()
    ):
        raise UsageError(
            f"{wheel.path.name} is not a Lite wheel for {board.name}, which is {board.arch}.",
            f"Build one with `tensorsmith build lite --board {board.name}`.",
        )
    check_host(host)
    series = versions.newest(wheel.python_versions())
    source = python_source(boards.architecture(board.arch), series)
    python = board_python(host.arch, board, series, source)
    if reason := _cannot_run(host, board, python):
        raise UsageError(f"The wheel cannot be run here: {reason}.", "Verify it on the board.")
    if python.cpu != board.qemu_cpu:
        ctx.notice(f"The checks run on {_label(python)}, not on {board.cpu}.")
    for action in python.actions:
        action.run(ctx)
    with environments.scratch(ctx, "verify", wheel.path.absolute()) as folder:
        site = Path(folder, "site")
        archive.extract(wheel.path, site)
        env = {name: ctx.text(value) for name, value in python.env_with(str(site)).items()}
        yield child.Python(ctx.text(python.path), tuple(map(ctx.text, python.launcher)), env)


def _label(python: BoardPython) -> str:
    return f"qemu's {python.cpu}" if python.cpu else "this machine's CPU"


def _cannot_run(host: Host, board: Board, python: BoardPython) -> str:
    missing = [] if python.cpu else sorted(set(board.features) - host.cpu_features)
    return f"this CPU is not known to have {', '.join(missing)}" if missing else ""
