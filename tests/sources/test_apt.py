"""The real apt-get against a small mirror on loopback."""

import os
import shutil

import pytest

from tensorsmith.catalog import distro
from tensorsmith.catalog.distro import SourcePackage
from tensorsmith.standalone import apt, store
from tensorsmith.standalone.cache import MARKER
from tensorsmith.standalone.debian_packages import source_tarball
from tensorsmith.standalone.errors import ChecksumError, UnreachableError
from tensorsmith.store.debian import archive as debian_archive
from tensorsmith.store.debian import package_set, source_of
from tensorsmith.system.template import ref
from tests.support.actions import UnpackPackages
from tests.support.archives import content, debian_mirror, tar

FOLDERS = {"./usr": (b"5", "")}


def binaries(version="1:1.0-1"):
    return [
        (
            "tool",
            version,
            "arm64",
            "libone, docs",
            {**FOLDERS, "./usr/tool": version, "./usr/so": (b"2", "/usr/one")},
        ),
        ("libone", "2.0", "arm64", "", {**FOLDERS, "./usr/one": "one"}),
        ("docs", "3.0", "arm64", "", {**FOLDERS, "./usr/docs": "docs"}),
    ]


def test_a_source_is_found_by_its_hash_and_then_needs_no_apt(ctx, server, debian, monkeypatch):
    debian_mirror(server, "sid", [("lib", "2.0", tar({"new": ""}))])
    data = tar({"old": ""})
    source = SourcePackage(
        package="lib",
        sha256=debian_mirror(server, "forky", [("lib", "1.0", data)])["lib"],
        suites=("sid", "forky"),
    )
    assert source_tarball(ctx, debian_archive(), source_of(source)).read_bytes() == data
    assert ctx.records["inputs"]["lib"] == {"origin": "distro", "package": "lib", "sha256": source.sha256}
    assert not (debian / "hook-ran").exists() and not os.listdir(debian / "lists")
    shutil.rmtree(ctx.cache.root / "apt")
    monkeypatch.setenv("PATH", "")
    assert source_tarball(ctx, debian_archive(), source_of(source)).read_bytes() == data


def test_packages_for_another_architecture_come_with_their_dependencies(ctx, server, debian, either):
    debian_mirror(server, "bookworm", binaries=binaries())
    packages = package_set(("tool",), architecture="arm64", dependencies=True, skip=("docs",))
    either(UnpackPackages(packages, ref("root")))
    found = {name: data for name, (data, _) in content(ctx.path(ref("root"))).items() if name != MARKER}
    assert found == {"usr/tool": b"1:1.0-1", "usr/one": b"one", "usr/so": b"one"}


def test_a_set_of_packages_takes_one_download_command(ctx, server, debian):
    debian_mirror(server, "bookworm", binaries=binaries())
    debs = package_set(("tool",), architecture="arm64", dependencies=True).fetch(ctx)
    assert [deb.name for deb in debs if deb.path.is_file()] == ["docs", "libone", "tool"]
    assert sum(line.startswith("$ apt-get") and " download " in line for line in ctx.lines) == 1


def test_versions_stay_until_the_mirror_and_the_cache_both_lose_them(ctx, server, debian):
    packages = package_set(("tool",), architecture="arm64")
    ctx.offline = True
    with pytest.raises(store.OfflineError, match="bookworm's tool for arm64"):
        packages.fetch(ctx)
    ctx.offline = False
    debian_mirror(server, "bookworm", binaries=binaries())
    (first,) = packages.fetch(ctx)
    locked = {"inputs": dict(ctx.records["inputs"])}

    shutil.rmtree(server.root / "debian")
    debian_mirror(server, "bookworm", binaries=binaries("1:1.0-2"))
    server.requests.clear()
    assert (packages.fetch(ctx), server.requests) == ([first], [])
    first.path.write_bytes(b"damaged")
    assert packages.fetch(ctx)[0].version == "1:1.0-2"
    ctx.locked = locked
    with pytest.raises(UnreachableError, match=r"1:1\.0-1"):
        packages.fetch(ctx)


def test_unsigned_lists_serve_only_for_pinned_files(ctx, server, debian):
    hashes = debian_mirror(server, "bookworm", binaries=binaries())
    settings = debian / "main.conf"
    settings.write_text(settings.read_text().replace('"true"', '"false"'))
    with pytest.raises(UnreachableError, match="not signed"):
        package_set(("docs",), architecture="arm64").fetch(ctx)
    with pytest.raises(ChecksumError):
        package_set(("docs",), architecture="arm64", sha256={"docs": "0" * 64}).fetch(ctx)
    assert package_set(("docs",), architecture="arm64", sha256=hashes).fetch(ctx)[0].sha256 == hashes["docs"]


def test_a_machine_without_a_debian_mirror_is_told_what_to_set(server, debian, monkeypatch):
    (debian / "sources.list").write_text(f"deb {server.url}/ubuntu noble main\n")
    with pytest.raises(UnreachableError, match="no Debian mirror") as caught:
        apt.mirror(distro.table().debian.suites)
    assert apt.MIRROR_VARIABLE in caught.value.fix
    monkeypatch.setenv(apt.MIRROR_VARIABLE, server.url)
    assert apt.mirror(distro.table().debian.suites) == server.url
