"""Where a library's clients run: on this machine, or on a board's system under qemu."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorsmith.checks import environments, library_verify
from tensorsmith.checks.child import Expected
from tensorsmith.checks.library_file import Installed
from tensorsmith.checks.library_verify import Setting
from tensorsmith.checks.verify import Verification
from tensorsmith.plan.actions import Action
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.placeholders import CACHE, PYTHON, WORK
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError
from tensorsmith.store import pypi
from tensorsmith.system.context import Context
from tensorsmith.toolchain import python as pythons
from tensorsmith.toolchain.board_python import board_python
from tensorsmith.toolchain.cross import compiler_actions


def for_target(choices: Choices, setting: Setting) -> tuple[tuple[Action, ...], Setting]:
    """The actions that provide a board's system and qemu, if any, and the setting that uses them."""
    if choices.static_libstdcxx:
        setting = replace(setting, link_flags=("-static-libstdc++", "-static-libgcc"))
    if not choices.board:
        return (), setting
    board, series = choices.board.board, versions.series(choices.python.version)
    system = board_python(choices.build_host.arch, board, series, choices.board.python_from)
    return system.actions, replace(setting, cflags=board.flags, launcher=system.launcher)


def verify_libraries(
    ctx: Context, installed: Sequence[Installed], expected: Expected, board: Choices | None
) -> Iterator[Verification]:
    """Check each library that has a client: here, or with the tools of a plan for a `board`."""
    checked = [each for each in installed if each.library.client]
    runs_models = any(each.library.runs_models for each in checked)
    if not checked:
        raise UsageError(f"{installed[0].file.name} has no API of its own to check.", "Give a whole library.")
    if expected.models and not runs_models:
        raise UsageError("--model is for TensorFlow Lite, which this library is not.", "Leave --model out.")
    setting = Setting(str(installed[0].prefix), expected)
    with environments.scratch(ctx, "clients", installed[0].prefix) as folder:
        ctx.bind(CACHE, ctx.cache.root)
        ctx.bind(WORK, folder)
        if board and board.board:
            provide, setting = for_target(board, setting)
            for action in (*compiler_actions(board, board.board), *provide):
                action.run(ctx)
        else:
            library_verify.bind_own_compilers(ctx, checked)
        if runs_models:  # NumPy computes what the models should give
            ctx.bind(PYTHON, pythons.environment(ctx, pypi.interpreter().path, ["numpy"]).python)
        for each in checked:
            yield from library_verify.verify_installed(ctx, each, setting)
