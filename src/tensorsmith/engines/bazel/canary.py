"""The canary: a small extension built as TensorFlow will be, so that a bad toolchain fails at once."""

import json
import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tensorsmith.checks import elf, linking
from tensorsmith.checks.steps import conclude
from tensorsmith.engines.bazel import bazel_build
from tensorsmith.host.model import Host
from tensorsmith.plan.actions import STANDALONE, Action, BuildOnlyCheck, Run, WriteFile, resource, script
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import ENV_BIN, HOST_PATH, ORIGIN, PYTHON, SOURCE, WORK
from tensorsmith.standalone import process
from tensorsmith.standalone.errors import Finding, TensorsmithError
from tensorsmith.standalone.process import Result, describe_exit
from tensorsmith.standalone.tensorflow.canary_stage import PACKAGE
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text, join, ref, show

HOME = WORK / "canary"
WORKSPACE = ref("canary_workspace")
BUILT = WORKSPACE / "bazel-bin" / PACKAGE
CHECK = HOME / "canary_check.py"

_SOURCES = ("module.cc", "runtime.h", "runtime.cc", "generator.cc")
_CUDA_SOURCES = ("kernel.h", "kernel.cu.cc")
_PATH = join(":", [ENV_BIN, HOST_PATH])
_PATIENCE_SECONDS = 300  # a driver that is not loaded yet takes up to a minute for eight GPUs


def canary_step(choices: Choices, options: Sequence[Text], *, own_workspace: bool = False) -> Step:
    """Build the canary with the compile's own Bazel `options`, and try it.

    `own_workspace` is for a compile that does not use the tree's workspace either.
    """
    origin = "distro" if own_workspace else _origin(choices)
    names = (*_SOURCES, *(_CUDA_SOURCES if choices.cuda else ()))
    needed = ["patchelf", *_package_names(choices.python_packages)]
    actions = (
        WriteFile(CHECK, resource(STANDALONE, "tensorflow/canary_check.py")),
        RunCanary(
            CHECK, ("tools", *dict.fromkeys(needed)), "Check the tools and packages that the build needs"
        ),
        *(
            WriteFile(HOME / PACKAGE / name, resource(__package__, f"canary_package/{name}"))
            for name in names
        ),
        *script(
            "tensorflow/canary_stage.py",
            *(SOURCE, HOME, "cuda" if choices.cuda else "cpu", origin),
            title="Fit the canary to the tree",
            bind=WORKSPACE,
        ),
        bazel_build(
            choices,
            [f"//{PACKAGE}:{PACKAGE}.so"],
            options,
            workspace=WORKSPACE,
            name="canary" if origin == "distro" else "main",
            mend_files=False,  # what fails here would fail in every file
        ),
        *_checks(choices),
    )
    return Step("canary", actions)


def _origin(choices: Choices) -> Text:
    """`distro` where the tree's own workspace cannot load: without downloads it stops at rules_python."""
    request = choices.request
    if any(override.startswith("rules_python=") for override in request.override_repos):
        return "upstream"
    return {"distro": "distro", "upstream": "upstream"}.get(request.sources, ORIGIN)


def _package_names(requirements: Sequence[str]) -> list[str]:
    """The distributions that are needed whatever the machine; one with a marker may rightly be absent."""
    matches = (re.match(r"\w[\w.-]*", each) for each in requirements if ";" not in each)
    return [match[0] for match in matches if match]


def _checks(choices: Choices) -> list[Action]:
    host, target = choices.build_host, choices.target
    here = target == host
    inspect = InspectCanary(
        BUILT / f"{PACKAGE}.so", choices.gpu_archs, target.arch, target.glibc, choices.glibcxx
    )
    if target.arch != host.arch:
        return [inspect]
    seen = here and any(gpu.capability in choices.gpu_archs for gpu in host.gpus)
    run = ("run", BUILT, "seen" if seen else "unseen", *choices.gpu_archs)
    return [
        RunCanary(CHECK, ("import", BUILT), "Import the canary", for_this_machine=here),
        RunCanary(CHECK, run, "Run the canary", for_this_machine=here),
        inspect,
    ]


@dataclass(frozen=True)
class RunCanary(Action):
    """Run one command of canary_check.py in the Python being built for.

    Unless the wheel is `for_this_machine`, code that this CPU cannot run is no fault.
    """

    kind = "Probe"

    script: Text
    arguments: tuple[Text, ...]
    title: str = field(compare=False)
    for_this_machine: bool = True

    def describe(self) -> str:
        return self.title

    def inputs(self, ctx: Context) -> list[str]:
        return [json.dumps(process.user_settings("checks"), sort_keys=True)]

    def run(self, ctx: Context) -> None:
        env = process.user_settings("checks")
        result = ctx.run(
            self._argv(),
            cwd=WORK,
            env={**env, "PATH": _PATH},
            check=False,
            split=True,
            timeout=_PATIENCE_SECONDS,
        )
        try:
            report = json.loads(result.output.splitlines()[-1])
        except (ValueError, IndexError):
            conclude(ctx, [self._crash(result)])
            return
        facts = report["facts"]
        _record(ctx, facts)
        conclude(ctx, [Finding(**finding) for finding in report["findings"]])
        if "ran_on" in facts:
            ctx.notice(_kernel_summary(facts["ran_on"]))

    def shell(self) -> list[str]:
        (command,) = Run(self._argv(), cwd=WORK, env={"PATH": _PATH}, user_settings="checks").shell()
        return [command if self.for_this_machine else f"{command} || [ $? -eq {128 + signal.SIGILL} ]"]

    def _argv(self) -> tuple[Text, ...]:
        return (PYTHON, "-B", self.script, *self.arguments)

    def _crash(self, result: Result) -> Finding:
        if result.returncode != -signal.SIGILL:
            last = result.stderr.strip().rpartition("\n")[2]
            message = f"Python {describe_exit(result.returncode)} in the canary. {last}".strip()
            return Finding(
                "canary-crashed", "error", message, "Try without --copt, or with another --compiler."
            )
        message = "The canary uses instructions that this machine's CPU lacks."
        if self.for_this_machine:
            fix = "Lower --cpu, and take -march out of --copt; or describe the other machine with --host."
            return Finding("cpu-instruction-unsupported", "error", message, fix)
        return Finding("cpu-instruction-unsupported", "warning", message, "It was read but not run.")


def _record(ctx: Context, facts: dict[str, Any]) -> None:
    ctx.record("checks", "canary", ctx.records.get("checks", {}).get("canary", {}) | facts)


def _kernel_summary(devices: Sequence[dict[str, Any]]) -> str:
    if not devices:
        return "The canary's kernel was compiled but not run: no GPU could be used here."
    names = ", ".join(f"{device['name']} ({device['capability']})" for device in devices)
    return f"The canary's kernel gave the right result on {names}."


@dataclass(frozen=True)
class InspectCanary(BuildOnlyCheck):
    """Read the extension: it must need no more than the target has, and hold the planned GPU code."""

    extension: Text
    gpu_archs: tuple[str, ...]
    arch: str
    glibc: str | None
    glibcxx: str | None

    def describe(self) -> str:
        return "Check the canary against the target"

    def run(self, ctx: Context) -> None:
        conclude(ctx, list(self._findings(ctx)))

    def _findings(self, ctx: Context) -> Iterator[Finding]:
        try:
            binary = elf.read(ctx.path(self.extension), "The canary")
        except ValueError as error:
            message = f"{show(self.extension)} is not a usable library: {error}"
            raise TensorsmithError(message, "Check --copt and --bazel-arg.") from None
        held = binary.gpu_code.names()
        _record(ctx, {"needs": binary.needs, "gpu_code": held})
        fix = "The wheel would not import. Leave --compiler out, so that one for the target is chosen."
        for found in linking.version_findings(
            [binary], Host(self.arch, glibc=self.glibc, glibcxx=self.glibcxx)
        ):
            yield Finding(found.cause, found.severity, found.message, fix)
        if missing := [arch for arch in self.gpu_archs if not binary.gpu_code.runs_on(arch)]:
            yield Finding(
                "gpu-arch-missing-from-wheel",
                "error",
                f"The canary has no code for {', '.join(missing)}; it holds {', '.join(held) or 'none'}.",
                "Something replaces the planned --gpu: check --bazel-arg and the tree's .bazelrc.user.",
            )
