"""An exported script and `build` do the same for the same request."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tensorsmith import api
from tensorsmith.plan.actions import Run
from tensorsmith.toolchain.bazel.action import ProvideBazel
from tests.support.actions import bash, script_text
from tests.support.archives import content, write
from tests.support.planning import host_path

HOST = host_path("ubuntu24")
TREE = {
    "configure.py": "",
    "tensorflow/core/public/version.h": (
        "#define TF_MAJOR_VERSION 2\n#define TF_MINOR_VERSION 14\n#define TF_PATCH_VERSION 1\n"
    ),
    "bazel-notes/kept.txt": "a real folder, not one of Bazel's links",
    "venv/pyvenv.cfg": "",
    "build/CMakeCache.txt": "",
    "old.whl": "",
}


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tree = write(tmp_path / "my tree", TREE)
    (tree / "link.py").symlink_to("configure.py")
    return tree


def test_a_users_tree_is_copied_and_patched_alike(cli, checkout):
    Path("my.patch").write_text("--- a/configure.py\n+++ b/configure.py\n@@ -0,0 +1 @@\n+patched\n")
    words = ("tensorflow", "--gpu", "none", "--source", checkout, "--patch", "my.patch")
    built = Path(cli("build", *words, "--until", "source", "--json").json["work"], "tensorflow")
    cli("export", "shell", *words)
    subprocess.run(["bash", "build.sh", "--until", "source"], check=True)
    (scripted,) = Path("tensorsmith-build").glob("exported/*/tensorflow")
    assert content(scripted) == content(built) and (scripted / "link.py").is_symlink()
    assert (scripted / "configure.py").read_text() == "patched\n" and not (scripted / "venv").exists()


@pytest.mark.parametrize("packed", [False, True])
def test_the_tree_decides_the_wheels_version(cli, checkout, packed):
    source = shutil.make_archive("tree", "tar", checkout) if packed else checkout
    text = cli("export", "shell", "lite", "--source", source, "--host", HOST, "--out", "-").out
    assert "--version=2.14.1" in text and "-DTF_MINOR_VERSION=22" not in text


def test_a_ref_that_names_no_release_needs_one(cli):
    export = ("export", "shell", "lite", "--host", HOST, "--sources", "upstream", "--out", "-")
    refused = cli(*export, "--ref", "master")
    assert refused.code == 2 and "--ref master" in refused.err
    assert "--version=2.19.1" in cli(*export, "--ref", "r2.19").out
    assert "--version=2.18.1" in cli(*export, "2.18.1", "--ref", "master").out


def test_a_command_gets_the_same_environment(ctx, monkeypatch):
    monkeypatch.setenv("TF_NEED_ROCM", "1")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    action = Run(("env",), env={"MINE": "a b"}, user_settings="checks")
    action.run(ctx)
    scripted = bash(script_text(action), capture_output=True, text=True).stdout.splitlines()
    assert {line for line in scripted if not line.startswith(("PWD=", "SHLVL=", "_="))} == set(ctx.lines[1:])
    assert "TF_NEED_ROCM=1" not in scripted and "CUDA_VISIBLE_DEVICES=1" in scripted


@pytest.mark.parametrize(
    ("pin", "asked"), [("6.1.0", ["bazel 6.1.0.*"]), ("", ["bazel 6.1.0.*", "bazel 6.*"])]
)
def test_a_script_asks_for_the_planned_bazel_and_keeps_to_a_pin(tmp_path, pin, asked):
    fake = tmp_path / "micromamba"  # a stand-in that serves nothing
    fake.write_text(f'#!/bin/bash\necho "${{*: -1}}" >> {tmp_path}/asked\nexit 1\n')
    fake.chmod(0o755)
    ran = bash(
        script_text(ProvideBazel("6.1.0", "conda", pin=pin)), env=os.environ | {"MAMBA_EXE": str(fake)}
    )
    assert ran.returncode and (tmp_path / "asked").read_text().splitlines() == asked


def test_a_script_heeds_the_mirror_and_offline_and_names_the_checks_that_it_lacks(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = api.export(
        api.plan(api.Request("lite", offline=True, mirror="http://me:s3cret@127.0.0.1:9"), host=HOST)
    ).text
    assert "http://127.0.0.1:9" in text and "s3cret" not in text
    assert "# only `tensorsmith build` does this: Compare what the wheel needs" in text
    ran = bash(text, capture_output=True, text=True)
    assert ran.returncode == 1 and "The build is offline" in ran.stderr


@pytest.mark.real
def test_a_script_fetches_lites_sources_under_the_oldest_python_that_it_supports(cli, real_cache, tmp_path):
    python = api.toolchain("python", "3.8").programs["python"]
    built = Path(cli("build", "lite", "2.14.1", "--until", "source", "--json").json["work"])
    cli("export", "shell", "lite", "2.14.1", "--out", tmp_path)
    env = os.environ | {"TS_TOOL_PYTHON": str(python)}
    subprocess.run(["bash", "build.sh", "--until", "source"], cwd=tmp_path, env=env, check=True)
    (scripted,) = tmp_path.glob("tensorsmith-build/exported/lite-*")
    for folder in ("tensorflow/tensorflow/lite", "deps/xnnpack/src", "deps/ruy"):
        assert content(scripted / folder) == content(built / folder)
