"""Seeded models that reach the corners of tensorsmith's changes to XNNPACK."""

import random

import numpy as np

from tensorsmith.standalone.verification import layers
from tensorsmith.standalone.verification.graph import Graph


def depthwise(g, chance):
    """Whole and partial blocks of channels, and rows longer than one run of pixels."""
    channels = chance.choice([1, 15, 16, 17, 31, 32, 33, 64, 100])
    x = g.input(chance.randint(1, 2), chance.randint(1, 6), chance.choice([1, 7, 32, 33, 70]), channels)
    size, stride = chance.randint(2, 5), chance.randint(1, 2)
    return layers.depthwise(g, x, size, stride, chance.choice([layers.NONE, layers.RELU6]))


def large_product(g, chance):
    """More than 1 MB of weights, with rows and columns that fill no kernel."""
    columns = chance.randint(1050, 1200)
    if size := chance.choice([0, 1, 3]):
        return layers.conv(g, g.input(1, 5, chance.randint(3, 9), 1031 // size**2), columns, size)
    return layers.dense(g, g.input(chance.randint(2, 40), 1031), columns)


def batch_product(g, chance):
    """Operands of different ranks, broadcast either way; the second may be constant or transposed."""
    batch = [chance.randint(2, 3) for _ in range(3)]
    left, right = ([chance.choice([1, n]) for n in batch][chance.randint(0, 3) :] for _ in range(2))
    rows, depth, columns = (chance.choice([1, 5, 37]) for _ in range(3))
    transpose = chance.random() < 0.5
    a, shape = g.input(*left, rows, depth), (*right, *((columns, depth) if transpose else (depth, columns)))
    b = g.constant(g.random.uniform(-1, 1, shape)) if chance.random() < 0.5 else g.input(*shape)
    return layers.matmul(g, a, b, transpose=transpose)


def mean_of_features(g, chance):
    x = g.input(*(chance.choice([1, 3, 5]) for _ in range(chance.choice([1, 2, 4]))), chance.choice([1, 67]))
    axis = chance.choice([-1, x.value.ndim - 1])
    mean = layers.reduce(g, "MEAN", layers.unary(g, "GELU", x), (axis,), keep=chance.random() < 0.5)
    return layers.binary(g, "MUL", mean, mean)


def extreme_root(g, chance):
    """An estimate that is then refined turns 0, infinity and the largest numbers into NaN or worse."""
    extreme = np.full(37, chance.choice([0.0, 3e38, np.inf]))
    x = layers.binary(g, "MAXIMUM", g.input(37), g.constant(extreme))
    x = layers.binary(g, "MINIMUM", x, g.constant(extreme))
    with np.errstate(divide="ignore"):
        return layers.unary(g, chance.choice(["SQRT", "RSQRT"]), x)


PLAN = [
    (depthwise, "int8", 80),
    *((large_product, precision, 5) for precision in ("float32", "int8", "dynamic")),
    (batch_product, "float32", 80),
    (mean_of_features, "float32", 30),
    (extreme_root, "float32", 20),
]


def write(folder):
    """Write every model into `folder`, and return the paths."""
    paths = []
    for build, precision, count in PLAN:
        for seed in range(count):
            graph = Graph(precision)
            paths.append(folder / f"{build.__name__}-{precision}-{seed}.tflite")
            paths[-1].write_bytes(graph.serialize([build(graph, random.Random(seed))]))
    return paths
