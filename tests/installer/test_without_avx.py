"""The route for a CPU without AVX, run on such a CPU."""

import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from tensorsmith import api
from tensorsmith.host import cpu, probe

QEMU = shutil.which("qemu-x86_64-static") or shutil.which("qemu-x86_64")
PROGRAM = """import tensorflow as tf
x = tf.Variable([[1.0, 2.0], [3.0, 4.0]])
with tf.GradientTape() as tape:
    y = tf.reduce_sum(x @ x)
conv = tf.nn.conv2d(tf.ones([1, 4, 4, 2]), tf.ones([3, 3, 2, 1]), 1, "VALID")
print(float(y), tape.gradient(y, x).numpy().tolist(), float(tf.reduce_sum(conv)))
"""


@pytest.mark.slow
@pytest.mark.skipif(not QEMU or os.uname().machine != "x86_64", reason="needs x86-64 and qemu-user")
def test_conda_forges_build_computes_on_a_nehalem(tmp_path):
    host = replace(probe.probe(), cpu="nehalem", cpu_features=cpu.features("nehalem"), gpus=())
    result = api.install("tensorflow", host=host, prefix=tmp_path / "env")
    assert result.route == "conda" and result.verification.ok

    command = [QEMU, "-cpu", "Nehalem", result.python, "-c", PROGRAM]
    printed = subprocess.check_output(command, text=True, env={})  # no OPENBLAS_CORETYPE meant for this CPU
    assert printed.strip() == "54.0 [[7.0, 11.0], [9.0, 13.0]] 72.0"
