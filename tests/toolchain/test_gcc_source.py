"""A real GCC 11, built from Debian's source. The compile happens once for each cache."""

import subprocess

import pytest

from tests.support.toolchains import MODULE_SYSTEMS, PROGRAM, in_module_shell, module_function

pytestmark = pytest.mark.slow


@pytest.fixture
def gcc(cli):
    ran = cli("toolchain", "gcc", "11", "--from", "source", "--json")
    assert ran.code == 0, ran.err
    return ran.json


def test_its_programs_load_its_libstdcxx_in_an_empty_environment(gcc, tmp_path):
    (tmp_path / "a.cc").write_text(PROGRAM)
    subprocess.run([gcc["cxx"], "-O2", "-flto", "-fopenmp", "a.cc"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"], env={}, text=True)
    assert printed.startswith("11.3.0\n")
    assert f"{gcc['prefix']}/lib64/libstdc++.so.6.0.29" in printed


@pytest.mark.parametrize("system", MODULE_SYSTEMS)
def test_module_load_selects_it(gcc, system, real_cache):
    commands = f"module load {gcc['module']}; command -v g++; g++ -dumpfullversion"
    ran = in_module_shell(module_function(system, real_cache), real_cache, commands)
    assert ran.stdout.split() == [gcc["cxx"], "11.3.0"]
