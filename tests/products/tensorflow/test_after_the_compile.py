"""All that follows the compile, with the official CUDA wheels standing in for its output.

Each test installs gigabytes, and needs no GPU.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tensorsmith.catalog import releases
from tensorsmith.checks import wheel_file
from tensorsmith.host.model import Gpu
from tensorsmith.host.probe import probe
from tensorsmith.plan import placeholders, runtime
from tensorsmith.plan.actions import Remove
from tensorsmith.plan.model import make_plan
from tensorsmith.products.tensorflow import package
from tensorsmith.products.tensorflow.rehearse import AnalyseTarget
from tensorsmith.products.tensorflow.settings import settings_for
from tensorsmith.toolchain import python as pythons
from tests.support.planning import plan
from tests.support.wheels import official

pytestmark = pytest.mark.slow

RELEASES = ["2.17.1", "2.18.1", "2.19.1", "2.20.0", "2.21.0", "2.22.0"]
# What TensorFlow calls before it lists a GPU. It returns an absl::Status, which is OK while its word is 0 or 1.
OWN_LOADER = """
import ctypes, os, tensorflow as tf
framework = ctypes.CDLL(os.path.join(tf.sysconfig.get_lib(), "libtensorflow_framework.so.2"))
status = ctypes.c_size_t(2)
framework._ZN3tsl8internal9DsoLoader22TryDlopenCUDALibrariesEv(ctypes.byref(status))
print(status.value <= 1)
"""


@pytest.fixture
def target():
    """This machine with a V100, which cuDNN 9.11 drops, and the driver of CUDA 12.5."""
    return replace(probe(), gpus=(Gpu("7.0"),), driver="555.42.02")


@pytest.fixture
def work(ctx, real_cache):
    ctx.cache, ctx.write_log = real_cache, print
    base = sys.executable if sys.version_info[:2] == (3, 11) else pythons.provide(ctx, "3.11")
    ctx.bind(placeholders.BASE_PYTHON, base)
    ctx.bind(placeholders.PYTHON, base)
    ctx.bind(placeholders.SOURCE, ctx.path(placeholders.WORK / "tree"))
    yield ctx.path(placeholders.WORK)
    shutil.rmtree(ctx.path(placeholders.WORK))


def finds_every_library(ctx, python):
    return ctx.run([python, "-c", OWN_LOADER], cwd="/", split=True).output.split()[-1] == "True"


@pytest.mark.parametrize("release", RELEASES)
def test_after_the_rehearsal_the_wheel_is_finished_and_verified_offline(
    ctx, real_cache, work, target, release
):
    here = replace(target, gpus=(), driver=None)
    cuda = "12.3" if release == "2.17.1" else "12.5"
    choices = plan(release, here, target=target, python="3.11", cuda=cuda, with_features=["nccl"])
    made = make_plan(choices)
    steps = {step.name: step.actions for step in made.steps}
    for action in steps["rehearse"]:
        if not isinstance(action, AnalyseTarget):
            action.run(ctx)
    assert ctx.records["checks"]["rehearsal"] == {"CUDA libraries": "passed"}

    wheel = official(real_cache, f"tensorflow=={release}")
    house = ctx.path(package.built_path(settings_for(choices).packaging))
    house.mkdir(parents=True)
    (house / wheel.name).symlink_to(wheel)
    ctx.offline = True
    for action in (*steps["package"], *steps["audit"], *steps["verify"]):
        if isinstance(action, Remove) and action is steps["verify"][-1]:
            assert finds_every_library(ctx, work / "verify/env/bin/python")
        action.run(ctx)

    verified = ctx.records["checks"]["verify (TensorFlow)"]
    assert verified["ok"] and {"libcusolver.so.11", "libnccl.so.2"} <= set(verified["cuda_libraries"])
    finished = wheel_file.read(ctx.path(placeholders.ARTIFACT))
    extra = {each.name for each in finished.requirements if "and-cuda" in str(each.marker)}
    assert extra == {each.partition(">")[0] for each in made.runtime_packages if each.startswith("nvidia")}


@pytest.mark.parametrize("release", RELEASES[1:])
def test_an_official_wheel_installed_by_our_list_finds_every_library(ctx, work, target, release):
    (wheel,) = (each for each in releases.official().wheel if each.version == release)
    base = ctx.path(placeholders.BASE_PYTHON)
    environment = pythons.environment(ctx, base, runtime.for_official(wheel, target), at=work / "env")
    if wheel.links:
        assert not finds_every_library(ctx, environment.python)
    for link, destination in wheel.links.items():
        Path(environment.prefix, "lib/python3.11/site-packages", link).symlink_to(destination)
    assert finds_every_library(ctx, environment.python)
