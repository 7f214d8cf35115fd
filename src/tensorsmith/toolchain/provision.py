"""The actions that provide everything a plan's choices need."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tensorsmith.plan.actions import Action, Bind
from tensorsmith.plan.choices import Choice, Choices
from tensorsmith.plan.placeholders import CACHE, CC, CCACHE, CXX, ENV_BIN, PYTHON
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import TensorsmithError, UsageError
from tensorsmith.store import conda
from tensorsmith.system.context import Context
from tensorsmith.system.template import sh, variable
from tensorsmith.toolchain import conda_compiler
from tensorsmith.toolchain.bazel.action import bazel_actions
from tensorsmith.toolchain.compiler import DRIVERS
from tensorsmith.toolchain.cuda.action import cuda_actions
from tensorsmith.toolchain.gcc_source import BuildGcc
from tensorsmith.toolchain.python import ProvidePython, PythonEnvironment, program_fingerprint

_CCACHE_ENTRY = ("ccache", "objects")
CCACHE_DIR = CACHE / "/".join(_CCACHE_ENTRY)


def provision_actions(
    choices: Choices, packages: Sequence[str] = (), ccache: bool = False
) -> tuple[Action, ...]:
    """Bind CC, CXX, BASE_PYTHON, PYTHON, ENV_BIN and CCACHE, and BAZEL, CUDA, CUDNN and NCCL where chosen.

    The environment holds the choices' Python packages, `packages`, and the engine's tools.
    """
    actions = [
        compiler_action(choices),
        *python_actions(choices, packages),
        ProvideCcache() if ccache else Bind(CCACHE, ""),
    ]
    return (*actions, *bazel_actions(choices), *cuda_actions(choices))


def compiler_action(choices: Choices) -> Action:
    """The action that binds CC and CXX."""
    choice = choices.compiler
    if choice.origin == "hermetic":
        return HermeticCompiler()
    if choice.origin == "host":
        return UseCompiler(choice.name, choice.version, choice.path, choice.cxx)
    if choice.origin == "source":
        return BuildGcc(choice.version, sources=choices.request.sources)
    action = conda_compiler.for_hosts(
        choice.name, choice.version, choices.build_host, choices.target, static=choices.static_libstdcxx
    )
    return replace(action, pin=(choices.request.compiler or "").partition("@")[2])


def python_actions(choices: Choices, packages: Sequence[str] = ()) -> tuple[Action, ...]:
    """The actions that bind BASE_PYTHON, ENV_BIN and PYTHON. They come after the compiler's."""
    python: Choice = choices.python
    wanted = list(dict.fromkeys([*choices.python_packages, *packages]))
    named = {re.split(r"[^\w.-]", requirement)[0].lower() for requirement in wanted}
    tools = [tool for tool in choices.engine_facts.packages if tool not in named]
    native = choices.target.arch == choices.build_host.arch and choices.compiler.origin != "hermetic"
    return (
        ProvidePython(python.version, python.path, installed=python.origin == "host"),
        PythonEnvironment(python.version, (*wanted, *tools), headers=native),
        Bind(PYTHON, ENV_BIN / "python"),
    )


@dataclass(frozen=True)
class UseCompiler(Action):
    """Bind CC and CXX to an installed compiler. Without a path, it is looked for by name and version."""

    name: str
    version: str
    cc: str | None = None
    cxx: str | None = None

    def describe(self) -> str:
        return f"Use {self.name} {self.version}" + (f" at {self.cc}" if self.cc else "")

    def run(self, ctx: Context) -> None:
        for placeholder, candidates in zip((CC, CXX), self._candidates(), strict=True):
            found = next(filter(None, map(shutil.which, candidates)), None)
            if found is None:
                raise UsageError(
                    f"The plan uses {self.name} {self.version}, but {candidates[0]} is not installed.",
                    "Install it, or plan again on this machine so that a compiler is provided.",
                )
            ctx.bind(placeholder, os.path.abspath(found))
        ctx.record("toolchains", self.name, {"version": self.version, "origin": "host"})

    def inputs(self, ctx: Context) -> list[str]:
        return [program_fingerprint(self.cc)]

    def shell(self) -> list[str]:
        return [
            f'{variable(placeholder)}="$({" || ".join(f"command -v {sh(name)}" for name in candidates)})"'
            for placeholder, candidates in zip((CC, CXX), self._candidates(), strict=True)
        ]

    def _candidates(self) -> tuple[list[str], list[str]]:
        cc, cxx = DRIVERS[self.name]
        if self.cc is None:
            major = versions.major(self.version)
            return [f"{cc}-{major}", cc], [f"{cxx}-{major}", cxx]
        folder, program = os.path.split(self.cc)
        sibling = "c++" if program == "cc" else cxx.join(program.rsplit(cc, 1))
        return [self.cc], [self.cxx or os.path.join(folder, sibling)]


@dataclass(frozen=True)
class HermeticCompiler(Action):
    """Leave CC and CXX empty, for a build in which Bazel fetches the compiler."""

    def describe(self) -> str:
        return "Leave the compiler to Bazel"

    def run(self, ctx: Context) -> None:
        ctx.bind(CC, "")
        ctx.bind(CXX, "")

    def shell(self) -> list[str]:
        return [f"{variable(CC)}=''", f"{variable(CXX)}=''"]


@dataclass(frozen=True)
class ProvideCcache(Action):
    """Bind CCACHE to the installed ccache, else conda-forge's, else to nothing: it only saves time."""

    def describe(self) -> str:
        return "Find ccache, or install it from conda-forge"

    def run(self, ctx: Context) -> None:
        def check(prefix: Path) -> None:
            ctx.run([prefix / "bin/ccache", "--version"])

        try:
            found = (
                shutil.which("ccache") or conda.prefix(ctx, "ccache", ["ccache"], check=check) / "bin/ccache"
            )
        except TensorsmithError as error:
            ctx.notice(f"Going on without ccache, so a rebuild will take longer. {error.message}")
            found = ""
        ctx.bind(CCACHE, found)
        ctx.cache.folder(*_CCACHE_ENTRY)  # as an entry, it can be listed, and is safe while this build runs

    def shell(self) -> list[str]:
        return [f'{variable(CCACHE)}="$(command -v ccache || true)"']
