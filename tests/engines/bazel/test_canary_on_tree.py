"""The canary on TensorFlow 2.14.1's real tree, with real Bazel and CUDA, and each fault it is for."""

import os
import shutil
from pathlib import Path

import pytest

from tensorsmith import api
from tensorsmith.build import pipeline
from tensorsmith.build.runner import Runner
from tensorsmith.plan import placeholders
from tensorsmith.standalone.errors import StepError
from tensorsmith.standalone.session import Reporter
from tensorsmith.store import conda
from tensorsmith.system.context import Context
from tensorsmith.toolchain import python
from tests.support import standins

CUDA = ("--cuda", "11.8", "--gpu", "7.5,9.0")
NVCC = ("--cuda", "11.8", "--compiler", "gcc@11")


@pytest.fixture
def canary(cli):
    return lambda *words: cli("build", "tensorflow", "2.14.1", "--until", "canary", "--json", *words)


@pytest.fixture
def real_ctx(real_cache):
    return Context(real_cache, sources="distro")


def passed(ran):
    assert ran.code == 0, ran.out + ran.err
    return ran.json["checks"]["canary"]


def stopped(ran):
    """The cause with which the canary step stopped."""
    assert ran.code == 1, ran.out + ran.err
    assert ran.json["error"]["message"].startswith("The canary step failed")
    assert ran.json["findings"][0]["fix"]
    return ran.json["findings"][0]["cause"]


def needs_system_gcc(major):
    if not shutil.which(f"g++-{major}"):
        pytest.skip(f"needs the system's g++-{major}")
    return shutil.which(f"gcc-{major}")


@pytest.mark.real
def test_cpu(canary):
    facts = passed(canary("--gpu", "none"))
    assert facts["needs"]["GLIBC"] and facts["patchelf"] and not facts["gpu_code"]


@pytest.mark.real
def test_cuda(canary):
    facts = passed(canary(*CUDA))
    assert facts["gpu_code"] == ["sm_75", "sm_90", "compute_75", "compute_90"]
    assert (facts["cuda"], facts["cudnn"] // 1000) == (11080, 8)


@pytest.mark.slow
@pytest.mark.parametrize(("compiler", "banner"), [("gcc@11", "gcc 11."), ("clang@16", "clang 16.")])
def test_cuda_by_each_compiler(canary, compiler, banner):
    facts = passed(canary(*CUDA, "--compiler", compiler))
    assert facts["compiler"].startswith(banner)
    assert facts["gpu_code"] == ["sm_75", "sm_90", "compute_75", "compute_90"]


@pytest.mark.slow
def test_inside_the_trees_own_workspace(canary, real_cache):
    ran = canary(*NVCC, "--gpu", "7.5,9.0", *standins.arguments(real_cache, whole=True))
    assert passed(ran)["gpu_code"] == ["sm_75", "sm_90", "compute_75", "compute_90"]
    assert Path(ran.json["work"], "tensorflow/bazel-bin/tensorsmith_canary/tensorsmith_canary.so").exists()


@pytest.mark.slow
def test_a_host_compiler_that_nvcc_refuses(canary, tmp_path, monkeypatch):
    (tmp_path / "catalog.toml").write_text('[cuda."11.8"]\ngcc = "12"\n')  # or the planner would refuse it
    monkeypatch.setenv("TENSORSMITH_CATALOG", str(tmp_path / "catalog.toml"))
    assert stopped(canary(*CUDA, "--compiler", "gcc@12")) == "host-compiler-too-new"


@pytest.mark.slow
def test_an_architecture_that_nvcc_does_not_know(canary):
    past_the_planner = "--bazel-arg=--repo_env=TF_CUDA_COMPUTE_CAPABILITIES=8.8"
    assert stopped(canary(*NVCC, "--gpu", "7.5,9.0", past_the_planner)) == "gpu-arch-unsupported-by-toolkit"


@pytest.mark.slow
def test_an_unknown_flag(canary):
    assert stopped(canary("--gpu", "none", "--copt=-fno-such-flag")) == "compiler-flag-unsupported"


@pytest.mark.slow
def test_a_cudnn_that_the_trees_rule_cannot_find(canary, tmp_path):
    hidden = f"--bazel-arg=--repo_env=CUDNN_INSTALL_PATH={tmp_path}"
    assert stopped(canary(*NVCC, "--gpu", "7.5,9.0", hidden)) == "cudnn-not-found"


@pytest.mark.slow
def test_an_older_libstdcxx_at_import(canary, real_ctx, tmp_path, monkeypatch):
    """Debian's GCC 12 needs GLIBCXX_3.4.30; GCC 11's runtime comes first on the library path."""
    gcc = needs_system_gcc(12)
    old = conda.prefix(real_ctx, "libstdcxx", ["libstdcxx-ng 11.*"], deps=False)
    (tmp_path / "libstdc++.so.6").symlink_to(old / "lib/libstdc++.so.6")
    plan = api.plan(api.Request("tensorflow", "2.14.1", compiler=gcc, gpu="none", sources="distro"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))  # after planning, which would have avoided it
    with pytest.raises(StepError, match=r"GLIBCXX_3\.4\.30' not found") as raised:
        api.build(plan, until="canary")
    assert (raised.value.step, raised.value.findings[0].cause) == ("canary", "libstdcxx-mismatch")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("removed", "cause"), [("patchelf", "build-tool-missing"), ("numpy", "python-module-missing")]
)
def test_something_gone_from_the_build_environment(real_cache, tmp_path, removed, cause):
    if removed == "patchelf" and shutil.which("patchelf", path=os.defpath):
        pytest.skip("the system has a patchelf of its own")
    plan = api.plan(api.Request("tensorflow", "2.14.1", gpu="none", sources="distro"))
    ctx = pipeline.context_for(plan, real_cache, Reporter())
    plan = pipeline.run(plan, ctx, tmp_path, until="configure").plan
    rest = [each for each in (*plan.choices.python_packages, "patchelf") if not each.startswith(removed)]
    environment = python.environment(ctx, ctx.path(placeholders.BASE_PYTHON), rest, at=tmp_path / "env")
    ctx.bind(placeholders.PYTHON, environment.python)
    ctx.bind(placeholders.ENV_BIN, environment.bin)
    ctx.bind(placeholders.HOST_PATH, os.defpath)
    with pytest.raises(StepError, match=removed) as raised:
        Runner(tmp_path, ctx, "tensorflow").run(next(step for step in plan.steps if step.name == "canary"))
    assert raised.value.findings[0].cause == cause
