"""The cache of fetched files: corruption, offline use and the lock file."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tensorsmith.standalone import store
from tensorsmith.standalone.cache import MARKER
from tensorsmith.standalone.errors import ChecksumError, UnreachableError
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context


@pytest.mark.parametrize("pinned", [True, False])
def test_a_file_is_fetched_once_and_recorded(ctx, server, pinned):
    url, sha256 = server.put("a.tar", b"data")
    for ctx.offline in (False, False, True):
        file = store.fetch(ctx, url.replace("://", "://me:secret@"), sha256 if pinned else None, version="1")
    assert (file.path.read_bytes(), len(server.requests)) == (b"data", 1)
    assert ctx.records["inputs"]["a.tar"] == {
        "origin": "upstream",
        "url": url,
        "version": "1",
        "sha256": sha256,
    }


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"dada"),
        lambda path: path.unlink(),
    ],
)
def test_a_damaged_copy_is_fetched_again_or_named_when_offline(ctx, server, damage):
    url, sha256 = server.put("a.tar", b"data")
    damage(store.fetch(ctx, url, sha256).path)
    ctx.offline = True
    with pytest.raises(store.OfflineError, match=url):
        store.fetch(ctx, url, sha256)
    ctx.offline = False
    assert store.fetch(ctx, url, sha256).path.read_bytes() == b"data"


def test_an_intact_pinned_file_is_used_although_its_marker_is_damaged(ctx, server):
    url, sha256 = server.put("a.tar", b"data")
    store.fetch(ctx, url, sha256).path.with_name(MARKER).write_text("{")
    ctx.offline = True
    assert store.fetch(ctx, url, sha256).path.read_bytes() == b"data"


def test_the_next_run_continues_a_download(ctx, server):
    url, sha256 = server.put("a.tar", b"data")
    server.faults = [("cut", 2), 404]
    with pytest.raises(UnreachableError):
        store.fetch(ctx, url, sha256)
    store.fetch(ctx, url, sha256)
    assert server.requests[-1][1]["Range"] == "bytes=2-"


def test_two_builds_share_one_download(ctx, server):
    url, sha256 = server.put("a.tar", b"data")
    contexts = [Context(Cache(ctx.cache.root)) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda each: store.fetch(each, url, sha256).path, contexts))
    for each in contexts:
        each.cache.release()
    assert (len(paths), len(server.requests)) == (1, 1)


def test_an_unpinned_file_is_held_to_the_lock_file(ctx, server):
    url, sha256 = server.put("a.tar", b"changed")
    ctx.locked = {"inputs": {"a.tar": {"sha256": "1" * 64}}}
    with pytest.raises(ChecksumError, match=f"{sha256}, but the lock file holds 1111"):
        store.fetch(ctx, url)


def test_a_cached_copy_that_the_lock_file_disowns_is_fetched_again(ctx, server):
    url, _ = server.put("a.tar", b"as cached")
    store.fetch(ctx, url)
    ctx.locked = {"inputs": {"a.tar": {"sha256": server.put("a.tar", b"as locked")[1]}}}
    assert store.fetch(ctx, url).path.read_bytes() == b"as locked"


def test_distro_contacts_no_other_server(ctx, server):
    ctx.sources = "distro"
    with pytest.raises(UnreachableError, match="--sources distro"):
        store.fetch(ctx, server.put("a.tar", b"data")[0])
    assert not server.requests


def test_a_damaged_answer_is_forgotten(ctx):
    store.remember(ctx, ["abc"], "question")
    assert store.recall(ctx, "question") == ["abc"]
    (path,) = ctx.cache.root.glob("answers/*/answer.json")
    path.write_text(path.read_text().replace('["abc"]', '["abd"]'))
    assert store.recall(ctx, "question") is None
