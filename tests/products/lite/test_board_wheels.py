"""The Raspberry Pi 4 wheels, built from the command line and compared under qemu with the native wheel."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tensorsmith.catalog import boards
from tensorsmith.checks import emulated, wheel_file
from tensorsmith.host.probe import probe
from tensorsmith.standalone.verification import cases, networks
from tensorsmith.standalone.verification.graph import FLOAT32, INT8, Graph
from tensorsmith.system.context import Context

pytestmark = pytest.mark.slow

PROGRAM = Path(__file__).parent / "programs" / "board_outputs.py"
# Float results may differ by this share of the largest one, and an int8 operator's by these steps.
FLOAT_SHARE, OPERATOR_STEPS = 2e-5, 2


@pytest.fixture(scope="module")
def build(real_cache, tmp_path_factory):
    def run(*flags):
        out = tmp_path_factory.mktemp("dist")
        command = [sys.executable, "-m", "tensorsmith", "build", "lite", "2.14.1", "--sources", "distro"]
        env = os.environ | {"TENSORSMITH_CACHE": str(real_cache.root)}
        ran = subprocess.run([*command, "--out", out, *flags], env=env, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return next(out.glob("*.whl"))

    return run


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Every operator that verify knows, and MobileNet V2, in float and int8."""
    folder = tmp_path_factory.mktemp("models")
    network = cases.Case("mobilenet", (FLOAT32, INT8), networks.mobilenet_v2)
    for number, case in enumerate([*cases.all_cases(), network]):
        for precision in {FLOAT32, INT8}.intersection(case.precisions):
            graph, name = Graph(precision), f"{case.name.split()[0]}-{number}-{precision}"
            built = case.build(graph)
            model = graph.serialize(built if isinstance(built, list) else [built])
            (folder / f"{name}.tflite").write_bytes(model)
            np.savez(folder / f"{name}.npz", *(each.stored for each in graph.inputs))
    return folder


def outputs(command, env, models, folder):
    subprocess.run([*command, PROGRAM, models, folder / "outputs.npz"], env=env, check=True)
    with np.load(folder / "outputs.npz") as saved:
        return dict(saved)


@pytest.fixture(scope="module")
def native(build, models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("native")
    with zipfile.ZipFile(build("--python", "{}.{}".format(*sys.version_info))) as wheel:
        wheel.extractall(folder)
    return outputs([sys.executable], os.environ | {"PYTHONPATH": str(folder)}, models, folder)


@pytest.mark.parametrize(("board", "tag"), [("rpi4-64", "linux_aarch64"), ("rpi4", "linux_armv7l")])
def test_a_boards_wheel_gives_the_native_results(board, tag, build, native, models, real_cache, tmp_path):
    wheel = build("--board", board)
    assert wheel.name == f"tflite_runtime-2.14.1-cp311-cp311-{tag}.whl"
    lock = json.loads(wheel.with_name("tensorsmith.lock").read_text())
    verified = lock["checks"][f"verify (qemu's {boards.board(board).qemu_cpu})"]
    assert set(verified["counts"]) == {"passed"}
    assert verified["delegated"][FLOAT32] and verified["delegated"][INT8]
    recorded = {row.get("package") for row in lock["inputs"].values() if row.get("sha256")}
    assert {"qemu-user", "python3-numpy", "libpython3.11-dev"} <= recorded

    ctx = Context(real_cache, sources="distro")
    with emulated.installed(ctx, wheel_file.read(wheel), probe(), boards.board(board)) as python:
        results = outputs([*python.launcher, python.path], python.variables(), models, tmp_path)
    assert results.keys() == native.keys()
    # Kernels round int8 differently, and a network adds that up. The native wheel's own two sets show how far.
    one, other = (
        values for name, values in native.items() if name.startswith("mobilenet") and "int8" in name
    )
    spread = np.abs(one.astype(int) - other).max()
    worst = {}
    for name, expected in native.items():
        error = np.abs(results[name].astype(np.float64) - expected).max()
        whole = name.startswith("mobilenet")
        if expected.dtype.kind == "f":
            error, limit = error / np.abs(expected).max(), FLOAT_SHARE
        else:
            limit = 1.5 * spread if whole else OPERATOR_STEPS
        assert error <= limit, name
        assert not whole or results[name].argmax() == expected.argmax(), name
        kind = ("MobileNet" if whole else "operators", "float" if expected.dtype.kind == "f" else "int8")
        worst[kind] = max(error, worst.get(kind, 0))
    print(
        f"{board}: {len(results)} outputs of {len(list(models.glob('*.tflite')))} models; {worst=}, {spread=}"
    )
