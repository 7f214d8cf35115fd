"""The plan of Lite's libraries, and the making of shared libraries and headers from a small real static one."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tensorsmith import api
from tensorsmith.checks import elf
from tensorsmith.plan.actions import WriteFile
from tensorsmith.products.libtensorflowlite.tables import lite_libraries
from tensorsmith.standalone.fastbuild.groups import matches
from tensorsmith.standalone.lite.libraries import with_includes
from tensorsmith.standalone.verification.client import Client
from tensorsmith.system.template import show

HOST = api.Host(
    "x86_64",
    cpu="zen3",
    cores=2,
    memory_gib=8,
    installed={"gcc": (api.Tool("12.2.0"),), "python": (api.Tool("3.11.2"),)},
)


def steps(product="libtensorflowlite", **request):
    return {step.name: step for step in api.plan(api.Request(product, "2.14.1", **request), host=HOST).steps}


def rules(planned):
    writes = (action for action in planned["compile"].actions if isinstance(action, WriteFile))
    return json.loads(next(each.content for each in writes if show(each.path).endswith("fast-rules.json")))


@pytest.mark.parametrize("request_", [{}, {"board": "rpi4-64"}, {"without_features": ("xnnpack",)}])
def test_it_configures_and_compiles_as_the_wheel_does(request_):
    ours, wheels = steps(**request_), steps("lite", **request_)
    assert [ours[name] for name in ("source", "configure")] == [
        wheels[name] for name in ("source", "configure")
    ]
    assert all(rules(ours)[key] == rules(wheels)[key] for key in ("flags", "deferred", "alone"))


@pytest.mark.parametrize("gcc", ["8.5.0", "13.3.0", "15.2.0", "17.1.0"])
def test_it_takes_the_compiler_that_the_wheel_takes(gcc):
    host = replace(HOST, installed={**HOST.installed, "gcc": (api.Tool(gcc),)})
    ours, wheels = (
        api.plan(api.Request(product, "2.14.1"), host=host).choices.compiler
        for product in ("libtensorflowlite", "lite")
    )
    assert (ours.version, ours.origin) == (wheels.version, wheels.origin)


def test_features_add_the_tools_and_the_gpu_delegate():
    default, both = steps(), steps(with_features=("tools", "gpu"))
    assert rules(default)["library"]["programs"] == []
    assert rules(both)["library"]["programs"] == ["benchmark_model", "label_image"]
    assert "TFLITE_ENABLE_GPU=ON" in str(both["configure"].to_json())
    assert "GPU" not in str(default["configure"].to_json())
    assert "Not checked: the OpenCL delegate" in str(both["verify"].to_json())
    with pytest.raises(api.UsageError, match="no feature 'tool'"):
        steps(with_features=("tool",))


def test_a_boards_clients_run_under_qemu_and_its_package_files_name_no_run_path():
    planned = steps(board="rpi4-64")
    assert "cortex-a72" in "".join(planned["verify"].actions[-2].shell())
    assert not planned["package"].actions[-1].run_path and steps()["package"].actions[-1].run_path


@pytest.mark.parametrize(
    ("symbol", "public"),
    [
        ("TfLiteInterpreterCreate", True),
        ("_ZN6tflite4impl11Interpreter6InvokeEv", True),
        ("_ZTVN6tflite17MutableOpResolverE", True),
        ("_ZN6tflite3ops7builtin17BuiltinOpResolverC1Ev", True),
        ("_ZN6tflite3ops7builtin12Register_ADDEv", True),
        ("_ZN6tflite3ops7builtin3add7PrepareEP13TfLiteContextP10TfLiteNode", False),
        ("_ZN6tflite13optimized_ops7SoftmaxEv", False),
        ("_ZNSt6vectorIN6tflite8SubgraphESaIS1_EED1Ev", False),
        ("xnn_initialize", False),
    ],
)
def test_the_cxx_library_exports_the_api_and_not_the_kernels(symbol, public):
    assert matches(symbol, lite_libraries().exports) == public


def test_headers_bring_what_they_include_from_any_folder(tmp_path):
    files = {
        "tree/api/a.h": '#include "api/detail/b.h"\n#include <vector>\n',
        "tree/api/a_test.h": "",
        "tree/api/detail/b.h": '#  include "beside.h"\n#include "other/c.h"\n#include "api/a.h"\n',
        "tree/api/detail/beside.h": "",
        "tree/api/detail/unused.h": "",
        "dependency/other/c.h": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    found = with_includes(["api/*.h", "!*test*"], [tmp_path / "tree", tmp_path / "dependency"])
    assert sorted(found) == ["api/a.h", "api/detail/b.h", "api/detail/beside.h", "other/c.h"]


def test_the_layers_program_links_and_describes_both_libraries(cli, tmp_path, monkeypatch):
    """A few functions stand in for Lite."""
    assert cli("export", "yocto", "lite", "--board", "rpi4-64", "--out", tmp_path / "layer").code == 0
    files = tmp_path / "layer/recipes-framework/tensorflow-lite/files"
    monkeypatch.chdir(tmp_path)
    for folder in ("joined", "tree/tensorflow/lite/c"):
        Path(folder).mkdir(parents=True)
    Path("tree/tensorflow/lite/c/c_api.h").touch()
    Path("lite.cc").write_text("""
        int helper() { return 7; }
        namespace tflite { int Run() { return helper(); } }
        extern "C" int TfLiteRun() { return tflite::Run(); }
    """)
    subprocess.run("c++ -fPIC -c lite.cc && ar rcs joined/libtensorflowlite.a lite.o", shell=True, check=True)
    program = [sys.executable, "-S", "-m", "standalone.lite.libraries", files / "libraries.json"]
    folders = [tmp_path / name for name in ("tree", "joined", "stage")]
    subprocess.run([*program, *folders, "c++"], cwd=files, check=True)

    c, cxx = (elf.read(Path(f"stage/lib/lib{name}.so")) for name in ("tensorflowlite_c", "tensorflowlite"))
    assert (c.soname, c.defined) == ("libtensorflowlite_c.so.2", {b"VERS_1.0", b"TfLiteRun"})
    assert (cxx.soname, cxx.defined - c.defined) == ("libtensorflowlite.so.2.14", {b"_ZN6tflite3RunEv"})
    assert "rpath" not in Path("stage/lib/pkgconfig/tensorflowlite_c.pc").read_text()
    assert Path("stage/include/tensorflow/lite/c/c_api.h").exists()


def test_a_clients_error_and_its_crash_are_reported_and_it_starts_again():
    """A shell script stands in for the client."""
    script = """echo 2.14.1 0
        while read -r command size rest; do
          case $size in
            0) echo "INFO: chatter" >&2; echo "no such operator" >&2; echo error ;;
            1) kill -s SEGV $$ ;;
            "") echo ok 0 ;;
            *) read -r model; echo ok 0 0 ;;
          esac
        done"""
    client = Client(["sh", "-c", script])
    with pytest.raises(RuntimeError, match=r"^no such operator$"):
        client.load(b"")
    with pytest.raises(RuntimeError, match="killed by SIGSEGV"):
        client.load(b"\n")
    assert client.load(b"model\n").get_input_details() == []
    client.close()
