"""Checks of a TensorFlow Lite runtime: each case with the default delegate, and without it."""

from __future__ import annotations

import importlib
import os
from typing import Any

import numpy as np

from .cases import Case, all_cases
from .events import Checks, Outcome, emit
from .graph import DYNAMIC, FLOAT32, Graph, Tensor
from .reference import mismatch

# Errors allowed, as shares of the largest expected value. Dynamic-range kernels round their
# inputs to 8 bits, which the reference does not.
_FLOAT_TOLERANCE = 2e-5
_DYNAMIC_TOLERANCE = 2e-2
_AGREEMENT = 0.1
_ABSENT = ("Didn't find op for builtin opcode", "--ops-from")
_TOO_NEW = "builtin_code out of range"


_OPEN_SIZES = (32, 256, 1280, 16000)  # a short sequence, an image's side, 80 ms and a second of speech
_LARGEST_SIDE = 256


class Runtime:
    """The interpreter of ``tflite_runtime``, ``ai_edge_litert``, a renamed copy, or full TensorFlow."""

    def __init__(self, package: str) -> None:
        inside = ".lite.python" if package == "tensorflow" else ""
        self.module = importlib.import_module(package + inside + ".interpreter")
        self.can_skip_delegate = hasattr(self.module, "OpResolverType")

    def interpreter(self, model: bytes, *, delegate: bool, threads: int) -> Any:
        """An interpreter for ``model``, whose tensors are not yet allocated."""
        options: dict[str, Any] = {"model_content": model, "num_threads": threads}
        if not delegate:
            kind = self.module.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            options["experimental_op_resolver_type"] = kind
        return self.module.Interpreter(**options)

    def load(self, model: bytes, *, delegate: bool = True, threads: int = 1, size: int = 0) -> Any:
        """An interpreter that is ready to run ``model``, with ``size`` for the inputs' open dimensions."""
        interpreter = self.interpreter(model, delegate=delegate, threads=threads)
        if size and not _resize_open_inputs(interpreter, size):
            raise ValueError("The model has no input of unknown size.")
        interpreter.allocate_tensors()
        return interpreter

    def load_users(self, model: bytes, *, delegate: bool = True, threads: int = 1) -> Any:
        """Load a model whose inputs may be of unknown size. Its file then says 1, which is often too small."""
        errors = []
        for size in (0, *_OPEN_SIZES):
            try:
                interpreter = self.load(model, delegate=delegate, threads=threads, size=size)
                invoke(interpreter, sample_inputs(interpreter))
                return interpreter
            except (ValueError, RuntimeError) as error:
                errors.append(error)
        raise errors[0]


def _resize_open_inputs(interpreter: Any, size: int) -> bool:
    """Set the dimensions that the model leaves open, but for a batch size. Returns whether it has any."""
    resized = False
    for detail in interpreter.get_input_details():
        signature, shape = list(detail.get("shape_signature", ())), list(detail["shape"])
        open_axes = [axis for axis, length in enumerate(signature) if length < 0]
        for axis in [axis for axis in open_axes if axis] or open_axes:
            shape[axis] = min(size, _LARGEST_SIDE) if len(open_axes) > 2 else size
        if open_axes:
            interpreter.resize_tensor_input(detail["index"], shape)
            resized = True
    return resized


def invoke(interpreter: Any, inputs: list[Any]) -> list[Any]:
    """Run once and return the outputs."""
    for number, detail in enumerate(interpreter.get_input_details()):
        interpreter.set_tensor(detail["index"], inputs[number])
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def sample_inputs(interpreter: Any) -> list[Any]:
    """The same inputs every time. Wide integers are often indices, so they stay at 1 and below."""
    random, inputs = np.random.RandomState(0), []
    for detail in interpreter.get_input_details():
        dtype, shape = np.dtype(detail["dtype"]), tuple(detail["shape"])
        if dtype.kind in "fc":
            value: Any = random.uniform(-1, 1, shape)
        elif dtype.kind in "iu" and (dtype.itemsize == 1 or detail["quantization"][0]):
            value = random.randint(np.iinfo(dtype).min, np.iinfo(dtype).max, shape)
        else:
            value = random.randint(0, 2, shape)
        inputs.append(np.asarray(value).astype(dtype))
    return inputs


def real_outputs(interpreter: Any, outputs: list[Any]) -> list[Any]:
    """The numeric ``outputs`` as the real numbers they stand for."""
    reals = []
    for number, detail in enumerate(interpreter.get_output_details()):
        scale, zero = detail["quantization"]
        if outputs[number].dtype.kind in "fiub" and outputs[number].size:
            reals.append((outputs[number].astype(np.float64) - zero) * (scale or 1))
    return reals


def _tolerance(case: Case, precision: str, output: Tensor) -> float:
    if output.grid:
        return case.steps
    share = _DYNAMIC_TOLERANCE if precision == DYNAMIC else _FLOAT_TOLERANCE
    return share * float(abs(output.value).max())


class Suite:
    """The checks of one runtime."""

    def __init__(self, spec: dict[str, Any]) -> None:
        self.spec = spec
        self.delegated: dict[str, int] = {}

    def start(self) -> None:
        """Make an interpreter, which is when the extension first meets NumPy."""
        self.runtime = Runtime(self.spec["package"])
        graph = Graph(FLOAT32)
        x = graph.input(2)
        invoke(self.runtime.load(graph.serialize([x])), [x.stored])

    def case(self, case: Case, graph: Graph, outputs: list[Tensor], delegate: bool) -> None:
        """Run one model, on one thread and on two."""
        model = graph.serialize(outputs)
        for threads in (1, 2):
            interpreter = self._load(model, delegate, threads)
            results = invoke(interpreter, [each.stored for each in graph.inputs])
            for number, output in enumerate(outputs):
                tolerance = _tolerance(case, graph.precision, output)
                problem = mismatch(results[number], output.stored, tolerance)
                if problem:
                    raise Outcome("failed", problem, "wrong-result")
        operators: Any = getattr(interpreter, "_get_ops_details", list)()
        if any(each["op_name"] == "DELEGATE" for each in operators):
            self.delegated[graph.precision] = self.delegated.get(graph.precision, 0) + 1

    def _load(self, model: bytes, delegate: bool, threads: int) -> Any:
        try:
            return self.runtime.load(model, delegate=delegate, threads=threads)
        except (ValueError, RuntimeError) as error:
            if self.spec.get("partial") and any(words in str(error) for words in _ABSENT):
                raise Outcome("skipped", "the operator is not in this build") from None
            if _TOO_NEW in str(error):
                raise Outcome("skipped", "the operator is newer than this release") from None
            raise

    def model(self, path: str) -> None:
        """Run a user's model. With no reference to hand, the two sets of kernels must agree."""
        with open(path, "rb") as file:
            model = file.read()
        results = []
        for delegate in self.modes():
            interpreter = self.runtime.load_users(model, delegate=delegate)
            outputs = invoke(interpreter, sample_inputs(interpreter))
            results.append(real_outputs(interpreter, outputs))
        for number, plain in enumerate(results[-1]):
            problem = mismatch(results[0][number], plain, _AGREEMENT * abs(plain).max())
            if problem:
                detail = f"on random input, with and without the delegate compared, {problem}"
                raise Outcome("warning", detail, "model-differs")

    def modes(self) -> list[bool]:
        """Whether to use the delegate, for each run."""
        return [True, False] if self.runtime.can_skip_delegate else [True]


def check(checks: Checks, spec: dict[str, Any], kind: type[Suite] = Suite) -> None:
    """Run every case, then the user's models."""
    suite = kind(spec)
    if not checks.run("interpreter", suite.start):
        return
    for case in all_cases():
        for precision in case.precisions:
            graph = Graph(precision)
            built = case.build(graph)
            outputs = built if isinstance(built, list) else [built]
            for delegate in suite.modes():
                name = f"{case.name} ({precision}{'' if delegate else ', no delegate'})"
                checks.run(name, suite.case, case, graph, outputs, delegate)
    for path in spec.get("models", []):
        checks.run("model " + os.path.basename(path), suite.model, path)
    emit("facts", delegated=suite.delegated)
