"""CUDA 12.8, cuDNN and NCCL from the real registries. CUDA 11.8 is tried by the canary's tests."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tensorsmith.checks import elf
from tensorsmith.engines.bazel import canary
from tensorsmith.host.probe import probe
from tensorsmith.standalone.tensorflow import canary_stage
from tensorsmith.system.context import Context
from tensorsmith.toolchain import conda_compiler
from tensorsmith.toolchain.cuda import ProvideNvidia, provide
from tensorsmith.toolchain.cuda.registries import Component
from tests.support.actions import bash, script_text

pytestmark = pytest.mark.slow


@pytest.fixture
def real_ctx(real_cache):
    return Context(real_cache, sources="distro")


def nvcc(ctx, cuda):
    return [cuda / "bin/nvcc", "-arch=sm_120", "-Xcompiler=-fPIC", "-x", "cu"]


def clang_20(ctx, cuda):
    """What a plan for the newest release chooses."""
    clang = conda_compiler.for_hosts("clang", "20", probe(), probe()).provide(ctx).cxx
    gpu = ["--cuda-gpu-arch=sm_120", "--cuda-include-ptx=sm_120"]
    return [clang, f"--cuda-path={cuda}", *gpu, "-std=c++17", "-fPIC", "-x", "cuda"]


@pytest.mark.parametrize("compiler", [nvcc, clang_20])
def test_cuda_12_8_from_conda_forge_compiles_for_sm_120(real_ctx, tmp_path, compiler):
    cuda = provide(real_ctx, "cuda", "12.8", "conda")
    cudnn = provide(real_ctx, "cudnn", "9.8", "pypi", "12.8")
    package = shutil.copytree(
        Path(canary.__file__).with_name("canary_package"), tmp_path / canary_stage.PACKAGE
    )
    (package / "cudnn_header.h").write_text("#include <cudnn.h>\n")
    includes = [f"-I{tmp_path}", f"-I{cudnn}/include"]
    # Compiled and linked apart, as Bazel does it. In one command Clang would want its clang-linker-wrapper.
    command = [*compiler(real_ctx, cuda), *includes, "-c", package / "kernel.cu.cc", "-o", "kernel.o"]
    subprocess.run(command, cwd=tmp_path, env={"PATH": os.defpath}, check=True)
    subprocess.run(["g++", "-shared", "kernel.o", "-o", "kernel.so"], cwd=tmp_path, check=True)
    assert elf.read(tmp_path / "kernel.so").gpu_code.names() == ["sm_120", "compute_120"]


@pytest.mark.parametrize(("origin", "version"), [("conda", "2.22"), ("pypi", "2.21")])
def test_nccl_from_each_registry(real_ctx, origin, version):
    folder = provide(real_ctx, "nccl", version, origin, "11.8")
    assert os.readlink(folder / "lib64/libnccl.so") == "libnccl.so.2"
    assert real_ctx.records["toolchains"]["nccl"]["version"].startswith(version)


@pytest.mark.parametrize(("origin", "tool"), [("conda", "micromamba"), ("download", "uv")])
def test_an_exported_script_fetches_nccl(tmp_path, origin, tool):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    lines = [script_text(ProvideNvidia(Component("nccl", "2.26", "12.8"), origin))]
    script = "\n".join([*lines, 'test -e "$TS_NCCL/include/nccl.h"', 'test -e "$TS_NCCL/lib64/libnccl.so"'])
    env = {**os.environ, "TS_CACHE": str(tmp_path / "cache"), "TS_WORK": str(tmp_path / "work")}
    bash(script, env=env, check=True)
