"""Lite's dependencies: the tree's pins, the pins inside those, and Debian's stand-ins."""

import os
import re
import shutil

import pytest

from tensorsmith.catalog import distro, releases
from tensorsmith.plan.placeholders import DEPS, ORIGIN, SOURCE, WORK
from tensorsmith.products.lite.source import SETTINGS, LiteDependencies
from tensorsmith.standalone import store
from tensorsmith.standalone.errors import TensorsmithError
from tests.support.archives import commit, content, debian_mirror, tar, write

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
MODULES = "tensorflow/lite/tools/cmake/modules"


@pytest.fixture(autouse=True)
def _folders(ctx):
    ctx.bind(SOURCE, ctx.path(WORK / "tensorflow"))
    ctx.bind(DEPS, ctx.path(WORK / "deps"))
    ctx.bind(ORIGIN, "upstream")


@pytest.fixture
def pinned(ctx, server):
    """A tree shaped like a later release's, with its pins on the loopback server."""

    def archive_pin(name, version="1", **entries):
        files = {"version": version, **{f"cmake/{file}.cmake": text for file, text in entries.items()}}
        url, sha256 = server.put(f"{name}-{version}.tgz", tar({f"top/{k}": v for k, v in files.items()}))
        return f"ExternalProject_Add({name} URL {url} URL_HASH SHA256={sha256})"

    nested = {
        "cmake/DownloadFP16.cmake": archive_pin("fp16", DownloadPSimd=archive_pin("psimd")),
        "cmake/DownloadPThreadPool.cmake": archive_pin("pthreadpool", "XNNPACK's"),
        "cmake/DownloadKleidiAI.cmake": archive_pin("kleidiai"),
        "cmake/DownloadKleidiAI-QMX.cmake": archive_pin("kleidiai", "fork"),
        "cmake/DownloadGoogleTest.cmake": archive_pin("googletest"),
    }
    xnnpack = commit(server.root / "xnnpack", nested)
    commit(server.root / "newcomer", {"version": "1"})
    declare = "OverridableFetchContent_Declare({0} GIT_REPOSITORY {1}/{0} GIT_TAG {2})".format
    tree = {
        "tensorflow/tf_version.bzl": 'TF_VERSION = "2.14.1"',
        "tensorflow/lite/cmake/DownloadPThreadPool.cmake": archive_pin("pthreadpool", "tree"),
        f"{MODULES}/xnnpack.cmake": declare("xnnpack", server.url, xnnpack),
        f"{MODULES}/newcomer.cmake": declare("newcomer", server.url, "main"),
        f"{MODULES}/vulkan_headers.cmake": declare("vulkan_headers", server.url, "main"),
    }
    write(ctx.path(SOURCE), tree)


@pytest.fixture
def stand_ins(server, debian, tmp_path, monkeypatch):
    """A user's catalog whose Debian packages, made up here, are on the loopback server."""
    folders = ["usr", "usr/lib", "usr/include", "usr/share", "usr/share/doc"]
    folders += ["usr/lib/arm-linux-gnueabihf", "usr/include/ruy", "usr/share/doc/libruy-dev"]
    ruy = dict.fromkeys(folders, (b"5", "")) | {
        "usr/lib/arm-linux-gnueabihf/libruy.a": b"\0__isoc23_strtol\0next\0",
        "usr/include/ruy/platform.h": "#define RUY_PLATFORM_NEON 1\n#else\n#define RUY_PLATFORM_NEON 0\n",
        "usr/share/doc/libruy-dev/copyright": "Apache",
    }
    hashes = debian_mirror(
        server,
        "trixie",
        [("any", "1", tar({"version": "Debian's"}))],
        [("libruy-dev", "1", "armhf", "", ruy)],
    )
    row = f'{{ package = "any", suites = ["trixie"], sha256 = "{hashes["any"]}" }}'
    lines = [f'prebuilt_ruy.armhf.sha256 = "{hashes["libruy-dev"]}"']
    lines += [f'releases."2.14.1".lite.{name} = {row}' for name in distro.table().releases["2.14.1"].lite]
    (tmp_path / "catalog.toml").write_text("\n".join(["[distro]", *lines]))
    monkeypatch.setenv("TENSORSMITH_CATALOG", str(tmp_path / "catalog.toml"))


def settings(ctx):
    return set(re.findall(r"^set\((FETCH\w+|\w+_SOURCE_DIR) ", ctx.path(SETTINGS).read_text(), re.MULTILINE))


def test_pins_are_followed_into_the_dependencies(ctx, pinned, either):
    either(LiteDependencies("upstream", "aarch64"))
    fetched, nested = ["newcomer", "xnnpack"], ["fp16", "psimd", "pthreadpool", "kleidiai"]
    assert set(os.listdir(ctx.path(DEPS))) == {*fetched, *nested, "sources.cmake"}
    assert ctx.path(DEPS / "pthreadpool/version").read_text() == "tree"
    assert ctx.path(DEPS / "kleidiai/version").read_text() == "1"
    assert settings(ctx) == {
        "FETCHCONTENT_FULLY_DISCONNECTED",
        *(f"FETCHCONTENT_SOURCE_DIR_{name.upper()}" for name in fetched),
        *(f"{name.upper()}_SOURCE_DIR" for name in nested),
    }
    assert ctx.text(ORIGIN) == "upstream"


def test_offline_names_all_that_is_missing_and_then_uses_the_cache(ctx, server, pinned, run):
    action = LiteDependencies("upstream", "x86_64")
    ctx.offline = True
    with pytest.raises(store.OfflineError) as caught:
        run(action)
    assert len(caught.value.missing) == 3 and not server.requests
    ctx.offline = False
    run(action)
    assert all(len(record["sha256"]) == 64 for record in ctx.records["inputs"].values())
    server.requests.clear()
    ctx.offline = True
    run(action)
    assert set(ctx.records["inputs"]) == {"newcomer", "xnnpack", "fp16", "psimd", "pthreadpool"}
    assert not server.requests


def test_an_unreachable_pin_is_an_error(server, pinned, stand_ins, either):
    os.remove(server.root / "psimd-1.tgz")
    with pytest.raises(TensorsmithError, match="404"):
        either(LiteDependencies("upstream", "armv7l"))


def test_debians_set_is_laid_out_for_cmake(ctx, pinned, stand_ins, either):
    either(LiteDependencies("distro", "armv7l"))
    found = {name: data for name, (data, _) in content(ctx.path(DEPS)).items()}
    assert ctx.text(ORIGIN) == "distro"
    assert {data for name, data in found.items() if name.endswith("/version")} == {b"Debian's"}
    assert all(record["origin"] == "distro" for record in ctx.records.get("inputs", {}).values())
    assert {"FP16_SOURCE_DIR", "FETCHCONTENT_SOURCE_DIR_RUY", "FETCHCONTENT_SOURCE_DIR_ML_DTYPES"} < settings(
        ctx
    )
    assert found["ruy/usr/lib/arm-linux-gnueabihf/libruy.a"] == b"\0strtol" + bytes(10) + b"next\0"
    assert b"NEON 1" not in found["ruy/usr/include/ruy/platform.h"]
    assert b"/arm-linux-gnueabihf/cmake/" in found["ruy/CMakeLists.txt"]


@pytest.mark.parametrize(("version", "machine"), [("2.19.0", "x86_64"), ("2.14.1", "armv6l")])
def test_what_debian_cannot_serve_is_refused(ctx, either, version, machine):
    write(ctx.path(SOURCE), {"tensorflow/tf_version.bzl": f'TF_VERSION = "{version}"'})
    with pytest.raises(TensorsmithError, match=f"does not have .*{version} for {machine}"):
        either(LiteDependencies("distro", machine))


def test_every_hash_in_the_catalog_is_one():
    hashes = list(releases.upstream().sha256.values())
    for release in distro.releases():
        hashes += [
            distro.tree(release).sha256,
            *(row.sha256 for row in distro.table().releases[release].lite.values()),
        ]
    assert hashes == [store.checked_sha256(each, "the catalog") for each in hashes]
