"""A release, a git ref or the user's own tree becomes the build's private tree."""

import json
import os
import shutil
from dataclasses import replace

import pytest

from tensorsmith.catalog.distro import SourcePackage
from tensorsmith.host.model import Host
from tensorsmith.plan.placeholders import ORIGIN, SOURCE, WORK
from tensorsmith.request.model import Request
from tensorsmith.resolve.resolver import resolve
from tensorsmith.sources.tree import GitTree, ReleaseTree, UsersTree, tree_actions
from tensorsmith.standalone import store
from tensorsmith.standalone.errors import ChecksumError, TensorsmithError, UnreachableError, UsageError
from tests.support.archives import commit, content, debian_mirror, git, tar, write

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def files(mark):
    return {"configure.py": "", "tensorflow/mark": mark}


def packed(mark):
    return tar({f"top/{name}": text for name, text in files(mark).items()})


@pytest.fixture(autouse=True)
def _source(ctx):
    ctx.bind(SOURCE, ctx.path(WORK / "tensorflow"))


def mark(ctx):
    return ctx.path(SOURCE / "tensorflow/mark").read_text()


@pytest.fixture
def release(server, debian):
    url, sha256 = server.put("v2.14.1.tar.gz", packed("upstream"))
    hashes = debian_mirror(server, "sid", [("tensorflow", "2.14.1", packed("distro"))])
    return ReleaseTree(
        "2.14.1",
        "upstream",
        url,
        sha256,
        SourcePackage(package="tensorflow", sha256=hashes["tensorflow"], suites=("sid",)),
    )


@pytest.mark.parametrize(
    ("typed", "tag"), [("2.14.1", "v2.14.1"), ("2.9.0rc2", "v2.9.0-rc2"), ("v2.9.0-rc2", "v2.9.0-rc2")]
)
def test_a_release_is_fetched_by_its_tag(typed, tag):
    choices = resolve(Request("tensorflow", typed, sources="upstream"), Host("x86_64", cpu="haswell"))
    assert tree_actions(choices)[-1].url.endswith(f"/archive/{tag}.tar.gz")


@pytest.mark.parametrize(
    ("product", "version", "choices", "origin"),
    [
        ("lite", "2.14.1", {}, "distro"),
        ("lite", "2.14.1", {"board": "rpi4"}, "distro"),
        ("lite", "2.14.1", {"board": "rpi4", "target_os": "bullseye"}, "upstream"),
        ("lite", "2.14.1", {"sources": "upstream"}, "upstream"),
        ("lite", "2.14.1", {"engine": "bazel"}, "upstream"),
        ("lite", "2.14.1", {"ref": "r2.14"}, "upstream"),
        ("lite", "2.19.1", {}, "upstream"),
        ("tensorflow", "2.14.1", {}, "upstream"),
        ("tensorflow", "2.14.1", {"sources": "distro"}, "distro"),
    ],
)
def test_the_default_is_debians_set_where_that_builds(product, version, choices, origin):
    fedora = Host("x86_64", "fedora 41", "2.40", cpu="haswell")
    assert resolve(Request(product, version, **choices), fedora).origin == origin


@pytest.mark.parametrize("sources", ["upstream", "distro"])
def test_a_release_comes_from_where_it_is_asked_for(ctx, release, either, sources):
    either(replace(release, sources=sources))
    assert mark(ctx) == ctx.text(ORIGIN) == sources


def test_debian_does_not_stand_in_for_upstream(server, release, either):
    os.remove(server.root / "v2.14.1.tar.gz")
    with pytest.raises(TensorsmithError, match="404"):
        either(release)


def test_upstream_does_not_stand_in_for_debian(server, release, either):
    shutil.rmtree(server.root / "debian/pool")
    with pytest.raises(TensorsmithError, match="404"):
        either(replace(release, sources="distro"))
    assert not any("v2.14.1" in path for path, _ in server.requests)


@pytest.mark.parametrize(("first", "default"), [("upstream", "distro"), ("distro", "upstream")])
def test_under_auto_a_lock_file_keeps_its_origin(ctx, release, run, first, default):
    run(replace(release, sources=first))
    ctx.locked = json.loads(json.dumps(ctx.records))
    run(replace(release, sources=default))
    assert mark(ctx) == first


def test_a_release_with_a_wrong_hash_is_refused(release, run):
    with pytest.raises(ChecksumError):
        run(replace(release, sha256="0" * 64))


def test_a_release_that_debian_lacks_is_refused(release, either):
    with pytest.raises(TensorsmithError, match=r"does not have TensorFlow 2\.9\.0; it has only 2\.14\.1"):
        either(replace(release, version="2.9.0", sources="distro", debian=None))


def test_offline_names_what_is_missing(ctx, server, release, run):
    ctx.offline = True
    with pytest.raises(store.OfflineError, match=r"v2\.14\.1\.tar\.gz"):
        run(release)
    assert not server.requests


def test_a_login_page_is_not_kept_as_the_release(ctx, server, run):
    release = ReleaseTree("3.0.0", "upstream", server.put("v3.tar.gz", b"<html>")[0], None, None)
    with pytest.raises(TensorsmithError, match="is not a tar"):
        run(release)
    server.put("v3.tar.gz", packed("real"))
    run(release)
    assert mark(ctx) == "real"


@needs_git
def test_git_refs_of_every_kind(ctx, server, either):
    repository = server.root / "tf"
    first = commit(repository, {**files("first"), ".gitattributes": "tensorflow/mark export-ignore"})
    commit(repository, files("tagged"))
    git(repository, "tag", "-am", "A release", "v1")
    commit(repository, files("newest"))
    for ref, expected in {"main": "newest", "v1": "tagged", first: "first", first[:8]: "first"}.items():
        either(GitTree(f"{server.url}/tf", ref))
        assert mark(ctx) == expected


@needs_git
def test_a_branch_is_followed_unless_offline_or_locked(ctx, server, run):
    first, tree = commit(server.root / "tf", files("first")), GitTree(f"{server.url}/tf", "main")
    run(tree)
    locked = json.loads(json.dumps(ctx.records))
    assert locked["inputs"]["tensorflow"]["commit"] == first
    second = commit(server.root / "tf", files("second"))
    ctx.offline = True
    run(tree)
    assert mark(ctx) == "first"
    ctx.offline = False
    assert tree.inputs(ctx) == [second]
    shutil.rmtree(ctx.cache.root / "downloads")
    ctx.locked = locked
    run(tree)
    assert mark(ctx) == "first"


@needs_git
@pytest.mark.parametrize(
    ("name", "ref", "error"),
    [
        ("tf", "absent", UsageError),
        ("tf", "1" * 40, UsageError),
        ("tf", "--help", UsageError),
        ("no", "main", UnreachableError),
    ],
)
def test_a_bad_ref_or_repository_is_named(server, run, name, ref, error):
    commit(server.root / "tf", files("first"))
    with pytest.raises(error, match=f"{server.url}/{name}"):
        run(GitTree(f"{server.url}/{name}", ref))


def test_the_users_folder_is_copied_and_never_written_through(ctx, tmp_path, either):
    mine = write(tmp_path / "my tree", {**files("mine"), ".git/HEAD": "", ".tf_configure.bazelrc": "stale"})
    write(tmp_path, {"elsewhere/file": "outside"})
    (mine / "inside").symlink_to(mine / "tensorflow/mark")
    (mine / "outside").symlink_to(tmp_path / "elsewhere")
    (mine / "bazel-out").symlink_to(tmp_path / "elsewhere")
    (mine / "configure.py").chmod(0o555)
    before = content(mine), content(tmp_path / "elsewhere")
    either(UsersTree(str(mine)))
    copy = ctx.path(SOURCE)
    assert set(content(copy)) == {*files(""), "inside", "outside/file"}
    assert (copy / "configure.py").stat().st_mode & 0o700 == 0o700
    for name in content(copy):
        (copy / name).write_text("changed")
    assert (content(mine), content(tmp_path / "elsewhere")) == before


def test_a_change_to_the_users_folder_is_noticed(ctx, tmp_path, run):
    tree = UsersTree(str(write(tmp_path, files("mine"))))  # It holds the cache, too.
    ctx.bind(SOURCE, ctx.cache.folder("builds", "one") / "tensorflow")
    before = tree.inputs(ctx)
    run(tree)
    write(tmp_path, {"dist/a.whl": "", "dist/tensorsmith.lock": ""})
    assert tree.inputs(ctx) == before
    ctx.locked = json.loads(json.dumps(ctx.records))
    status = (tmp_path / "tensorflow/mark").stat()
    write(tmp_path, files("MINE"))
    os.utime(tmp_path / "tensorflow/mark", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert tree.inputs(ctx) != before
    with pytest.raises(ChecksumError, match="lock file"):
        run(tree)


def test_the_users_archive(ctx, tmp_path, either):
    (tmp_path / "tf:1.tgz").write_bytes(packed("mine"))
    either(UsersTree(str(tmp_path / "tf:1.tgz")))
    assert mark(ctx) == "mine"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "does not exist"),
        ("text", "neither"),
        ("work", "not a TensorFlow"),
        ("other", "not a TensorFlow"),
        ("cut", "damaged"),
    ],
)
def test_a_bad_source_is_a_usage_error(tmp_path, run, name, message):
    for file, data in {"text": b"hello", "other": tar({"a": ""}), "cut": packed("x")[:-20]}.items():
        (tmp_path / file).write_bytes(data)
    with pytest.raises(UsageError, match=message):
        run(UsersTree(str(tmp_path / name)))
