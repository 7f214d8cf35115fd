"""The cures for upstream's pins, on the Eigen and Abseil whose headers the official wheels carry.

Each file must fail without its cure, in a way that `explain` knows, and compile with it.
"""

import json
import re
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from tensorsmith import api, diagnose
from tensorsmith.plan import placeholders
from tensorsmith.products.lite.cmake import compile_flags
from tensorsmith.products.lite.source import public_intrinsics_header
from tensorsmith.products.lite.xnnpack import ForUpstreamXnnpack, xnnpack_changes
from tensorsmith.store import pypi
from tensorsmith.system.context import Context

pytestmark = pytest.mark.real

CHOICES = {"compiler": "gcc@16", "cpu": "sapphirerapids"}
NO_GEMM, NO_FP16 = "-DEIGEN_USE_AVX512_GEMM_KERNELS=0", "-mno-avx512fp16"
DELEGATE = "tensorflow/lite/delegates/xnnpack/xnnpack_delegate.cc"
CONVOLUTION = """
#include "xla/tsl/framework/convolution/eigen_spatial_convolutions.h"
using Tensor = Eigen::Tensor<float, 4, Eigen::RowMajor>;
Tensor convolve(const Tensor& image, const Tensor& filters) { return Eigen::SpatialConvolution(image, filters); }
"""


@pytest.fixture(scope="module")
def work(real_cache):
    request = api.Request("lite", "2.14.1", sources="distro", plain=True, **CHOICES)
    return api.build(request, until="configure", cache=real_cache.root).work


@pytest.fixture(scope="module")
def command_for(work):
    """The compiler and flags that CMake gives a file."""
    ninja = re.search(r"CMAKE_MAKE_PROGRAM:\w+=(.*)", (work / "cmake/CMakeCache.txt").read_text())[1]
    edges = json.loads(subprocess.check_output([ninja, "-C", work / "cmake", "-t", "compdb"]))

    def find(name):
        edge = next(edge for edge in edges if edge["file"].endswith(name))
        words = shlex.split(edge["command"])
        return words[: words.index("-MD")]

    return find


@pytest.fixture(scope="module")
def headers(real_cache, tmp_path_factory):
    def unpack(release, *folders):
        (wheel,) = pypi.wheels(Context(real_cache), [f"tensorflow-cpu=={release}"], deps=False)
        wanted = tuple(
            f"tensorflow/include/{folder}/" for folder in ("Eigen", "unsupported", "absl", *folders)
        )
        into = tmp_path_factory.mktemp("headers")
        with zipfile.ZipFile(wheel) as packed:
            packed.extractall(into, [name for name in packed.namelist() if name.startswith(wanted)])
        return into / "tensorflow/include"

    return {"2.14.1": unpack("2.14.1"), "2.22.0": unpack("2.22.0", "xla/tsl/framework")}


def cause_of_failure(command, headers, source, without=None):
    """Check a file with `headers` first on the path. Return None, or the cause that `explain` gives."""
    compiler, *flags = command
    assert without is None or without in flags
    flags = [flag for flag in flags if flag != without]
    argv = [compiler, f"-I{headers}", *flags, "-w", "-fsyntax-only", "-fmax-errors=1", source]
    done = subprocess.run(argv, capture_output=True, text=True)
    if done.returncode == 0:
        return None
    causes = [found.cause for found in diagnose.explain_text(done.stderr)]
    return causes[0] if causes else done.stderr


@pytest.mark.parametrize(
    ("without", "cause"), [(None, None), (NO_GEMM, "eigen-avx512-gemm"), (NO_FP16, "float16-cast")]
)
def test_conv_compiles_against_the_pinned_eigen(work, command_for, headers, without, cause):
    source = work / "tensorflow/tensorflow/lite/kernels/conv.cc"
    assert cause_of_failure(command_for("/kernels/conv.cc"), headers["2.14.1"], source, without) == cause


@pytest.mark.parametrize(("without", "cause"), [(None, None), (NO_GEMM, "eigen-avx512-gemm")])
def test_a_convolution_compiles_against_the_newest_eigen(command_for, headers, tmp_path, without, cause):
    choices = api.plan(api.Request("lite", "2.22.0", sources="upstream", **CHOICES)).choices
    command = [command_for("/kernels/conv.cc")[0], *choices.cpu_flags, *compile_flags(choices, cxx=True)]
    (tmp_path / "a.cc").write_text(CONVOLUTION)
    assert cause_of_failure(command, headers["2.22.0"], tmp_path / "a.cc", without) == cause


def test_abseils_hash_set_compiles_for_a_cpu_level(command_for, headers, ctx):
    # The wheel's copy has TensorFlow's patch, which CMake's download lacks. Undo it.
    header = headers["2.22.0"] / "absl/container/internal/raw_hash_set.h"
    patched = "#if defined(__i386__) || defined(__x86_64__)\n#include <immintrin.h>"
    header.write_text(header.read_text().replace(patched, "#ifdef __BMI2__\n#include <bmi2intrin.h>"))
    command = [command_for("/kernels/conv.cc")[0], "-march=x86-64-v3", "-xc++"]
    assert cause_of_failure(command, headers["2.22.0"], header) == "private-intrinsics-header"
    public_intrinsics_header(str(header)).run(ctx)
    assert cause_of_failure(command, headers["2.22.0"], header) is None


def test_the_delegate_takes_only_a_float_sum_for_upstreams_xnnpack(work, command_for, headers, ctx, tmp_path):
    copy = tmp_path / DELEGATE
    copy.parent.mkdir(parents=True)
    before = Path(shutil.copy(work / "tensorflow" / DELEGATE, copy)).read_text()
    ctx.bind(placeholders.SOURCE, tmp_path)
    ctx.bind(placeholders.ORIGIN, "upstream")
    for change in xnnpack_changes(api.plan(api.Request("lite", "2.14.1", sources="upstream")).choices):
        if isinstance(change, ForUpstreamXnnpack):
            change.run(ctx)
    start = before.index("static TfLiteStatus VisitSumNode(")
    rest = before[start:].replace("CheckTensorFloat32OrQUInt8Type(delegate, ", "CheckTensorFloat32Type(", 1)
    assert copy.read_text() == before[:start] + rest
    assert cause_of_failure(command_for(DELEGATE), headers["2.14.1"], copy) is None
