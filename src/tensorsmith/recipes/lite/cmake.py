"""CMake's arguments for the Lite wheel, as pure functions of the choices."""

import shlex
from collections.abc import Sequence

from tensorsmith.catalog import versions
from tensorsmith.catalog.lite import Situation, unusable_kernel_sets
from tensorsmith.catalog.load import Table, table
from tensorsmith.recipes.lite.layout import BUILD, NATIVE, Cross
from tensorsmith.resolve.choices import Choices
from tensorsmith.system.errors import UsageError
from tensorsmith.system.refs import CC, CXX, DEPS, ENV_BIN, PYTHON, SOURCE
from tensorsmith.system.text import Text, cat


def situation(choices: Choices) -> Situation:
    """What the catalog's rows are tested against."""
    compiler = choices.compiler
    tuned = not choices.request.plain
    return Situation(choices.version, choices.target.arch, compiler.name, compiler.version, tuned)


def cmake_options(choices: Choices) -> dict[str, str]:
    """The CMake variables that name neither a path nor a compiler flag."""
    options = {name: value for row in _settings(choices) for name, value in row.get("options", {}).items()}
    if not choices.request.plain:
        options |= {f"XNNPACK_ENABLE_{name}": "OFF" for name in _unusable(choices)}
    return options | _features(choices)


def compile_flags(choices: Choices, *, cxx: bool) -> list[str]:
    """The flags that this release needs on every C or C++ file, whatever the CPU."""
    major, minor, patch = (*versions.key(choices.version), 0, 0)[:3]
    keys = ("flags", "cxx_flags" if cxx else "c_flags")
    flags = [flag for row in _settings(choices) for key in keys for flag in row.get(key, ())]
    if cxx and choices.request.cxx_abi:
        flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={choices.request.cxx_abi}")
    return [flag.format(major=major, minor=minor, patch=patch) for flag in flags]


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


def _settings(choices: Choices) -> list[Table]:
    return situation(choices).select(table("lite")["settings"])


def _unusable(choices: Choices) -> list[str]:
    features = choices.cpu_features
    if features and choices.request.cpu in (None, "native"):
        features |= choices.target.cpu_features  # a processor can be newer than the name it was given
    return unusable_kernel_sets(choices.target.arch, choices.cpu, features)


def _features(choices: Choices) -> dict[str, str]:
    known, request = table("lite")["features"], choices.request
    wanted = dict.fromkeys(request.with_features, "ON") | dict.fromkeys(request.without_features, "OFF")
    if unknown := sorted(wanted.keys() - known.keys()):
        raise UsageError(
            f"Lite's CMake build has no feature {unknown[0]!r}.", f"Choose from: {', '.join(known)}."
        )
    return {known[name]: state for name, state in wanted.items()}


def _user_flags(copts: Sequence[str]) -> dict[str, str]:
    """The user's flags follow CMake's own -O3, so that they win."""
    for flag in copts:
        if ";" in flag or "\n" in flag:
            raise UsageError(
                f"CMake cannot pass on the flag {flag!r}: it holds a semicolon or a line break.",
                "Put the definition in a header, and give --copt=-include --copt=HEADER.",
            )
    flags = shlex.join(["-O3", "-DNDEBUG", *copts])
    return {"CMAKE_C_FLAGS_RELEASE": flags, "CMAKE_CXX_FLAGS_RELEASE": flags} if copts else {}
