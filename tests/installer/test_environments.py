"""Installing into real virtual environments with the real pip. The wheels are empty stand-ins."""

import json
import os
import subprocess
import sys
import venv
from dataclasses import replace

import pytest

from tensorsmith import api
from tensorsmith.build.install import install
from tensorsmith.checks import verify
from tensorsmith.store import pypi
from tests.support.wheels import compile_library, make_wheel


@pytest.fixture
def lite(tmp_path):
    """The files that make a wheel count as a Lite runtime."""
    names = ["__init__.py", "interpreter.py"]
    wrapper = {
        "tflite_runtime/_pywrap_tensorflow_interpreter_wrapper.so": compile_library(tmp_path, "int x;")
    }
    return {f"tflite_runtime/{name}": "" for name in names} | wrapper


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder that stands in for the package index."""
    (folder := tmp_path / "index").mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def environment(tmp_path, monkeypatch):
    venv.create(folder := tmp_path / "my env", symlinks=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(folder))
    return folder


def pass_every_check(patch):
    patch.setattr(verify, "check", lambda *_, **__: verify.Verification({}, (), ()))


def contents(folder):
    return {
        path: path.is_file() and not path.is_symlink() and path.read_bytes() for path in folder.rglob("*")
    }


@pytest.mark.parametrize(("way", "name"), [("install", "company="), ("build --install", "")])
def test_an_index_that_is_set_for_uv_is_used(ctx, environment, lite, tmp_path, monkeypatch, name, way):
    for variable in [each for each in os.environ if each.startswith("PIP_")]:
        monkeypatch.delenv(variable)
    # If pip kept to another index, it would find none here.
    (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {(tmp_path / 'absent').as_uri()}\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    (project := tmp_path / "simple/helper").mkdir(parents=True)
    helper = make_wheel(project, {"helper.py": ""}, name="helper")
    (project / "index.html").write_text(f'<a href="{helper.name}">{helper.name}</a>')
    monkeypatch.setenv("UV_DEFAULT_INDEX", name + project.parent.as_uri())
    wheel = make_wheel(tmp_path, lite, name="tflite_runtime", requires=["helper"])
    if way == "install":
        pass_every_check(monkeypatch)
        api.install(wheel)
    else:
        install(ctx, wheel, str(environment / "bin/python"), [], [])
    assert list(environment.glob("lib/*/site-packages/helper.py"))


@pytest.mark.parametrize("setting", ["target", "prefix", "root"])
@pytest.mark.parametrize("section", [None, "global", "install"], ids=["variable", "global", "install"])
@pytest.mark.parametrize("way", ["install", "build --install"])
def test_pips_settings_do_not_divert_the_files(
    ctx, index, environment, lite, monkeypatch, way, section, setting
):
    elsewhere = index.with_name("elsewhere")
    if section:
        config = index.with_name("pip.conf")
        config.write_text(f"[{section}]\n{setting} = {elsewhere}\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
    else:
        monkeypatch.setenv(f"PIP_{setting.upper()}", str(elsewhere))
    wheel = make_wheel(index, lite, name="tflite_runtime")
    if way == "install":
        pass_every_check(monkeypatch)
        api.install(wheel)
    else:
        install(ctx, wheel, str(environment / "bin/python"), [], [])
    assert list(environment.glob("lib/*/site-packages/tflite_runtime/interpreter.py"))
    assert not elsewhere.exists()


def test_another_python_without_pip_gets_a_pip_made_for_it(ctx, index, environment, tmp_path, monkeypatch):
    """tensorsmith's own pip may refuse an old Python. The one in the index only notes its arguments."""
    notes = f"import sys; print(*sys.argv, file=open({str(tmp_path / 'ran')!r}, 'a'))"
    make_wheel(index, {"pip/__main__.py": notes}, name="pip")
    real = pypi.interpreter
    monkeypatch.setattr(
        pypi, "interpreter", lambda path=None: replace(real(path), version="3.8.0") if path else real()
    )
    wheel = make_wheel(tmp_path, {"sample.py": ""})
    install(ctx, wheel, str(environment / "bin/python"), [], [])
    assert f"install {wheel}" in (tmp_path / "ran").read_text()


def test_a_failed_check_puts_every_file_back_and_offers_the_next_route(index, environment, lite, monkeypatch):
    make_wheel(index, {"helper.py": "old"}, name="helper")
    make_wheel(
        index,
        {"ai_edge_litert/__init__.py": ""},
        name="ai_edge_litert",
        version="2.4.1",
        requires=["helper>1"],
    )
    first = make_wheel(index, lite, name="tflite_runtime", requires=["helper"])
    with monkeypatch.context() as patch:
        pass_every_check(patch)
        assert api.install(first).prefix == environment
    before = contents(environment)

    make_wheel(index, {"helper.py": "new"}, name="helper", version="2.0")
    with pytest.raises(api.TensorsmithError, match="fails its checks") as raised:
        api.install("lite")
    assert contents(environment) == before
    assert "`tensorsmith install lite --route build --build`" in raised.value.fix


def test_a_built_wheel_replaces_one_of_another_name(index, environment, lite, monkeypatch, tmp_path):
    pass_every_check(monkeypatch)
    api.install(make_wheel(index, lite | {"tflite_runtime/stale.py": ""}, name="mine"))
    (dist := tmp_path / "dist").mkdir()
    wheel = make_wheel(dist, lite, name="tflite_runtime", version="2.14.1")
    assert api.install("lite", "2.14.1", dry_run=True).route == "build", (
        "no lock file says that it was verified"
    )
    lock = {"wheel": {"file": wheel.name}, "request": {"product": "lite", "version": "2.14.1"}}
    (dist / "tensorsmith.lock").write_text(json.dumps(lock))

    assert api.install("lite", "2.14.1").route == "built"
    assert [path.name for path in environment.rglob("*.dist-info")] == ["tflite_runtime-2.14.1.dist-info"]
    assert not list(environment.rglob("stale.py"))


def test_a_new_environment_is_removed_when_pip_fails(index, tmp_path):
    make_wheel(index, {"pip/__init__.py": ""}, name="pip")
    with pytest.raises(api.TensorsmithError, match=r"pip failed: .*ai-edge-litert"):
        api.install("lite", python=sys.executable, prefix=tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_system_python_is_refused(cli):
    system = os.path.join(sys.base_prefix, "bin/python3")
    if os.path.isdir(os.path.join(sys.base_prefix, "conda-meta")):
        pytest.skip("the base of this Python is a conda environment")
    ran = cli("install", "lite", "--python", system)
    assert ran.code == 2 and "never installs into a system Python" in ran.err and "--prefix" in ran.err


@pytest.mark.parametrize(
    ("product", "module"),
    [
        pytest.param("lite", "ai_edge_litert.interpreter", marks=pytest.mark.real),
        pytest.param("tensorflow", "tensorflow", marks=pytest.mark.slow),
    ],
)
def test_the_official_wheel_ends_in_a_verified_import(environment, product, module):
    result = api.install(product)
    assert result.route == "official" and result.verification.ok
    subprocess.run([environment / "bin/python", "-c", f"import {module}"], check=True)
