"""Closed and full streams, links, locales, no home folder, and files that belong to others."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.planning import host_path

RTX = ("--host", str(host_path("ubuntu24-rtx5090")))
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="acts as another user, which needs root")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shell(redirection, *words, **env):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", sys.executable, "-m", "tensorsmith", *words]
    return subprocess.run(command, capture_output=True, env=os.environ | env, check=False)


@pytest.mark.parametrize(("redirection", "said"), [(">/dev/full", b"No space left"), (">&-", b"is closed")])
def test_an_output_that_cannot_be_written_is_named(redirection, said):
    done = shell(redirection, "plan", "lite", *RTX, "--json")
    assert done.returncode and said in done.stderr and len(done.stderr.splitlines()) == 2


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_the_json_comes_without_stderr(redirection):
    done = shell(redirection, "plan", "nope", "--json")
    assert done.returncode == 2 and "Unknown product" in json.loads(done.stdout)["error"]["message"]


def test_an_export_keeps_the_bytes_of_a_flag():
    done = shell(
        "", "export", "shell", "lite", *RTX, "--copt=-DA=日本", "--out", "-", PYTHONIOENCODING="latin-1"
    )
    assert "-DA=日本".encode() in done.stdout


@pytest.mark.skipif(not Path("/usr/share/i18n/locales/ja_JP").exists(), reason="needs Debian's locales")
def test_an_export_names_the_same_file_in_a_legacy_locale(tmp_path):
    subprocess.run(["localedef", "-f", "EUC-JP", "-i", "ja_JP", tmp_path / "ja_JP.eucJP"], check=True)
    name = "修正.patch".encode("euc_jp")
    Path(os.fsdecode(name)).touch()
    locale = {"LOCPATH": str(tmp_path), "LC_ALL": "ja_JP.eucJP", "PYTHONUTF8": "0"}
    assert shell("", "export", "shell", "lite", *RTX, "--patch", name, **locale).returncode == 0
    assert name in Path("build.sh").read_bytes()


@pytest.mark.parametrize("words", [["doctor", *RTX, "--save"], ["export", "shell", "lite", *RTX, "--out"]])
def test_a_link_and_a_device_are_written_through(cli, words):
    Path("link").symlink_to("real")
    Path("device").symlink_to(os.devnull)
    assert cli(*words, "link").code == 0 and Path("link").is_symlink() and Path("real").stat().st_size
    assert cli(*words, "device").code == 0 and Path("device").is_char_device()


def test_a_user_with_no_home_is_told_what_to_set(cli, monkeypatch):
    for name in ("HOME", "TENSORSMITH_CACHE", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    ran = cli("cache", "list")
    assert ran.code == 2 and "TENSORSMITH_CACHE" in ran.err
    assert cli("plan", "lite", *RTX).code == 0


@pytest.mark.parametrize(
    "words", [["cache", "import"], ["export", "shell", "lite", *RTX, "--out"], ["explain"]]
)
def test_a_home_that_does_not_exist_is_no_internal_error(cli, words):
    assert "Internal" not in cli(*words, "~nouser/x").err


@pytest.mark.parametrize("key", ["python", "compiler", "cuda"])
def test_a_program_from_a_config_file_is_named_before_it_runs(cli, key, monkeypatch, capsys):
    Path("tool").touch()
    Path("tensorsmith.toml").write_text(f'{key} = "./tool"\ncopt = ["-fplugin=a.so"]\njobs = 1')

    def run_the_tool(*_):
        said.append(capsys.readouterr().err)
        raise KeyboardInterrupt

    said = []
    monkeypatch.setattr("tensorsmith.host.probe.with_tool_at", run_the_tool)
    cli("plan", "tensorflow")
    assert said == [f"From {Path.cwd()}/tensorsmith.toml: --{key} {Path.cwd()}/tool --copt=-fplugin=a.so\n"]


def test_a_flag_that_overrules_the_file_silences_it(cli):
    Path("tensorsmith.toml").write_text('copt = ["-fplugin=a.so"]')
    assert cli("plan", "lite", *RTX, "--copt=-O1").err == ""


def test_a_lock_files_flags_are_named(cli, recipe):
    lock = cli("build", "lite", "2.14.1", "--copt=-fplugin=a.so", "--json").json["lock"]
    assert cli("build", "--lock", lock).err.startswith(f"From {lock}: --copt=-fplugin=a.so\n")


@as_root
def test_another_users_config_file_is_read_only_when_named(cli):
    Path("tensorsmith.toml").write_text("jobs = 7")
    shutil.chown("tensorsmith.toml", 54321)
    ran = cli("plan", "lite", *RTX, "--json")
    assert ran.json["jobs"] != 7 and "belongs to another user" in ran.err
    assert cli("plan", "lite", *RTX, "--config", "tensorsmith.toml", "--json").json["jobs"] == 7
