"""Compare a wheel's outputs with those of PyPI's tflite-runtime 2.14.0, with and without XNNPACK."""

import random
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from scripts.matrix.cases import CHECKOUT, CaseError
from tensorsmith.plan import placeholders
from tensorsmith.standalone.verification import cases, networks
from tensorsmith.standalone.verification.graph import FLOAT32, INT8, Graph
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context
from tensorsmith.toolchain import python as pythons
from tests.support import awkward_models

OFFICIAL = "tflite-runtime==2.14.0"
# Float results may differ by a share of the largest one: little, unless the model quantises its activations as
# it runs. Kernels round int8 either way, which moves one operator by a step or two and adds up in a network.
FLOAT_SHARE, DYNAMIC_SHARE, OPERATOR_STEPS, NETWORK_STEPS = 2e-5, 0.02, 2, 12
# 32-bit Arm has no vector division, so the built-in LOGISTIC and TANH refine an estimate, to about 16 bits.
ARMV7_FLOAT_SHARE = 1e-4

Outputs = Mapping[str, np.ndarray]


class Reference:
    """A set of models, and the official wheel's outputs for them."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def check(self, python: Sequence[str], env: Mapping[str, str] | None, folder: Path, arch: str) -> str:
        """Run the models under a Python that imports the wheel and can read `folder`. Say what agreed."""
        shutil.copytree(self._models, folder / "models")
        if found := list(differences(_outputs(python, env, folder / "models"), self._official, arch)):
            raise CaseError(f"{len(found)} outputs differ from those of {OFFICIAL}: {'; '.join(found[:5])}")
        return f"{len(self._official)} outputs agree with {OFFICIAL}"

    @cached_property
    def _models(self) -> Path:
        self._folder.mkdir()
        for name, graph, results in _graphs():
            model = graph.serialize(results if isinstance(results, list) else [results])
            (self._folder / f"{name}.tflite").write_bytes(model)
            np.savez(self._folder / f"{name}.npz", *(each.stored for each in graph.inputs))
        return self._folder

    @cached_property
    def _official(self) -> Outputs:
        ctx = Context(Cache(), sources="distro")
        ctx.bind(placeholders.CACHE, ctx.cache.root)
        environment = pythons.environment(ctx, pythons.provide(ctx, "3.11"), [OFFICIAL, "numpy<2"])
        return _outputs([str(environment.python)], None, self._models)


def differences(ours: Outputs, official: Outputs, arch: str) -> Iterator[str]:
    """Describe each output that is missing, or differs by more than its precision allows."""
    for name, expected in official.items():
        actual = ours.get(name)
        if actual is None or (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            yield f"{name} is missing, or has another shape or type"
            continue
        if " plain " in name and expected.dtype == np.float32:
            actual, expected = _clamped_as_nan(actual), _clamped_as_nan(expected)
        actual, allowed = actual.astype(float), _allowed(name, expected, arch)
        wrong = ~np.isclose(actual, expected, rtol=0, atol=allowed, equal_nan=True)
        if wrong.any():
            error = np.abs(actual[wrong] - expected[wrong]).max()
            yield f"{name} is off by {error:.3g}, where {allowed:.3g} is allowed"


def _clamped_as_nan(values: np.ndarray) -> np.ndarray:
    """The built-in kernels clamp to the largest float. Whether a NaN survives that depends on the compiler."""
    return np.where(np.abs(values) == np.finfo(np.float32).max, np.nan, values)


def _allowed(name: str, expected: np.ndarray, arch: str) -> float:
    if expected.dtype.kind == "f":
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        if "dynamic" in name:
            return largest * DYNAMIC_SHARE
        return largest * (ARMV7_FLOAT_SHARE if arch == "armv7l" and " plain " in name else FLOAT_SHARE)
    if expected.dtype.kind == "b" or expected.dtype.itemsize > 1:
        return 0
    return NETWORK_STEPS if name.startswith("mobilenet") else OPERATOR_STEPS


def _graphs() -> Iterator[tuple[str, Graph, object]]:
    """Every operator that `verify` knows, MobileNet V2, and the corners of tensorsmith's changes to XNNPACK."""
    network = cases.Case("mobilenet", (FLOAT32, INT8), networks.mobilenet_v2)
    for number, case in enumerate([*cases.all_cases(), network]):
        for precision in {FLOAT32, INT8}.intersection(case.precisions):
            graph = Graph(precision)
            yield f"{case.name.split()[0]}-{number}-{precision}", graph, case.build(graph)
    for build, precision, count in awkward_models.PLAN:
        for seed in range(count):
            graph = Graph(precision)
            yield f"{build.__name__}-{seed}-{precision}", graph, build(graph, random.Random(seed))


def _outputs(python: Sequence[str], env: Mapping[str, str] | None, models: Path) -> Outputs:
    program = shutil.copy(CHECKOUT / "tests/products/lite/programs/board_outputs.py", models.parent)
    saved = models.with_name("outputs.npz")
    done = subprocess.run([*python, program, models, saved], env=env, capture_output=True, text=True)
    if done.returncode:
        raise CaseError(f"The models did not run (status {done.returncode}): {done.stderr[-1000:]}")
    with np.load(saved) as results:
        return dict(results)
