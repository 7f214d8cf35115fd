"""What bench runs on full TensorFlow, 1.x and 2.x: built-in graphs, or a user's SavedModel."""

import importlib
import os

import numpy as np

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_V1_BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2)] + [(512, 1)] * 5
_V1_BLOCKS += [(1024, 2), (1024, 1)]


class _Builder(object):
    """Each public method adds a float32 network with random weights, and returns its output."""

    def __init__(self, tf):
        # type: (Any) -> None
        self.tf, self.random = tf, np.random.RandomState(0)
        self.feed = {}  # type: dict[Any, Any]

    def _input(self, *shape):
        # type: (*int) -> Any
        holder = self.tf.placeholder(self.tf.float32, shape)
        self.feed[holder] = self.random.uniform(-1, 1, shape).astype(np.float32)
        return holder

    def _weights(self, fan_in, *shape):
        # type: (int, *int) -> Any
        return self.tf.constant(
            (self.random.uniform(-1, 1, shape) * (6.0 / fan_in) ** 0.5).astype(np.float32)
        )

    def _conv(self, x, channels, size, stride=1):
        # type: (Any, int, int, int) -> Any
        depth = int(x.shape[3])
        filters = self._weights(size * size * depth, size, size, depth, channels)
        y = self.tf.nn.conv2d(x, filters, [1, stride, stride, 1], "SAME")
        return self.tf.nn.bias_add(y, self._weights(150, channels))

    def _dense(self, x, units):
        # type: (Any, int) -> Any
        return self.tf.matmul(x, self._weights(int(x.shape[1]), int(x.shape[1]), units))

    def _normalize(self, x):
        # type: (Any) -> Any
        mean, variance = self.tf.nn.moments(x, [1])
        return (x - mean[:, None]) * self.tf.rsqrt(variance[:, None] + 1e-3)

    def matmul(self):
        # type: () -> Any
        return self._dense(self._input(1024, 1024), 1024)

    def mobilenet_v1(self):
        # type: () -> Any
        nn = self.tf.nn
        x = nn.relu6(self._conv(self._input(1, 224, 224, 3), 32, 3, 2))
        for channels, stride in _V1_BLOCKS:
            x = nn.depthwise_conv2d(
                x, self._weights(9, 3, 3, int(x.shape[3]), 1), [1, stride, stride, 1], "SAME"
            )
            x = nn.relu6(self._conv(nn.relu6(x), channels, 1))
        return self._dense(self.tf.reduce_mean(x, [1, 2]), 1000)

    def resnet(self):
        # type: () -> Any
        nn = self.tf.nn
        x = nn.relu(self._conv(self._input(1, 224, 224, 3), 64, 7, 2))
        x = nn.max_pool(x, [1, 3, 3, 1], [1, 2, 2, 1], "SAME")
        for channels in (64, 64, 128, 128, 256, 256, 512, 512):
            stride = channels // int(x.shape[3])
            y = self._conv(nn.relu(self._conv(x, channels, 3, stride)), channels, 3)
            x = nn.relu(y + (self._conv(x, channels, 1, stride) if stride > 1 else x))
        return self._dense(self.tf.reduce_mean(x, [1, 2]), 1000)

    def transformer(self):
        # type: () -> Any
        tf, x = self.tf, self._input(128, 256)
        for _ in range(4):
            q, k, v = [tf.transpose(tf.reshape(self._dense(x, 256), [128, 4, 64]), [1, 0, 2]) for _ in "qkv"]
            mixed = tf.matmul(tf.nn.softmax(tf.matmul(q / 8, k, transpose_b=True)), v)
            x = self._normalize(x + self._dense(tf.reshape(tf.transpose(mixed, [1, 0, 2]), [128, 256]), 256))
            x = self._normalize(x + self._dense(tf.nn.relu(self._dense(x, 1024)), 256))
        return x


def _saved_model(tf, session, folder):
    # type: (Any, Any, str) -> tuple[list[str], dict[Any, Any]]
    """The outputs of the serving signature, and inputs for it. A size left open is 1."""
    signatures = tf.saved_model.loader.load(session, ["serve"], folder).signature_def
    names = sorted(name for name in signatures if not name.startswith("__"))
    if not names:
        raise ValueError("the SavedModel has no signature")
    signature = signatures["serving_default" if "serving_default" in names else names[0]]
    random, feed = np.random.RandomState(0), {}
    for _, info in sorted(signature.inputs.items()):
        shape, dtype = [max(each.size, 1) for each in info.tensor_shape.dim], tf.as_dtype(info.dtype)
        value = random.uniform(-1, 1, shape) if dtype.is_floating else random.randint(0, 2, shape)
        feed[info.name] = np.asarray(value).astype(dtype.as_numpy_dtype)
    return [info.name for _, info in sorted(signature.outputs.items()) if info.dtype != tf.string], feed


def load(workload, threads):
    # type: (str, int) -> Any
    """A function that runs a built-in graph or a SavedModel once, on a GPU if there is one."""
    top = importlib.import_module("tensorflow")
    tf = getattr(getattr(top, "compat", None), "v1", top)
    config = tf.ConfigProto(intra_op_parallelism_threads=threads, inter_op_parallelism_threads=1)
    config.gpu_options.allow_growth = config.allow_soft_placement = True
    with tf.Graph().as_default():
        session = tf.Session(config=config)
        if os.path.isdir(workload):
            outputs, feed = _saved_model(tf, session, workload)
        else:
            builder = _Builder(tf)
            outputs, feed = [getattr(builder, workload)()], builder.feed
    return lambda: session.run(outputs, feed)
