"""--pin-dep, on the forms of declaration that releases have used."""

import tarfile

import pytest

from tensorsmith.plan import placeholders
from tensorsmith.sources.changes import pin_action
from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.files import sha256_file, write_file
from tensorsmith.standalone.tensorflow import repin
from tests.support.actions import bash, script_text
from tests.support.loopback import serve

WORKSPACE = """
def workspace():
    # 古い
    URLS = ["HOST/mirror/protobuf/archive/v3.6.0.tar.gz", "HOST/protobuf/archive/v3.6.0.tar.gz"]
    COMMIT = "0123456789abcdef0123456789abcdef01234567"
    archive(name = "protobuf_archive", urls = URLS, sha256 = "0", strip_prefix = "protobuf-3.6.0")
    archive(
        name = "com_google_protobuf",
        urls = URLS,
        patch_file = ["//a:b.patch"],  # kept
    )
    archive(name = "pybind11_protobuf", urls = mirrors("HOST/pybind11_protobuf/%s.zip" % COMMIT))
    archive(name = "eigen_archive", urls = mirrors("HOST/{c}/eigen-{c}.tar.gz".format(c = COMMIT)))
    archive(name = "icu", url = "HOST/icu/release-62-1.zip", strip_prefix = "icu/source", type = "zip")
    archive(name = "fft2d", url = "HOST/fft2d-1.0.tgz")
    archive(name = "gif", url = "HOST/gif2-5.2.1.tgz")
"""


@pytest.fixture
def tree(ctx, tmp_path):
    write_file(tmp_path / "tree/tensorflow/workspace.bzl", WORKSPACE)
    ctx.bind(placeholders.SOURCE, tmp_path / "tree")
    return tmp_path / "tree"


def pack(path, top):
    write_file(path.parent / "content/source/a.h", top)
    with tarfile.open(path, "w:gz") as tar:
        tar.add(path.parent / "content", top)
    return path


def declared(tree):
    found = {}
    scope = {"archive": lambda name, **rest: found.update({name: rest}), "mirrors": lambda url: [url]}
    exec((tree / "tensorflow/workspace.bzl").read_text() + "\nworkspace()", scope)
    return found


@pytest.mark.parametrize(
    ("name", "version", "url"),
    [
        ("protobuf", "3.6.1.3", "HOST/protobuf/archive/v3.6.1.3.tar.gz"),
        ("protobuf_archive", "v3.6.1", "HOST/protobuf/archive/v3.6.1.tar.gz"),
        ("protobuf", "abc123f", "HOST/protobuf/archive/abc123f.tar.gz"),
        ("icu", "57.1", "HOST/icu/release-57-1.zip"),
        ("eigen", "3.4.0", "HOST/3.4.0/eigen-3.4.0.tar.gz"),
        ("fft2d", "1.1", "HOST/fft2d-1.1.tgz"),
        ("gif", "5.2.2", "HOST/gif2-5.2.2.tgz"),
    ],
)
def test_address_of_another_version(tree, name, version, url):
    assert repin.url_for(tree, name, version) == url


def test_a_version_is_fetched_and_pinned_under_all_its_names_and_again(ctx, tree, tmp_path):
    archive = pack(tmp_path / "www/protobuf/archive/v3.6.1.tar.gz", "protobuf-3.6.1")
    ctx.sources = "upstream"
    with serve(tmp_path / "www") as server:
        write_file(tree / "tensorflow/workspace.bzl", WORKSPACE.replace("HOST", server.url.rstrip("/")))
        before = declared(tree)
        for _ in range(2):
            pin_action("protobuf=3.6.1").run(ctx)
    after = declared(tree)
    assert {name for name in after if after[name] != before[name]} == {
        "protobuf_archive",
        "com_google_protobuf",
    }
    pinned = after["com_google_protobuf"]
    assert (pinned["sha256"], pinned["strip_prefix"]) == (sha256_file(archive), "protobuf-3.6.1")
    assert pinned["patch_file"] == ["//a:b.patch"]
    assert ctx.records["inputs"]["pin protobuf"]["sha256"] == sha256_file(archive)


def test_an_exported_script_pins_a_file_alike(ctx, tree, tmp_path):
    action = pin_action(f"icu={pack(tmp_path / 'my $icu' / '日本.tar.gz', 'icu-57')}")
    env = {f"TS_{name.upper()}": value for name, value in ctx.bindings.items()} | {
        "PATH": ctx.text(placeholders.HOST_PATH)
    }
    bash(script_text(action), env=env, check=True)
    exported = declared(tree)["icu"]
    assert (exported["strip_prefix"], "type" in exported) == ("icu-57/source", False)
    action.run(ctx)
    assert declared(tree)["icu"] == exported


@pytest.mark.parametrize(
    ("pin", "message"),
    [
        ("protobf=1.0", "no single dependency"),
        ("icu", "not NAME=VERSION"),
        ("icu=DIR/bad.zip", "not an archive"),
    ],
)
def test_bad_pins_leave_the_tree_alone(ctx, tree, tmp_path, pin, message):
    write_file(tmp_path / "bad.zip", "no")
    with pytest.raises(UsageError, match=message):
        pin_action(pin.replace("DIR", str(tmp_path))).run(ctx)
    assert (tree / "tensorflow/workspace.bzl").read_text() == WORKSPACE
