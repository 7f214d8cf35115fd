"""The Bazel steps, from source to a verified Lite wheel."""

import zipfile

import pytest

from tests.support import standins

# Debian has no XNNPACK that this tree's Bazel rules fit. Low optimisation only saves time.
OPTIONS = ["--without", "xnnpack", "--bazel-arg=--per_file_copt=.*@-O1", "--bazel-arg=--host_copt=-O0"]


@pytest.mark.slow
def test_lite_builds_with_bazel(cli, real_cache, tmp_path):
    words = ["lite", standins.VERSION, "--engine", "bazel", "--python", standins.PYTHON, *OPTIONS]

    ran = cli("build", *words, *standins.arguments(real_cache), "--out", tmp_path, "--json")

    assert ran.code == 0, ran.err + ran.out
    names = zipfile.ZipFile(ran.json["wheel"]).namelist()
    assert "tflite_runtime/_pywrap_tensorflow_interpreter_wrapper.so" in names
    assert any("flatbuffers/LICENSE" in name for name in names)
    assert {"audit", "verify (NumPy 1)", "verify (NumPy 2)"} <= ran.json["checks"].keys()
    assert (tmp_path / "tensorsmith.lock").is_file()
