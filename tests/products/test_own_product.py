"""A product is a folder: one that lies outside the package plans, builds and exports."""

import json
import subprocess
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def toys(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORSMITH_PRODUCTS", str(Path(__file__).with_name("toys")))
    monkeypatch.chdir(tmp_path)


def header(archive):
    with tarfile.open(archive) as tar:
        return tar.extractfile("include/greeting.h").read().decode()


def test_it_plans_and_its_options_are_checked(cli):
    plan = cli("plan", "greeting", "2.14.1", "--plain", "--json").json
    assert (plan["engine"], plan["cuda"], plan["proof"]) == ("shell", None, "documented")
    assert "--plain has no effect on the shell build of A greeting library 2.14.1." in plan["warnings"]
    assert cli("plan", "greeting", "--gpu", "8.6").code == 3
    assert cli("build", "greeting", "--install").code == 2


def test_it_builds_and_its_lock_repeats_the_build(cli):
    result = cli("build", "greeting", "2.14.1", "--copt=there", "--json").json
    assert (result["wheel"], header(result["archive"])) == (None, "// hello there\n")
    assert json.loads(Path(result["lock"]).read_text())["archive"]["file"] == "greeting-2.14.1.tar"
    again = cli("build", "--lock", "dist", "--out", "again", "--json").json
    assert all(step["skipped"] for step in again["steps"]) and header(again["archive"]) == "// hello there\n"


def test_its_script_builds_with_its_own_table_as_the_user_changed_it(cli, monkeypatch):
    Path("catalog.toml").write_text('greeting.word = "hi"')
    monkeypatch.setenv("TENSORSMITH_CATALOG", str(Path("catalog.toml").absolute()))
    assert cli("export", "shell", "greeting", "2.14.1").code == 0
    subprocess.run(["bash", "build.sh"], check=True)
    assert header("dist/greeting-2.14.1.tar") == "// hi\n"
