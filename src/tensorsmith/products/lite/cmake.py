"""CMake's arguments for the Lite wheel, as pure functions of the choices."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tensorsmith.catalog import boards
from tensorsmith.catalog.faults import fixes_with_needs
from tensorsmith.catalog.rows import matching
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.placeholders import CC, CXX, DEPS, ENV_BIN, PYTHON, SOURCE, WORK
from tensorsmith.products.lite.tables import CmakeSettings, lite_settings
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError, did_you_mean
from tensorsmith.standalone.names import fill_names
from tensorsmith.system.template import Template, Text, cat

BUILD = WORK / "cmake"


def library() -> Template:
    """The extension module that the compile step produces."""
    return BUILD / f"{lite_settings().target}.so"


@dataclass(frozen=True)
class Cross:
    """What a build for another machine adds. The default is a build for this one."""

    options: Mapping[str, Text] = field(default_factory=dict)  # CMake variables, such as CMAKE_SYSROOT
    flags: tuple[str, ...] = ()  # for every C and C++ file
    env: Mapping[str, Text] = field(default_factory=dict)  # for CMake and the compiler
    # Folders for the wrapper's files, by short name. They replace or follow "python", "numpy" and "pybind11".
    headers: Mapping[str, Text] = field(default_factory=dict)


NATIVE = Cross()


def cmake_options(choices: Choices) -> dict[str, str]:
    """The CMake variables that name neither a path nor a compiler flag."""
    options = {name: value for row in _settings(choices) for name, value in row.options.items()}
    options |= {name: value for fix in fixes_with_needs(choices.fixes) for name, value in fix.cmake.items()}
    if not choices.request.plain:
        options |= {f"XNNPACK_ENABLE_{name}": "OFF" for name in _unusable(choices)}
    return options | _features(choices)


def platform_options(arch: str) -> dict[str, str]:
    """The CMake variables that make a build a cross build for an architecture."""
    return {"CMAKE_SYSTEM_NAME": "Linux", "CMAKE_SYSTEM_PROCESSOR": boards.architecture(arch).processor}


def board_options(choices: Choices) -> dict[str, str]:
    """Every CMake variable of a board's build that names neither a path nor a compiler flag."""
    return cmake_options(choices) | platform_options(choices.target.arch)


def compile_flags(choices: Choices, *, cxx: bool) -> list[str]:
    """The flags that this release needs on every C or C++ file, whatever the CPU."""
    major, minor, patch = (*versions.key(choices.version), 0, 0)[:3]
    flags = [
        flag for row in _settings(choices) for flag in (*row.flags, *(row.cxx_flags if cxx else row.c_flags))
    ]
    if cxx and choices.request.cxx_abi:
        flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={choices.request.cxx_abi}")
    return [fill_names(flag, major=str(major), minor=str(minor), patch=str(patch)) for flag in flags]


def cmake_arguments(choices: Choices, cross: Cross = NATIVE, cxx_flags: Sequence[str] = ()) -> list[Text]:
    """Everything after `cmake` on the command line that configures the build."""
    common = [*choices.cpu_flags, *cross.flags]
    options: dict[str, Text] = {
        # Later trees download another copy of TensorFlow unless told where they are.
        "TENSORFLOW_SOURCE_DIR": SOURCE,
        "CMAKE_MAKE_PROGRAM": ENV_BIN / "ninja",
        "Python_EXECUTABLE": PYTHON,
        "CMAKE_C_COMPILER": CC,
        "CMAKE_CXX_COMPILER": CXX,
        "CMAKE_C_FLAGS": shlex.join([*common, *compile_flags(choices, cxx=False)]),
        "CMAKE_CXX_FLAGS": shlex.join([*common, *compile_flags(choices, cxx=True), *cxx_flags]),
        **_user_flags(choices.request.copts),
        **cmake_options(choices),
    }
    if choices.static_libstdcxx:
        options["CMAKE_SHARED_LINKER_FLAGS"] = "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"
    front: list[Text] = ["-S", SOURCE / "tensorflow/lite", "-B", BUILD, "-G", "Ninja"]
    front += ["-C", DEPS / "sources.cmake", "-Wno-dev", "-Wno-deprecated", "--no-warn-unused-cli"]
    return front + [cat(f"-D{name}=", value) for name, value in {**options, **cross.options}.items()]


def _settings(choices: Choices) -> list[CmakeSettings]:
    return matching(lite_settings().settings, choices.facts)


def _unusable(choices: Choices) -> list[str]:
    features = choices.cpu_features and choices.cpu_features | choices.extra_cpu_features
    return lite_settings().kernel_sets.unusable(choices.target.arch, choices.cpu, features)


def _features(choices: Choices) -> dict[str, str]:
    variables = lite_settings().features
    if unknown := sorted(choices.request.features.keys() - variables.keys()):  # a Yocto layer is not resolved
        raise UsageError(
            f"Lite's CMake build has no feature {unknown[0]!r}.", did_you_mean(unknown[0], variables)
        )
    return {variables[name]: "ON" if on else "OFF" for name, on in choices.request.features.items()}


def _user_flags(copts: Sequence[str]) -> dict[str, str]:
    """The user's flags follow CMake's own -O3, so that they win."""
    for flag in copts:
        if ";" in flag or "\n" in flag:
            raise UsageError(
                f"CMake cannot pass on the flag {flag!r}: it holds a semicolon or a line break.",
                "Put the definition in a header, and give --copt=-include --copt=HEADER.",
            )
    flags = shlex.join(["-O3", "-DNDEBUG", *copts]).replace("$", "$$")  # CMake hands them to Ninja unescaped
    return {"CMAKE_C_FLAGS_RELEASE": flags, "CMAKE_CXX_FLAGS_RELEASE": flags} if copts else {}
