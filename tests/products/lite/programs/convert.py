"""Converts small models with TensorFlow's own converter into a folder. Runs where TensorFlow is installed.

Between them they hold every built-in operator that the converter emits and the XNNPACK delegate takes.
"""

import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

random = np.random.RandomState(0)
SHAPE = (2, 10, 12, 32)
PRELU = tf.keras.layers.PReLU(tf.constant_initializer(np.linspace(0.05, 0.5, 32)), shared_axes=(1, 2))
PRELU.build(SHAPE)  # variables must exist before a function is traced


def weights(*shape):
    return (random.randn(*shape) / np.sqrt(np.prod(shape[:-1]))).astype(np.float32)


def convolutions(x):
    return [
        tf.nn.relu6(tf.nn.conv2d(x, weights(3, 3, 32, 19), 2, "SAME") + weights(19)),
        tf.nn.conv2d(x, weights(1, 1, 32, 40), 1, "VALID"),
        tf.nn.conv2d(x, weights(3, 2, 32, 8), 1, "SAME", dilations=2),
        tf.nn.conv2d(x, weights(3, 3, 16, 12), 1, "SAME"),  # two groups
        tf.nn.conv2d_transpose(x, weights(3, 3, 8, 32) / 2, (2, 20, 24, 8), 2),
    ]


def depthwise(x):
    return [
        tf.nn.relu(tf.nn.depthwise_conv2d(x, weights(size, size, 32, times) * 5, (1, step, step, 1), "SAME"))
        for size, times, step in [(3, 1, 1), (3, 4, 2), (5, 2, 1), (7, 1, 2)]
    ]


def dense(x):
    flat, shared = tf.reshape(x, (2, -1)), weights(32, 48)
    return [
        tf.matmul(flat, weights(flat.shape[1], 10)) + weights(10),
        tf.nn.relu(tf.matmul(x, shared)),
        tf.matmul(tf.reshape(x, (-1, 32)) * 0.5, shared),
        tf.matmul(tf.reshape(x, (-1, 12 * 32)), weights(12 * 32, 7)),
    ]


def pools(x):
    kinds = (tf.nn.max_pool2d, tf.nn.avg_pool2d)
    return [pool(x, size, 2, padding) for pool in kinds for size, padding in [(2, "VALID"), (3, "SAME")]]


def reductions(x):
    """Each result is used again: a reduction with a wrong shape shows only in what follows it."""
    kinds, axes = (tf.reduce_mean, tf.reduce_sum), ((1, 2), (2,))
    kept = [x * reduce(x, axis, keepdims=True) for reduce in kinds for axis in axes]
    return kept + [reduce(x, axis) + weights(32) for reduce in kinds for axis in axes]


def arithmetic(x):
    y = weights(32)
    kinds = (tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum, tf.math.squared_difference)
    return [kind(x, y) for kind in kinds]


def activations(x):
    simple = (
        tf.nn.relu,
        tf.nn.relu6,
        tf.nn.leaky_relu,
        tf.nn.elu,
        tf.sigmoid,
        tf.tanh,
        tf.nn.softmax,
        tf.abs,
    )
    hard_swish = x * tf.nn.relu6(x + 3.0) * (1.0 / 6.0)
    # The converter forms PRELU only from a RELU that nothing else uses.
    return [PRELU(x - 0.25), hard_swish, tf.maximum(tf.minimum(x, 1.0), -1.0), *(kind(x) for kind in simple)]


def float_only(x):
    kinds = (tf.floor, tf.math.ceil, tf.round, tf.negative, tf.square)
    return [weights(32) / (tf.abs(x) + 1), tf.sqrt(tf.abs(x)), *(kind(x) for kind in kinds)]


def shapes(x):
    return [
        tf.concat(tf.split(x, 2, axis=3)[::-1], axis=1),
        tf.concat(tf.split(x, 4, axis=2)[::-1], axis=3),
        tf.pad(x, [(0, 0), (1, 2), (0, 1), (0, 0)]),
        tf.transpose(x, (0, 3, 1, 2)),
        tf.reshape(x, (4, -1, 8)),
        tf.slice(x, (0, 1, 2, 3), (2, 4, 5, 6)),
        x[:, 2:7, :5, 1:],
        tf.nn.depth_to_space(x, 2),
        tf.nn.space_to_depth(x, 2),
        tf.image.resize(x, (15, 17)),
    ]


def convert(build, precision):
    function = tf.function(build, autograph=False).get_concrete_function(tf.TensorSpec(SHAPE))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module())
    if precision != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if precision == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if precision == "int8":
        converter.representative_dataset = lambda: [[random.uniform(-2, 2, SHAPE).astype(np.float32)]] * 2
    return converter.convert()


if __name__ == "__main__":
    weighted = [convolutions, depthwise, dense]
    both = [*weighted, pools, reductions, arithmetic, activations, shapes]
    plan = {"float32": [*both, float_only], "int8": both, "dynamic": weighted, "float16": weighted}
    for precision, builds in plan.items():
        for build in builds:
            Path(sys.argv[1], f"{build.__name__}-{precision}.tflite").write_bytes(convert(build, precision))
