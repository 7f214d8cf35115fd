"""The steps of a Lite build with CMake, in order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tensorsmith.catalog import wheels
from tensorsmith.catalog.eras import Feature
from tensorsmith.checks import emulated
from tensorsmith.checks.child import Expected
from tensorsmith.checks.steps import audit_step, verify_step
from tensorsmith.plan.actions import Action, Bind, script
from tensorsmith.plan.choices import BoardChoice, Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import ARTIFACT, CCACHE, DEPS, SOURCE, WORK
from tensorsmith.products.lite.cmake import NATIVE, Cross, library
from tensorsmith.products.lite.compile import compile_step, configure_step
from tensorsmith.products.lite.cross import TryCompiler, cross_settings, flatc_actions, needs_flatc
from tensorsmith.products.lite.source import source_step
from tensorsmith.products.lite.tables import lite_settings
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError
from tensorsmith.system.template import Text
from tensorsmith.toolchain.board_python import BoardPython, board_python
from tensorsmith.toolchain.cross import compiler_actions
from tensorsmith.toolchain.provision import ProvideCcache, provision_actions, python_actions


def steps(choices: Choices) -> tuple[Step, ...]:
    """From source to a verified wheel."""
    request = choices.request
    if request.plain and request.ops_from:
        raise UsageError(
            "--plain compiles every operator, so it cannot go with --ops-from.", "Leave one out."
        )
    preparation, cross = prepare(choices)
    if board := choices.board:
        verify = emulated.verify_step(
            choices, board.board, _board_python(choices, board), expected_of(choices)
        )
    else:
        verify = lite_verify_step(choices)
    package = package_step(choices, library(), [DEPS])
    return (*preparation, compile_step(choices, cross), package, audit_step(choices), verify)


def features(version: str | None, arch: str) -> dict[str, Feature]:
    """What --with and --without may name."""
    return {
        name: Feature(name=name, default=True, answer=variable)
        for name, variable in lite_settings().features.items()
    }


def prepare(
    choices: Choices, more_tools: Sequence[Action] = (), more_options: Mapping[str, Text] | None = None
) -> tuple[tuple[Step, ...], Cross]:
    """The steps before the compile, which Lite's libraries take as well, and what a board adds to the compile."""
    packages, ccache = lite_settings().packages, not choices.request.plain
    cross = NATIVE
    flatc: tuple[Action, ...] = ()
    if board := choices.board:
        python = _board_python(choices, board)
        cross = cross_settings(choices, python)
        flatc = flatc_actions(choices, python) if needs_flatc(choices) else ()
        provision: tuple[Action, ...] = (
            *compiler_actions(choices, board),
            *(
                [TryCompiler(board.board.arch, board.board.flags)]
                if choices.compiler.origin == "host"
                else []
            ),
            *python.actions,
            *python_actions(choices, packages),
            ProvideCcache() if ccache else Bind(CCACHE, ""),
        )
    else:
        provision = provision_actions(choices, packages, ccache=ccache)
    configure = configure_step(choices, replace(cross, options={**cross.options, **(more_options or {})}))
    preparation = (
        source_step(choices),
        Step("provision", (*provision, *more_tools), needs=()),
        replace(configure, actions=(*flatc, *configure.actions)),
    )
    return preparation, cross


def _board_python(choices: Choices, board: BoardChoice) -> BoardPython:
    series = versions.series(choices.python.version)
    return board_python(choices.build_host.arch, board.board, series, board.python_from)


def package_step(choices: Choices, library: Text, dependencies: Sequence[Text] = ()) -> Step:
    """Pack `library` with the tree's Python files and bind ARTIFACT.

    Each of `dependencies` is a folder of third-party source folders, whose licences the wheel carries.
    """
    python = "cp" + versions.series(choices.python.version).replace(".", "")
    abi = python + ("m" if python == "cp37" else "")
    description = (
        f"TensorFlow Lite {choices.version}, built by tensorsmith for {choices.cpu or choices.target.arch}."
    )
    arguments: list[Text] = ["--tree", SOURCE, "--library", library, "--out", WORK / "dist"]
    arguments += [f"--name={choices.request.name or 'tflite-runtime'}", f"--version={choices.version}"]
    arguments += [f"--tag={python}-{abi}-linux_{choices.target.arch}", f"--description={description}"]
    arguments += [f"--requires={requirement}" for requirement in lite_settings().requires]
    arguments += [word for folder in dependencies for word in ("--dependencies", folder)]
    actions = script("lite/pack.py", *arguments, title="Pack the wheel", bind=ARTIFACT)
    return Step("package", actions, outputs=(ARTIFACT,))


def expected_of(choices: Choices) -> Expected:
    """What the checks should find in the wheel."""
    models = choices.request.ops_from
    return Expected(version=choices.version, models=models, partial=bool(models))


def lite_verify_step(choices: Choices) -> Step:
    """Check the wheel under each major version of NumPy that its Python has."""
    majors = [
        major
        for major, fit in wheels.table().numpy.python.items()
        if versions.matches(choices.python.version, fit)
    ]
    return verify_step(
        choices, expected_of(choices), {f"NumPy {major}": [f"numpy=={major}.*"] for major in majors}
    )
