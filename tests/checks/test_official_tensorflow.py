"""Verify, audit and bench on official TensorFlow wheels. Each is a download of several hundred megabytes."""

from dataclasses import replace

import pytest

from tensorsmith.checks import environments, wheel_file
from tensorsmith.checks.bench import FULL_MODELS
from tensorsmith.checks.child import Expected
from tensorsmith.checks.steps import RunChecks
from tensorsmith.host.probe import probe
from tensorsmith.plan.placeholders import ARTIFACT
from tensorsmith.standalone.errors import TensorsmithError
from tensorsmith.system.context import Context
from tests.support.wheels import official

pytestmark = pytest.mark.slow

RELEASES = [
    ("tensorflow==1.13.1", "2.7"),
    ("tensorflow==1.13.1", "3.7"),
    ("tensorflow==2.4.4", "3.8"),
    ("tensorflow==2.9.3", "3.10"),
    ("tensorflow==2.14.1", "3.11"),
    ("tensorflow==2.22.0", "3.11"),
]


@pytest.mark.parametrize(("requirement", "python"), RELEASES)
def test_passes_on_the_cpu(cli, real_cache, requirement, python):
    ran = cli("verify", official(real_cache, requirement, python), "--json")
    assert ran.code == 0, ran.out
    (run,) = ran.json["runs"]
    assert run["version"] == requirement.partition("==")[2]
    assert run["python"].startswith(python)
    assert run["counts"]["passed"] >= 8
    assert run["unchecked"] == []


def errors_of(findings):
    return {each["cause"]: each["message"] for each in findings if each["severity"] == "error"}


def test_a_cpu_build_is_the_reason_that_a_planned_gpu_is_not_seen(cli, real_cache):
    ran = cli("verify", official(real_cache, *RELEASES[0]), "--gpu", "--json")
    assert ran.code == 1
    assert "cpu-only-build" in errors_of(ran.json["findings"])


def test_a_cuda_build_on_a_machine_without_a_driver(real_cache, tmp_path):
    if probe().driver:
        pytest.skip("needs a machine without NVIDIA's driver")
    ctx, wheel = Context(real_cache), wheel_file.read(official(real_cache, *RELEASES[3]))
    ctx.bind(ARTIFACT, wheel.path)
    base = environments.python_for(ctx, probe(), wheel, None).path
    planned = Expected("tensorflow", "2.9.3", cuda="11.2", cudnn="8.1", xla=True, driverless=True)
    with environments.fresh(ctx, base, [str(wheel.path), *wheel.limits()]) as python:
        RunChecks("TensorFlow", python.path, planned).run(ctx)
        assert ctx.records["checks"]["verify (TensorFlow)"]["findings"] == []
        with pytest.raises(TensorsmithError) as failure:
            RunChecks("TensorFlow", python.path, replace(planned, cuda="11.6", gpus=("6.1",))).run(ctx)
    errors = errors_of(finding.to_json() for finding in failure.value.findings)
    assert set(errors) >= {"build-info-mismatch", "driver-missing"}
    assert "built for cuda 11.2, not 11.6" in errors["build-info-mismatch"]


def test_audit_of_the_newest_release(cli, real_cache, tmp_path):
    host = tmp_path / "host.toml"
    host.write_text('arch = "x86_64"\nglibc = "2.17"\ncpu = "nehalem"\ngpus = ["NVIDIA GeForce RTX 5090"]\n')
    report = cli("audit", official(real_cache, "tensorflow==2.22.0"), "--host", host, "--json").json
    errors = errors_of(report["findings"])
    assert "no sm_120 code" in errors["gpu-arch-missing-from-wheel"]
    assert "needs AVX," in errors["cpu-instruction-unsupported"]
    assert "needs glibc 2.27" in errors["glibc-too-old"]
    assert set(errors) - {"wheel-platform-mismatch", "libstdcxx-mismatch"} == {
        "gpu-arch-missing-from-wheel",
        "cpu-instruction-unsupported",
        "glibc-too-old",
    }
    assert (report["cuda"], report["cudnn"], report["numpy_abi"]) == ("12.5", "9.10", 2)
    assert report["gpu_code"] == ["sm_60", "sm_70", "sm_80", "sm_89", "sm_90", "compute_90"]


SAVE = """
import sys, tensorflow as tf
with tf.Session() as session:
    x = tf.placeholder(tf.float32, [None, 8])
    y = tf.layers.dense(x, 4)
    session.run(tf.global_variables_initializer())
    tf.saved_model.simple_save(session, sys.argv[1], {"x": x}, {"y": y})
"""


def test_bench_across_eras_with_a_saved_model(cli, real_cache, tmp_path):
    ctx, old = Context(real_cache), wheel_file.read(official(real_cache, *RELEASES[0]))
    base = environments.python_for(ctx, probe(), old, None).path
    with environments.fresh(ctx, base, [str(old.path), *old.limits()]) as python:
        ctx.run([python.path, "-c", SAVE, tmp_path / "mine"])
    models = [word for model in (*FULL_MODELS, tmp_path / "mine") for word in ("--model", model)]
    new = official(real_cache, *RELEASES[4])
    ran = cli("bench", new, "--against", old.path, *models, "--threads", "1", "--rounds", "1", "--json")
    assert ran.code == 0, ran.out
    assert [row["model"] for row in ran.json["rows"]] == [*FULL_MODELS, "mine"]
    for row in ran.json["rows"]:
        assert row["timings"][1]["difference"] < 1e-3 * row["largest_output"]
