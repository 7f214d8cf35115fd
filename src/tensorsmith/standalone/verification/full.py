"""Checks of full TensorFlow, 1.x and 2.x. All run as graphs, which every release has."""

import importlib
import os
import re
import sys

import numpy as np

from . import machine, reference, rehearsal
from .events import Outcome, emit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

    from .events import Checks  # noqa: F401

# As shares of the largest expected value. GPUs may multiply in TF32 or convolve by Winograd's method.
_TOLERANCE = {"CPU": 1e-4, "GPU": 5e-3}
_XLA_OPERATORS = re.compile(r"Xla(Run|Launch)")


def _random(*shape):
    # type: (*int) -> Any
    return np.random.RandomState(sum(shape)).uniform(-1, 1, shape).astype(np.float32)


def _series(version, parts):
    # type: (Any, int) -> list[str]
    return str(version).split(".")[:parts]


def build_info(tf):
    # type: (Any) -> dict[str, Any]
    """What the build says of itself. Before 2.3 that is little."""
    if hasattr(tf.sysconfig, "get_build_info"):
        info = dict(tf.sysconfig.get_build_info())
    else:
        module = importlib.import_module("tensorflow.python.platform.build_info")
        info = {name: getattr(module, name + "_number", None) for name in ("cuda_version", "cudnn_version")}
    info["is_cuda_build"] = bool(tf.test.is_built_with_cuda())
    info["compiler"] = getattr(getattr(tf, "version", tf), "COMPILER_VERSION", None)
    return {name: value for name, value in info.items() if value is not None}


class _Suite:
    def __init__(self, spec):
        # type: (dict[str, Any]) -> None
        self.spec = spec
        self.top = importlib.import_module("tensorflow")
        self.tf = getattr(getattr(self.top, "compat", None), "v1", self.top)  # type: Any
        self.devices = ["/device:CPU:0"]
        self.gpus = []  # type: list[str]
        self.info = {}  # type: dict[str, Any]

    def build(self):
        # type: () -> None
        self.info = build_info(self.top)
        emit("facts", build=self.info)
        planned, built = self.spec.get("cuda"), self.info["is_cuda_build"]
        if planned is not None and bool(planned) != built:
            detail = "it was built %s CUDA, against the plan" % ("with" if built else "without")
            raise Outcome("failed", detail, "build-info-mismatch")
        if planned and not self.info.get("cuda_version"):
            raise Outcome("unchecked", "this release does not record its CUDA and cuDNN versions")
        for name, parts in (("cuda", 2), ("cudnn", 1)):
            wanted, found = self.spec.get(name), self.info.get(name + "_version")
            parts = min(parts, len(_series(wanted, parts)), len(_series(found, parts)))
            if wanted and found and _series(wanted, parts) != _series(found, parts):
                detail = "it was built for %s %s, not %s" % (name, found, wanted)
                raise Outcome("failed", detail, "build-info-mismatch")

    def config(self):
        # type: () -> Any
        config = self.tf.ConfigProto(allow_soft_placement=False)
        config.gpu_options.allow_growth = True
        return config

    def list_devices(self):
        # type: () -> None
        library = importlib.import_module("tensorflow.python.client.device_lib")
        try:
            found = library.list_local_devices(self.config())
            for device in (each for each in found if each.device_type == "GPU"):
                match = re.search(r"compute capability: (\d+\.\d+)", device.physical_device_desc)
                self.gpus.append(match.group(1) if match else "")
                self.devices.append(device.name)
        finally:
            emit("facts", gpus=self.gpus, devices=self.devices, driver=machine.driver())

    def planned_gpus(self):
        # type: () -> None
        if len(self.devices) == 1:
            raise Outcome("failed", "a GPU was planned, and TensorFlow sees none", "gpu-not-seen")
        missing = sorted(set(self.spec["gpus"]) - set(self.gpus) - {"any"})
        if missing:
            detail = "TensorFlow lists no GPU of compute capability " + ", ".join(missing)
            raise Outcome("warning", detail, "gpu-not-listed")

    def compute(self, device, function, inputs, expected, metadata=None):
        # type: (str, Any, list[Any], Any, Any) -> None
        """Run ``function`` on ``device``. Inputs are fed, so that nothing is folded on the CPU."""
        tf = self.tf
        with tf.Graph().as_default():
            holders = [tf.placeholder(tf.float32, each.shape) for each in inputs]
            with tf.device(device):
                result = function(*holders)
            feed = {holder: inputs[number] for number, holder in enumerate(holders)}
            options = tf.RunOptions(output_partition_graphs=True)
            with tf.Session(config=self.config()) as session:
                got = session.run(result, feed, options=options, run_metadata=metadata)
        tolerance = _TOLERANCE["GPU" if "GPU" in device else "CPU"] * abs(expected).max()
        problem = reference.mismatch(got, expected, tolerance)
        if problem:
            raise Outcome("failed", problem, "wrong-result")

    def matmul(self, device):
        # type: (str) -> None
        a, b = _random(67, 131), _random(131, 45)
        self.compute(device, self.tf.matmul, [a, b], a.astype(np.float64).dot(b))

    def convolution(self, device):
        # type: (str) -> None
        def convolve(x, filters):
            # type: (Any, Any) -> Any
            return self.tf.nn.conv2d(x, filters, [1, 2, 2, 1], "SAME")

        x, filters = _random(2, 17, 15, 8), _random(12, 3, 3, 8)
        self.compute(device, convolve, [x, filters.transpose(1, 2, 3, 0)], reference.conv(x, filters, 2))

    def gradient(self, device):
        # type: (str) -> None
        def differentiate(x, w):
            # type: (Any, Any) -> Any
            return self.tf.gradients(self.tf.reduce_sum(self.tf.tanh(self.tf.matmul(x, w))), w)[0]

        x, w = _random(33, 19), _random(19, 7)
        self.compute(device, differentiate, [x, w], x.T.dot(1 - np.tanh(x.dot(w)) ** 2))

    def xla(self, device):
        # type: (str) -> None
        """Ask for compilation as ``jit_scope`` does, then look in the graph that ran for proof."""
        tf = self.tf

        def fused(x, w):
            # type: (Any, Any) -> Any
            marks = {"_XlaCompile": tf.AttrValue(b=True), "_XlaScope": tf.AttrValue(s=b"check")}
            with tf.get_default_graph()._attr_scope(marks):
                return tf.reduce_sum(tf.sin(tf.tanh(tf.matmul(x, w))) * 2 + 1, axis=1)

        x, w, metadata = _random(33, 19), _random(19, 7), tf.RunMetadata()
        self.compute(device, fused, [x, w], (np.sin(np.tanh(x.dot(w))) * 2 + 1).sum(axis=1), metadata)
        if any(_XLA_OPERATORS.search(node.op) for part in metadata.partition_graphs for node in part.node):
            return
        if self.spec.get("xla"):
            raise Outcome("failed", "XLA was planned, and compiled nothing", "xla-missing")
        raise Outcome("unchecked", "this build has no XLA compiler for the device")

    def eager(self, device):
        # type: (str) -> None
        x = _random(5, 9)
        with self.top.device(device):
            got = self.top.nn.softmax(self.top.constant(x)).numpy()
        problem = reference.mismatch(got, reference.softmax(x), 1e-5)
        if problem:
            raise Outcome("failed", problem, "wrong-result")


def _lite_model(spec, path):
    # type: (dict[str, Any], str) -> None
    if sys.version_info[:2] < (3, 7):
        raise Outcome("unchecked", "Lite models need Python 3.7 or later")
    suite = importlib.import_module(".lite", __package__).Suite(spec)
    suite.start()
    suite.model(path)


def check(checks, spec):
    # type: (Checks, dict[str, Any]) -> None
    """Compare the build with the plan, then compute on each device."""
    suite = _Suite(spec)
    checks.run("build info", suite.build)
    if spec.get("cuda_libraries"):
        checks.run("CUDA libraries", rehearsal.check_found, sys.modules["tensorflow._cuda_libraries"])
    checks.run("devices", suite.list_devices)
    if spec.get("gpus"):
        checks.run("planned GPUs", suite.planned_gpus)
    tests = [("matmul", suite.matmul), ("convolution", suite.convolution), ("gradient", suite.gradient)]
    if spec.get("xla") is not False:
        tests.append(("XLA", suite.xla))
    if suite.top.executing_eagerly():
        tests.append(("eager", suite.eager))
    for path in spec.get("models", []):
        checks.run("model " + os.path.basename(path), _lite_model, spec, path)
    for device in suite.devices:
        for name, test in tests:
            checks.run("%s on %s" % (name, device.replace("/device:", "")), test, device)
