"""Python environments, through the real pip and uv, from made-up wheels on loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tensorsmith.standalone.errors import UnreachableError, UsageError
from tensorsmith.store import pypi
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context
from tensorsmith.toolchain.python import environment
from tests.support.loopback import serve
from tests.support.toolchains import carry_packages, write_wheel


@pytest.fixture
def index(tmp_path, monkeypatch):
    """An index that only the user's pip.conf names."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    write_wheel(tmp_path / "www", "leaf", "1.0")
    with serve(tmp_path / "www") as server:
        settings = f"[global]\nno-index = true\nfind-links = {server.url}/leaf-1.0-py3-none-any.whl\n"
        (tmp_path / "pip.conf").write_text(settings)
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        yield server


def version_in(env, module):
    code = f"import {module}; print({module}.version)"
    return subprocess.check_output([env.python, "-c", code], text=True).strip()


def test_an_environment_is_made_once_and_again_elsewhere_offline(ctx, index, tmp_path):
    env = environment(ctx, sys.executable, ["leaf"])
    assert version_in(env, "leaf") == "1.0"
    assert subprocess.run([env.python, "-c", "import pytest"], capture_output=True).returncode == 1
    asked = len(index.requests)
    assert environment(ctx, sys.executable, ["leaf"]) == env

    other = Context(Cache(tmp_path / "it's $HOME [別] #1"), offline=True)
    with pytest.raises(UnreachableError, match="leaf"):
        environment(other, sys.executable, ["leaf"])
    carry_packages(ctx.cache, other.cache)
    needs = ["leaf", "absent; extra == 'gpu'"]
    local = write_wheel(tmp_path / "out $HOME [1] #2", "mine", "2.0+cpu", needs)
    fresh = environment(other, sys.executable, [local], at=tmp_path / "fresh env")
    assert (version_in(fresh, "mine"), version_in(fresh, "leaf")) == ("2.0+cpu", "1.0")
    with pytest.raises(UnreachableError, match="absent"):
        environment(other, sys.executable, [f"{local}[gpu]"])
    assert len(index.requests) == asked


def test_a_lock_file_fetches_its_own_version(ctx, index, tmp_path, monkeypatch):
    environment(ctx, sys.executable, ["leaf"])
    write_wheel(index.root, "leaf", "2.0")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index.root))
    repeat = Context(Cache(tmp_path / "repeat"), locked=ctx.records)
    assert version_in(environment(repeat, sys.executable, ["leaf"]), "leaf") == "1.0"
    assert repeat.records == ctx.records


@pytest.mark.parametrize("requirement", ["--index-url=x", "no/such.whl", "two words"])
def test_what_is_not_a_requirement_is_refused(ctx, requirement):
    with pytest.raises(UsageError, match=requirement):
        environment(ctx, sys.executable, [requirement])


def test_what_is_not_a_python_is_refused(ctx):
    with pytest.raises(UsageError, match="not a working Python"):
        environment(ctx, "/bin/true", [])


def test_requirements_are_merged_by_project_for_the_python_at_hand():
    old = pypi.Interpreter(Path("python2"), "2.7.15", "", "x86_64", "", "")
    wanted = ["numpy>=1.13", "NumPy<2", "enum34; python_version<'3.4'", "wheel; python_version>='3'"]
    assert pypi._merged(wanted, old) == ["enum34", "numpy<2,>=1.13"]
