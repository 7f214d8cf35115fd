"""What a Lite build for a board adds: CMake's settings, a flatc that runs here, and a check of the compiler."""

from dataclasses import dataclass

from tensorsmith.catalog import boards
from tensorsmith.checks import arm, elf
from tensorsmith.plan.actions import Action, BuildOnlyCheck, Link, Run, WriteFile
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.placeholders import CC, CXX, DEPS, ENV_BIN, JOBS, WORK
from tensorsmith.products.lite.cmake import BUILD, Cross, platform_options
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import TensorsmithError, UsageError
from tensorsmith.standalone.files import write_file
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text, cat
from tensorsmith.toolchain.board_python import BoardPython

HOST_TOOLS = WORK / "host-tools"
_TRIAL = "#include <string>\nstd::string text(long long a, long long b) { return std::to_string(a / b); }\n"


def cross_settings(choices: Choices, python: BoardPython) -> Cross:
    """What CMake is told beyond a native build's arguments. It may find no library of this machine's."""
    options: dict[str, Text] = {**platform_options(choices.target.arch), "CMAKE_FIND_ROOT_PATH": BUILD}
    options |= {f"CMAKE_FIND_ROOT_PATH_MODE_{kind}": "ONLY" for kind in ("LIBRARY", "INCLUDE", "PACKAGE")}
    options["CMAKE_FIND_ROOT_PATH_MODE_PROGRAM"] = "NEVER"
    if needs_flatc(choices):  # Without FLATC_BIN, one on PATH would win, whatever its version.
        options |= {"TFLITE_HOST_TOOLS_DIR": HOST_TOOLS, "FLATC_BIN": HOST_TOOLS / "flatc"}
    return Cross(options, python.flags, headers=python.headers)


def needs_flatc(choices: Choices) -> bool:
    """Whether this release's build runs FlatBuffers' compiler."""
    return versions.matches(choices.version, boards.table().tools.flatc_releases)


def flatc_actions(choices: Choices, python: BoardPython) -> tuple[Action, ...]:
    """Make a flatc of the tree's own FlatBuffers that runs here.

    It is compiled for the board and started through qemu, so this machine needs no compiler of its own.
    """
    folder = HOST_TOOLS / f"{choices.compiler.name}-{choices.compiler.origin}-{choices.compiler.version}"
    options: dict[str, Text] = {
        **platform_options(choices.target.arch),
        "CMAKE_MAKE_PROGRAM": ENV_BIN / "ninja",
        "CMAKE_C_COMPILER": CC,
        "CMAKE_CXX_COMPILER": CXX,
        "CMAKE_CXX_FLAGS": "-w",
        "CMAKE_EXE_LINKER_FLAGS": "-static",
        "FLATBUFFERS_BUILD_TESTS": "OFF",
    }
    configure: list[Text] = [
        ENV_BIN / "cmake",
        "--fresh",
        "-S",
        DEPS / "flatbuffers",
        "-B",
        folder,
        "-GNinja",
    ]
    configure += [cat(f"-D{name}=", value) for name, value in options.items()]
    qemu = '"${0%/*}/qemu" ' if python.launcher else ""
    return (
        Run(tuple(configure), "Configure flatc"),
        Run((ENV_BIN / "ninja", "-j", JOBS, "flatc"), "Compile flatc", folder, progress=r"\[(\d+)/(\d+)\]"),
        Link(HOST_TOOLS / "board-flatc", folder / "flatc"),
        *(Link(HOST_TOOLS / "qemu", program) for program in python.launcher[:1]),
        WriteFile(
            HOST_TOOLS / "flatc", f'#!/bin/sh\nexec {qemu}"${{0%/*}}/board-flatc" "$@"\n', executable=True
        ),
    )


@dataclass(frozen=True)
class TryCompiler(BuildOnlyCheck):
    """Refuse, before the long compile, a compiler of the user's whose output the board could not run."""

    arch: str
    flags: tuple[str, ...]

    def describe(self) -> str:
        return f"Check that the compiler builds for {self.arch}"

    def run(self, ctx: Context) -> None:
        source, output = ctx.path(WORK / "trial/trial.cc"), ctx.path(WORK / "trial/trial.so")
        write_file(source, _TRIAL)
        result = ctx.run([CXX, *self.flags, "-fPIC", "-shared", source, "-o", output], check=False)
        binary = None if result.returncode else elf.read(output)
        if binary is None or not self.arch.startswith(binary.arch):
            said = result.output.strip().partition("\n")[0]
            raise UsageError(
                f"{ctx.text(CXX)} does not build for {self.arch}. {said}".strip(),
                "Give a cross compiler that does so by default, or leave --compiler out.",
            )
        if found := list(arm.arm_findings("The compiler's output", binary.arm, self.arch)):
            raise TensorsmithError(found[0].message, found[0].fix, found)
