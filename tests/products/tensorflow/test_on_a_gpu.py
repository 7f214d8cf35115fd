"""The checks that need a real GPU, nvcc on PATH, and NVIDIA's packages in the Python that runs the tests."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest

from tensorsmith.engines import bazel
from tensorsmith.host.probe import probe
from tensorsmith.plan import placeholders
from tensorsmith.plan.choices import Choice
from tensorsmith.products.tensorflow.cuda import cuda_libraries
from tensorsmith.products.tensorflow.rehearse import TryCuda
from tensorsmith.standalone import cuda_layout
from tensorsmith.standalone.errors import TensorsmithError
from tensorsmith.standalone.tensorflow import canary_check
from tests.support.tensorflow import choices

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def host():
    found = probe()
    if not (found.gpus and found.driver and shutil.which("nvcc")):
        pytest.skip("needs an NVIDIA GPU and nvcc")
    return found


def rehearse(ctx, host, **changes):
    """Rehearse with this Python's packages, and return each check's status."""
    cuda = Choice("cuda", host.tools("cuda")[0].version, "host")
    gpus = (host.gpus[0].capability,)
    planned = replace(choices("2.22.0", cuda="host", gpu_archs=gpus, target=host), cuda=cuda)
    ctx.write_log = print
    TryCuda(sys.executable, replace(cuda_libraries(planned), **changes), gpus, host.driver).run(ctx)
    return ctx.records["checks"]["rehearsal"]


def test_the_libraries_from_pypi_start_on_the_gpu(ctx, host):
    statuses = rehearse(ctx, host)
    for library in ("CUDA runtime", "libcublas", "libcudnn", "libcusolver", "libcusparse"):
        assert statuses[f"{library} on compute capability {host.gpus[0].capability}"] == "passed"


def test_an_installed_toolkit_starts_and_its_ptxas_makes_a_kernel_that_runs(ctx, host, tmp_path):
    toolkit = host.tools("cuda")[0]
    cuda_layout.assemble_first(ctx, "cuda", [toolkit.path], str(tmp_path / "cuda"), toolkit.version)
    ctx.bind(placeholders.CUDA, tmp_path / "cuda")
    stems = ("cudart", "nvJitLink", "cublasLt", "cublas", "cusparse", "cusolver")
    names = tuple(("cuda", f"lib{stem}.so.*") for stem in stems)
    statuses = rehearse(ctx, host, names=names, local=(("cuda", placeholders.CUDA),))
    assert set(statuses.values()) == {"passed"}
    assert f"a kernel from ptxas on compute capability {host.gpus[0].capability}" in statuses


def test_a_missing_library_stops_the_rehearsal(ctx, host):
    with pytest.raises(TensorsmithError, match=r"libcudnn\.so\.99"):
        rehearse(ctx, host, names=(("cudnn", "libcudnn.so.99"),))


def test_a_hidden_gpu_is_a_warning(ctx, host, monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert list(rehearse(ctx, host)) == ["CUDA libraries"]
    assert "CUDA_VISIBLE_DEVICES is ''" in capsys.readouterr().out


def run_canary(folder, capability, code, *, from_the_future=False):
    """Compile the canary's sources with nvcc for `code`, and return its report."""
    package = shutil.copytree(Path(bazel.__file__).with_name("canary_package"), folder / "tensorsmith_canary")
    (package / "generated.h").write_text("#define CANARY_GENERATED_SUM 328350\n")
    (package / "cudnn_header.h").write_text("#define CUDNN_VERSION 0\n")
    common = ["nvcc", "-I.", f"-I{sysconfig.get_paths()['include']}", "-DCANARY_CUDA", "-Xcompiler=-fPIC"]
    arch = f"-gencode=arch=compute_{capability.replace('.', '')},code=[{','.join(code)}]"
    kernel = [
        *common,
        arch,
        "--keep",
        "--dryrun",
        "-x",
        "cu",
        "-c",
        package / "kernel.cu.cc",
        "-o",
        "kernel.o",
    ]
    listed = subprocess.run(kernel, cwd=folder, check=True, capture_output=True, text=True).stderr
    script = ["set -e"]
    for line in re.findall(r"^#\$ (.*)", listed, re.MULTILINE):
        if setting := re.match(r"(\w+)=(.*)", line):
            script.append(f"export {setting[1]}={shlex.quote(setting[2].strip())}")
            continue
        if from_the_future and line.startswith("fatbinary"):  # as a later toolkit would number its PTX
            script.append(r"sed -i -E 's/^\.version ([0-9]+)\.[0-9]+/.version \1.9/' *.ptx")
        script.append(line.replace("rm ", "rm -f ", 1) if line.startswith("rm ") else line)
    subprocess.run(["bash", "-c", "\n".join(script)], cwd=folder, check=True)
    link = [*common, "-shared", package / "module.cc", package / "runtime.cc", "kernel.o"]
    subprocess.run([*link, "-o", "tensorsmith_canary.so"], cwd=folder, check=True)
    shutil.rmtree(package)
    argv = [sys.executable, canary_check.__file__, "run", folder, "seen", capability]
    report = json.loads(subprocess.run(argv, capture_output=True, text=True).stdout)
    print(code, from_the_future, report)
    return report


@pytest.mark.parametrize(
    ("kinds", "from_the_future", "causes"),
    [
        (["sm"], False, []),
        (["compute"], False, []),
        (["compute"], True, ["driver-too-old"]),
        (["sm", "compute"], True, []),
    ],
    ids=["machine code", "PTX alone", "PTX too new", "machine code beside PTX too new"],
)
def test_the_canarys_kernel(host, tmp_path, kinds, from_the_future, causes):
    capability = host.gpus[0].capability
    code = [f"{kind}_{capability.replace('.', '')}" for kind in kinds]
    report = run_canary(tmp_path, capability, code, from_the_future=from_the_future)
    assert [finding["cause"] for finding in report["findings"]] == causes
    assert bool(report["facts"]["ran_on"]) == (not causes)
