"""How verify reports. The runtimes here are stand-ins that fail in chosen ways; see test_official_lite."""

import sys

import numpy as np
import pytest

from tensorsmith.checks import child, gpus, verify
from tensorsmith.checks.bench import LITE_MODELS, row_of
from tensorsmith.checks.child import Expected
from tensorsmith.standalone.verification import networks, reference

ZEROS = """
import os, signal
import numpy as np
class Interpreter:
    def __init__(self, model_content, num_threads):
        if len(model_content) > 1000:
            {on_load}
    def allocate_tensors(self): pass
    def invoke(self): pass
    def get_input_details(self): return []
    def get_output_details(self): return [dict(index=0)]
    def get_tensor(self, index): return np.zeros(1)
"""


def stand_in(folder, start="", interpreter=""):
    package = folder / "tflite_runtime"
    package.mkdir()
    (package / "__init__.py").write_text(f"__version__ = '2.14.1'\nimport os, signal, sys, time\n{start}")
    (package / "interpreter.py").write_text(interpreter)
    (package / "_pywrap_tensorflow_interpreter_wrapper.so").touch()
    return child.Python(sys.executable, env={"PYTHONPATH": str(folder)})


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("os.kill(os.getpid(), signal.SIGILL)", "cpu-instruction-unsupported"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", "crash"),
        ("os._exit(0)", "crash"),
        ("raise ImportError('odd')", "import-failed"),
    ],
)
def test_a_bad_import_is_a_finding(ctx, tmp_path, start, cause):
    result = verify.check(ctx, stand_in(tmp_path, start), Expected("tflite_runtime"))
    assert not result.ok
    assert result.findings[0].cause == cause


def test_a_hang_is_a_finding(ctx, tmp_path, monkeypatch):
    monkeypatch.setattr(verify, "TIME_LIMIT", 0.5)
    result = verify.check(ctx, stand_in(tmp_path, "time.sleep(60)"), Expected("tflite_runtime"))
    assert [each.cause for each in result.findings] == ["hang"]


def test_wrong_results_and_version_fail_through_a_launcher(ctx, tmp_path):
    stand_in(tmp_path, interpreter=ZEROS.format(on_load="pass"))
    python = child.Python(sys.executable, launcher=("env", f"PYTHONPATH={tmp_path}"))
    result = verify.check(ctx, python, Expected("tflite_runtime", version="2.15.0"))
    assert {each.cause for each in result.findings} >= {"version-mismatch", "wrong-result"}
    assert [each["check"] for each in result.checks if each["status"] == "passed"] == [
        "import",
        "interpreter",
    ]


@pytest.mark.parametrize("partial", [True, False])
def test_absent_operators_are_skipped_only_in_a_partial_build(ctx, tmp_path, partial):
    on_load = (
        'pass\n        if len(model_content) > 420: raise ValueError("Didn\'t find op for builtin opcode")'
    )
    python = stand_in(tmp_path, interpreter=ZEROS.format(on_load=on_load))
    (tmp_path / "mine.tflite").write_bytes(bytes(2000))
    expected = Expected("tflite_runtime", partial=partial, models=(str(tmp_path / "mine.tflite"),))
    statuses = {each["check"]: each["status"] for each in verify.check(ctx, python, expected).checks}
    assert statuses["CONV_2D 3x3 (int8)"] == ("skipped" if partial else "failed")
    assert statuses["model mine.tflite"] == "failed"


def test_without_a_wheel_the_users_environment_is_checked(cli, tmp_path, monkeypatch):
    stand_in(tmp_path, "os.kill(os.getpid(), signal.SIGILL)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    ran = cli("verify", "--python", sys.executable, "--json")
    assert ran.code == 1
    assert ran.json["findings"][0]["cause"] == "cpu-instruction-unsupported"


CUDA = {"is_cuda_build": True, "cuda_version": "12.5.1"}
WORKING = {"visible": None, "status": 0, "cuda": "12.8", "gpus": ["8.6"]}
NO_DEVICE = WORKING | {"status": 100, "gpus": []}


@pytest.mark.parametrize(
    ("build", "driver", "log", "cause"),
    [
        ({"is_cuda_build": False}, WORKING, "", "cpu-only-build"),
        (CUDA, {"visible": None, "missing": "no such file"}, "", "driver-missing"),
        (CUDA, NO_DEVICE | {"visible": ""}, "", "gpu-hidden"),
        (CUDA, NO_DEVICE, "", "gpu-not-seen"),
        (CUDA, NO_DEVICE | {"status": 803}, "", "driver-library-mismatch"),
        (CUDA, WORKING | {"cuda": "11.4"}, "", "driver-too-old"),
        (CUDA, WORKING, "Could not load dynamic library 'libcudnn.so.8'; dlerror", "cuda-library-missing"),
        (CUDA, WORKING, "Cannot dlopen some GPU libraries.", "cuda-library-missing"),
        (CUDA, WORKING, "Ignoring visible gpu device (device: 0)", "gpu-arch-missing-from-wheel"),
        (CUDA, WORKING, "Could not load dynamic library 'libnvinfer.so.7'", "gpu-not-seen"),
    ],
)
def test_reasons_for_seeing_no_gpu(build, driver, log, cause):
    assert [each.cause for each in gpus.why_no_gpu({"build": build, "driver": driver}, log, "error")] == [
        cause
    ]


def test_reference_convolution_by_hand():
    x, filters = np.arange(16.0).reshape(1, 4, 4, 1), np.ones((1, 3, 3, 1))
    assert reference.conv(x, filters, stride=2)[0, ..., 0].tolist() == [[45, 39], [66, 50]]


@pytest.mark.parametrize("got", [[1.0, 2.2], [1.0, np.nan], [[1.0, 2.0]]])
def test_mismatch_notices_values_nan_and_shape(got):
    assert reference.mismatch(got, [1.0, 2.0], 0.1)
    assert not reference.mismatch([1.05, 2.0], [1.0, 2.0], 0.1)


def test_bench_offers_the_models_that_the_probe_makes():
    assert list(LITE_MODELS) == networks.NAMES


def test_bench_statistics():
    times = [{"wall": [0.001, 0.002, 0.009]}, {"wall": [0.004, 0.005, 0.006]}]
    result = {"check": "m", "threads": 1, "largest": 1.0, "times": times, "differences": [0.0, 0.5]}
    first, second = row_of(result, "wall").timings
    assert (first.median_ms, first.quartiles_ms, first.ratio) == (2, (1.5, 5.5), 1)
    assert (second.ratio, second.difference) == (2.5, 0.5)
