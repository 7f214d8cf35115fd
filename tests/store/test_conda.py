"""Conda prefixes, through the real py-rattler, from a made-up channel on loopback."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tensorsmith.standalone.errors import ChecksumError, UnreachableError, UsageError
from tensorsmith.store import conda, packages
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context
from tests.support.loopback import serve
from tests.support.toolchains import add_conda_package, carry_packages

CHILD = """
import sys, time
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context
from tensorsmith.store import conda
def finish(prefix):
    print("installing", flush=True)
    time.sleep(float(sys.argv[1]))
print(conda.prefix(Context(Cache()), "tool", ["tool"], finish=finish))
"""


@pytest.fixture
def channel(tmp_path, monkeypatch):
    add_conda_package(tmp_path / "www/channel", "base", "1.0")
    add_conda_package(tmp_path / "www/channel", "tool", "1.0", ["base"])
    with serve(tmp_path / "www") as server:
        monkeypatch.setenv("TENSORSMITH_CONDA_CHANNEL", f"{server.url}/channel")
        yield server


def says(prefix):
    return subprocess.check_output([prefix / "bin/tool"], text=True).strip()


def child(seconds):
    return subprocess.Popen([sys.executable, "-c", CHILD, seconds], stdout=subprocess.PIPE, text=True)


def test_a_prefix_is_recorded_and_can_be_made_again_elsewhere_offline(ctx, channel, tmp_path):
    prefix = conda.prefix(ctx, "tool", ["tool"])
    assert says(prefix) == f"1.0 {prefix}"
    assert conda.installed(prefix) == {"base": "1.0", "tool": "1.0"}
    assert channel.url not in json.dumps(ctx.records)

    other, asked = Context(Cache(tmp_path / "別の cache"), offline=True), len(channel.requests)
    with pytest.raises(UnreachableError, match=r"no packages for .*tool"):
        conda.prefix(other, "tool", ["tool"])
    carry_packages(ctx.cache, other.cache)
    next(other.cache.root.glob("packages/base-*/*.bz2")).write_bytes(b"rot")
    with pytest.raises(UnreachableError, match=r"base-1\.0-0\.tar\.bz2"):
        conda.prefix(other, "tool", ["tool"])
    carry_packages(ctx.cache, other.cache)
    moved = conda.prefix(other, "tool", ["tool"])
    assert says(moved) == f"1.0 {moved}" and moved != prefix
    assert len(channel.requests) == asked


def test_a_lock_file_holds_the_version_and_the_bytes(ctx, channel, tmp_path):
    conda.solve(ctx, ["tool"])
    newer = add_conda_package(channel.root / "channel", "tool", "2.0", ["base"])
    assert (
        says(conda.prefix(Context(Cache(tmp_path / "a"), locked=ctx.records), "tool", ["tool"]))[:3] == "1.0"
    )

    newer.replace(newer.with_name("tool-1.0-0.tar.bz2"))
    with pytest.raises(ChecksumError, match=r"tool-1\.0"):
        conda.prefix(Context(Cache(tmp_path / "b"), locked=ctx.records), "tool", ["tool"])


def test_an_unserved_version_is_told_from_a_failed_download(ctx, channel):
    with pytest.raises(conda.NotServedError, match="tool 9"):
        conda.prefix(ctx, "tool", ["tool 9.*"])
    next(channel.root.rglob("tool-*")).unlink()
    with pytest.raises(UnreachableError, match="404"):
        conda.prefix(ctx, "tool", ["tool"], deps=False)


def test_a_kill_leaves_nothing_complete_and_two_processes_then_install_once(channel):
    with child("60") as killed:
        assert killed.stdout.readline() == "installing\n"
        os.kill(killed.pid, signal.SIGKILL)
    cache = Cache()
    (left,) = (cache.root / "toolchains").iterdir()
    assert not cache.is_complete("toolchains", left.name)

    printed = [process.communicate()[0].split() for process in [child("0.3"), child("0.3")]]
    assert sorted(printed, key=len) == [[str(left)], ["installing", str(left)]]
    assert says(left) == f"1.0 {left}"


@pytest.mark.parametrize(
    "rows", [3, [{"name": "a"}], [{"name": "a", "version": "1", "file": "../a.conda", "sha256": "0" * 64}]]
)
def test_a_damaged_lock_record_is_refused(rows):
    with pytest.raises(UsageError, match="damaged"):
        packages.parse(rows, "tool")
