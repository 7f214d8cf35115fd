"""The full wheel's verify step: what to install beside it, and what to expect of it."""

from collections.abc import Sequence

from tensorsmith.checks.child import Expected
from tensorsmith.checks.fatbin import GpuCode
from tensorsmith.checks.steps import Unchecked, verify_step
from tensorsmith.plan import runtime
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.products.tensorflow.cuda import cuda_libraries


def tensorflow_verify_step(choices: Choices) -> Step:
    """Check the wheel on the CPU, and on those of this machine's GPUs that it was built for."""
    expected = expected_of(choices)
    unchecked = []
    untried = [arch for arch in choices.gpu_archs if not _serves(arch, expected.gpus)]
    if choices.cuda and untried:
        why = f"this machine has no {'such GPU' if choices.build_host.driver else 'NVIDIA driver'}"
        unchecked.append(Unchecked(f"the GPU code for {', '.join(untried)}", why))
    return verify_step(
        choices,
        expected,
        {"TensorFlow": runtime.for_build(choices)},
        published=f"tensorflow=={choices.version}",
        env={"CUDA_VISIBLE_DEVICES": "-1"} if choices.cuda and not expected.gpus else {},
        unchecked=unchecked,
    )


def expected_of(choices: Choices) -> Expected:
    """What the checks should find in a wheel built from these choices, on the machine that builds it."""
    libraries, gpus = cuda_libraries(choices), _usable_gpus(choices)
    return Expected(
        package="tensorflow",
        version=choices.version,
        cuda=choices.cuda.version if choices.cuda else "",
        cudnn=choices.cudnn.version if choices.cudnn else None,
        gpus=gpus,
        cuda_libraries=libraries is not None and (bool(gpus) or not libraries.left_to_system),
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
