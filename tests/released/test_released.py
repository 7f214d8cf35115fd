"""What programs and stored files rely on keeps working.

`stored/` was written by the first release. In the lock file, only the path of the Python was changed since.
"""

import json
import shutil
import tarfile

import pytest

from tensorsmith import api
from tensorsmith.system.cache import default_root
from tests.released import surface
from tests.released.surface import STORED

RELEASED = json.loads((STORED.parent / "surface.json").read_text())
HOST = ("--host", STORED / "host.toml")
TREE_SHA256 = "17203d69edf81ff70ca4dbf251615735eedf68caf6abf710a30279b4d1e64a71"  # a stand-in for a release


@pytest.mark.parametrize("part", surface.PARTS)
def test_nothing_that_was_released_is_gone(part):
    assert sorted(set(RELEASED[part]) - set(surface.PARTS[part]())) == []


def test_a_host_file_opens_whole(cli, tmp_path):
    saved = json.loads((STORED / "host.json").read_text())
    assert cli("doctor", *HOST, "--save", tmp_path / "again.toml", "--json").json["host"] == saved
    assert cli("doctor", "--host", tmp_path / "again.toml", "--json").json["host"] == saved


def test_a_config_file_is_obeyed(cli):
    config = ("--config", STORED / "tensorsmith.toml", *HOST, "--json")
    full, lite = (cli("plan", product, *config).json for product in ("tensorflow", "lite"))
    assert (full["version"], full["gpu_archs"], full["jobs"], full["memory"]) == (
        "2.19.1",
        ["8.6"],
        3,
        6 << 30,
    )
    assert (lite["version"], lite["board"], lite["jobs"]) == ("2.14.1", "rpi4-64", 3)


def test_a_users_catalog_with_every_key_is_read(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORSMITH_CATALOG", str(STORED / "catalog.toml"))
    assert (
        cli("plan", "tensorflow", "2.23", "--gpu", "none", *HOST, "--json").json["bazel"]["version"]
        == "8.7.0"
    )
    warnings = cli("plan", "tensorflow", "2.19", "--python", "3.10", *HOST, "--json").json["warnings"]
    assert "This site has a broken Python 3.10." in warnings
    for words in (["lite"], ["lite", "--engine", "bazel"], ["lite", "--board", "rpi4"]):
        assert cli("export", "dockerfile", *words, *HOST, "--out", "-").code == 0
    assert cli("export", "yocto", "lite", "--board", "rpi4", "--out", tmp_path / "layer").code == 0


@pytest.mark.parametrize("rest", ['versions = "0"', 'versions = "0"\nwhy = "It is off at this site."'])
def test_a_catalog_row_with_an_id_and_a_condition_turns_the_built_in_one_off(
    cli, monkeypatch, tmp_path, rest
):
    words = ("plan", "lite", "2.14.1", "--sources", "distro", *HOST, "--json")
    assert "keep-dims" in cli(*words).out
    (tmp_path / "catalog.toml").write_text(f'[[lite_xnnpack.changes]]\nid = "keep-dims"\n{rest}\n')
    monkeypatch.setenv("TENSORSMITH_CATALOG", str(tmp_path / "catalog.toml"))
    ran = cli(*words)
    assert ran.code == 0 and "keep-dims" not in ran.out


def test_a_lock_file_repeats_its_choices_and_holds_its_inputs():
    lock = json.loads((STORED / "tensorsmith.lock").read_text())
    plan = api.plan_from_lock(STORED / "tensorsmith.lock")
    for key in ("product", "version", "engine", "cpu"):
        assert plan.to_json()[key] == lock["plan"][key]
    assert plan.choices.compiler.version == lock["plan"]["compiler"]["version"]
    assert all(plan.locked[section] == lock[section] for section in ("inputs", "packages", "toolchains"))


@pytest.mark.parametrize("stored", ["cache", "bundle"])
def test_a_cache_and_a_bundle_serve_an_offline_build(cli, stored, monkeypatch, tmp_path):
    if stored == "cache":
        with tarfile.open(STORED / "cache.tar.gz") as archive:
            archive.extractall(tmp_path)
        shutil.move(tmp_path / "cache", default_root())
    else:
        assert cli("cache", "import", STORED / "bundle.tar", "--json").json["entries"] == 5
    (tmp_path / "catalog.toml").write_text(f'upstream.tensorflow.sha256."2.19.1" = "{TREE_SHA256}"')
    monkeypatch.setenv("TENSORSMITH_CATALOG", str(tmp_path / "catalog.toml"))
    words = (
        "tensorflow",
        "2.19.1",
        "--gpu",
        "none",
        "--sources",
        "upstream",
        "--offline",
        "--until",
        "source",
    )
    ran = cli("build", *words, "--json")
    assert ran.code == 0 and "damaged" not in ran.err
    assert (default_root() / "builds/tensorflow-2.19.1-42687ac2/tensorflow/configure.py").exists()
    listed = cli("cache", "list", "--json").json
    assert not listed["foreign"] and {"answers", "packages"} < {entry["kind"] for entry in listed["entries"]}
