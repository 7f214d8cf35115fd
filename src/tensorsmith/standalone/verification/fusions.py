"""Chains of operators that a runtime may compute as one, and shapes that it may compute ahead of the run."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from . import layers
from .flatbuffer import Scalar
from .graph import Graph, Tensor


def widened(g: Graph, x: Tensor, channels: int) -> Tensor:
    """``x`` followed by channels of zeros, ``channels`` in all."""
    padding = [(0, 0)] * (x.value.ndim - 1) + [(0, channels - x.value.shape[-1])]
    return layers.move(g, "PAD", x, np.pad(x.value, padding, mode="constant"), padding)


def prelu(g: Graph, x: Tensor) -> Tensor:
    """PRELU with a slope for each channel."""
    return layers.binary(g, "PRELU", x, g.constant(g.random.uniform(-0.5, 1, x.value.shape[-1:])))


def leaky_relu(g: Graph, x: Tensor) -> Tensor:
    """LEAKY_RELU with the slope 1/4."""
    return g.apply("LEAKY_RELU", [x], np.maximum(x.value, x.value / 4), Scalar("f", 0.25))


def swish(g: Graph, x: Tensor) -> Tensor:
    """``x`` times its sigmoid."""
    return layers.binary(g, "MUL", x, layers.unary(g, "LOGISTIC", x))


def flattened(g: Graph, x: Tensor) -> Tensor:
    """``x`` as one row for each member of its batch, whose size is read from ``x`` while the model runs."""

    def integers(name: str, inputs: list[Tensor], value: Any, *options: Any) -> Tensor:
        return g.apply(name, inputs, np.array(value, np.int32), *options)

    batch, row = len(x.value), x.value[0].size
    shape = integers("SHAPE", [x], x.value.shape, Scalar("b", 2))  # as int32
    bounds = [g.integers([number]) for number in (0, 1, 1)]
    first = integers("STRIDED_SLICE", [shape, *bounds], batch, 0, 0, 0, 0, 1)  # shrinks its axis away
    new_shape = integers("PACK", [first, g.integers(row)], (batch, row), 2, 0)
    return g.apply("RESHAPE", [x, new_shape], x.value.reshape(batch, row))


def _residual_block(channels: int, g: Graph) -> Tensor:
    x = g.input(2, 7, 19, 11)
    branch = layers.conv(g, layers.depthwise(g, x, 3), channels, 1)
    return prelu(g, layers.binary(g, "ADD", widened(g, x, channels), branch))


def _bounded(g: Graph) -> Tensor:
    x = leaky_relu(g, layers.conv(g, g.input(1, 11, 9, 19), 70, 3))
    return layers.binary(g, "MAXIMUM", x, g.constant(np.array([-0.4])))


def _few_channels(channels: int, g: Graph) -> Tensor:
    return layers.unary(g, "LOGISTIC", layers.conv(g, g.input(1, 11, 9, 19), channels, 5))


def _computed_shape(g: Graph) -> Tensor:
    return layers.dense(g, flattened(g, layers.conv(g, g.input(2, 5, 3, 7), 9, 3)), 5)


# Float models, by name.
BUILDERS: dict[str, Any] = {
    "CONV_2D, PAD, ADD, PRELU": partial(_residual_block, 13),
    "CONV_2D wide, PAD, ADD, PRELU": partial(_residual_block, 45),
    "CONV_2D, LEAKY_RELU, MAXIMUM": _bounded,
    "CONV_2D to 1 channel, LOGISTIC": partial(_few_channels, 1),
    "CONV_2D to 7 channels, LOGISTIC": partial(_few_channels, 7),
    "DEPTHWISE_CONV_2D, LOGISTIC, MUL": lambda g: swish(g, layers.depthwise(g, g.input(1, 5, 41, 27), 5, 2)),
    "RESHAPE to a computed shape": _computed_shape,
}
