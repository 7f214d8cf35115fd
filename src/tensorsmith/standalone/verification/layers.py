"""Operators as functions: each adds itself to a graph together with its NumPy result."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import reference
from .flatbuffer import Scalar, byte
from .graph import DYNAMIC, Graph, Grid, Tensor

NONE, RELU, RELU6 = 0, 1, 3
_LIMITS = {NONE: (-np.inf, np.inf), RELU: (0, np.inf), RELU6: (0, 6)}

UNARY: dict[str, Any] = {
    "ABS": np.abs,
    "CEIL": np.ceil,
    "ELU": lambda x: np.where(x < 0, np.expm1(x), x),
    "EXP": np.exp,
    "FLOOR": np.floor,
    "GELU": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "NEG": np.negative,
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "ROUND": np.round,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SQRT": np.sqrt,
    "SQUARE": np.square,
    "TANH": np.tanh,
}
BINARY: dict[str, Any] = {
    "ADD": np.add,
    "DIV": np.divide,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "MUL": np.multiply,
    "PRELU": lambda x, slope: np.where(x < 0, x * slope, x),
    "SQUARED_DIFFERENCE": lambda a, b: np.square(a - b),
    "SUB": np.subtract,
}
_FUSING = ("ADD", "DIV", "MUL", "SUB")
_REDUCERS: dict[str, Any] = {"MEAN": np.mean, "SUM": np.sum, "REDUCE_MAX": np.max}
# Output grids that the quantisation specification fixes: scale, and zero above the lowest value.
_FIXED_GRIDS = {"LOGISTIC": (1 / 256, 0), "SOFTMAX": (1 / 256, 0), "TANH": (1 / 128, 128)}


def _fixed_grid(g: Graph, name: str) -> Grid | None:
    if not g.quantized or name not in _FIXED_GRIDS:
        return None
    scale, zero = _FIXED_GRIDS[name]
    return Grid(scale, int(np.iinfo(g.precision).min) + zero, g.precision)


def _activate(value: Any, activation: int) -> Any:
    return np.clip(value, *_LIMITS[activation])


def unary(g: Graph, name: str, x: Tensor) -> Tensor:
    """An element-wise function."""
    return g.apply(name, [x], UNARY[name](x.value), grid=_fixed_grid(g, name))


def binary(g: Graph, name: str, a: Tensor, b: Tensor, activation: int = NONE) -> Tensor:
    """An element-wise function of two tensors, with broadcasting."""
    value = _activate(BINARY[name](a.value, b.value), activation)
    options = [byte(activation)] if name in _FUSING else []
    grid = a.grid if name in ("MAXIMUM", "MINIMUM") else None
    return g.apply(name, [a, b], value, *options, grid=grid)


def conv(
    g: Graph,
    x: Tensor,
    channels: int,
    size: int,
    stride: int = 1,
    activation: int = NONE,
    *,
    same: bool = True,
    dilation: int = 1,
) -> Tensor:
    """A convolution with a bias."""
    filters = g.weights((channels, size, size, x.value.shape[3]), 0)
    bias = g.bias(x, filters, channels)
    value = reference.conv(x.value, filters.value, stride, same, dilation) + bias.value
    options = (byte(not same), stride, stride, byte(activation), dilation, dilation)
    return g.apply("CONV_2D", [x, filters, bias], _activate(value, activation), *options)


def depthwise(
    g: Graph, x: Tensor, size: int, stride: int = 1, activation: int = NONE, multiplier: int = 1
) -> Tensor:
    """A depthwise convolution with a bias."""
    channels = x.value.shape[3] * multiplier
    filters = g.weights((1, size, size, channels), 3)
    bias = g.bias(x, filters, channels)
    value = _activate(reference.depthwise(x.value, filters.value, stride) + bias.value, activation)
    options = (byte(0), stride, stride, multiplier, byte(activation), 1, 1)
    return g.apply("DEPTHWISE_CONV_2D", [x, filters, bias], value, *options)


def transpose_conv(g: Graph, x: Tensor, channels: int, size: int, stride: int) -> Tensor:
    """A transposed convolution with a bias."""
    filters = g.weights((channels, size, size, x.value.shape[3]), 0)
    bias = g.bias(x, filters, channels)
    value = reference.transpose_conv(x.value, filters.value, stride) + bias.value
    inputs = [g.integers(value.shape), filters, x, bias]
    return g.apply("TRANSPOSE_CONV", inputs, value, byte(1), stride, stride)


def dense(g: Graph, x: Tensor, units: int, activation: int = NONE, *, per_channel: bool = False) -> Tensor:
    """A fully connected layer over the last axis. Only later converters scale its weights for each channel."""
    weights = g.weights((units, x.value.shape[-1]), 0, per_channel=per_channel)
    if per_channel and g.precision == DYNAMIC:
        g.versions["FULLY_CONNECTED"] = 12
    bias = g.bias(x, weights, units)
    value = _activate(x.value @ weights.value.T + bias.value, activation)
    options = (byte(activation), byte(0), byte(x.value.ndim > 2), byte(g.precision == DYNAMIC))
    return g.apply("FULLY_CONNECTED", [x, weights, bias], value, *options)


def matmul(g: Graph, a: Tensor, b: Tensor, *, transpose: bool = False) -> Tensor:
    """A batch of matrix products, of ``b`` transposed if asked."""
    value = a.value @ (np.swapaxes(b.value, -1, -2) if transpose else b.value)
    return g.apply("BATCH_MATMUL", [a, b], value, byte(0), byte(transpose))


def pool(g: Graph, name: str, x: Tensor, size: int, stride: int) -> Tensor:
    """MAX_POOL_2D or AVERAGE_POOL_2D; padding takes no part in the result."""
    views = reference.windows(x.value, size, stride, fill=np.nan)
    value = np.nanmax(views, axis=0) if name == "MAX_POOL_2D" else np.nanmean(views, axis=0)
    return g.apply(name, [x], value, byte(0), stride, stride, size, size, byte(NONE), grid=x.grid)


def reduce(g: Graph, name: str, x: Tensor, axes: tuple[int, ...], *, keep: bool) -> Tensor:
    """MEAN, SUM or REDUCE_MAX."""
    value = _REDUCERS[name](x.value, axis=axes, keepdims=keep)
    grid = x.grid if name == "REDUCE_MAX" else None
    return g.apply(name, [x, g.integers(axes)], value, byte(keep), grid=grid)


def softmax(g: Graph, x: Tensor) -> Tensor:
    """Softmax over the last axis."""
    value = reference.softmax(x.value)
    return g.apply("SOFTMAX", [x], value, Scalar("f", 1.0), grid=_fixed_grid(g, "SOFTMAX"))


def move(g: Graph, name: str, x: Tensor, value: Any, *arguments: Any, options: Any = ()) -> Tensor:
    """An operator that only rearranges ``x``, as constant integer ``arguments`` say."""
    inputs = [x, *(g.integers(argument) for argument in arguments)]
    return g.apply(name, inputs, value, *options, grid=x.grid)


def reshape(g: Graph, x: Tensor, *shape: int) -> Tensor:
    """The same values in another shape."""
    return move(g, "RESHAPE", x, x.value.reshape(shape), shape)


def transpose(g: Graph, x: Tensor, *order: int) -> Tensor:
    """The axes in another order."""
    return move(g, "TRANSPOSE", x, x.value.transpose(order), order)
