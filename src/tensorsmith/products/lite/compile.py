"""The configure and compile steps."""

import json
from collections.abc import Sequence
from typing import Any

from tensorsmith.catalog.rows import matching
from tensorsmith.engines.ninja import NinjaBuild
from tensorsmith.plan.actions import STANDALONE, Action, Link, Remove, Run, WriteFile, resource, script
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import (
    CCACHE,
    DEPS,
    ENV_BIN,
    HOST_PATH,
    JOBS,
    MEMORY_MB,
    PYTHON,
    SOURCE,
    WORK,
)
from tensorsmith.products.lite.cmake import BUILD, NATIVE, Cross, cmake_arguments, library
from tensorsmith.products.lite.source import CheckModels
from tensorsmith.products.lite.tables import lite_compile, lite_settings
from tensorsmith.standalone import versions
from tensorsmith.standalone.fastbuild.groups import Family
from tensorsmith.system.template import Text, cat, ref
from tensorsmith.toolchain.provision import CCACHE_DIR

_OPS, _OPS_HEADER = "ops", "selected_ops.h"  # in the build folder
_DRIVER = ("__init__", "__main__", "graph", "groups", "link", "mends", "ninja")
# NumPy's come first: Debian's python3-numpy links its own, which may be NumPy 1's, into Python's folder.
_FIND_HEADERS = {
    "numpy": "import numpy; print(numpy.get_include())",
    "python": "import sysconfig; print(sysconfig.get_paths()['include'])",
    "pybind11": "import pybind11; print(pybind11.get_include())",
}


def configure_step(choices: Choices, cross: Cross = NATIVE) -> Step:
    """Run CMake. Its cache goes first: a new compiler would make it forget the other arguments."""
    includes = _include_flags(choices, cross) if choices.request.plain else []
    command = (ENV_BIN / "cmake", *cmake_arguments(choices, cross, includes))
    actions = (
        Remove(BUILD / "CMakeCache.txt"),
        Run(command, "Configure with CMake", env=_environment(cross)),
    )
    return Step("configure", actions, outputs=(BUILD / "build.ninja",))


def compile_step(choices: Choices, cross: Cross = NATIVE) -> Step:
    """Build the extension module: with plain Ninja, or through the fast build."""
    if choices.request.plain:
        build = _plain_actions(choices, cross)
    else:
        build = fast_actions(choices, cross, fast_rules(choices, cross))
    if choices.compiler.origin == "source":  # such a compiler points the module at its own folder
        build.append(Run((ENV_BIN / "patchelf", "--remove-rpath", library()), "Remove the run path"))
    return Step("compile", (*_header_actions(choices, cross), *build), outputs=(library(),))


def fast_rules(choices: Choices, cross: Cross = NATIVE) -> dict[str, Any]:
    """The fast build's instructions. Only the wrapper's files see Python, so another Python is cheap."""
    data, request, facts = lite_compile(), choices.request, choices.facts
    flags: list[dict[str, Any]] = [
        {"files": row.files, "flags": row.flags} for row in matching(data.flags, facts)
    ]
    flags.append({"files": ["*/lite/python/*"], "flags": _include_flags(choices, cross)})
    if request.ops_from:
        flags.append(
            {"files": ["*/lite/*kernels/register*.cc"], "flags": ["-include", f"{_OPS}/{_OPS_HEADER}"]}
        )
    return {
        # The first family that a file fits takes it.
        "families": [
            {name: getattr(row, name) for name in Family._fields}
            for row in data.families
            if row.when.holds(facts)
        ],
        "alone": [name for row in matching(data.clashes, facts) for name in row.files],
        "deferred": data.deferred,
        "flags": flags,
        "link_flags": [*link_flags(choices), "-Wl,--exclude-libs,ALL"],
    }


def link_flags(choices: Choices) -> list[str]:
    """The linker's flags. The result is stripped, unless the user asked for debug information."""
    debugging = any(flag.startswith("-g") and flag != "-g0" for flag in choices.request.copts)
    return [*lite_compile().link_flags, *([] if debugging else ["-s"])]


def _plain_actions(choices: Choices, cross: Cross) -> list[Action]:
    command = (ENV_BIN / "ninja", "-j", JOBS, lite_settings().target)
    return [NinjaBuild(command, "Compile", BUILD, _environment(cross), user_flags=choices.request.copts)]


def fast_actions(
    choices: Choices, cross: Cross, rules: dict[str, Any], program: str = "__main__"
) -> list[Action]:
    """Run the fast build. `program` is the module of it that builds the wheel's module, or something else."""
    scripts, rules_file = WORK / "scripts", BUILD / "fast-rules.json"
    actions: list[Action] = [
        WriteFile(scripts / f"fastbuild/{name}.py", resource(STANDALONE, f"fastbuild/{name}.py"))
        for name in dict.fromkeys([*_DRIVER, program])
    ]
    actions.append(WriteFile(rules_file, json.dumps(rules, indent=1) + "\n"))
    module = f"fastbuild.{program}".removesuffix(".__main__")
    command: list[Text] = [PYTHON, "-m", module, lite_settings().target, "--rules", rules_file]
    command += ["--folder", "source", SOURCE, "--folder", "deps", DEPS, "--ninja", ENV_BIN / "ninja"]
    command += ["--launcher", CCACHE, "--jobs", JOBS, "--memory-mb", MEMORY_MB]
    if choices.request.ops_from:
        actions += _select_operators(choices.request.ops_from)
        command += ["--defer-from", BUILD / f"{_OPS}/unneeded.txt"]
    env = {**_environment(cross), **_ccache_settings(choices), "PYTHONPATH": scripts}
    return [
        *actions,
        NinjaBuild(tuple(command), "Compile", BUILD, env, fast=True, user_flags=choices.request.copts),
    ]


def _ccache_settings(choices: Choices) -> dict[str, Text]:
    """No command names a work folder, so with these a hit depends on contents alone."""
    return {
        "CCACHE_DIR": choices.request.ccache_dir or CCACHE_DIR,
        "CCACHE_COMPILERCHECK": "content",
        "CCACHE_DEPEND": "1",
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime,locale",
    }


def _environment(cross: Cross) -> dict[str, Text]:
    return {"PATH": cat(ENV_BIN, ":", HOST_PATH), **cross.env}


def _header_links(choices: Choices, cross: Cross) -> dict[str, str]:
    """Each header folder's link in the build folder. Python's is named for its version."""
    python = f"python-{versions.series(choices.python.version)}"
    return {name: f"in/{python if name == 'python' else name}" for name in {**_FIND_HEADERS, **cross.headers}}


def _include_flags(choices: Choices, cross: Cross) -> list[str]:
    return [f"-I{link}" for link in _header_links(choices, cross).values()]


def _header_actions(choices: Choices, cross: Cross) -> list[Action]:
    actions: list[Action] = []
    for name, link in _header_links(choices, cross).items():
        folder = cross.headers.get(name)
        if folder is None:
            folder = ref(f"{name}_headers")
            actions.append(
                Run((PYTHON, "-c", _FIND_HEADERS[name]), f"Find {name}'s headers", WORK, bind=folder)
            )
        actions.append(Link(BUILD / link, folder))
    return actions


def _select_operators(models: Sequence[str]) -> list[Action]:
    """For --ops-from: write the selection, and the header that applies it to the operator tables."""
    return [
        CheckModels(tuple(models)),
        WriteFile(BUILD / _OPS / _OPS_HEADER, resource(__package__, f"cxx/{_OPS_HEADER}")),
        *script("lite/select_ops.py", SOURCE, BUILD / _OPS, *models, title="Select the operators"),
    ]
