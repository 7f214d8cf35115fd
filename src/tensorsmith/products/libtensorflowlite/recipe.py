"""The steps of a build of Lite's libraries. Up to the compile they are those of its wheel."""

from dataclasses import replace

from tensorsmith.catalog import products
from tensorsmith.catalog.eras import Feature
from tensorsmith.checks.steps import Unchecked
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import DEPS
from tensorsmith.products import libraries
from tensorsmith.products.libtensorflowlite import gpu
from tensorsmith.products.libtensorflowlite.compile import STAGE, compile_step, stage_actions
from tensorsmith.products.lite import recipe as wheel

_OWN_FEATURES = {"tools": "benchmark_model label_image", "gpu": "TFLITE_ENABLE_GPU"}
_GPU_UNCHECKED = Unchecked(
    "the OpenCL delegate",
    "the checks use only the CPU",
    "Try it on the target with `benchmark_model --graph=MODEL --use_gpu=true`, which --with tools adds.",
)


def steps(choices: Choices) -> tuple[Step, ...]:
    """From source to a verified archive."""
    tools, with_gpu = (choices.request.features.get(name, False) for name in ("tools", "gpu"))
    choices = _as_for_the_wheel(choices)
    preparation, cross = wheel.prepare(
        choices, *((gpu.header_actions(), gpu.cmake_options()) if with_gpu else ((), {}))
    )
    names = [library.name for library in products.get(choices.product).library]
    return (
        *preparation,
        compile_step(choices, cross, tools=tools),
        libraries.package_step(
            choices,
            STAGE,
            before=stage_actions(choices, tools=tools, gpu=with_gpu),
            dependencies=[DEPS, *([gpu.HEADERS] if with_gpu else [])],
        ),
        libraries.audit_step(choices),
        libraries.verify_step(
            choices,
            names,
            expected=wheel.expected_of(choices),
            static=True,
            unchecked=[_GPU_UNCHECKED] if with_gpu else [],
        ),
    )


def features(version: str | None, arch: str) -> dict[str, Feature]:
    """What --with and --without may name."""
    own = {name: Feature(name=name, default=False, answer=what) for name, what in _OWN_FEATURES.items()}
    return wheel.features(version, arch) | own


def _as_for_the_wheel(choices: Choices) -> Choices:
    """Without the features that the wheel does not know, and without --plain, which the plan warns of."""
    request = choices.request
    request = replace(
        request,
        plain=False,
        with_features=tuple(name for name in request.with_features if name not in _OWN_FEATURES),
        without_features=tuple(name for name in request.without_features if name not in _OWN_FEATURES),
    )
    return replace(choices, request=request)
