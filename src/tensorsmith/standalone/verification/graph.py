"""Builds a .tflite model and, operator by operator, the values it should compute.

Every tensor carries its real value for one fixed input. Quantised tensors take their range from
that value, as a converter's calibration would, and then hold the rounded value. Field orders and
numbers are those of tensorflow/lite/schema/schema.fbs.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .flatbuffer import Scalar, Table, byte, serialize

FLOAT32, INT8, UINT8, DYNAMIC, FLOAT16 = "float32", "int8", "uint8", "dynamic", "float16"

_TYPES = {"float32": 0, "float16": 1, "int32": 2, "uint8": 3, "int8": 9}
_LARGEST_OLD_CODE = 127
# Operator name: its BuiltinOperator number, and the BuiltinOptions number of its options.
# fmt: off
OPERATORS = {
    "ADD": (0, 11), "AVERAGE_POOL_2D": (1, 5), "CONCATENATION": (2, 10), "CONV_2D": (3, 1),
    "DEPTHWISE_CONV_2D": (4, 2), "DEPTH_TO_SPACE": (5, 94), "DEQUANTIZE": (6, 0), "FLOOR": (8, 0),
    "FULLY_CONNECTED": (9, 8), "LOGISTIC": (14, 0), "MAX_POOL_2D": (17, 5), "MUL": (18, 21),
    "RELU": (19, 0), "RELU_N1_TO_1": (20, 0), "RELU6": (21, 0), "RESHAPE": (22, 0),
    "RESIZE_BILINEAR": (23, 15), "SOFTMAX": (25, 9), "SPACE_TO_DEPTH": (26, 19), "TANH": (28, 0),
    "PAD": (34, 0), "GATHER": (36, 23), "TRANSPOSE": (39, 0), "MEAN": (40, 27), "SUB": (41, 28),
    "DIV": (42, 29), "STRIDED_SLICE": (45, 32), "EXP": (47, 0), "SPLIT": (49, 35), "PRELU": (54, 0),
    "MAXIMUM": (55, 0), "MINIMUM": (57, 0), "NEG": (59, 0), "SLICE": (65, 0),
    "TRANSPOSE_CONV": (67, 49), "SUM": (74, 27), "SQRT": (75, 0), "RSQRT": (76, 0),
    "REDUCE_MAX": (82, 27), "SQUARE": (92, 0), "LEAKY_RELU": (98, 75),
    "SQUARED_DIFFERENCE": (99, 0), "ABS": (101, 0), "CEIL": (104, 0), "ELU": (111, 0),
    "QUANTIZE": (114, 0), "ROUND": (116, 0), "HARD_SWISH": (117, 0), "BATCH_MATMUL": (126, 101),
    "GELU": (150, 116), "SHAPE": (77, 55), "PACK": (83, 59),
}
# fmt: on


class Grid(NamedTuple):
    """How integers stand for reals: one scale, or one for each slice along ``axis``."""

    scale: Any
    zero: int
    dtype: str
    axis: int = 0


class Tensor(NamedTuple):
    """A tensor's place in the model, its real value, that value as stored, and its grid."""

    number: int
    value: Any
    stored: Any
    grid: Grid | None


def calibrate(value: Any, dtype: str) -> Grid:
    """The 8-bit grid that spans ``value`` and zero."""
    low, high = min(float(value.min()), 0.0), max(float(value.max()), 0.0)
    scale = float(np.float32((high - low) / 255 or 1.0))
    return Grid(scale, int(np.iinfo(dtype).min) + round(-low / scale), dtype)


class Graph:
    """A model under construction, in one precision."""

    def __init__(self, precision: str) -> None:
        self.precision = precision
        self.quantized = precision in (INT8, UINT8)
        self.random = np.random.RandomState(0)
        self.inputs: list[Tensor] = []
        self._tensors: list[Table] = []
        self._buffers = [Table()]
        self._operators: list[Table] = []
        self._names: list[str] = []
        self.versions: dict[str, int] = {}  # of the operators that are not at version 1

    def tensor(self, value: Any, grid: Grid | None, *, constant: bool = False) -> Tensor:
        """Add a tensor, rounded to ``grid`` if there is one."""
        if grid is None:
            stored = value.astype(np.float32) if value.dtype == np.float64 else value
            value, quantization = stored.astype(np.float32, copy=False), None
        else:
            stored, value, quantization = _quantize(value, grid)
        buffer = len(self._buffers) if constant else 0
        if constant:
            self._buffers.append(Table(np.frombuffer(stored.tobytes(), np.uint8)))
        number = len(self._tensors)
        shape, kind = np.array(stored.shape, np.int32), byte(_TYPES[stored.dtype.name])
        self._tensors.append(Table(shape, kind, buffer, f"t{number}", quantization))
        return Tensor(number, value, stored, grid)

    def grid_for(self, value: Any) -> Grid | None:
        """The grid of an activation in this model's precision."""
        return calibrate(value, self.precision) if self.quantized else None

    def input(self, *shape: int, low: float = -2.0, high: float = 2.0) -> Tensor:
        """Add an input with random values. All inputs of one range share a grid."""
        value = self.random.uniform(low, high, shape)
        self.inputs.append(self.tensor(value, self.grid_for(np.array([low, high]))))
        return self.inputs[-1]

    def constant(self, value: Any) -> Tensor:
        """Add a constant operand."""
        return self.tensor(value, self.grid_for(value), constant=True)

    def integers(self, value: Any) -> Tensor:
        """Add a constant that gives axes, sizes or positions."""
        return self.tensor(np.array(value, np.int32), None, constant=True)

    def weights(self, shape: tuple[int, ...], axis: int, *, per_channel: bool = True) -> Tensor:
        """Add random weights that keep the activations' size; output channels lie on ``axis``."""
        limit = np.sqrt(6 * shape[axis] / np.prod(shape))
        value = self.random.uniform(-limit, limit, shape)
        if self.precision == FLOAT16:
            half = self.tensor(value.astype(np.float16), None, constant=True)
            return self.apply("DEQUANTIZE", [half], half.value)
        # The converter leaves small weights of a dynamic-range model as they are.
        if self.precision == INT8 or (self.precision == DYNAMIC and value.size >= 1024):
            others = tuple(n for n in range(len(shape)) if n != axis or not per_channel)
            grid = Grid(abs(value).max(axis=others) / 127, 0, INT8, axis)
            return self.tensor(value, grid, constant=True)
        return self.constant(value)

    def bias(self, x: Tensor, weights: Tensor, channels: int) -> Tensor:
        """Add a random bias for the product of ``x`` and ``weights``."""
        grid = None
        if x.grid and weights.grid:
            grid = Grid(x.grid.scale * weights.grid.scale, 0, "int32")
        return self.tensor(self.random.uniform(-0.2, 0.2, channels), grid, constant=True)

    def apply(
        self, name: str, inputs: list[Tensor], value: Any, *options: Any, grid: Grid | None = None
    ) -> Tensor:
        """Add an operator whose one result should be ``value``."""
        output = self.tensor(value, grid or self.grid_for(value))
        self.connect(name, inputs, [output], *options)
        return output

    def connect(self, name: str, inputs: list[Tensor], outputs: list[Tensor], *options: Any) -> None:
        """Add an operator between tensors that exist."""
        if name not in self._names:
            self._names.append(name)
        extra = (Scalar("B", OPERATORS[name][1]), Table(*options)) if options else ()
        code = self._names.index(name)
        self._operators.append(Table(code, _numbers(inputs), _numbers(outputs), *extra))

    def serialize(self, outputs: list[Tensor]) -> bytes:
        """The .tflite file."""
        numbers = [(OPERATORS[name][0], self.versions.get(name, 1)) for name in self._names]
        codes = [Table(byte(min(n, _LARGEST_OLD_CODE)), None, version, n) for n, version in numbers]
        main = Table(self._tensors, _numbers(self.inputs), _numbers(outputs), self._operators)
        return serialize(Table(3, codes, [main], "tensorsmith", self._buffers), b"TFL3")


def _numbers(tensors: list[Tensor]) -> Any:
    return np.array([tensor.number for tensor in tensors], np.int32)


def _quantize(value: Any, grid: Grid) -> tuple[Any, Any, Table]:
    """The stored integers, the reals they stand for, and the model's record of the grid."""
    scales = np.atleast_1d(grid.scale).astype(np.float32)
    scale = scales.reshape([-1 if axis == grid.axis else 1 for axis in range(value.ndim)])
    limits = np.iinfo(grid.dtype)
    steps = np.clip(np.round(value / scale) + grid.zero, limits.min, limits.max)
    zeros = np.full(scales.size, grid.zero, np.int64)
    record = Table(None, None, scales, zeros, None, None, grid.axis)
    return steps.astype(grid.dtype), ((steps - grid.zero) * scale).astype(np.float32), record
