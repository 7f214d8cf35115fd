"""The CUDA fixes: real nvcc compiles the headers that the official wheels carry, for an RTX 50."""

import subprocess
import zipfile

import pytest

from tensorsmith.catalog.faults import fixes_with_needs
from tensorsmith.plan import placeholders
from tensorsmith.sources.changes import fix_actions
from tensorsmith.standalone.files import write_file
from tensorsmith.store import conda, pypi

pytestmark = pytest.mark.slow

KERNELS = "tensorflow/core/kernels"
NVCC = ("nvcc-tools", "nvcc-impl", "nvvm-tools", "nvvm-impl", "crt-tools")
HEADERS = ("nvcc-dev", "crt-dev", "cccl", "cudart-dev")
PRIMITIVES = f'#include "{KERNELS}/gpu_prim.h"\n'
USES = f"""
#define GPU_PROVIDED_DIM 2
#include "{KERNELS}/where_op_gpu.cu.h"
cub::ConstantInputIterator<int> ones(1);
__global__ void copy(Eigen::half* half, Eigen::bfloat16* brain) {{
  cub::ThreadStore<cub::STORE_VOLATILE>(half, cub::ThreadLoad<cub::LOAD_VOLATILE>(half + 1));
  cub::ThreadStore<cub::STORE_VOLATILE>(brain, cub::ThreadLoad<cub::LOAD_VOLATILE>(brain + 1));
}}
"""


def unpack(ctx, release, folder, keep):
    (wheel,) = pypi.wheels(ctx, [f"tensorflow-cpu=={release}"], deps=False)
    with zipfile.ZipFile(wheel) as packed:
        packed.extractall(folder, filter(keep, packed.namelist()))


@pytest.mark.parametrize(
    ("release", "cuda", "ids"),
    [
        ("2.18.1", "12.8", ["cub-volatile"]),
        ("2.19.1", "12.9", ["cub-volatile", "cub-iterators"]),
        ("2.20.0", "12.9", ["cub-iterators"]),
    ],
)
def test_headers_compile_only_once_fixed(ctx, real_cache, tmp_path, release, cuda, ids):
    ctx.cache = real_cache
    specs = [
        *(f"cuda-{name} {cuda}.*" for name in NVCC),
        *(f"cuda-{name}_linux-64 {cuda}.*" for name in HEADERS),
    ]
    toolkit = conda.prefix(ctx, "nvcc", specs, deps=False)
    # Later wheels include headers of LLVM that they do not ship, so all but the two fixed files are 2.18.1's.
    unpack(ctx, "2.18.1", tmp_path, lambda name: "/include/" in name and "/external/" not in name)
    unpack(ctx, release, tmp_path, lambda name: name.endswith(("/gpu_prim.h", "/where_op_gpu.cu.h")))
    tree = tmp_path / "tensorflow/include"
    for header in ("cuda.h", "cuda_fp16.h", "cusparse.h"):  # cuSPARSE is not needed, and large
        write_file(
            tree / "third_party/gpus/cuda/include" / header, f"#include <{header}>\n" * ("sp" not in header)
        )

    def nvcc(source):
        write_file(tmp_path / "a.cu", source)
        flags = [
            "-std=c++17",
            "--ptx",
            "-arch=sm_120",
            "--expt-relaxed-constexpr",
            "-w",
            "-DNDEBUG",
            "-DGOOGLE_CUDA=1",
        ]
        command = [toolkit / "bin/nvcc", *flags, f"-I{tree}", "a.cu"]
        # nvcc looks for its helpers in a folder of links that a package left out here would make.
        linked = toolkit / "targets/x86_64-linux/nvvm"
        if not linked.exists():
            linked.symlink_to(toolkit / "nvvm")
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "no instance of overloaded function" in nvcc(PRIMITIVES).stderr
    ctx.bind(placeholders.SOURCE, tree)
    for action in [action for fix in fixes_with_needs(ids) * 2 for action in fix_actions(fix)]:
        action.run(ctx)
    fixed = nvcc(USES)
    assert fixed.returncode == 0, fixed.stderr[:3000]
