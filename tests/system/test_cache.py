import os
import threading

import pytest

from tensorsmith.standalone import files
from tensorsmith.standalone.errors import TensorsmithError, UsageError
from tensorsmith.system.cache import Cache


def make(folder):
    (folder / "tool").write_text("x")
    return {"version": "1"}


def test_an_entry_that_fails_its_check_is_gone(cache):
    def check(folder):
        assert (folder / "tool").exists() and not cache.is_complete("toolchains", "a")
        raise TensorsmithError("it does not run")

    with pytest.raises(TensorsmithError):
        cache.ensure("toolchains", "a", make, check)
    assert list((cache.root / "toolchains").iterdir()) == []


def test_what_a_kill_left_is_made_again(cache):
    for leftover in (cache.entry("toolchains", "a"), cache.staging("toolchains", "a")):
        (leftover / "half").mkdir(parents=True)
    folder = cache.ensure("toolchains", "a", make)
    assert not (folder / "half").exists() and cache.info("toolchains", "a") == {"version": "1"}


def test_of_two_makers_one_makes_and_the_other_waits(cache):
    waiting, made, other = threading.Event(), [], Cache(cache.root)
    second = threading.Thread(target=lambda: other.ensure("k", "a", made.append, on_wait=waiting.set))

    def first(folder):
        second.start()
        assert waiting.wait(30)
        made.append(folder)

    cache.ensure("k", "a", first)
    second.join()
    other.release()
    assert len(made) == 1 and other.used == [("k", "a")]


def test_caches_that_cannot_be_used(tmp_path):
    (tmp_path / "cache.json").write_text('{"format": 2}')
    with pytest.raises(UsageError, match="format 2"):
        Cache(tmp_path).prepare()
    with pytest.raises(UsageError, match="Cannot use"):
        Cache(tmp_path / "cache.json" / "below").prepare()


def test_only_a_folder_of_our_own_is_tagged_for_backups(tmp_path):
    for root in (tmp_path / "fresh", tmp_path):
        Cache(root).prepare()
    assert [path.parent.name for path in tmp_path.rglob("CACHEDIR.TAG")] == ["fresh"]


def test_writing_the_same_content_keeps_the_time(tmp_path):
    path = tmp_path / "a"
    files.write_file(path, "x")
    os.utime(path, (1, 1))
    files.write_file(path, "x")
    assert path.stat().st_mtime == 1
    files.write_file(path, "y")
    assert path.read_text() == "y" and list(tmp_path.iterdir()) == [path]
