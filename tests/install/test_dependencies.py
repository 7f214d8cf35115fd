"""tensorsmith installs from wheels alone, and copes without the dependencies that are conditional."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.requirements import Requirement

from tensorsmith.diagnose import search
from tensorsmith.standalone.archive import extract
from tensorsmith.standalone.errors import TensorsmithError

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())


@pytest.mark.real
@pytest.mark.parametrize("python", ["3.11", "3.12", "3.13", "3.14", "3.15"])
@pytest.mark.parametrize(("machine", "glibc"), [("x86_64", 28), ("aarch64", 28), ("armv7l", 31)])
def test_every_dependency_has_a_wheel(machine, glibc, python, tmp_path):
    # pip judges markers by the Python that runs it, so those of the project are judged here.
    target = {"platform_machine": machine, "python_version": python}
    listed = map(Requirement, [*PROJECT["build-system"]["requires"], *PROJECT["project"]["dependencies"]])
    wanted = [f"{r.name}{r.specifier}" for r in listed if not r.marker or r.marker.evaluate(target)]
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
    options = ["--only-binary", ":all:", "--python-version", python, "--dest", tmp_path]
    options += [f"--platform={tag}_{machine}" for tag in tags]
    done = subprocess.run(
        [sys.executable, "-m", "pip", "download", *options, *wanted], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for wheel in tmp_path.iterdir():
        wheel.unlink()


def words(longest):
    return st.text("ab", min_size=1, max_size=longest).map(str.encode)


@given(st.lists(words(4), unique=True), words(40))
def test_the_search_finds_the_same_without_ahocorasick(needles, data):
    pytest.importorskip("ahocorasick_rs")
    expected = search.Needles(needles).find(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "_COMPILED", False)
        assert search.Needles(needles).find(data) == expected


def test_explain_works_without_ahocorasick():
    program = "import sys; sys.modules['ahocorasick_rs'] = None; import tensorsmith.__main__"
    log = "g++: fatal error: Killed signal terminated program cc1plus\n"
    done = subprocess.run(
        [sys.executable, "-c", program, "explain", "-", "--json"], input=log, capture_output=True, text=True
    )
    assert "out-of-memory" in done.stdout, done.stderr


def test_a_zstd_archive_names_the_module_that_is_missing(tmp_path, monkeypatch):
    for module in ("backports.zstd", "compression.zstd"):
        monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / "a.tar.zst").write_bytes(b"\x28\xb5\x2f\xfd" + bytes(20))
    with pytest.raises(TensorsmithError, match=r"a\.tar\.zst needs the module \w+\.zstd"):
        extract(tmp_path / "a.tar.zst", tmp_path / "out")
