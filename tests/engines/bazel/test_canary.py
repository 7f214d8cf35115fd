"""The canary without Bazel: its C++ compiled directly, its staging in each era, and its verdicts."""

import ast
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest

from tensorsmith.engines.bazel import canary
from tensorsmith.engines.bazel.canary import InspectCanary, RunCanary
from tensorsmith.plan import placeholders
from tensorsmith.standalone.errors import TensorsmithError
from tensorsmith.standalone.tensorflow import canary_check, canary_stage
from tests.support.nvidia import program, write

SOURCES = Path(canary.__file__).with_name("canary_package")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The folder of a CPU canary, made as its BUILD file makes it."""
    include = sysconfig.get_paths()["include"]
    if not shutil.which("g++") or not Path(include, "Python.h").exists():
        pytest.skip("needs g++ and Python's headers")
    root = tmp_path_factory.mktemp("canary")
    folder = shutil.copytree(SOURCES, root / canary_stage.PACKAGE)

    def compile_(*words):
        command = ["g++", "-std=c++11", "-fPIC", "-pthread", "-Wall", "-Werror", f"-I{root}", f"-I{include}"]
        subprocess.run([*command, *words], cwd=folder, check=True)

    compile_("-c", "runtime.cc")
    compile_("generator.cc", "runtime.o", "-o", "generator")
    (folder / "generated.h").write_bytes(subprocess.check_output(folder / "generator"))
    compile_("-shared", "module.cc", "runtime.o", "-o", "tensorsmith_canary.so")
    return folder


@pytest.fixture
def run(ctx, tmp_path):
    ctx.bind(placeholders.PYTHON, sys.executable)
    ctx.bind(placeholders.ENV_BIN, tmp_path / "bin")
    ctx.bind(placeholders.HOST_PATH, "/nowhere")
    return lambda *words, **options: RunCanary(
        canary_check.__file__, tuple(map(str, words)), "", **options
    ).run(ctx)


def cause(call, *arguments):
    with pytest.raises(TensorsmithError) as raised:
        call(*arguments)
    assert raised.value.fix
    return raised.value.findings[0].cause


def test_it_imports_and_computes(ctx, run, built):
    run("run", built, "unseen")
    assert ctx.records["checks"]["canary"]["compiler"].startswith("gcc ")


def test_an_older_libstdcxx_stops_the_import(run, built, tmp_path, monkeypatch):
    write(tmp_path / "old.map", "GLIBCXX_3.4 { global: *; };")
    command = ["gcc", "-shared", "-xc", "/dev/null", "-Wl,--version-script=old.map", "-o", "libstdc++.so.6"]
    subprocess.run(command, cwd=tmp_path, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert cause(run, "import", built) == "libstdcxx-mismatch"


@pytest.mark.parametrize(
    ("archs", "glibc", "glibcxx", "expected"),
    [
        ((), "2.99", "3.4.19", "libstdcxx-mismatch"),
        ((), "2.2", "3.4.99", "glibc-too-old"),
        (("9.0",), None, None, "gpu-arch-missing-from-wheel"),
    ],
)
def test_it_is_read_for_the_target(ctx, built, archs, glibc, glibcxx, expected):
    extension = str(built / "tensorsmith_canary.so")
    InspectCanary(extension, (), "x86_64", "2.99", "3.4.99").run(ctx)
    assert cause(InspectCanary(extension, archs, "x86_64", glibc, glibcxx).run, ctx) == expected


def test_an_illegal_instruction_is_a_fault_only_in_a_wheel_for_this_machine(ctx, run, tmp_path):
    write(tmp_path / "tensorsmith_canary.py", "import os, signal\nos.kill(os.getpid(), signal.SIGILL)\n")
    assert cause(run, "import", tmp_path) == "cpu-instruction-unsupported"
    run("import", tmp_path, for_this_machine=False)
    assert "read but not run" in ctx.lines[-1]


def test_tools_and_packages(run, tmp_path):
    assert cause(run, "tools", "patchelf") == "build-tool-missing"
    program(tmp_path / "bin/patchelf", "patchelf 0.18")
    run("tools", "patchelf", "packaging", "py_rattler")
    assert cause(run, "tools", "keras-preprocessing") == "python-module-missing"


def test_a_package_whose_files_are_gone_is_missing(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write(tmp_path / "Some_Thing-1.0.dist-info/RECORD", "thing/__init__.py,,\n../../bin/thing,,\n")
    assert not canary_check.is_installed("some-thing")
    write(tmp_path / "thing/__init__.py")
    assert canary_check.is_installed("some-thing")
    assert not canary_check.is_installed("some")


@pytest.mark.parametrize(
    ("count", "launch", "total", "seen", "archs", "expected"),
    [
        ("cudaSuccess", "cudaSuccess", 332833500, True, ["9.0"], []),
        ("cudaSuccess", "cudaSuccess", 0, True, ["9.0"], [("wrong-result", "error")]),
        (
            "cudaSuccess",
            canary_check.NO_CODE[0],
            0,
            True,
            ["9.0"],
            [("gpu-arch-missing-from-wheel", "error")],
        ),
        (
            "cudaSuccess",
            canary_check.NO_CODE[0],
            0,
            False,
            ["12.0"],
            [("gpu-arch-missing-from-wheel", "warning")],
        ),
        ("cudaSuccess", "cudaErrorMemoryAllocation", 0, True, ["9.0"], [("gpu-kernel-failed", "warning")]),
        ("cudaErrorInsufficientDriver", "", 0, True, ["9.0"], [("driver-too-old", "error")]),
        ("cudaErrorInsufficientDriver", "", 0, False, ["9.0"], []),
        ("cudaErrorNoDevice", "", 0, True, ["9.0"], [("gpu-not-visible", "warning")]),
    ],
)
def test_verdicts_on_a_stand_in_gpu(count, launch, total, seen, archs, expected):
    canary = SimpleNamespace(
        cuda=lambda: {"status": count, "devices": 1, "cuda": 11080, "cudnn": 8907},
        sum_on_gpu=lambda *_: {
            "status": launch,
            "name": "GPU",
            "capability": (9, 0),
            "code": 900,
            "sum": total,
        },
    )
    report = canary_check.Report()
    canary_check.check_gpus(report, canary, seen, archs)
    assert [(each["cause"], each["severity"]) for each in report.findings] == expected
    assert bool(report.facts["ran_on"]) == (total > 0)


def sketch(tree, headers, macro, template):
    write(tree / "tensorflow/python/BUILD", f'deps = ["{headers}"]')
    write(tree / "tensorflow/tensorflow.bzl", f'load("@local_config_cuda//cuda:build_defs.bzl", "{macro}")')
    if template:
        write(tree / "third_party/gpus/cuda/BUILD.tpl", template)


def targets(build):
    calls = [node.value for node in ast.parse(build.read_text()).body if node.value.keywords]
    rows = [{"rule": call.func.id, **{k.arg: ast.unparse(k.value) for k in call.keywords}} for call in calls]
    return {row["name"].strip("'"): row for row in rows}


@pytest.mark.parametrize(
    ("repository", "macro", "template", "cudnn"),
    [
        pytest.param("", "cuda_default_copts", "cuda/include", "cuda/include", id="1.12"),
        pytest.param("", "cuda_default_copts", "third_party/gpus/cudnn", "third_party/gpus/cudnn", id="1.15"),
        pytest.param("", "cuda_library", "third_party/gpus/cudnn", "third_party/gpus/cudnn", id="2.18"),
        pytest.param("@local_xla", "cuda_library", None, "third_party/gpus/cudnn", id="2.20"),
        pytest.param("@xla", "cuda_library", None, "third_party/gpus/cudnn", id="2.22"),
    ],
)
def test_the_package_speaks_each_trees_language(tmp_path, repository, macro, template, cudnn):
    tree, package = tmp_path / "tree", tmp_path / "home" / canary_stage.PACKAGE
    headers = f"{repository}//third_party/python_runtime:headers"
    sketch(tree, headers, macro, template)
    package.mkdir(parents=True)
    for _ in range(2):
        assert canary_stage.main(str(tree), str(package.parent), "cuda", "upstream") == str(tree)
    made = targets(tree / canary_stage.PACKAGE / "BUILD")
    assert headers in made["tensorsmith_canary.so"]["deps"]
    assert macro in made["kernel"]["rule"] + made["kernel"]["copts"]
    assert ("cuda:cudnn_header" in made["kernel"]["deps"]) == (cudnn != "cuda/include")
    assert (package / "cudnn_header.h").read_text() == f'#include "{cudnn}/cudnn.h"\n'
    assert not (package.parent / "WORKSPACE").exists()


def test_without_downloads_it_gets_a_workspace_of_its_own(tmp_path):
    tree, home = tmp_path / "tree", tmp_path / "home [1]"
    sketch(tree, "//third_party/python_runtime:headers", "cuda_library", None)
    write(tree / ".tf_configure.bazelrc", "build:opt --copt=-mavx")
    (home / canary_stage.PACKAGE).mkdir(parents=True)
    for _ in range(2):
        assert canary_stage.main(str(tree), str(home), "cpu", "distro") == str(home)
    assert (home / ".tf_configure.bazelrc").read_text() == "build:opt --copt=-mavx"
    assert (home / "python/include/Python.h").exists()
    assert "kernel" not in targets(home / canary_stage.PACKAGE / "BUILD")
    assert not (tree / canary_stage.PACKAGE).exists()
