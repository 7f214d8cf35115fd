"""The step before the compile that tries whatever could fail after it."""

from dataclasses import dataclass, replace

from tensorsmith.checks import child, gpus, outcome
from tensorsmith.checks.steps import conclude
from tensorsmith.engines.bazel.action import BazelBuild
from tensorsmith.plan.actions import Action, BuildOnlyCheck, Remove
from tensorsmith.plan.calls import Invocation
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import REHEARSE, Step
from tensorsmith.plan.placeholders import WORK
from tensorsmith.products.tensorflow.cuda import CudaLibraries, cuda_libraries
from tensorsmith.products.tensorflow.verify import expected_of
from tensorsmith.standalone.tensorflow import cuda_wheel
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text, ref
from tensorsmith.toolchain.python import PythonEnvironment

_FOLDER = WORK / "rehearsal"
_BIN = ref("rehearsal_bin")
_PATIENCE_SECONDS = 600


def rehearse_step(choices: Choices, build: BazelBuild, verify: Step) -> Step:
    """Analyse the real target, make the environment of `verify` less the wheel, and try CUDA in it."""
    actions: list[Action] = [AnalyseTarget(build)]
    environments = [action for action in verify.actions if isinstance(action, PythonEnvironment)]
    actions += (TryEnvironment(replace(each, bind=_BIN, at=_FOLDER)) for each in environments)
    expected, libraries = expected_of(choices), cuda_libraries(choices)
    if environments and libraries and expected.cuda_libraries:
        actions.append(TryCuda(_BIN / "python", libraries, expected.gpus, choices.build_host.driver))
    return Step(REHEARSE, (*actions, Remove(_FOLDER)))


@dataclass(frozen=True)
class AnalyseTarget(BuildOnlyCheck):
    """Have Bazel fetch every dependency of the compile and work out its actions, and run none."""

    build: BazelBuild

    def describe(self) -> str:
        return "Fetch and analyse all that the compile needs"

    def inputs(self, ctx: Context) -> list[str]:
        return self.build.inputs(ctx)

    def run(self, ctx: Context) -> None:
        self.build.prefetch(ctx)


@dataclass(frozen=True)
class TryEnvironment(BuildOnlyCheck):
    """Resolve, fetch and install what goes beside the wheel."""

    environment: PythonEnvironment

    def describe(self) -> str:
        return "Install the packages that the wheel will need"

    def run(self, ctx: Context) -> None:
        self.environment.without_wheel(ctx).run(ctx)


@dataclass(frozen=True)
class TryCuda(BuildOnlyCheck):
    """Load NVIDIA's libraries as the wheel will, and start them on the `gpus` of this machine."""

    python: Text
    libraries: CudaLibraries
    gpus: tuple[str, ...]
    driver: str | None  # so that a new driver is tried again

    def describe(self) -> str:
        return "Load NVIDIA's libraries" + (" and start them on the GPU" if self.gpus else "")

    def run(self, ctx: Context) -> None:
        loader = Invocation(cuda_wheel.loader_arguments, **self.libraries.arguments()).run(ctx)
        spec = {"task": "rehearse", "loader": loader, "gpus": self.gpus}
        report = child.run(ctx, child.Python(ctx.text(self.python)), spec, timeout=_PATIENCE_SECONDS)
        ctx.record("checks", "rehearsal", {each["check"]: each["status"] for each in report.results})
        findings = [*outcome.crash_findings(report), *outcome.findings(report)]
        if self.gpus and "driver" in report.facts:
            findings += gpus.why_driver_unusable(report.facts["driver"])
        for each in report.results:
            if each["status"] == "unchecked":
                ctx.notice(f"Not checked: {each['check']} ({each['detail']}).")
        conclude(ctx, findings, "The wheel would not work on the GPU")
