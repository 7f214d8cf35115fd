"""`./run` starts on an old Python, and says what to do where it cannot."""

import ast
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import bootstrap
from tensorsmith.store import conda
from tensorsmith.system.context import Context
from tests.support.wheels import make_wheel

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("name", ["run", "scripts/bootstrap.py"])
def test_the_syntax_is_that_of_python_3_6(name):
    assert ast.parse((ROOT / name).read_text(), feature_version=(3, 6)).body


def test_without_venv_pip_apt_or_uv_one_command_is_printed(tmp_path, monkeypatch):
    python = tmp_path / "python"
    # Stands in for Debian's Python, whose venv fails unless it is told to leave pip out.
    python.write_text(f'#!/bin/sh\n[ "$3" = --without-pip ] && exec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setitem(sys.modules, "pip", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "venv").mkdir()
    with pytest.raises(bootstrap.SetUpError, match="neither ensurepip nor pip") as error:
        bootstrap.make_environment(tmp_path / "venv")
    assert str(error.value).endswith(bootstrap.INSTALL_UV)


def test_a_broken_apt_source_does_not_stop_the_download_of_pip(tmp_path, monkeypatch):
    # Stands in for an apt whose update fails and whose download then says what it lacks.
    apt = tmp_path / "apt-get"
    apt.write_text('#!/bin/sh\ncase "$*" in *update) echo bad source;; *) echo no package;; esac\nexit 100\n')
    apt.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(bootstrap.SetUpError, match="no package"):
        bootstrap._pip_from_apt(tmp_path / "apt")


@pytest.mark.parametrize("where", ["variable", "global", "install"])
def test_pips_settings_do_not_divert_the_set_up(tmp_path, monkeypatch, where):
    settings = {"user": "true", **{name: str(tmp_path / name) for name in ("target", "prefix", "root")}}
    monkeypatch.delenv("PIP_CONFIG_FILE", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    if where == "variable":
        for name, value in settings.items():
            monkeypatch.setenv(f"PIP_{name.upper()}", value)
    else:
        (tmp_path / "pip").mkdir()
        lines = [f"{name} = {value}" for name, value in settings.items()]
        (tmp_path / "pip/pip.conf").write_text("\n".join([f"[{where}]", *lines]))
    (venv := tmp_path / "venv").mkdir()
    bootstrap.make_environment(venv)
    wheel = make_wheel(tmp_path, {"sample.py": ""})
    bootstrap.call([venv / "bin/python", "-m", "pip", "install", "--no-index", wheel])
    assert list(venv.glob("lib/*/site-packages/sample.py"))


def test_lint_runs_every_linter_and_ends_with_those_that_failed(monkeypatch):
    ran = []

    def fake_linter(command, cwd):
        ran.append(Path(command[0]).name)
        return 1 if command[1:] == ["check"] else 0

    monkeypatch.setattr(subprocess, "call", fake_linter)
    with pytest.raises(SystemExit, match=r"Lint failed: ruff check\."):
        runpy.run_path(str(ROOT / "run"))["lint"]()
    assert ran == ["ruff", "ruff", "mypy", "lint-imports"]


@pytest.fixture
def run_with(real_cache, tmp_path):
    """Start a fresh copy of the project under one of conda-forge's Pythons, with no other on PATH."""
    clone = tmp_path / "a clone"
    for folder in ("src", "scripts"):
        shutil.copytree(ROOT / folder, clone / folder)
    for name in ("run", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)

    def run(version, **env):
        prefix = conda.prefix(Context(real_cache), "python", [f"python {version}.*", "pip"])
        env = {**os.environ, "PATH": str(prefix / "bin"), "HOME": str(tmp_path), **env}
        return subprocess.run([clone / "run", "--version"], env=env, capture_output=True, text=True)

    return run


@pytest.mark.real
def test_python_3_8_fetches_a_newer_one_once(run_with):
    first = run_with("3.8")
    assert first.stdout.startswith("tensorsmith ") and "too old" in first.stderr, first.stderr
    assert run_with("3.8").stderr == ""


@pytest.mark.real
def test_python_3_6_gets_uv_and_says_when_that_cannot_download(run_with):
    done = run_with("3.6", UV_PYTHON_DOWNLOADS="never")
    assert done.returncode == 1 and "uv could not download Python" in done.stderr, done.stderr
    assert "Traceback" not in done.stderr
