"""The full wheel's verify step: what to expect of it, and how it finds CUDA."""

from collections.abc import Sequence

from tensorsmith.catalog.wheels import limits_for
from tensorsmith.checks.child import Expected
from tensorsmith.checks.fatbin import GpuCode
from tensorsmith.checks.steps import Unchecked, verify_step
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import CUDA, CUDNN, HOST_PATH, NCCL
from tensorsmith.system.template import Text, cat


def tensorflow_verify_step(choices: Choices) -> Step:
    """Check the wheel on the CPU, and on those of this machine's GPUs that it was built for."""
    expected = expected_of(choices)
    hermetic = choices.cuda is not None and choices.cuda.origin == "hermetic"
    extra = "[and-cuda]" if hermetic and expected.gpus else ""
    unchecked = []
    untried = [arch for arch in choices.gpu_archs if not _serves(arch, expected.gpus)]
    if choices.cuda and untried:
        why = f"this machine has no {'such GPU' if choices.build_host.driver else 'NVIDIA driver'}"
        unchecked.append(Unchecked(f"the GPU code for {', '.join(untried)}", why))
    return verify_step(
        choices,
        expected,
        {"TensorFlow": limits_for("tensorflow", choices.version)},
        extra=extra,
        published=f"tensorflow{extra}=={choices.version}",
        env=_cuda_env(choices, expected),
        unchecked=unchecked,
    )


def expected_of(choices: Choices) -> Expected:
    """What the checks should find in a wheel built from these choices, on the machine that builds it."""
    return Expected(
        package="tensorflow",
        version=choices.version,
        cuda=choices.cuda.version if choices.cuda else "",
        cudnn=choices.cudnn.version if choices.cudnn else None,
        gpus=_usable_gpus(choices),
        xla=choices.request.features.get("xla"),
        driverless=bool(choices.cuda) and not choices.build_host.driver,
    )


def _serves(arch: str, capabilities: Sequence[str]) -> bool:
    return any(map(GpuCode(frozenset({arch})).runs_on, capabilities))


def _usable_gpus(choices: Choices) -> tuple[str, ...]:
    """The building machine's GPUs for which machine code is planned."""
    here = choices.build_host
    present = {gpu.capability for gpu in here.gpus} if choices.cuda and here.driver else set()
    return tuple(sorted(filter(GpuCode(frozenset(choices.gpu_archs)).runs_on, present)))


def _cuda_env(choices: Choices, expected: Expected) -> dict[str, Text]:
    env: dict[str, Text] = {} if expected.gpus or not choices.cuda else {"CUDA_VISIBLE_DEVICES": "-1"}
    if choices.cuda is None or choices.cuda.origin == "hermetic":
        return env
    libraries: Text = cat(CUDA / "lib64", ":", CUDA / "extras/CUPTI/lib64")
    for choice, folder in ((choices.cudnn, CUDNN), (choices.nccl, NCCL)):
        if choice and choice.origin != "hermetic":
            libraries = cat(libraries, ":", folder / "lib64")
    # XLA finds libdevice and ptxas through the folder that the build recorded, or else through PATH.
    return env | {"LD_LIBRARY_PATH": libraries, "PATH": cat(CUDA / "bin", ":", HOST_PATH)}
