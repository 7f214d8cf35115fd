"""The portable runtime, from Debian's sources to a C program whose results are TensorFlow's."""

import json
import os
import re
import signal
import subprocess
import tarfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from scripts import portable_kernels
from tensorsmith.products import libtensorflow
from tests.products.libtensorflow import front_end
from tests.support import faults
from tests.support.graphs import FLOAT, frozen, node
from tests.support.real_builds import TENSORSMITH, finished

PROGRAMS = Path(__file__).with_name("programs")
BUILD = (*TENSORSMITH, "build", "libtensorflow", "--sources", "distro")
MEMORY_MB = 6 * 1024
# Warnings are off in this build, so none can be planted as an error.
PLANTED = {
    "units/kernels/softplus_op.cc": "missing-std-header",
    "units/kernels/tensor_list_util.cc": "compiler-flag-unsupported",
    "units/kernels/reverse_op.cc": "compiler-crash",
    "units/kernels/conv_grad_shape_utils.cc": "out-of-memory",
}
LACKS_A_HEADER = """\
--- a/tensorflow/core/kernels/softplus_op.cc
+++ b/tensorflow/core/kernels/softplus_op.cc
@@ -31,2 +31,3 @@
 typedef Eigen::ThreadPoolDevice CPUDevice;
+typedef std::regex Planted;
 typedef Eigen::GpuDevice GPUDevice;
"""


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


def planted_faults(folder):
    """The options that plant the faults of PLANTED."""
    (folder / "header.patch").write_text(LACKS_A_HEADER)
    flags = faults.flags_by_file(folder)
    by_unit = {
        "tensor_list_util": flags["flag.cc"],
        "conv_grad_shape_utils": flags["memory.cc"],
        "reverse_op": flags["crash.cc"],
    }
    options = [f"--patch={folder / 'header.patch'}", "--bazel-arg=--subcommands"]
    for unit, words in by_unit.items():
        listed = ",".join(word.replace(",", "\\,") for word in words)
        options.append(f"--bazel-arg=--per_file_copt=units/kernels/{unit}.cc@{listed}")
    return options


@pytest.fixture(scope="module")
def built(models, tmp_path_factory):
    """The result of a faulty build that was killed halfway and run again, and its object count at the kill."""
    command = [*BUILD, "--memory", f"{MEMORY_MB}M", "--out", tmp_path_factory.mktemp("dist")]
    command += [*planted_faults(tmp_path_factory.mktemp("faults")), "--ops-from"]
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
    log = Path(result["work"], "logs/compile.log").read_text()
    each_try = re.findall(r"(?m)^INFO: \d+ process.* (\d+) local", log)
    assert 0 < sum(map(int, each_try)) <= units - done_before + other_actions
    assert report["peak_memory_mb"] <= MEMORY_MB


@pytest.mark.slow
def test_planted_faults_are_mended_and_no_other_file_is_compiled_twice(built):
    result, _ = built
    assert {file: mend["cause"] for mend in result["mends"] for file in mend["files"]} == PLANTED
    log = Path(result["work"], "logs/compile.log").read_text()
    compiles = Counter(re.findall(r"(?m)^SUBCOMMAND: .*'Compiling (\S+)'", log))
    assert {file for file, count in compiles.items() if count > 1} == set(PLANTED)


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
    model = frozen(tmp_path / "g.pb", node("Softsign", T=FLOAT))
    done = subprocess.run([run_model, model, "x:0", "y:0"], capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "Op type not registered 'Softsign'" in done.stderr


@pytest.mark.slow
def test_every_other_kernel_file_passes_the_compilers_front_end(built, tmp_path):
    failures = front_end.failures(Path(built[0]["work"]), tmp_path)
    assert list(failures) == ["tensorflow/core/kernels/softplus_op.cc"], "only the planted fault"
