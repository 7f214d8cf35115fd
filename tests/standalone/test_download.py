"""Downloads from a loopback server that fails in the ways real ones do."""

import random

import pytest

from tensorsmith.standalone import download as module
from tensorsmith.standalone.download import download, mirrored
from tensorsmith.standalone.errors import ChecksumError, TensorsmithError, UnreachableError, UsageError
from tests.support.loopback import serve

DATA = random.Random(1).randbytes(10_000)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "BACKOFF", (0, 0, 0))
    with serve(tmp_path / "served") as server:
        yield server


def ranges(server):
    return [headers["Range"] for _, headers in server.requests]


@pytest.mark.parametrize("pinned", [True, False])
def test_a_cut_transfer_continues_for_as_long_as_it_advances(server, tmp_path, pinned):
    url, sha256 = server.put("file", DATA)
    server.faults = [("cut", 1000)] * 6
    assert download(url, tmp_path / "out/file", sha256 if pinned else None) == sha256
    assert ranges(server) == [None, *(f"bytes={n}000-" for n in range(1, 7))]
    assert [(path.name, path.read_bytes()) for path in (tmp_path / "out").iterdir()] == [("file", DATA)]


def test_a_failed_call_leaves_only_a_part_for_the_next(server, tmp_path):
    url, sha256 = server.put("file", DATA)
    server.faults = [("cut", 4000), 503, 503, 503]
    with pytest.raises(UnreachableError, match="HTTP 503"):
        download(url, tmp_path / "file", sha256)
    assert not (tmp_path / "file").exists()
    download(url, tmp_path / "file", sha256)
    assert ranges(server)[-1] == "bytes=4000-"


def test_parts_of_two_versions_are_never_joined(server, tmp_path):
    url, _ = server.put("file", DATA)
    server.faults = [("cut", 4000), 404]
    with pytest.raises(UnreachableError):
        download(url, tmp_path / "file")
    _, sha256 = server.put("file", DATA[::-1])
    assert download(url, tmp_path / "file") == sha256


@pytest.mark.parametrize("with_ranges", [True, False])
@pytest.mark.parametrize("part", [b"garbage", DATA, DATA * 2], ids=["garbage", "whole", "too long"])
def test_a_bad_part_is_replaced(server, tmp_path, part, with_ranges):
    url, sha256 = server.put("file", DATA)
    server.ranges = with_ranges
    (tmp_path / "file.part").write_bytes(part)
    download(url, tmp_path / "file", sha256)
    assert (tmp_path / "file").read_bytes() == DATA


def test_a_wrong_hash_leaves_nothing(server, tmp_path):
    url, sha256 = server.put("file", DATA)
    with pytest.raises(ChecksumError, match=f"has sha256 {sha256}, not 0"):
        download(url, tmp_path / "out/file", "0" * 64)
    assert not list((tmp_path / "out").iterdir())


def test_a_missing_file_is_asked_for_once_and_its_password_is_not_shown(server, tmp_path):
    with pytest.raises(UnreachableError, match="HTTP 404") as caught:
        download(server.url.replace("://", "://me:s%40cret@") + "/absent", tmp_path / "file")
    ((_, headers),) = server.requests
    assert headers["Authorization"] == "Basic bWU6c0BjcmV0"
    assert "cret" not in caught.value.message


def test_mirrors_are_tried_in_order_and_replace_the_origin(server, tmp_path):
    url, sha256 = server.put("file", DATA)
    place = url.removeprefix("http://")
    server.put(f"altered/{place}", b"other")
    server.put(f"a folder/{place}", DATA)
    download(
        url,
        tmp_path / "file",
        sha256,
        mirror=f"{server.url}/empty,{server.url}/altered/,{server.root}/a folder",
    )
    assert {path for path, _ in server.requests} == {f"/empty/{place}", f"/altered/{place}"}
    assert mirrored(url, f"{server.url}/m,direct") == [f"{server.url}/m/{place}", url]
    with pytest.raises(UsageError, match="not a URL"):
        mirrored(url, "nonsense")


def test_a_proxy_is_used(server, tmp_path, monkeypatch):
    _, sha256 = server.put("file", DATA)
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    with serve(tmp_path / "origin") as origin:
        download(f"{origin.url}/file", tmp_path / "file", sha256)
    assert (server.requests[0][0], origin.requests) == (f"{origin.url}/file", [])


def test_a_file_past_the_limit_is_refused_before_it_is_read(server, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MAX_BYTES", len(DATA) - 1)
    heard = []
    with pytest.raises(UnreachableError, match="larger than the limit"):
        download(server.put("file", DATA)[0], tmp_path / "file", progress=lambda *now: heard.append(now))
    assert not heard


def test_a_full_disk_is_named_and_not_retried(server, tmp_path):
    (tmp_path / "file.part").symlink_to("/dev/full")
    with pytest.raises(TensorsmithError, match="No space left") as caught:
        download(server.put("file", DATA)[0], tmp_path / "file")
    assert not isinstance(caught.value, UnreachableError)
    assert len(server.requests) == 1
