"""The small models that verify runs: every operator XNNPACK takes, in each precision it has.

Sizes are odd on purpose, so that vector kernels run both their main loop and their remainder.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from . import fusions, layers, reference
from .flatbuffer import byte
from .graph import DYNAMIC, FLOAT16, FLOAT32, INT8, UINT8, Graph, Tensor, calibrate
from .layers import RELU, RELU6

_FLOAT = (FLOAT32,)
_SIGNED = (FLOAT32, INT8)
_PLAIN = (FLOAT32, INT8, UINT8)
_WEIGHTED = (*_PLAIN, DYNAMIC, FLOAT16)
_QUANTIZED_UNARY = ("HARD_SWISH", "LOGISTIC", "RELU", "RELU6", "TANH", "ELU")


class Case(NamedTuple):
    """A model to build in several precisions, and how many steps an 8-bit result may be off."""

    name: str
    precisions: tuple[str, ...]
    build: Any
    steps: int = 1


def _image(g: Graph, channels: int = 19) -> Tensor:
    return g.input(1, 11, 9, channels)


def _unary(name: str, g: Graph) -> Tensor:
    return layers.unary(g, name, g.input(1, 5, 7, 19, low=0.1 if "SQRT" in name else -7, high=7))


def _binary(name: str, shape: tuple[int, ...], g: Graph) -> Tensor:
    return layers.binary(g, name, _image(g), g.input(*shape, low=0.5 if name == "DIV" else -2))


def _reduce(name: str, axes: tuple[int, ...], keep: bool, g: Graph) -> Tensor:
    return layers.reduce(g, name, g.input(2, 5, 7, 19), axes, keep=keep)


def _gate(name: str, axes: tuple[int, ...], g: Graph) -> Tensor:
    """Multiply by a reduction. If its kept axes get lost, the product broadcasts wrongly."""
    x = g.input(5, 5, 5, 19)
    return layers.binary(g, "MUL", x, layers.reduce(g, name, x, axes, keep=True))


def _pool(name: str, g: Graph) -> Tensor:
    return layers.pool(g, name, _image(g), 3, 2)


def _resize(align: bool, g: Graph) -> Tensor:
    x, size = _image(g), (17, 14)
    value, options = reference.resize(x.value, size, align), (None, None, byte(align), byte(not align))
    return layers.move(g, "RESIZE_BILINEAR", x, value, size, options=options)


def _prelu(g: Graph) -> Tensor:
    return layers.binary(g, "PRELU", _image(g), g.constant(g.random.uniform(0, 1, (1, 1, 19))))


def _concatenation(g: Graph) -> Tensor:
    parts = [_image(g, channels) for channels in (3, 19, 8)]
    value = np.concatenate([part.value for part in parts], axis=3)
    return g.apply("CONCATENATION", parts, value, 3, grid=parts[0].grid)


def _split(g: Graph) -> list[Tensor]:
    x = _image(g, 21)
    parts = [g.tensor(part, x.grid) for part in np.split(x.value, 3, axis=3)]
    g.connect("SPLIT", [g.integers(3), x], parts, 3)
    return parts


def _pad(g: Graph) -> Tensor:
    x, padding = _image(g), ((0, 0), (1, 2), (3, 0), (0, 1))
    return layers.move(g, "PAD", x, np.pad(x.value, padding, mode="constant"), padding)


def _slice(g: Graph) -> Tensor:
    x = _image(g)
    return layers.move(g, "SLICE", x, x.value[:, 2:7, 1:4, 3:], (0, 2, 1, 3), (1, 5, 3, 16))


def _strided_slice(g: Graph) -> Tensor:
    x, bounds = _image(g), ((0, 2, 1, 3), (1, 7, 4, 19), (1, 1, 1, 1))
    return layers.move(g, "STRIDED_SLICE", x, x.value[:, 2:7, 1:4, 3:], *bounds, options=[0] * 5)


def _gather(g: Graph) -> Tensor:
    x = _image(g)
    return layers.move(g, "GATHER", x, x.value[:, [7, 0, 3]], (7, 0, 3), options=[1])


def _depth_to_space(g: Graph) -> Tensor:
    x = g.input(1, 3, 5, 28)
    value = x.value.reshape(3, 5, 2, 2, 7).swapaxes(1, 2).reshape(1, 6, 10, 7)
    return layers.move(g, "DEPTH_TO_SPACE", x, value, options=[2])


def _space_to_depth(g: Graph) -> Tensor:
    x = g.input(1, 6, 10, 7)
    value = x.value.reshape(3, 2, 5, 2, 7).swapaxes(1, 2).reshape(1, 3, 5, 28)
    return layers.move(g, "SPACE_TO_DEPTH", x, value, options=[2])


def _quantize(g: Graph) -> Tensor:
    g.inputs.append(g.tensor(g.random.uniform(-2, 3, (3, 67)), None))
    return g.apply("QUANTIZE", g.inputs, g.inputs[0].value)


def _requantize(g: Graph) -> Tensor:
    x = _image(g)
    return g.apply("QUANTIZE", [x], x.value, grid=calibrate(np.array([-3, 4]), g.precision))


def _dequantize(g: Graph) -> Tensor:
    x = _image(g)
    real = g.tensor(x.value, None)
    g.connect("DEQUANTIZE", [x], [real])
    return real


def _network(g: Graph) -> Tensor:
    """A classifier in small, in which each operator depends on the shape of the one before."""
    x = layers.conv(g, g.input(1, 17, 17, 3), 24, 3, 2, RELU6)
    branch = layers.conv(g, layers.depthwise(g, x, 3, 1, RELU6), 24, 1)
    x = layers.reduce(g, "MEAN", layers.binary(g, "ADD", x, branch), (1, 2), keep=True)
    return layers.reshape(g, layers.conv(g, x, 50, 1), 1, 50)


def _weighted() -> list[Case]:
    builders = {
        "CONV_2D 1x1": lambda g: layers.conv(g, _image(g, 35), 37, 1, 1, RELU6),
        "CONV_2D 3x3": lambda g: layers.conv(g, _image(g), 21, 3, 2, RELU),
        "CONV_2D dilated": lambda g: layers.conv(g, _image(g), 9, 3, same=False, dilation=2),
        "DEPTHWISE_CONV_2D 3x3": lambda g: layers.depthwise(g, _image(g, 131), 3, 2, RELU6),
        "DEPTHWISE_CONV_2D 5x5": lambda g: layers.depthwise(g, _image(g, 43), 5),
        "DEPTHWISE_CONV_2D wide": lambda g: layers.depthwise(g, g.input(2, 3, 71, 131), 3),
        "DEPTHWISE_CONV_2D multiplier": lambda g: layers.depthwise(g, _image(g), 3, multiplier=2),
        "FULLY_CONNECTED": lambda g: layers.dense(g, g.input(1, 131), 37),
        "FULLY_CONNECTED batch": lambda g: layers.dense(g, g.input(2, 7, 67), 37, RELU),
    }
    return [Case(name, _WEIGHTED, build) for name, build in builders.items()]


def _elementwise() -> list[Case]:
    cases = [
        Case(name, _SIGNED if name in _QUANTIZED_UNARY else _FLOAT, partial(_unary, name))
        for name in layers.UNARY
    ]
    for name in sorted(set(layers.BINARY) - {"PRELU"}):
        precisions = {"DIV": _FLOAT, "SQUARED_DIFFERENCE": _SIGNED}.get(name, _PLAIN)
        cases.append(Case(name, precisions, partial(_binary, name, (1, 11, 9, 19))))
        cases.append(Case(f"{name} broadcast", precisions, partial(_binary, name, (19,))))
    return cases


def _reductions() -> list[Case]:
    cases = []
    for name in ("MEAN", "SUM"):
        for axes in ((1, 2), (2,), (3,)):
            label = f"{name} over {','.join(map(str, axes))}"
            cases.append(Case(label, _SIGNED, partial(_reduce, name, axes, False), 2))
            cases.append(Case(f"{label} keep_dims", _SIGNED, partial(_reduce, name, axes, True), 2))
            cases.append(Case(f"{label} keep_dims, MUL", _FLOAT, partial(_gate, name, axes)))
    return [*cases, Case("REDUCE_MAX", _SIGNED, partial(_reduce, "REDUCE_MAX", (1, 2), True))]


def _attention(g: Graph) -> Tensor:
    """Products with a transposed and with a shared operand, then the mean of each token."""
    scores = layers.matmul(g, g.input(3, 7, 19), g.input(3, 9, 19), transpose=True)
    mixed = layers.matmul(g, scores, g.input(1, 9, 21))
    return layers.binary(g, "SUB", mixed, layers.reduce(g, "MEAN", mixed, (-1,), keep=True))


def all_cases() -> list[Case]:
    """Every case."""
    return [
        *_weighted(),
        *_elementwise(),
        *_reductions(),
        *(Case(name, _FLOAT, build) for name, build in fusions.BUILDERS.items()),
        Case("AVERAGE_POOL_2D", _PLAIN, partial(_pool, "AVERAGE_POOL_2D")),
        Case("MAX_POOL_2D", _PLAIN, partial(_pool, "MAX_POOL_2D")),
        Case("BATCH_MATMUL", _SIGNED, lambda g: layers.matmul(g, g.input(3, 7, 19), g.input(3, 19, 9))),
        Case("BATCH_MATMUL, MEAN of features", _FLOAT, _attention),
        Case("FULLY_CONNECTED beyond the cache", _FLOAT, lambda g: layers.dense(g, g.input(17, 1031), 523)),
        Case("TRANSPOSE_CONV", _PLAIN, lambda g: layers.transpose_conv(g, _image(g), 9, 3, 2)),
        Case("SOFTMAX", _PLAIN, lambda g: layers.softmax(g, g.input(3, 37, low=-6, high=6))),
        Case("RESIZE_BILINEAR", _PLAIN, partial(_resize, False), 2),
        Case("RESIZE_BILINEAR align_corners", _PLAIN, partial(_resize, True), 2),
        Case("RESHAPE", _PLAIN, lambda g: layers.reshape(g, _image(g), 9, 19, 11)),
        Case("TRANSPOSE", _PLAIN, lambda g: layers.transpose(g, _image(g), 0, 3, 1, 2)),
        Case("PRELU", _SIGNED, _prelu),
        Case("LEAKY_RELU", _PLAIN, lambda g: fusions.leaky_relu(g, _image(g))),
        Case("CONCATENATION", _PLAIN, _concatenation),
        Case("SPLIT", _PLAIN, _split),
        Case("PAD", _PLAIN, _pad),
        Case("SLICE", _PLAIN, _slice),
        Case("STRIDED_SLICE", _PLAIN, _strided_slice),
        Case("GATHER", _SIGNED, _gather),
        Case("DEPTH_TO_SPACE", _PLAIN, _depth_to_space),
        Case("SPACE_TO_DEPTH", _PLAIN, _space_to_depth),
        Case("QUANTIZE", (INT8, UINT8), _quantize),
        Case("QUANTIZE again", (INT8, UINT8), _requantize),
        Case("DEQUANTIZE", (INT8, UINT8), _dequantize),
        Case("small network", _WEIGHTED, _network, 4),
    ]
