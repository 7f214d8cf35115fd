"""Compiles a client against each library, outside the source tree, and checks what it computes."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tensorsmith.catalog.products import Library
from tensorsmith.catalog.table import product_folders
from tensorsmith.checks import child, outcome, verify
from tensorsmith.checks.child import Expected
from tensorsmith.checks.library_file import Installed
from tensorsmith.checks.steps import RunChecks, conclude
from tensorsmith.checks.verify import Verification
from tensorsmith.plan.actions import Action, Run, WriteFile
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.placeholders import CC, CXX, PYTHON, WORK
from tensorsmith.standalone import library_client, process
from tensorsmith.standalone.errors import CommandError, Finding, UsageError
from tensorsmith.standalone.files import sha256_file
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text, join

FOLDER = WORK / "verify"
_RESULT = re.compile(r"^(passed|failed|skipped): ([^:\n]+)(?:: (.*))?$", re.MULTILINE)
_DO_NOT_USE = "Do not use this build. Try another compiler, and please report it."


@dataclass(frozen=True)
class Setting:
    """How clients are built and started. `launcher` goes before one, such as qemu with its options."""

    prefix: Text
    expected: Expected
    cflags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    launcher: tuple[Text, ...] = ()
    env: Mapping[str, Text] = field(default_factory=dict)


@dataclass(frozen=True)
class BuildClient(Call):
    """Compile a client; or, with `output`, link it. `package` is the library's name for pkg-config."""

    compiler: Text
    source: Text
    prefix: Text
    package: str
    flags: tuple[str, ...] = ()
    output: Text | None = None

    def describe(self) -> str:
        return f"{'Link' if self.output else 'Compile'} a client of {self.package}"

    def invocation(self) -> Invocation:
        arguments = {"compiler": self.compiler, "source": self.source, "prefix": self.prefix}
        if self.output:
            arguments["output"] = self.output
        function = library_client.link_client if self.output else library_client.compile_client
        return Invocation(function, None, **arguments, name=self.package, flags=self.flags)


@dataclass(frozen=True)
class RunClient(Action):
    """Run a client of the library file `label`. One that `runs_models` is given every model of the checks."""

    label: str
    program: Text
    setting: Setting
    runs_models: bool

    def describe(self) -> str:
        return f"Check what a client of {self.label} computes"

    def inputs(self, ctx: Context) -> list[str]:
        return [sha256_file(path) for path in map(Path, self.setting.expected.models) if path.is_file()]

    def run(self, ctx: Context) -> None:
        result = self.check(ctx)
        ctx.record("checks", f"verify ({self.label})", result.to_json())
        ctx.log(result.summary())
        conclude(ctx, result.findings, f"{self.label} failed its checks")

    def check(self, ctx: Context) -> Verification:
        """Run the client, and say how it went."""
        if not self.runs_models:
            return self._own_checks(ctx)
        env = {name: ctx.text(value) for name, value in self._model_env.items()}
        result = verify.check(ctx, child.Python(ctx.text(PYTHON), env=env), self._model_expected)
        return replace(result, facts={"package": self.label, **result.facts})

    def shell(self) -> list[str]:
        if self.runs_models:
            return RunChecks(self.label, PYTHON, self._model_expected, env=self._model_env).shell()
        return Run((*self._argv, self.setting.prefix), env=self.setting.env, user_settings="checks").shell()

    @property
    def _argv(self) -> tuple[Text, ...]:
        return (*self.setting.launcher, self.program)

    @property
    def _model_env(self) -> dict[str, Text]:
        return {**self.setting.env, "TENSORSMITH_CLIENT": join("\n", self._argv)}

    @property
    def _model_expected(self) -> Expected:
        return replace(self.setting.expected, client=True)

    def _own_checks(self, ctx: Context) -> Verification:
        """The client checks values itself, and prints `passed: NAME` or `failed: NAME: DETAIL` for each."""
        env = {**process.user_settings("checks"), **self.setting.env}
        done = ctx.run((*self._argv, self.setting.prefix), env=env, check=False, timeout=verify.TIME_LIMIT)
        checks: list[dict[str, Any]] = [
            {"check": name, "status": status, "detail": detail}
            for status, name, detail in _RESULT.findall(done.output)
        ]
        findings = [
            Finding("wrong-result", "error", f"{each['check']}: {each['detail']}", _DO_NOT_USE)
            for each in checks
            if each["status"] == "failed"
        ]
        if not findings and (done.returncode or not any(each["status"] == "passed" for each in checks)):
            ending = process.describe_exit(done.returncode) if done.returncode else "passed no check"
            last = done.output.strip().rpartition("\n")[2]
            findings += outcome.explained(f"{done.output}\n{ending}")
            message = f"The client of {self.label} {ending}. {last[:300]}".strip()
            findings.append(Finding("crash", "error", message, "Run `tensorsmith audit` on the library."))
        facts = dict(re.findall(r"^(version): (.+)$", done.output, re.MULTILINE))
        return Verification({"package": self.label, **facts}, tuple(checks), tuple(findings))


def client_actions(product: str, library: Library, setting: Setting, *, static: bool) -> list[Action]:
    """Build and run a library's client: against the shared library, and with `static` that one too."""
    compiler, standard = (CXX, "-std=c++17") if library.language == "c++" else (CC, "-std=c11")
    source = FOLDER / library.name / os.path.basename(library.client)
    actions: list[Action] = [
        WriteFile(source, (product_folders()[product] / library.client).read_text("utf-8")),
        BuildClient(
            compiler, source, setting.prefix, library.name, (standard, *library.cflags, *setting.cflags)
        ),
    ]
    for package, suffix in [(library.name, "so"), *([(f"{library.name}-static", "a")] if static else [])]:
        program, flags = FOLDER / library.name / package, ("-lm", *setting.link_flags)
        actions.append(BuildClient(compiler, source, setting.prefix, package, flags, program))
        actions.append(RunClient(f"lib{library.name}.{suffix}", program, setting, library.runs_models))
    return actions


def bind_own_compilers(ctx: Context, installed: Sequence[Installed]) -> None:
    """Bind CC and CXX to the compilers that the user's own programs would be built with."""
    languages = {each.library.language for each in installed if each.library.client}
    for language, placeholder, variable, default in (("c", CC, "CC", "cc"), ("c++", CXX, "CXX", "c++")):
        name = os.environ.get(variable) or default
        if language in languages and not shutil.which(name):
            raise UsageError(
                f"Verifying a library compiles a {language.upper()} program, and there is no {name}.",
                f"Install a compiler, or set {variable} to one; `tensorsmith toolchain gcc 12` provides one.",
            )
        ctx.bind(placeholder, shutil.which(name) or "")


def verify_installed(ctx: Context, installed: Installed, setting: Setting) -> Iterator[Verification]:
    """Check one library with the compilers that `ctx` has. A client that cannot be built is a failed check."""
    for action in client_actions(installed.product, installed.library, setting, static=installed.has_static):
        (ctx.log if action.minor else ctx.activity)(action.describe())
        if isinstance(action, RunClient):
            yield action.check(ctx)
            continue
        try:
            action.run(ctx)
        except CommandError as error:
            yield _not_built(installed, action.describe(), error)
            return


def _not_built(installed: Installed, what: str, error: CommandError) -> Verification:
    lines = error.output.strip().splitlines() or [error.message]
    detail = next(
        (line for line in lines if re.search("error|undefined|cannot|incompatible", line)), lines[-1]
    )
    fix = "Check that the folder is complete, and for this machine: `tensorsmith audit` tells."
    return Verification(
        {"package": f"lib{installed.library.name}.so"},
        ({"check": what, "status": "failed", "detail": detail},),
        (Finding("client-not-built", "error", f"{what}: {detail[:400]}", fix),),
    )
