"""Runs a board's wheel on this machine: under the board's Python, on its emulated CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tensorsmith.catalog import boards, versions
from tensorsmith.catalog.boards import Board
from tensorsmith.host.model import Host
from tensorsmith.resolve.board import check_host, python_source
from tensorsmith.resolve.choices import Choices
from tensorsmith.system import archive
from tensorsmith.system.actions import Action, Remove, Run
from tensorsmith.system.context import Context
from tensorsmith.system.errors import UsageError
from tensorsmith.system.refs import PYTHON, WHEEL, WORK
from tensorsmith.system.step import Step
from tensorsmith.toolchain.board_python import BoardPython, board_python
from tensorsmith.wheel import audit, child, environments, file, verify
from tensorsmith.wheel.expected import Expected
from tensorsmith.wheel.steps import RunChecks, Unchecked, WriteProbe, expected_of

_FOLDER = WORK / "verify"


def verify_step(choices: Choices, board: Board, python: BoardPython) -> Step:
    """The verify step of a build for a board."""
    if reason := _cannot_run(choices.build_host, board, python):
        return Step("verify", (Unchecked("running the wheel", reason),))
    site, label = _FOLDER / "site", _label(python)
    actions: list[Action] = [
        Remove(site),
        WriteProbe(),
        Run((PYTHON, "-m", "zipfile", "--extract", WHEEL, site), "Unpack the wheel"),
        RunChecks(label, python.path, expected_of(choices), python.launcher, python.env_with(site)),
    ]
    if python.cpu != board.qemu_cpu:
        actions.append(Unchecked(f"running on {board.cpu}", f"the checks ran on {label}"))
    return Step("verify", (*actions, Remove(_FOLDER)))


def verify_wheel(
    ctx: Context, wheel: file.Wheel, host: Host, board: Board, expected: Expected
) -> verify.Verification:
    """Check any Lite wheel as a build for `board` checks its own."""
    expected = replace(expected, package=wheel.package, version=wheel.version)
    with installed(ctx, wheel, host, board) as python:
        ctx.activity(f"Check {wheel.name} {wheel.version} for {board.name}")
        return verify.check(ctx, python, expected)


@contextmanager
def installed(ctx: Context, wheel: file.Wheel, host: Host, board: Board) -> Iterator[child.Python]:
    """The board's Python of the wheel's version, with the wheel on its path."""
    if wheel.package == file.FULL or not audit.platforms(wheel, board.arch) or not wheel.python_versions():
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
