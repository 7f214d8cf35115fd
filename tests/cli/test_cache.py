"""`cache list` and `cache clean`."""

import hashlib
import os

import pytest

from tensorsmith.standalone.files import locked
from tensorsmith.store import modules
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context


@pytest.fixture
def filled():
    cache = Cache()
    for kind, name in [("toolchains", "gcc-11"), ("toolchains", "gcc-12"), ("builds", "lite")]:
        (cache.folder(kind, name) / "data").write_bytes(os.urandom(1 << 16))
    cache.release()
    yield cache
    cache.release()


def names(rows):
    return [row["name"] for row in rows]


def test_list_gives_sizes_and_states(cli, filled):
    filled.hold("builds", "lite")
    os.link(filled.root / "builds/lite/data", filled.root / "builds/lite/again")
    rows = cli("cache", "list", "--json").json["entries"]
    assert [(row["name"], row["in_use"]) for row in rows] == [
        ("lite", True),
        ("gcc-11", False),
        ("gcc-12", False),
    ]
    assert all(1 << 16 <= row["bytes"] < 1 << 17 for row in rows)
    assert "gcc-12" in cli("cache", "list").out


def test_clean_spares_what_is_in_use_and_what_it_did_not_make(cli, filled, tmp_path):
    theirs = [
        filled.root / path for path in ("notes", "toolchains/mine/file", "photos/a/b", "modulefiles/gcc/9")
    ]
    for path in [*theirs, outside := tmp_path / "outside/file"]:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("keep")
    (filled.root / "toolchains/gcc-11/link").symlink_to(outside.parent)
    (filled.root / "toolchains/link").symlink_to(outside.parent)
    gone, held = (
        modules.publish(Context(filled), "gcc", v, filled.entry("toolchains", f"gcc-{v}"))
        for v in ("11", "12")
    )
    filled.hold("toolchains", "gcc-12")
    with locked(filled.lock_path("builds", "lite", "run")):
        result = cli("cache", "clean", "--json").json
    assert (names(result["removed"]), names(result["in_use"])) == (["gcc-11"], ["lite", "gcc-12"])
    assert all(path.read_text() == "keep" for path in [*theirs, outside])
    assert not (gone.prefix.exists() or gone.modulefile.exists() or gone.activate.exists())
    assert held.modulefile.exists() and filled.is_complete("toolchains", "gcc-12")


def test_clean_takes_what_a_killed_maker_left(cli, filled):
    filled.staging("toolchains", "gcc-11").mkdir()
    (filled.root / "toolchains/gcc-12/.tensorsmith.json").unlink()
    assert cli("cache", "clean", "toolchains").code == 0
    assert os.listdir(filled.root / "toolchains") == [] and filled.is_complete("builds", "lite")


def test_clean_selects_by_name_and_age(cli, filled):
    assert names(cli("cache", "clean", "gcc-*", "--dry-run", "--json").json["removed"]) == [
        "gcc-11",
        "gcc-12",
    ]
    for path in (filled.entry("toolchains", "gcc-11"), filled.lock_path("toolchains", "gcc-11", "use")):
        os.utime(path, (0, 0))
    assert names(cli("cache", "clean", "--older-than", "30", "--json").json["removed"]) == ["gcc-11"]
    wrong = cli("cache", "clean", "builds", "toolchain")
    assert wrong.code == 2 and "toolchains" in wrong.err and filled.is_complete("builds", "lite")


def test_a_folder_that_is_no_cache_is_left_untouched(cli, tmp_path, monkeypatch):
    (tmp_path / "builds/mine").mkdir(parents=True)
    monkeypatch.setenv("TENSORSMITH_CACHE", str(tmp_path))
    assert cli("cache", "clean", "--json").json["removed"] == []
    assert [path.name for path in tmp_path.rglob("*")] == ["builds", "mine"]


def test_a_copied_entry_is_the_caches_own(cli, filled):
    os.rename(filled.root / "locks", filled.root / "elsewhere")
    assert len(cli("cache", "clean", "--json").json["removed"]) == 3


def test_clean_takes_bazel_output_that_was_moved_to_scratch_but_no_other_link(cli, filled, tmp_path):
    links = [filled.folder("builds", name) / "bazel" for name in ("moved", "linked")]
    scratch = tmp_path / f"tensorsmith-{os.getuid()}"
    targets = [scratch / hashlib.sha256(bytes(links[0])).hexdigest()[:16], scratch / "mine"]
    for link, target in zip(links, targets, strict=True):
        target.mkdir(parents=True)
        link.symlink_to(target)
    filled.release()
    assert cli("cache", "clean", "builds").code == 0
    assert os.listdir(scratch) == ["mine"]
