"""--run, against fake kas and BitBake programs that only print."""

import os

import pytest

from tensorsmith.products.lite.yocto.bake import bake, find_baker
from tensorsmith.standalone.session import Reporter

TASKS = 'echo "NOTE: Running setscene task 1 of 9 (a)"; echo "NOTE: Running task 20 of 40 (b)"'


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """Put a fake program on an otherwise empty PATH. Each notes its call in tmp_path/calls."""
    (tmp_path / "fakes").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path / "fakes"))
    monkeypatch.delenv("BUILDDIR", raising=False)

    def add(name, body=""):
        program = tmp_path / "fakes" / name
        program.write_text(f'#!/bin/sh\necho "fake {name} $* in $PWD" >> {tmp_path}/calls\n{body}\n')
        program.chmod(0o755)

    return add


def test_kas_builds_in_the_layer_with_the_users_settings(export, fake, tmp_path, monkeypatch):
    monkeypatch.setenv("SSTATE_DIR", "/shared")
    fake("kas", 'echo "$SSTATE_DIR $KAS_WORK_DIR"')
    ran = export("--run")
    assert (tmp_path / "calls").read_text() == f"fake kas build kas.yml in {ran.folder}\n"
    assert f"/shared {ran.folder}" in ran.text(ran.json["log"])


def test_a_bitbake_environment_goes_before_kas(export, fake, tmp_path, monkeypatch):
    (tmp_path / "build/conf").mkdir(parents=True)
    (tmp_path / "build/conf/bblayers.conf").touch()
    monkeypatch.setenv("BUILDDIR", str(tmp_path / "build"))
    for name in ("kas", "bitbake", "bitbake-layers"):
        fake(name)
    layer = export("--run").folder
    assert (tmp_path / "calls").read_text().splitlines() == [
        f"fake bitbake-layers add-layer {layer} in {tmp_path}/build",
        f"fake bitbake --read {layer}/conf/tflite-local.conf tensorflow-lite-image in {tmp_path}/build",
    ]
    assert os.listdir(tmp_path / "build/conf") == ["bblayers.conf"]


def test_progress_counts_real_tasks(fake, tmp_path):
    fake("kas", TASKS)
    reporter, heard = Reporter(), []
    reporter.progress = lambda *numbers: heard.append(numbers)
    bake(find_baker(tmp_path), reporter)
    assert heard == [(20, 40)]


def test_a_failure_is_explained(export, fake):
    problem = "ERROR: Layer tflite is not compatible with the core layer which only supports these series: x"
    fake("kas", f'{TASKS}; echo "{problem}"; exit 1')
    ran = export("--run")
    assert ran.code == 1 and ran.json["findings"][0]["cause"] == "yocto-layer-incompatible"
    assert problem in ran.text(ran.json["error"]["log"])


def test_without_a_tool_the_layer_is_kept(export, fake):
    ran = export("--run")
    assert ran.code == 1 and "neither kas nor" in ran.err and ran.recipe


def test_a_path_that_bitbake_cannot_use(export, fake, tmp_path):
    fake("kas")
    ran = export("--run", out=tmp_path / "my layer")
    assert ran.code == 2 and "cannot work under" in ran.err and not (tmp_path / "calls").exists()
