"""The portable runtime, from Debian's sources to a C program whose results are TensorFlow's."""

import json
import os
import signal
import subprocess
import tarfile
import time
from pathlib import Path

import numpy as np
import pytest

from scripts import portable_kernels
from tensorsmith.products import libtensorflow
from tests.support.graphs import FLOAT, frozen, node
from tests.support.real_builds import TENSORSMITH, finished

PROGRAMS = Path(__file__).with_name("programs")
BUILD = (*TENSORSMITH, "build", "libtensorflow", "--sources", "distro")
MEMORY_MB = 6 * 1024


@pytest.mark.real
def test_the_tables_fit_the_real_tree(tmp_path):
    model = frozen(tmp_path / "g.pb", node("Conv2D", T=FLOAT), node("TensorListStack", element_dtype=FLOAT))
    work = Path(finished([*BUILD, "--until", "configure", "--ops-from", model])["work"])
    table = Path(libtensorflow.__file__).with_name("workspace") / "kernels.ini"
    assert portable_kernels.table(work / "tensorflow") == table.read_text()
    included = {
        line.split('"')[1]
        for unit in work.glob("portable/units/*/*.cc")
        for line in unit.read_text().splitlines()
        if line.endswith(('.cc"', '.c"')) and ".pb" not in line
    }
    assert "tensorflow/core/kernels/list_kernels.cc" in included
    assert [name for name in included if not (work / "portable" / name).is_file()] == []


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A folder with the models, and the outputs that tensorflow-cpu 2.14.1 gives for them."""
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([TENSORSMITH[0], "-m", "venv", folder / "env"], check=True)
    subprocess.run([folder / "env/bin/pip", "install", "-q", "tensorflow-cpu==2.14.1", "numpy<2"], check=True)
    subprocess.run([folder / "env/bin/python", PROGRAMS / "make_models.py", folder], check=True)
    return folder


def objects(work):
    return {path: path.stat().st_mtime_ns for path in work.glob("portable/bazel-bin/_objs/*/*.o")}


@pytest.fixture(scope="module")
def built(models, tmp_path_factory):
    """The result of a build that was killed halfway and run again, and the objects that it had at the kill."""
    command = [*BUILD, "--memory", f"{MEMORY_MB}M", "--out", tmp_path_factory.mktemp("dist"), "--ops-from"]
    command += [models / row["path"] for row in json.loads((models / "models.json").read_text())]
    work = Path(finished([*command, "--until", "canary"])["work"])
    for path in objects(work):
        path.unlink()
    half = len(list(work.glob("portable/units/*/*.cc"))) // 2
    with subprocess.Popen(command, start_new_session=True) as first:
        while len(objects(work)) < half:
            assert first.poll() is None
            time.sleep(0.05)
        os.killpg(first.pid, signal.SIGKILL)
    done_before = len(objects(work))
    return finished(command), done_before


@pytest.fixture(scope="module")
def run_model(built, tmp_path_factory):
    """A C program, built through pkg-config against the unpacked archive."""
    prefix = tmp_path_factory.mktemp("prefix")
    with tarfile.open(built[0]["archive"]) as archive:
        archive.extractall(prefix, filter="data")
    (folder,) = prefix.rglob("pkgconfig")
    ask = ["pkg-config", "--cflags", "--libs", "tensorflow"]
    flags = subprocess.check_output(ask, env=os.environ | {"PKG_CONFIG_PATH": str(folder)}, text=True)
    subprocess.run(["cc", PROGRAMS / "run_model.c", *flags.split(), "-o", prefix / "run_model"], check=True)
    return prefix / "run_model"


@pytest.mark.slow
def test_a_killed_build_goes_on_and_stays_within_its_memory(built):
    result, done_before = built
    report = json.loads(Path(result["lock"]).read_text())["checks"]["bazel //:libtensorflow.so"]
    units = len(list(Path(result["work"]).glob("portable/units/*/*.cc")))
    other_actions = 10  # two sources that are no units, the generators, and the links
    assert report["actions"].get("local", 0) <= units - done_before + other_actions
    assert report["peak_memory_mb"] <= MEMORY_MB


@pytest.mark.slow
def test_the_results_are_tensorflows(models, run_model):
    for row in json.loads((models / "models.json").read_text()):
        path = models / row["path"]
        command = [run_model, path, row["input"], row["output"], *map(str, row["shape"])]
        found = subprocess.check_output(command, input=Path(f"{path}.input").read_bytes())
        expected = np.fromfile(f"{path}.output", np.float32)
        assert np.ptp(expected) > 0.01
        np.testing.assert_allclose(np.frombuffer(found, np.float32), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.slow
def test_an_operator_that_was_left_out_is_named(run_model, tmp_path):
    model = frozen(tmp_path / "g.pb", node("Softplus", T=FLOAT))
    done = subprocess.run([run_model, model, "x:0", "y:0"], capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "Op type not registered 'Softplus'" in done.stderr
