"""Full-size networks with random weights, for benchmarks: speed depends on shapes, not on training.

``python -m tensorsmith.standalone.verification.networks FOLDER [NAME...]`` writes them as files.
"""

from __future__ import annotations

import os
import sys

import numpy as np

from . import layers
from .graph import Graph, Tensor
from .layers import RELU, RELU6

_CLASSES = 1000
# Channels and stride of each block (Howard et al., 2017, table 1).
_V1_BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5]
_V1_BLOCKS += [(1024, 2), (1024, 1)]
# Expansion, channels, repeats and first stride of each stage (Sandler et al., 2018, table 2).
_V2_STAGES = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
_V2_STAGES += [(6, 160, 3, 2), (6, 320, 1, 1)]


def _photo(g: Graph) -> Tensor:
    return g.input(1, 224, 224, 3, low=-1, high=1)


def _classify(g: Graph, x: Tensor) -> Tensor:
    return layers.dense(g, layers.reduce(g, "MEAN", x, (1, 2), keep=False), _CLASSES)


def mobilenet_v1(g: Graph) -> Tensor:
    """MobileNet V1, width 1.0, up to the logits."""
    x = layers.conv(g, _photo(g), 32, 3, 2, RELU6)
    for channels, stride in _V1_BLOCKS:
        x = layers.conv(g, layers.depthwise(g, x, 3, stride, RELU6), channels, 1, 1, RELU6)
    x = layers.reduce(g, "MEAN", x, (1, 2), keep=True)
    return layers.reshape(g, layers.conv(g, x, _CLASSES, 1), 1, _CLASSES)


def mobilenet_v2(g: Graph) -> Tensor:
    """MobileNet V2, width 1.0, up to the logits."""
    x = layers.conv(g, _photo(g), 32, 3, 2, RELU6)
    for expansion, channels, repeats, stride in _V2_STAGES:
        for block in range(repeats):
            wide = x.value.shape[3] * expansion
            y = layers.conv(g, x, wide, 1, 1, RELU6) if expansion > 1 else x
            y = layers.conv(g, layers.depthwise(g, y, 3, 1 if block else stride, RELU6), channels, 1)
            x = layers.binary(g, "ADD", x, y) if block else y
    return _classify(g, layers.conv(g, x, 1280, 1, 1, RELU6))


def resnet(g: Graph) -> Tensor:
    """ResNet-18, up to the logits."""
    x = layers.pool(g, "MAX_POOL_2D", layers.conv(g, _photo(g), 64, 7, 2, RELU), 3, 2)
    for channels in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = channels // x.value.shape[3]
        y = layers.conv(g, layers.conv(g, x, channels, 3, stride, RELU), channels, 3)
        shortcut = layers.conv(g, x, channels, 1, stride) if stride > 1 else x
        x = layers.binary(g, "ADD", shortcut, y, RELU)
    return _classify(g, x)


def _normalize(g: Graph, x: Tensor) -> Tensor:
    """Layer normalisation, in the separate operators that the converter makes of it."""
    mean = layers.reduce(g, "MEAN", x, (2,), keep=True)
    squares = layers.binary(g, "SQUARED_DIFFERENCE", x, mean)
    variance = layers.reduce(g, "MEAN", squares, (2,), keep=True)
    variance = layers.binary(g, "ADD", variance, g.constant(np.array([1e-3])))
    centred = layers.binary(g, "SUB", x, mean)
    return layers.binary(g, "MUL", centred, layers.unary(g, "RSQRT", variance))


def _attend(g: Graph, x: Tensor, heads: int) -> Tensor:
    _, tokens, width = x.value.shape
    shape = (1, tokens, heads, width // heads)
    query, key, value = (
        layers.transpose(g, layers.reshape(g, layers.dense(g, x, width), *shape), 0, 2, 1, 3)
        for _ in range(3)
    )
    query = layers.binary(g, "MUL", query, g.constant(np.array([shape[3] ** -0.5])))
    weights = layers.softmax(g, layers.matmul(g, query, key, transpose=True))
    mixed = layers.transpose(g, layers.matmul(g, weights, value), 0, 2, 1, 3)
    return layers.dense(g, layers.reshape(g, mixed, 1, tokens, width), width)


def transformer(g: Graph) -> Tensor:
    """An encoder of 4 layers, 4 heads and width 256, on 128 embedded tokens."""
    x = g.input(1, 128, 256)
    for _ in range(4):
        x = _normalize(g, layers.binary(g, "ADD", x, _attend(g, x, 4)))
        y = layers.dense(g, layers.dense(g, x, 1024, RELU), 256)
        x = _normalize(g, layers.binary(g, "ADD", x, y))
    return x


SHAPES = {build.__name__: build for build in (mobilenet_v1, mobilenet_v2, resnet, transformer)}
NAMES = [f"{shape}-{precision}" for shape in SHAPES for precision in ("float32", "int8", "dynamic")]


def write(name: str, folder: str) -> None:
    """Write the network ``name``, such as ``mobilenet_v1-int8``, as ``folder/name.tflite``."""
    shape, precision = name.split("-")
    graph = Graph(precision)
    model = graph.serialize([SHAPES[shape](graph)])
    os.makedirs(folder, exist_ok=True)
    with open(os.path.join(folder, name + ".tflite"), "wb") as file:
        file.write(model)


if __name__ == "__main__":
    for each in sys.argv[2:] or NAMES:
        write(each, sys.argv[1])
