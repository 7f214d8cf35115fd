"""Pins read from a tree. Small local repositories stand in for upstream's."""

import hashlib
import shutil
import subprocess
import tarfile

import pytest

from tensorsmith.products.lite.yocto.sources import hosted_archive

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def repository(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "x"], ["tag", "v1"]):
        subprocess.run([*git, *words], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def test_a_ref_is_read_with_its_nested_downloads(export, tmp_path):
    (tmp_path / "new-1").mkdir()
    (tmp_path / "new-1/COPYING").write_text("new terms")
    with tarfile.open(tmp_path / "new.tar.gz", "w:gz") as tar:
        tar.add(tmp_path / "new-1", "new-1")
    sha256 = hashlib.sha256((tmp_path / "new.tar.gz").read_bytes()).hexdigest()
    nested = f"ExternalProject_Add(new URL file://{tmp_path}/new.tar.gz URL_HASH SHA256={sha256})"
    xnnpack = repository(tmp_path / "xnnpack", {"LICENSE": "terms", "cmake/DownloadNew.cmake": nested})
    repository(tmp_path / "flatbuffers", {"LICENSE.txt": "other terms"})
    pin = "OverridableFetchContent_Declare({0} GIT_REPOSITORY file://{1}/{0} GIT_TAG v1)"
    tree = repository(
        tmp_path / "tree",
        {
            "LICENSE": "tree terms",
            "configure.py": "",
            "tensorflow/tools/pip_package/setup.py": "_VERSION = '2.20.0'\n",
            "tensorflow/tf_version.bzl": 'TF_VERSION = "2.20.0"\n',
            "tensorflow/lite/tools/cmake/modules/xnnpack.cmake": pin.format("xnnpack", tmp_path),
            "tensorflow/lite/tools/cmake/modules/flatbuffers.cmake": pin.format("flatbuffers", tmp_path),
        },
    )
    ran = export("--ref", "v1", "--repository", tmp_path / "tree")
    assert [ran.json[key] for key in ("version", "yocto_release", "pinned")] == ["2.20.0", "wrynose", True]
    for expected in (
        f'SRCREV_tensorflow = "{tree}"',
        f'SRCREV_xnnpack = "{xnnpack}"',
        f'SRC_URI[new.sha256sum] = "{sha256}"',
        "subdir=tensorflow/deps/new ",
        f"file://LICENSE;md5={md5('tree terms')}",
        f"file://deps/xnnpack/LICENSE;md5={md5('terms')}",
        f"file://deps/new/new-1/COPYING;md5={md5('new terms')}",
        'NO_GENERIC_LICENSE[new] = "deps/new/new-1/COPYING"',
        "-DNEW_SOURCE_DIR=${S}/deps/new/new-1 ",
        "-DFETCHCONTENT_SOURCE_DIR_XNNPACK=${S}/deps/xnnpack ",
        "-S ${S}/deps/flatbuffers ",
    ):
        assert expected in ran.recipe
    assert "[network]" not in ran.recipe


@pytest.mark.parametrize("words", [["2.16.2"], ["2.15.0rc1"], ["2.21", "--offline"], ["--ref", "r2.18"]])
def test_a_tree_out_of_reach_gives_a_layer_that_says_so(export, words):
    ran = export(*words)
    assert ran.code == 0 and not ran.json["pinned"]
    assert 'do_configure[network] = "1"' in ran.recipe and "FULLY_DISCONNECTED=OFF" in ran.recipe
    assert "does not build with BB_NO_NETWORK" in ran.err
    assert "does not build with BB_NO_NETWORK" in ran.text("README.md")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://github.com/a/FP16/archive/0a92.zip", ("https://github.com/a/FP16", "0a92")),
        ("https://github.com/a/b/archive/refs/tags/v1.5.5.zip", ("https://github.com/a/b", "v1.5.5")),
        (
            "https://storage.googleapis.com/mirror.tensorflow.org/github.com/a/b/archive/v1.0.tar.gz",
            ("https://github.com/a/b", "v1.0"),
        ),
        ("https://gitlab.arm.com/k/k/-/archive/v0.2/k-v0.2.zip", ("https://gitlab.arm.com/k/k", "v0.2")),
        ("https://github.com/a/b/releases/download/v1/b.tar.gz", None),
    ],
)
def test_archives_made_on_demand_become_git_sources(url, expected):
    assert hosted_archive(url) == expected
