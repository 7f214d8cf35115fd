"""Pinned files of Debian's archive: the order of their places, and places that are down, slow or wrong."""

import hashlib
import json
import os
import shutil
import socket
import threading
import time
from contextlib import ExitStack, suppress
from email.utils import formatdate

import pytest

from tensorsmith.catalog import distro
from tensorsmith.catalog.distro import SourcePackage
from tensorsmith.plan.placeholders import SOURCE, WORK
from tensorsmith.sources.tree import ReleaseTree
from tensorsmith.standalone import debian, download, places, store
from tensorsmith.standalone.cache import MARKER
from tensorsmith.standalone.debian_packages import source_tarball
from tensorsmith.standalone.errors import TensorsmithError, UnreachableError
from tensorsmith.store.debian import archive as debian_archive
from tensorsmith.store.debian import package_set, source_of
from tensorsmith.system.template import ref
from tests.support.actions import UnpackPackages
from tests.support.archives import content, deb, tar, write
from tests.support.loopback import serve

PATH = "pool/main/t/tf/tf_1+dfsg.orig.tar.gz"
TREE = tar({"top/configure.py": "", "top/tensorflow/mark": "Debian's"})
SHA256, SHA1 = hashlib.sha256(TREE).hexdigest(), hashlib.sha1(TREE).hexdigest()
SOURCE_PACKAGE = SourcePackage(package="tf", sha256=SHA256, suites=())


def tools():
    return package_set(("tool",), architecture="arm64")


def tool(version):
    entries = {"./usr": (b"5", ""), "./usr/tool": version, "./usr/link": (b"2", "/usr/tool")}
    return deb(entries, "Package: tool\n")


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    """The user's mirror, the machine's, and two public archives. All are on loopback, and have the tree."""
    monkeypatch.setattr(download, "BACKOFF", (0, 0, 0))
    monkeypatch.setattr(download, "_NOT_BEFORE", {})
    monkeypatch.setattr(places, "_FAILING", set())
    with ExitStack() as stack:
        found = [stack.enter_context(serve(tmp_path / f"host{number}")) for number in range(4)]
        for host in found[:3]:
            host.put(PATH, TREE)
        found[3].put(f"file/{SHA1}", TREE)
        forms = [
            f"{found[2].url}/{{path}}",
            f"{found[3].url}/file/{{sha1}}",
            f"{found[3].url}/{{date}}/{{path}}",
        ]
        row = ["1:2", "pool/tool_2_arm64.deb", found[3].put("2000/pool/tool_2_arm64.deb", tool("2"))[1]]
        catalog = (
            f"distro.debian.archives = {json.dumps(forms)}\n"
            f'distro.tarballs.{SHA256} = {{ path = "{PATH}", sha1 = "{SHA1}" }}\n'
            f'[debian_packages.sets."bookworm arm64 tool"]\ndate = "2000"\npackages.tool = {json.dumps(row)}\n'
        )
        settings = (
            f'Dir::Etc "{tmp_path}/etc"; Dir::State::Lists "{tmp_path}/etc"; Dir::Cache "{tmp_path}/etc";\n'
        )
        sources = f"deb {found[1].url} bookworm main\n"
        write(tmp_path, {"catalog.toml": catalog, "apt.conf": settings, "etc/sources.list": sources})
        monkeypatch.setenv("TENSORSMITH_CATALOG", str(tmp_path / "catalog.toml"))
        monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
        monkeypatch.setenv(debian.MIRROR_VARIABLE, found[0].url)
        monkeypatch.setattr(debian, "APT_FOLDER", tmp_path / "etc")
        yield found


@pytest.fixture
def without_apt(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(places, "APT_HELPER", "/absent")


@pytest.fixture(params=["with apt", "without apt"])
def any_machine(request):
    if request.param == "without apt":
        request.getfixturevalue("without_apt")
    elif not os.path.exists(places.APT_HELPER):
        pytest.skip("needs apt")


@pytest.fixture
def slow_server(monkeypatch):
    """Start a server that sends TREE a few bytes at a time, or never answers; return its URL."""
    monkeypatch.setattr(download, "TIMEOUT", 0.3)

    def trickle(listener):
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client, suppress(OSError):
                    client.recv(4096)
                    client.sendall(f"HTTP/1.0 200 OK\r\nContent-Length: {len(TREE)}\r\n\r\n".encode())
                    for start in range(0, len(TREE), step := len(TREE) // 20):
                        client.sendall(TREE[start : start + step])
                        time.sleep(0.05)

    with ExitStack() as stack:

        def start(kind):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            if kind == "trickling":
                threading.Thread(target=trickle, args=(listener,), daemon=True).start()
            return f"http://127.0.0.1:{listener.getsockname()[1]}"

        yield start


def fetch(ctx):
    return source_tarball(ctx, debian_archive(), source_of(SOURCE_PACKAGE)).read_bytes()


def asked(hosts):
    return [bool(host.requests) for host in hosts]


def release(ctx, sources="auto"):
    ctx.sources = sources
    ctx.bind(SOURCE, ctx.path(WORK / "tensorflow"))
    return (ReleaseTree("1", "distro", "", None, SOURCE_PACKAGE),)


@pytest.mark.parametrize("first", range(4))
def test_the_places_are_asked_in_order(ctx, hosts, either, first):
    for host in hosts[:first]:
        shutil.rmtree(host.root / "pool")
    either(*release(ctx))
    assert ctx.path(SOURCE / "tensorflow/mark").read_text() == "Debian's"
    assert asked(hosts) == [number <= first for number in range(4)]


@pytest.mark.skipif(not os.path.exists(places.APT_HELPER), reason="needs apt")
def test_a_list_of_mirrors_in_apts_sources_is_followed(ctx, hosts, tmp_path, monkeypatch):
    """As on Debian's cloud images."""
    monkeypatch.delenv(debian.MIRROR_VARIABLE)
    shutil.rmtree(hosts[0].root / "pool")
    mirrors = f"# {hosts[2].url}\n{hosts[0].url}\tpriority:1\n\n{hosts[1].url}/\n"
    sources = f"deb mirror+file://{tmp_path}/debian.list bookworm main\n"
    write(tmp_path, {"debian.list": mirrors, "etc/sources.list": sources})
    ctx.sources = "distro"
    assert fetch(ctx) == TREE
    assert asked(hosts) == [True, True, False, False]


def test_a_missing_file_does_not_count_against_a_mirror_in_any_language(ctx, hosts, any_machine, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")
    monkeypatch.setenv("LANGUAGE", "de")
    shutil.rmtree(hosts[0].root / "pool")
    assert fetch(ctx) == TREE
    assert not places._FAILING


@pytest.mark.parametrize("fault", ["down", "failing", "wrong", "silent", "trickling"])
def test_two_bad_places_are_passed_over(ctx, hosts, any_machine, request, tmp_path, monkeypatch, fault):
    urls = [host.url for host in hosts[:2]]
    for number, host in enumerate(hosts[:2]):
        if fault == "failing":
            host.faults = [503] * 20
        elif fault == "wrong":
            host.put(PATH, b"<html>Log in")
        elif fault == "down":
            host.shutdown()
            host.server_close()
        else:
            urls[number] = request.getfixturevalue("slow_server")(fault)
    monkeypatch.setenv(debian.MIRROR_VARIABLE, urls[0])
    write(tmp_path, {"etc/sources.list": f"deb {urls[1]} bookworm main\n"})
    assert fetch(ctx) == TREE
    assert asked(hosts)[2:] == [True, False]
    assert all(any(line.startswith(f"{url}/{PATH}: ") for line in ctx.lines) for url in urls)


def test_a_slow_place_is_waited_for_when_no_other_has_the_file(
    ctx, hosts, any_machine, slow_server, monkeypatch
):
    for host in hosts:
        shutil.rmtree(host.root)
    monkeypatch.setenv(debian.MIRROR_VARIABLE, slow_server("trickling"))
    assert fetch(ctx) == TREE
    assert asked(hosts)[1:] == [True] * 3


def test_a_failing_server_is_asked_last_for_the_next_file(ctx, hosts, without_apt):
    hosts[0].faults = [503] * 20
    fetch(ctx)
    hosts[0].requests.clear()
    tools().fetch(ctx)
    assert not hosts[0].requests


def test_with_all_down_the_error_names_the_file_the_places_and_the_way_out(
    ctx, hosts, any_machine, monkeypatch
):
    for host in hosts:
        shutil.rmtree(host.root)
    hosts[2].put(PATH, b"other")
    monkeypatch.setenv(debian.MIRROR_VARIABLE, hosts[0].url.replace("//", "//me:secret@"))
    with pytest.raises(UnreachableError, match=r"Cannot download tf_1\+dfsg\.orig\.tar\.gz") as caught:
        fetch(ctx)
    lines = caught.value.message.splitlines()[1:]
    assert [host.url in line for host, line in zip(hosts, lines, strict=True)] == [True] * 4
    assert "404" in lines[1] and "another sha256" in lines[2]
    assert "cache import" in caught.value.fix
    assert "secret" not in caught.value.message + "".join(ctx.lines)


def test_distro_asks_no_public_archive(ctx, hosts, either):
    for host in hosts[:2]:
        shutil.rmtree(host.root)
    with pytest.raises(TensorsmithError, match="Cannot download"):
        either(*release(ctx, "distro"))
    assert asked(hosts) == [True, True, False, False]


def test_the_mirror_option_comes_first_and_replaces_the_public_archives(ctx, hosts, server):
    ctx.mirror = server.url
    found = debian.addresses(ctx, debian_archive(), debian.ArchiveFile(PATH, SHA256, SHA1))
    assert found[0] == f"{server.url}/{hosts[2].url.removeprefix('http://')}/{PATH}"
    assert not any(address.startswith((hosts[2].url, hosts[3].url)) for address in found)
    ctx.mirror += ",direct"
    assert (
        debian.addresses(ctx, debian_archive(), debian.ArchiveFile(PATH, SHA256, SHA1))[-1]
        == f"{hosts[3].url}/file/{SHA1}"
    )


def test_a_folder_serves_as_the_mirror(ctx, hosts, either, monkeypatch):
    monkeypatch.setenv(debian.MIRROR_VARIABLE, str(hosts[0].root))
    either(*release(ctx, "distro"))
    assert ctx.path(SOURCE / "configure.py").exists() and not any(asked(hosts))


@pytest.mark.parametrize(("header", "places_asked"), [("7", 1), ("date", 1), ("100", 2)])
def test_retry_after_is_obeyed(ctx, hosts, without_apt, monkeypatch, header, places_asked):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    hosts[0].faults = [("wait", formatdate(time.time() + 7, usegmt=True) if header == "date" else header)]
    assert fetch(ctx) == TREE
    assert sum(asked(hosts)) == places_asked
    assert max(waits) == pytest.approx(7 if places_asked == 1 else 0, abs=3)


def test_a_long_retry_after_is_waited_for_only_as_the_last_resort(ctx, hosts, without_apt, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    for host in hosts[:3]:
        shutil.rmtree(host.root)
    hosts[3].faults = [("wait", "100")]
    assert fetch(ctx) == TREE
    assert max(waits) == pytest.approx(100, abs=10)
    hosts[3].faults = [("wait", "86400")]
    with pytest.raises(UnreachableError, match="asks for a wait of 86"):
        tools().fetch(ctx)


def test_pinned_packages_are_unpacked_with_no_index(ctx, hosts, either):
    either(UnpackPackages(tools(), ref("root")))
    found = {name: data for name, (data, _) in content(ctx.path(ref("root"))).items() if name != MARKER}
    assert found == {"usr/tool": b"2", "usr/link": b"2"}
    assert not any("dists" in path for host in hosts for path, _ in host.requests)


def test_an_earlier_version_in_a_lock_file_or_an_offline_cache_is_kept(ctx, hosts, without_apt):
    sha256 = hosts[1].put("pool/tool_1_arm64.deb", tool("1"))[1]
    ctx.locked = {"inputs": {"tool:arm64/bookworm": {"version": "1:1", "sha256": sha256}}}
    assert [package.sha256 for package in tools().fetch(ctx)] == [sha256]
    request = {"names": ["tool"], "suite": "bookworm", "architecture": "arm64", "components": ["main"]}
    request |= {"dependencies": False, "skip": [], "sha256": {}}
    store.remember(ctx, [["tool", "1:1", sha256]], "apt", request, "arm64")
    ctx.locked, ctx.offline = {}, True
    assert [package.version for package in tools().fetch(ctx)] == ["1:1"]
    ctx.offline = False
    assert [package.version for package in tools().fetch(ctx)] == ["1:2"]


VENDOR = "deb http://vendor.invalid/debian/ bookworm main\n"
OURS = (
    "URIs: http://ours.invalid/d/\n# a comment\nSuites: trixie\n trixie-updates\nComponents: main contrib\n"
)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"sources.list": "deb [arch=amd64 x=y] http://ours.invalid/d sid main # mine\r\n"},
            "http://ours.invalid/d",
        ),
        ({"sources.list": VENDOR, "sources.list.d/debian.sources": OURS}, "http://ours.invalid/d"),
        ({"sources.list.d/debian.sources": OURS + "Enabled: no\n"}, None),
        ({"sources.list": f"# {VENDOR}", "sources.list.d/old.list.save": VENDOR}, None),
        (
            {
                "sources.list": "deb http://a.invalid bookworm-security main\ndeb http://b.invalid noble main\n"
            },
            None,
        ),
        ({}, None),
    ],
)
def test_the_machines_mirror_is_read_from_its_files(tmp_path, monkeypatch, without_apt, files, expected):
    monkeypatch.setattr(debian, "APT_FOLDER", write(tmp_path / "apt", files))
    assert debian.machines_mirror(distro.table().debian.suites) == expected


def test_every_file_of_the_default_set_has_a_permanent_address():
    table = distro.table()
    packages = [distro.tree("2.14.1"), *table.releases["2.14.1"].lite.values()]
    files = [source_of(package).file for package in packages]
    ruy = table.prebuilt_ruy
    for architecture, build in ruy.builds.items():
        pinned = package_set((ruy.package,), ruy.suite, architecture).pinned
        _, path, sha256, date = pinned[architecture][ruy.package]
        assert sha256 == build.sha256
        files.append(debian.ArchiveFile(path, sha256, date=date))
    for file in files:
        addresses = debian.public_addresses(debian_archive(), file)
        assert sum("snapshot" in address for address in addresses) == 1
        assert not any("{" in address for address in addresses)
