"""The checks and the benchmark against runtimes that others built."""

import os
import subprocess
import sys

import pytest

from tensorsmith.checks.child import Expected
from tensorsmith.checks.steps import RunChecks, WriteChecks
from tensorsmith.plan import placeholders
from tensorsmith.standalone.verification import layers
from tensorsmith.standalone.verification.graph import Graph
from tensorsmith.system.context import Context
from tensorsmith.system.template import sh, variable
from tensorsmith.toolchain import python
from tests.support import awkward_models as awkward
from tests.support.actions import script_text
from tests.support.wheels import official

TFLITE, LITERT = "tflite-runtime==2.14.0", "ai-edge-litert==2.4.1"
FAITHFUL = """
from tensorsmith.standalone.verification import graph, lite, networks
for name in networks.NAMES:
    shape, precision = name.split("-")
    g = graph.Graph(precision)
    out = networks.SHAPES[shape](g)
    interpreter = lite.Runtime("ai_edge_litert").load(g.serialize([out]))
    (got,) = lite.real_outputs(interpreter, lite.invoke(interpreter, [g.inputs[0].stored]))
    print(name, ((got - out.value) ** 2).mean() ** 0.5 / out.value.std())
"""


@pytest.mark.real
def test_tflite_runtime_passes_under_numpy_1_and_is_named_under_numpy_2(cli, real_cache):
    wheel = official(real_cache, TFLITE)
    ran = cli("verify", wheel, "--json")
    old, new = ran.json["runs"]
    assert old["ok"] and old["counts"]["passed"] > 380 and old["delegated"]["float32"] > 60
    assert new["numpy"].startswith("2.") and ran.code == 1
    assert [each["cause"] for each in ran.json["findings"]] == ["numpy-mismatch"]
    assert cli("audit", wheel, "--json").json["findings"][0]["cause"] == "numpy-mismatch"


@pytest.mark.real
def test_the_checks_run_as_an_exported_script(real_cache, tmp_path):
    wheel = official(real_cache, TFLITE)
    made = python.environment(Context(real_cache), sys.executable, [wheel, "numpy<2"], at=tmp_path / "env")
    for version, code in (("2.14.0", 0), ("2.15.0", 1)):
        action = RunChecks("NumPy 1", str(made.python), Expected(version=version))
        lines = [
            f"{variable(placeholders.WORK)}={sh(str(tmp_path / 'a b'))}",
            script_text(WriteChecks(), action),
        ]
        (tmp_path / "run.sh").write_text("\n".join(lines))
        ran = subprocess.run(
            ["bash", "-euo", "pipefail", tmp_path / "run.sh"], capture_output=True, text=True
        )
        assert ran.returncode == code, ran.stderr
        assert ("version-mismatch" in ran.stdout) == bool(code)


@pytest.mark.real
def test_bench(cli, real_cache):
    options = ("--model", "mobilenet_v2-float32", "--threads", "1", "--rounds", "2", "--json")
    (row,) = cli("bench", official(real_cache, LITERT), "--against", TFLITE, *options).json["rows"]
    ours, theirs = row["timings"]
    assert theirs["ratio"] == pytest.approx(theirs["median_ms"] / ours["median_ms"])
    assert theirs["difference"] < 1e-4 * row["largest_output"]


@pytest.mark.slow
def test_litert_passes_with_int8_delegated(cli, real_cache):
    ran = cli("verify", official(real_cache, LITERT), "--json")
    assert ran.code == 0
    assert [run["delegated"]["int8"] > 40 for run in ran.json["runs"]] == [True, True]


@pytest.mark.slow
def test_the_benchmark_models_compute_what_numpy_does(real_cache, tmp_path):
    made = python.environment(Context(real_cache), sys.executable, [LITERT], at=tmp_path / "env")
    env = {"PYTHONPATH": os.path.dirname(os.path.dirname(os.path.dirname(placeholders.__file__)))}
    output = subprocess.check_output([made.python, "-c", FAITHFUL], env=env, text=True)
    errors = {name: float(error) for name, error in map(str.split, output.splitlines())}
    assert len(errors) == 12
    assert {name: e for name, e in errors.items() if e > (1e-4 if "float" in name else 0.15)} == {}


@pytest.mark.real
def test_verify_names_the_operator_version_that_a_model_needs(cli, real_cache, tmp_path):
    g = Graph("dynamic")
    model = tmp_path / "dense.tflite"
    model.write_bytes(g.serialize([layers.dense(g, g.input(1, 64), 32, per_channel=True)]))
    findings = cli("verify", official(real_cache, TFLITE), "--model", model, "--json").json["findings"]
    (missing,) = (each for each in findings if each["cause"] == "model-operator-missing")
    assert "FULLY_CONNECTED version 12" in missing["message"]


@pytest.mark.real
def test_verify_sizes_an_open_input_and_reports_each_broken_model_alone(cli, real_cache, tmp_path):
    model = awkward.with_open_input()
    (tmp_path / "open.tflite").write_bytes(model)
    words = ["--model", tmp_path / "open.tflite"]
    for name in ("one.tflite", "two.tflite"):
        (tmp_path / name).write_bytes(model[:200])
        words += ["--model", tmp_path / name]
    findings = cli("verify", official(real_cache, LITERT), *words, "--json").json["findings"]
    named = [each["message"].partition(":")[0] for each in findings if each["message"].startswith("model ")]
    assert sorted(set(named)) == ["model one.tflite", "model two.tflite"]


@pytest.mark.real
def test_bench_keeps_its_timings_when_a_later_model_fails(cli, real_cache, tmp_path):
    for name, precision in [("good", "float32"), ("bad", "dynamic")]:  # the second is too new for TFLITE
        g = Graph(precision)
        model = g.serialize([layers.dense(g, g.input(1, 64), 32, per_channel=True)])
        (tmp_path / f"{name}.tflite").write_bytes(model)
    models = ("--model", tmp_path / "good.tflite", "--model", tmp_path / "bad.tflite")
    options = ("--against", TFLITE, "--threads", "1", "--rounds", "2", "--json")
    ran = cli("bench", official(real_cache, LITERT), *models, *options)
    assert ran.code == 1 and [row["model"] for row in ran.json["rows"]] == ["good.tflite"]
    assert (
        ran.json["findings"] and "bad.tflite" in ran.json["error"]["message"] and "BrokenPipe" not in ran.err
    )
