"""The steps of upstream's libtensorflow and libtensorflow_cc. Up to the compile they are the wheel's."""

from dataclasses import dataclass

from tensorsmith.catalog.eras import Feature
from tensorsmith.catalog.rows import matching
from tensorsmith.checks.steps import Unchecked
from tensorsmith.engines.bazel import bazel_build
from tensorsmith.engines.bazel.canary import canary_step
from tensorsmith.engines.bazel.command import OUTPUT_ROOT
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import SOURCE, WORK
from tensorsmith.products import libraries
from tensorsmith.products.libtensorflow.tables import table
from tensorsmith.products.tensorflow import recipe as wheel
from tensorsmith.sources.tree import tree_actions
from tensorsmith.standalone.libtensorflow.stage import stage_full
from tensorsmith.system.template import Text
from tensorsmith.toolchain.bazel.action import CACHE_CHECK, compiler_checks
from tensorsmith.toolchain.provision import provision_actions

BUILT = SOURCE / "bazel-bin/tensorflow"
STAGE = WORK / "stage"
LIBRARIES = ("tensorflow", "tensorflow_cc", "tensorflow_framework")


def steps(choices: Choices) -> tuple[Step, ...]:
    """Everything from the source to a verified archive."""
    options = build_options(choices)
    targets = [*(f"//tensorflow:lib{name}.so" for name in LIBRARIES), "//tensorflow:install_headers"]
    outputs = (*(BUILT / f"lib{name}.so" for name in LIBRARIES), BUILT / "include")
    build = bazel_build(choices, targets, options)
    stage, external = StageFull(BUILT, choices.version), OUTPUT_ROOT / build.name / "external"
    return (
        Step("source", (CACHE_CHECK, *tree_actions(choices)), outputs=(SOURCE,)),
        Step("provision", (*compiler_checks(choices), *provision_actions(choices)), needs=()),
        wheel.configure_step(choices),
        canary_step(choices, options),
        Step("compile", (build,), outputs=outputs),
        libraries.package_step(choices, STAGE, before=(stage,), dependencies=(external,)),
        libraries.audit_step(choices),
        verify_step(choices),
    )


def features(version: str | None, arch: str) -> dict[str, Feature]:
    """What --with and --without may name: the same as for the wheel."""
    return wheel.features(version, arch)


def build_options(choices: Choices) -> list[Text]:
    """The wheel's options, then those that differ for the libraries."""
    own = (flag for row in matching(table().full_options, choices.facts) for flag in row.flags)
    return [*wheel.build_options(choices), *own]


def verify_step(choices: Choices) -> Step:
    """Run a C and a C++ client, on the CPU."""
    unchecked = [Unchecked("the GPU code", "the clients compute on the CPU")] if choices.cuda else []
    env = {"CUDA_VISIBLE_DEVICES": "-1"}
    return libraries.verify_step(choices, ("tensorflow", "tensorflow_cc"), env=env, unchecked=unchecked)


@dataclass(frozen=True)
class StageFull(Call):
    """Collect what goes into the archive."""

    built: Text
    version: str

    def describe(self) -> str:
        return "Collect the libraries and their headers"

    def invocation(self) -> Invocation:
        return Invocation(
            stage_full, stage=STAGE, built=self.built, version=self.version, libraries=LIBRARIES
        )
