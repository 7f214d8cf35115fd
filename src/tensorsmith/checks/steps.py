"""The audit and verify steps of a build. Both read ARTIFACT, and put their results in the lock file."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tensorsmith.catalog import wheels
from tensorsmith.checks import child, verify, wheel_file
from tensorsmith.checks.audit import audit
from tensorsmith.checks.child import Expected
from tensorsmith.host.model import Gpu, Host, Tool
from tensorsmith.plan.actions import Action, BuildOnlyCheck, Composite, Remove, Run, WriteFile
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import ARTIFACT, WORK
from tensorsmith.standalone.errors import Finding, TensorsmithError, by_importance, has_error
from tensorsmith.standalone.files import sha256_file
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text, ref, sh
from tensorsmith.toolchain.python import PythonEnvironment

_FOLDER = WORK / "verify"
_BIN = ref("verify_bin")


@dataclass(frozen=True)
class AuditWheel(BuildOnlyCheck):
    """Check that what the wheel needs is what the target has."""

    target: Host
    here: bool

    def describe(self) -> str:
        return "Compare what the wheel needs with what the target has"

    def run(self, ctx: Context) -> None:
        work = ctx.path(WORK)
        result = audit(ctx.path(ARTIFACT), self.target, here=self.here, scratch=work, build_folder=str(work))
        findings = list(result.findings)
        if self.target.gpus and not result.contents.gpu_code:
            message = "CUDA was planned, and the wheel holds no GPU code."
            findings.insert(
                0, Finding("cpu-only-build", "error", message, "Check --bazel-arg and --without.")
            )
        ctx.record("checks", "audit", result.to_json())
        for line in result.unchecked:
            ctx.log(f"Not compared: {line}")
        conclude(ctx, findings, "The wheel would not work on the target")


@dataclass(frozen=True)
class RunChecks(Action):
    """Run the checks under `python`, which has the wheel installed; `label` names them in the lock file.

    `launcher` goes before the interpreter, such as qemu with its options.
    """

    label: str
    python: Text
    expected: Expected
    launcher: tuple[Text, ...] = ()
    env: Mapping[str, Text] = field(default_factory=dict)

    def describe(self) -> str:
        return f"Compare the wheel's results with NumPy's ({self.label})"

    def inputs(self, ctx: Context) -> list[str]:
        return [sha256_file(path) for path in map(Path, self.expected.models) if path.is_file()]

    def run(self, ctx: Context) -> None:
        env = {name: ctx.text(value) for name, value in self.env.items()}
        python = child.Python(ctx.text(self.python), tuple(map(ctx.text, self.launcher)), env)
        result = verify.check(ctx, python, self.expected)
        portable = {
            key: value for key, value in result.to_json().items() if key not in ("executable", "location")
        }
        ctx.record("checks", f"verify ({self.label})", portable)
        ctx.log(result.summary())
        for line in result.unchecked:
            Unchecked(*line.split(": ", 1)).run(ctx)
        limits = verify.limit_findings(wheel_file.read(ctx.path(ARTIFACT)), result.facts.get("python", "3"))
        conclude(ctx, [*result.findings, *limits], f"The wheel failed its checks ({self.label})")

    def shell(self) -> list[str]:
        argv = (*self.launcher, self.python, "-m", child.MODULE, json.dumps(asdict(self.expected)))
        (command,) = Run(argv, cwd=_FOLDER, env=self.env, user_settings="checks").shell()
        log = sh(_FOLDER / "checks.log")
        return [f'{command} > {log} || {{ grep -v \'"start"\\|"passed"\' {log}; exit 1; }}']


@dataclass(frozen=True)
class WriteChecks(Composite):
    """Put the checks where an exported script runs them. A build takes them straight from the package."""

    minor = True
    kind = "WriteProbe"

    def describe(self) -> str:
        return "Prepare the checks"

    def run(self, ctx: Context) -> None:
        """Nothing to do: `child.run` makes its own copy."""

    def inputs(self, ctx: Context) -> list[str]:
        return list(map(sha256_file, child.source_files()))

    def parts(self) -> Sequence[Action]:
        return [
            WriteFile(_FOLDER / child.MODULE / each.name, each.read_text("utf-8"))
            for each in child.source_files()
        ]


@dataclass(frozen=True)
class Unchecked(Action):
    """Say, now and in the lock file, that something could not be tried on this machine."""

    what: str
    why: str
    advice: str = field(default="Run `tensorsmith verify WHEEL` on the target.", compare=False)

    def describe(self) -> str:
        return f"Not checked: {self.what}, as {self.why}"

    def run(self, ctx: Context) -> None:
        ctx.record("checks", f"not checked: {self.what}", self.why)
        ctx.notice(self._message)

    def shell(self) -> list[str]:
        return [f"printf '%s\\n' {sh(self._message)} >&2"]

    @property
    def _message(self) -> str:
        return f"Not checked: {self.what} ({self.why}). {self.advice}"


def conclude(ctx: Context, findings: Sequence[Finding], failure: str = "") -> None:
    """Pass on the warnings, and stop at the first error. `failure` goes before its message."""
    for finding in findings:
        (ctx.notice if finding.severity == "warning" else ctx.log)(f"{finding.message} {finding.fix}")
    if has_error(findings):
        ordered = by_importance(findings)
        message = f"{failure}: {ordered[0].message}" if failure else ordered[0].message
        raise TensorsmithError(message, ordered[0].fix, ordered)


def audit_step(choices: Choices) -> Step:
    """Audit against the target as planned."""
    # NVIDIA's libraries may be in the cache, where the loader does not look.
    here = choices.target == choices.build_host and not choices.cuda
    return Step("audit", (AuditWheel(planned_target(choices), here),))


def planned_target(choices: Choices) -> Host:
    """The target's system, with the chosen Python, CPU and GPUs."""
    target, request = choices.target, choices.request
    own_flags = target.cpu_features if request.copts or request.bazel_args else frozenset()
    return Host(
        target.arch,
        glibc=target.glibc,
        glibcxx=choices.glibcxx or target.glibcxx,
        cpu=choices.cpu,
        cpu_features=choices.cpu_features | own_flags,
        gpus=tuple(map(Gpu, choices.gpu_archs)) if choices.cuda else (),
        installed={"python": (Tool(choices.python.version),)},
    )


def verify_step(
    choices: Choices,
    expected: Expected,
    beside: Mapping[str, Sequence[str]],
    *,
    published: str | None = None,
    env: Mapping[str, Text] | None = None,
    unchecked: Sequence[Action] = (),
) -> Step:
    """Install the wheel afresh, and run it as far as the machine that builds it can.

    `beside` has what to install with it for each run of the checks, by that run's label. `published` is a
    release on PyPI that needs what this wheel will.
    """
    if reason := cannot_run(choices):
        return Step("verify", (Unchecked("running the wheel", reason),))
    actions: list[Action] = [WriteChecks()]
    for label, pins in beside.items():
        wanted: tuple[Text, ...] = (ARTIFACT, *pins)
        actions.append(
            PythonEnvironment(choices.python.version, wanted, _BIN, _FOLDER / "env", stand_in=published)
        )
        actions.append(RunChecks(label, _BIN / "python", expected, env=env or {}))
    return Step("verify", (*actions, *unchecked, Remove(_FOLDER)))


def cannot_run(choices: Choices) -> str:
    """Why the machine that builds cannot run the result; empty if it can."""
    here, target = choices.build_host, choices.target
    if here.arch != target.arch:
        return f"it is for {target.arch} and this machine is {here.arch}"
    # Only instructions that a compiler generates by itself matter: a virtual machine hides many of the others.
    missing = (choices.cpu_features - here.cpu_features) & set(wheels.table().cpu.generated)
    if missing and here.cpu_features:
        return f"it is for {choices.cpu} and this CPU lacks {', '.join(sorted(missing))}"
    return ""
