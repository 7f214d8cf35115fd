"""The real libraries, used as their users would, and compared with PyPI's tflite-runtime 2.14.0."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tensorsmith import api
from tensorsmith.build.pipeline import context_for
from tensorsmith.catalog.table import product_folders
from tensorsmith.checks import elf
from tensorsmith.checks.child import Expected
from tensorsmith.checks.library_setting import for_target
from tensorsmith.checks.library_verify import Setting
from tensorsmith.plan.placeholders import CC, CXX
from tensorsmith.standalone.verification import layers, networks
from tensorsmith.standalone.verification.client import Client
from tensorsmith.standalone.verification.graph import Graph
from tensorsmith.standalone.verification.lite import invoke
from tensorsmith.system.context import Context
from tensorsmith.toolchain import python as pythons
from tests.products.lite.test_wheel import differences
from tests.support import awkward_models as awkward

PROGRAMS = Path(__file__).parent / "programs"
CLIENTS = product_folders()["libtensorflowlite"] / "clients"
# As the real tier's wheel is built, so that whichever comes second finds the other's objects.
NATIVE = {"python": "3.11", "compiler": "gcc@16"}
BOARD = {"board": "rpi4-64"}
EXTRAS = {"with_features": ("gpu", "tools")}


@dataclass
class Built:
    """An unpacked archive, the compilers that made it, and what goes before a program to run it."""

    result: api.BuildResult
    cc: str
    cxx: str
    launcher: list

    @property
    def prefix(self):
        return self.result.prefix

    def compile(self, source, package, output, *flags):
        env = os.environ | {"PKG_CONFIG_PATH": str(self.prefix / "lib/pkgconfig")}
        found = shlex.split(run("pkg-config", "--cflags", "--libs", package, env=env))
        compiler = [self.cxx, "-std=c++17"] if source.suffix == ".cc" else [self.cc]
        run(*compiler, source, *found, *flags, f"-Wl,-rpath,{self.prefix}/lib", "-o", output)
        return output


def run(*argv, **options):
    return subprocess.run(
        list(map(str, argv)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.fixture(scope="module")
def build(real_cache, tmp_path_factory):
    def make(**choices):
        folder = tmp_path_factory.mktemp("library")
        request = api.Request("libtensorflowlite", "2.14.1", sources="distro", **choices)
        result = api.build(request, out=folder / "dist", prefix=folder / "prefix", cache=real_cache.root)
        ctx = context_for(result.plan, real_cache, api.Reporter())
        for action in next(step for step in result.plan.steps if step.name == "provision").actions:
            action.run(ctx)
        _, setting = for_target(result.plan.choices, Setting("", Expected()))
        return Built(result, ctx.text(CC), ctx.text(CXX), [ctx.text(word) for word in setting.launcher])

    return make


@pytest.fixture(scope="module")
def native(build):
    return build(**NATIVE)


@pytest.fixture(scope="module")
def board(build):
    return build(**BOARD)


@pytest.fixture(scope="module")
def with_extras(build):
    return build(**EXTRAS)


@pytest.fixture(scope="module")
def python_with(real_cache):
    ctx = Context(real_cache, sources="distro")
    base = Path(sys.executable) if sys.version_info[:2] == (3, 11) else pythons.provide(ctx, "3.11")
    return lambda *requirements: pythons.environment(ctx, base, requirements).python


@pytest.fixture
def small_model(tmp_path):
    graph = Graph("float32")
    output = layers.unary(graph, "TANH", layers.conv(graph, graph.input(1, 9, 9, 8), 8, 3))
    (tmp_path / "small.tflite").write_bytes(graph.serialize([output]))
    return tmp_path / "small.tflite"


TARGETS = [pytest.param("native", marks=pytest.mark.real), pytest.param("board", marks=pytest.mark.slow)]


@pytest.mark.parametrize("target", TARGETS)
def test_the_build_checks_all_four_libraries_and_exports_only_the_api(request, target):
    built = request.getfixturevalue(target)
    checks = built.result.checks
    assert [each for each in checks["audit"]["findings"] if each["severity"] != "harmless"] == []
    sonames = {each["soname"] for each in checks["audit"]["libraries"]}
    assert sonames == {"libtensorflowlite_c.so.2", "libtensorflowlite.so.2.14"}
    runs = [each for name, each in checks.items() if name.startswith("verify")]
    assert len(runs) == 4 and all(each["ok"] and each["counts"]["passed"] > 150 for each in runs)
    assert checks["verify (libtensorflowlite.so)"]["delegated"].keys() >= {"float32", "int8"}
    c_symbols = elf.read(built.prefix / "lib/libtensorflowlite_c.so").defined
    assert {b"TfLiteXNNPackDelegateCreate", b"TfLiteInterpreterGetSignatureRunner"} <= c_symbols
    owners = {path.name for path in (built.prefix / "share/licenses/libtensorflowlite").iterdir()}
    assert {"tensorflow", "xnnpack", "flatbuffers", "ruy", "eigen", "abseil-cpp"} <= owners
    log = (built.result.work / "logs/compile.log").read_text()
    assert "compile singly" not in log and "needed after all" not in log


@pytest.mark.parametrize("target", TARGETS)
def test_programs_built_with_pkg_config_and_cmake_agree_with_the_official_wheel(
    request, target, python_with, tmp_path
):
    built = request.getfixturevalue(target)
    (testdata,) = built.result.work.glob("*/tensorflow/lite/testdata")
    models = [*awkward.write(tmp_path), *(each for each in testdata.glob("*.bin") if "huge" not in each.name)]
    # Not in int8: the official wheel keeps that from XNNPACK, and the two round differently in each of 50 layers.
    networks.write("mobilenet_v2-float32", str(tmp_path))
    models.append(tmp_path / "mobilenet_v2-float32.tflite")
    run(
        python_with("tflite-runtime==2.14.0", "numpy<2"),
        PROGRAMS / "official.py",
        tmp_path / "saved.npz",
        *models,
    )
    official = dict(np.load(tmp_path / "saved.npz"))
    models = [model for model in models if f"{model.name}/0" in official]
    assert len(models) > 30

    settings = [f"-DCMAKE_C_COMPILER={built.cc}", f"-DCMAKE_CXX_COMPILER={built.cxx}", f"-DCLIENTS={CLIENTS}"]
    run("cmake", "-S", PROGRAMS, "-B", tmp_path / "cmake", f"-DCMAKE_PREFIX_PATH={built.prefix}", *settings)
    run("cmake", "--build", tmp_path / "cmake")
    programs = [tmp_path / "cmake" / name for name in ("c", "c-static", "cxx")]
    programs.append(built.compile(CLIENTS / "client.c", "tensorflowlite_c", tmp_path / "c"))
    programs.append(built.compile(CLIENTS / "client.cc", "tensorflowlite", tmp_path / "cxx"))
    for program in programs:
        client, ours = Client([*built.launcher, str(program)]), {}
        for model in models:
            client.load(model.read_bytes(), threads=2)
            inputs = [official[f"{model.name}/in{each['index']}"] for each in client.get_input_details()]
            ours |= {f"{model.name}/{number}": value for number, value in enumerate(invoke(client, inputs))}
        client.close()
        assert list(differences(ours, official)) == [], program


@pytest.mark.real
def test_verify_runs_a_users_models_through_each_library(native, real_cache, small_model, tmp_path):
    (with_open_input := tmp_path / "open.tflite").write_bytes(awkward.with_open_input())
    (cut_short := tmp_path / "cut.tflite").write_bytes(with_open_input.read_bytes()[:300])
    models = [cut_short, small_model, with_open_input]
    results = api.verify(native.prefix, models=models, cache=real_cache.root)
    assert len(results) == 4
    for result in results:
        statuses = {each["check"]: each["status"] for each in result.checks}
        assert statuses["model small.tflite"] == statuses["model open.tflite"] == "passed", result.findings
        assert "lite-model-invalid" in [each.cause for each in result.findings]


@pytest.mark.real
def test_every_header_compiles_and_the_api_links(native, tmp_path):
    include = native.prefix / "include"
    names = sorted(path.relative_to(include) for path in include.glob("tensorflow/**/*.h"))
    uses = """
        int main(int count, char**) {
          tflite::MutableOpResolver resolver;
          resolver.AddBuiltin(tflite::BuiltinOperator_ADD, tflite::ops::builtin::Register_ADD());
          tflite::Interpreter interpreter;
          tflite::PrintInterpreterState(&interpreter);
          tflite::DynamicBuffer strings;
          strings.AddString("text", 4);
          tflite::ops::builtin::BuiltinRefOpResolver reference;
          if (count > 1) tflite::GetInput(nullptr, nullptr, 0);
          return tflite::Verify("no model", 8, tflite::DefaultErrorReporter());
        }
    """
    (tmp_path / "all.cc").write_text("".join(f'#include "{name}"\n' for name in names) + uses)
    assert "Interpreter has" in run(native.compile(tmp_path / "all.cc", "tensorflow-lite", tmp_path / "all"))


@pytest.mark.parametrize("target", TARGETS)
def test_an_external_delegate_loads(request, target, small_model, tmp_path):
    built = request.getfixturevalue(target)
    plugin = built.compile(
        PROGRAMS / "delegate.c", "tensorflowlite_c", tmp_path / "filler.so", "-shared", "-fPIC"
    )
    program = built.compile(PROGRAMS / "with_delegate.c", "tensorflowlite_c", tmp_path / "program")
    assert set(run(*built.launcher, program, small_model, plugin).split()) == {"42"}
    assert "42" not in run(*built.launcher, program, small_model).split()


@pytest.mark.real
def test_pymicro_wakeword_hears_the_same_as_with_its_own_library(native, python_with, tmp_path):
    spoken = {"alexa": "Alexa", "nothing": "The weather is fine today"}
    for name, words in spoken.items():
        run("espeak-ng", "-v", "en-us", "-s", "140", "-w", tmp_path / f"{name}.wav", words)
    command = [python_with("pymicro-wakeword==2.5.0"), PROGRAMS / "wake_words.py"]
    library = native.prefix / "lib/libtensorflowlite_c.so.2.14.1"
    ours, bundled = (json.loads(run(*command, each, *tmp_path.glob("*.wav"))) for each in (library, ""))
    assert ours["loaded"] == [str(library)] != bundled["loaded"]
    for name, heard in ours["heard"].items():
        assert {model for model, probability in heard.items() if probability > 0.9} == {name} - {"nothing"}
        assert heard == pytest.approx(bundled["heard"][name], abs=0.05)


@pytest.mark.slow
def test_the_tools_run(with_extras, tmp_path):
    networks.write("mobilenet_v2-float32", str(tmp_path))
    model, programs = tmp_path / "mobilenet_v2-float32.tflite", with_extras.prefix / "bin"
    said = run(programs / "benchmark_model", f"--graph={model}", "--max_secs=1", stderr=subprocess.STDOUT)
    assert "XNNPACK" in said and "Inference (avg)" in said
    # A bitmap of one grey pixel.
    header = [58, 0, 54, 40, 1, 1, 1 | 24 << 16, 0, 4, 0, 0, 0, 0]
    (tmp_path / "grey.bmp").write_bytes(b"BM" + np.array(header, "<u4").tobytes() + b"\x80\x80\x80\0")
    (tmp_path / "labels.txt").write_text("".join(f"class{number}\n" for number in range(1001)))
    files = ["-m", model, "-i", tmp_path / "grey.bmp", "-l", tmp_path / "labels.txt"]
    assert " class" in run(programs / "label_image", *files, stderr=subprocess.STDOUT)


@pytest.mark.slow
def test_the_opencl_delegate_agrees_with_the_cpu_on_pocl(with_extras, small_model, tmp_path):
    loader = ["-Wl,--no-as-needed", "-l:libOpenCL.so.1"]
    run("cc", "-shared", "-fPIC", PROGRAMS / "any_device.c", *loader, "-o", tmp_path / "libOpenCL.so")
    program = with_extras.compile(
        PROGRAMS / "with_delegate.c", "tensorflowlite_c", tmp_path / "run", "-DWITH_GPU"
    )
    env = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "POCL_CACHE_DIR": str(tmp_path / "pocl")}
    ran = subprocess.run([program, small_model, "gpu"], env=env, capture_output=True, text=True, check=False)
    assert ran.returncode == 0 and "Initialized OpenCL-based API" in ran.stderr, ran.stderr
    on_cpu = np.array(run(program, small_model).split(), float)
    assert np.array(ran.stdout.split(), float) == pytest.approx(on_cpu, abs=1e-4)


@pytest.mark.slow
def test_ops_from_gives_a_smaller_library_that_names_what_it_lacks(build, native, small_model, tmp_path):
    small = build(**NATIVE, ops_from=(str(small_model),))
    sizes = [(each.prefix / "lib/libtensorflowlite_c.so").stat().st_size for each in (small, native)]
    assert sizes[0] < 0.8 * sizes[1]
    graph = Graph("float32")
    other = graph.serialize([layers.unary(graph, "EXP", graph.input(4))])
    client = Client([str(small.compile(CLIENTS / "client.c", "tensorflowlite_c", tmp_path / "c"))])
    with pytest.raises(RuntimeError, match="has no EXP operator"):
        client.load(other)
    client.close()
