"""The real wheel, from the default sources and the newest GCC, compared with PyPI's tflite-runtime 2.14.0."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tensorsmith.plan import placeholders
from tensorsmith.standalone.verification import fusions, layers, networks
from tensorsmith.standalone.verification.graph import Graph
from tensorsmith.system.context import Context
from tensorsmith.toolchain import python as pythons
from tests.support import awkward_models as awkward
from tests.support import disassembly
from tests.support.real_builds import BUILD, TENSORSMITH

PROGRAMS = Path(__file__).parent / "programs"
# Errors allowed, as shares of the largest output. Quantised kernels may round either way.
TOLERANCES = {"int8": 0.02, "dynamic": 0.02}
# What 2.14's delegate takes, less the operators for variables and MediaPipe's custom ones.
XNNPACK_OPERATORS = """
ABS ADD AVERAGE_POOL_2D CEIL CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE DIV ELU FLOOR
FULLY_CONNECTED HARD_SWISH LEAKY_RELU LOGISTIC MAXIMUM MAX_POOL_2D MEAN MINIMUM MUL NEG PAD PRELU QUANTIZE
RELU RELU6 RELU_N1_TO_1 RESHAPE RESIZE_BILINEAR ROUND SLICE SOFTMAX SPACE_TO_DEPTH SPLIT SQRT SQUARE
SQUARED_DIFFERENCE STRIDED_SLICE SUB SUM TANH TRANSPOSE TRANSPOSE_CONV
"""


@pytest.fixture(scope="module")
def build(real_cache, tmp_path_factory):
    environment = {name: value for name, value in os.environ.items() if name != "TENSORSMITH_SOURCES"}
    environment["TENSORSMITH_CACHE"] = str(real_cache.root)
    # An empty mirror takes the place of the public archives, so only this machine's Debian mirror is asked.
    environment["TENSORSMITH_MIRROR"] = str(tmp_path_factory.mktemp("mirror"))

    def run(*flags, succeeds=True, **env):
        command = [*TENSORSMITH, *BUILD, "--python", "3.11", "--json"]
        command += ["--compiler", "gcc@16", "--out", tmp_path_factory.mktemp("dist"), *flags]
        ran = subprocess.run(command, env=environment | env, capture_output=True, text=True)
        assert ran.returncode == (0 if succeeds else 1), ran.stdout + ran.stderr
        return json.loads(ran.stdout)

    return run


@pytest.fixture(scope="module")
def built(build):
    return build()


@pytest.fixture(scope="module")
def python_with(real_cache, tmp_path_factory):
    ctx = Context(real_cache, sources="distro")
    ctx.bind(placeholders.CACHE, real_cache.root)
    base = Path(sys.executable) if sys.version_info[:2] == (3, 11) else pythons.provide(ctx, "3.11")

    def make(*requirements):
        fresh = any(isinstance(each, Path) for each in requirements)
        at = tmp_path_factory.mktemp("env") / "env" if fresh else None
        return pythons.environment(ctx, base, requirements, at=at).python

    return make


@pytest.fixture(scope="module")
def converted(python_with, tmp_path_factory):
    folder = tmp_path_factory.mktemp("converted")
    python = python_with("tensorflow-cpu==2.14.1", "numpy<2")
    subprocess.run([python, PROGRAMS / "convert.py", folder], check=True)
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def models(built, converted):
    (testdata,) = Path(built["work"]).glob("*/tensorflow/lite/testdata")
    # One of the tree's models exists to need gigabytes.
    return [*converted, *(path for path in sorted(testdata.glob("*.bin")) if "huge" not in path.name)]


@pytest.fixture(scope="module")
def outputs(python_with, tmp_path_factory):
    def run(requirements, models):
        saved = tmp_path_factory.mktemp("outputs") / "outputs.npz"
        subprocess.run([python_with(*requirements), PROGRAMS / "outputs.py", saved, *models], check=True)
        return dict(np.load(saved))

    return run


@pytest.fixture(scope="module")
def official(outputs, models):
    return outputs(["tflite-runtime==2.14.0", "numpy<2"], models)


def differences(ours, official):
    """The outputs that differ by more than their precision allows."""
    for key, value in ours.items():
        if key.rpartition("/")[2].isdigit():
            expected = official[key]
            assert (value.shape, value.dtype) == (expected.shape, expected.dtype), key
            if value.dtype.kind in "fiu" and value.size:
                share = next((share for name, share in TOLERANCES.items() if name in key), 1e-5)
                largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
                allowed = max(share * largest, value.dtype.itemsize == 1)
                if not np.allclose(value.astype(float), expected, rtol=0, atol=allowed, equal_nan=True):
                    yield key, np.abs(value.astype(float) - expected).max(), allowed
            elif not np.array_equal(value, expected):
                yield key, value, expected


@pytest.mark.real
def test_the_command_delivers_a_checked_wheel_with_its_licences(built):
    wheel = Path(built["wheel"])
    assert wheel.name == f"tflite_runtime-2.14.1-cp311-cp311-linux_{os.uname().machine}.whl"
    assert Path(built["lock"]).parent == wheel.parent
    assert {"audit", "verify (NumPy 1)", "verify (NumPy 2)"} <= built["checks"].keys()
    owners = {name.split("/")[2] for name in zipfile.ZipFile(wheel).namelist() if "/licenses/" in name}
    linked = (
        "tensorflow abseil-cpp cpuinfo eigen farmhash fft2d flatbuffers fp16 fxdiv gemmlowp pthreadpool ruy"
    )
    assert {*linked.split(), "xnnpack", "pybind11", "numpy"} <= owners


@pytest.mark.real
def test_the_catalog_foresees_every_clash_and_every_needed_file(built):
    log = Path(built["work"], "logs/compile.log").read_text()
    assert "fastbuild: linked" in log
    assert "compile singly" not in log
    assert "needed after all" not in log


@pytest.mark.real
def test_no_vector_kernel_became_scalar_code(built):
    counts = disassembly.scalar_counts(Path(built["work"], "cmake/fast").glob("*.o"))
    assert len(counts) > 200
    assert disassembly.scalarised(counts) == {}


@pytest.mark.real
def test_a_repeat_redoes_nothing(build, built):
    again = build()
    assert [step["name"] for step in again["steps"] if not step["skipped"]] == []
    assert Path(again["wheel"]).read_bytes() == Path(built["wheel"]).read_bytes()


@pytest.mark.real
def test_the_converted_models_cover_what_xnnpack_takes(official, converted):
    used = {name for model in converted for name in official[f"{model.name}/ops"]}
    assert set(XNNPACK_OPERATORS.split()) - used == set()


@pytest.mark.real
@pytest.mark.parametrize("numpy", ["1", "2"])
def test_outputs_match_the_official_wheel(built, outputs, official, models, converted, numpy):
    ours = outputs([Path(built["wheel"]), f"numpy=={numpy}.*"], models)
    assert str(ours["numpy"]).startswith(numpy)
    assert ours.keys() == official.keys(), "the same models must run, and the same ones fail"
    assert list(differences(ours, official)) == []
    assert sum(key.endswith(".bin/0") for key in ours) >= 18
    assert [model.name for model in converted if "DELEGATE" not in ours[f"{model.name}/ops"]] == []


@pytest.mark.real
def test_a_model_without_any_float_goes_to_xnnpack(built, outputs, tmp_path):
    networks.write("mobilenet_v2-int8", str(tmp_path))
    ours = outputs([Path(built["wheel"])], [tmp_path / "mobilenet_v2-int8.tflite"])
    assert list(ours["mobilenet_v2-int8.tflite/ops"]).count("DELEGATE") == 1


@pytest.mark.real
def test_the_changes_to_xnnpack_match_the_official_wheel_on_awkward_models(built, outputs, tmp_path):
    models = awkward.write(tmp_path)
    ours = outputs([Path(built["wheel"])], models)
    official = outputs(["tflite-runtime==2.14.0", "numpy<2"], models)
    assert ours.keys() == official.keys()
    assert [key for key in ours if key.endswith("/error")] == []
    assert list(differences(ours, official)) == []
    assert [model.name for model in models if list(ours[f"{model.name}/ops"]).count("DELEGATE") != 1] == []


@pytest.mark.real
def test_what_later_converters_write_runs_and_matches_litert(built, outputs, python_with, tmp_path):
    subprocess.run(
        [python_with("tensorflow-cpu==2.22.0"), PROGRAMS / "convert_keras.py", tmp_path], check=True
    )
    assert len(list(tmp_path.iterdir())) >= 20
    awkward.write(tmp_path, awkward.NEWER_PLAN)
    models = sorted(tmp_path.iterdir())
    ours, litert = outputs([Path(built["wheel"])], models), outputs(["ai-edge-litert==2.4.1"], models)
    assert ours.keys() == litert.keys()
    assert [key for key in ours if key.endswith("/error")] == []
    assert list(differences(ours, litert)) == []
    assert [model.name for model in models if "DELEGATE" not in ours[f"{model.name}/ops"]] == []


@pytest.mark.real
def test_a_profile_shows_fused_operators_and_why_a_node_was_left_out(built, cli, tmp_path):
    g = Graph("float32")
    x = layers.pool(g, "MAX_POOL_2D", g.input(1, 32, 32, 16), size=2, stride=3)
    y = fusions.prelu(g, layers.binary(g, "ADD", x, layers.conv(g, x, 16, 3)))
    (tmp_path / "m.tflite").write_bytes(g.serialize([y]))
    (profile,) = cli("bench", built["wheel"], "--profile", "--model", tmp_path / "m.tflite", "--json").json[
        "profiles"
    ]
    (outside,) = profile["outside"]
    assert (profile["delegated"], outside["name"]) == (3, "MAX_POOL_2D")
    assert "stride" in outside["reason"]
    fuses = {"avx2", "fma"} <= set(Path("/proc/cpuinfo").read_text().split())
    assert sum(each["calls"] for each in profile["operators"] if each["xnnpack"]) == (1 if fuses else 3)


@pytest.mark.slow
def test_verify_fails_without_the_keep_dims_change(build, tmp_path):
    catalog = tmp_path / "catalog.toml"
    catalog.write_text('[[lite_xnnpack.changes]]\nid = "keep-dims"\nversions = "0"\n')
    result = build("--name", "tflite-unfixed", succeeds=False, TENSORSMITH_CATALOG=str(catalog))
    assert "verify" in result["error"]["message"]
    assert any("MEAN" in finding["message"] for finding in result["findings"])


@pytest.mark.slow
def test_ops_from_keeps_what_its_models_need_and_explains_the_rest(
    build, built, outputs, official, converted
):
    named = {model.name: model for model in converted}
    kept, other = named["pools-int8.tflite"], named["dense-float32.tflite"]
    wheel = Path(build("--ops-from", kept)["wheel"])
    ours = outputs([wheel], [kept, other])
    assert f"{kept.name}/0" in ours
    assert list(differences(ours, official)) == []
    assert "operator: it was built with --ops-from" in str(ours[f"{other.name}/error"])
    assert wheel.stat().st_size < 0.6 * Path(built["wheel"]).stat().st_size
