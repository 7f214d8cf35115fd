"""Compilers and Pythons from the real conda-forge and PyPI."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from uv import find_uv_bin

from tensorsmith.host.model import Host
from tensorsmith.host.probe import probe
from tensorsmith.plan import placeholders
from tensorsmith.plan.choices import Choice, Choices
from tensorsmith.request.model import Request
from tensorsmith.store import conda
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context
from tensorsmith.toolchain import conda_compiler, python
from tensorsmith.toolchain.provision import provision_actions
from tests.support.actions import bash, script_text
from tests.support.toolchains import PROGRAM, carry_packages


def built(cxx, folder):
    """What the test program prints in an empty environment, and what it asks of the loader."""
    (folder / "a.cc").write_text(PROGRAM)
    subprocess.run([cxx, "-pthread", "a.cc"], cwd=folder, env={"PATH": "/nonexistent"}, check=True)
    needs = subprocess.check_output([cxx.with_name("readelf"), "-dV", folder / "a.out"], text=True)
    return subprocess.check_output([folder / "a.out"], env={}, text=True), needs


def newest(needs, library):
    found = re.findall(rf"Name: {library}_([\d.]+)", needs)
    return max((tuple(map(int, version.split("."))) for version in found), default=())


@pytest.mark.real
def test_the_command_gives_a_python_that_its_script_selects(cli):
    script = cli("toolchain", "python", "3.10", "--json").json["activate"]
    assert subprocess.check_output(["sh", "-c", '. "$0"; python -V', script], text=True).startswith(
        "Python 3.10."
    )


@pytest.mark.real
def test_the_command_gives_a_gcc_whose_programs_load_its_libstdcxx(cli, tmp_path):
    gcc = cli("toolchain", "gcc", "11", "--json").json
    printed, needs = built(Path(gcc["cxx"]), tmp_path)
    assert printed.startswith("11.") and f"{gcc['prefix']}/lib/libstdc++.so.6.0.29" in printed
    assert newest(needs, "GLIBCXX") <= (3, 4, 29)
    selected = subprocess.check_output(["sh", "-c", '. "$0"; command -v gcc', gcc["activate"]], text=True)
    assert selected.strip() == gcc["cc"]


@pytest.mark.parametrize(
    ("name", "version", "glibc", "glibcxx"),
    [
        pytest.param("gcc", "11", "2.17", "3.4.19", marks=pytest.mark.real),
        pytest.param("clang", "18", "2.34", "3.4.29", marks=pytest.mark.slow),
        pytest.param("clang", "21", "2.17", "3.4.19", marks=pytest.mark.slow),
        pytest.param("clang", "14", "2.36", "3.4.30", marks=pytest.mark.slow),
        pytest.param("gcc", "7", "2.24", "3.4.22", marks=pytest.mark.slow),
        pytest.param("gcc", "14", "2.36", "3.4.30", marks=pytest.mark.slow),
    ],
)
def test_what_a_compiler_builds_suits_the_target(real_cache, tmp_path, name, version, glibc, glibcxx):
    here = probe()
    action = conda_compiler.for_hosts(name, version, here, Host(here.arch, glibc=glibc, glibcxx=glibcxx))
    _, needs = built(action.provide(Context(real_cache)).cxx, tmp_path)
    assert (2,) < newest(needs, "GLIBC") <= tuple(map(int, glibc.split(".")))
    assert newest(needs, "GLIBCXX") <= tuple(map(int, glibcxx.split(".")))
    assert ("libstdc++" in needs) == (action.runtime == "system")
    assert "PATH)" not in needs


@pytest.mark.slow
@pytest.mark.parametrize(("name", "version"), [("gcc", "11"), ("clang", "18")])
def test_a_compiler_installs_offline_in_a_cache_with_an_odd_path(tmp_path, name, version):
    action = conda_compiler.standalone(name, version, probe())
    online, offline = (
        Context(Cache(tmp_path / "a")),
        Context(Cache(tmp_path / "it's $HOME 日本語"), offline=True),
    )
    conda.fetch(online, conda.solve(online, action.specs()))
    carry_packages(online.cache, offline.cache)
    printed, _ = built(action.provide(offline).cxx, tmp_path)
    assert f"{version}." in printed.splitlines()[0]


@pytest.mark.parametrize(
    "version",
    [
        pytest.param("2.7", marks=pytest.mark.real),
        *(pytest.param(v, marks=pytest.mark.slow) for v in ("3.6", "3.9")),
    ],
)
def test_a_missing_python_is_provided_with_its_packages(real_cache, version):
    ctx = Context(real_cache)
    python.ProvidePython(version).run(ctx)
    python.PythonEnvironment(version, ("numpy>=1.13", "NumPy<3", "termcolor==1.1.0", "patchelf")).run(ctx)
    script = "python -c 'import numpy, sys, termcolor; print(sys.version)' && patchelf --version"
    printed = subprocess.check_output(
        ["/bin/sh", "-c", script], env={"PATH": ctx.text(placeholders.ENV_BIN)}, text=True
    )
    assert printed.startswith(f"{version}.") and "patchelf" in printed


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
def test_the_shell_form_provides_a_compiler_and_an_environment(tmp_path):
    here = probe()
    tools = Choice("python", "3.11", "conda"), Choice("gcc", "11", "conda")
    choices = Choices("lite", "2.14.1", Request("lite"), here, here, *tools, static_libstdcxx=True)
    lines = [script_text(*provision_actions(choices, ["six"]))]
    script = "\n".join(
        [*lines, '"$TS_PYTHON" -c "import six"', '"$TS_ENV_BIN/patchelf" --version', 'echo "$TS_CXX"']
    )
    env = os.environ | {"TS_CACHE": str(tmp_path), "HOME": str(tmp_path)}
    env["PATH"] += os.pathsep + os.path.dirname(find_uv_bin())
    printed = bash(script, env=env, text=True, check=True, stdout=subprocess.PIPE).stdout
    _, needs = built(Path(printed.splitlines()[-1]), tmp_path)
    assert "libstdc++" not in needs and "PATH)" not in needs


@pytest.mark.slow
def test_clang_keeps_its_pins_under_its_real_name_and_links_with_lld(real_cache, tmp_path):
    clang = conda_compiler.standalone("clang", "20", probe()).provide(Context(real_cache))
    (tmp_path / "a.cc").write_text(PROGRAM)
    argv = [clang.cc.resolve(), "-v", "-fuse-ld=lld", "a.cc", "-lstdc++", "-lm"]
    said = subprocess.run(argv, cwd=tmp_path, env={}, check=True, capture_output=True, text=True).stderr
    assert f"--sysroot={clang.prefix}" in said.replace('"', "") and "ld.lld" in said
    needs = subprocess.check_output([clang.cc.with_name("readelf"), "-dV", tmp_path / "a.out"], text=True)
    assert newest(needs, "GLIBC") <= (2, 28) and "PATH)" not in needs
    assert "Clang 20." in subprocess.check_output([tmp_path / "a.out"], env={}, text=True)
