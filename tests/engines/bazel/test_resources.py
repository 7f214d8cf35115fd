"""Real Bazel under real hardship: a memory limit, signals, and a download that fails."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from tensorsmith.engines.bazel import bazel_build
from tensorsmith.plan import placeholders
from tensorsmith.standalone import process
from tensorsmith.standalone.errors import CommandError
from tensorsmith.toolchain.bazel.origins import rule_folders, rule_sets
from tests.support import loopback
from tests.support.bazel import choices_for, use_real_bazel, workspace

pytestmark = pytest.mark.slow
VERSION = "6.6.0"
# GCC takes about 700 MB for these ten million empty declarations.
HUNGRY = "#define TEN(x) x x x x x x x x x x\nTEN(TEN(TEN(TEN(TEN(TEN(TEN(;)))))))\n"
DRIVER = """
import json, sys
from tensorsmith.engines.bazel import bazel_build, memory
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context
from tests.support.bazel import choices_for
bindings, request, watch = json.loads(sys.argv[1])
if not watch:
    memory.MemoryWatch.tick = lambda *_: None
ctx = Context(Cache(), bindings, write_log=print, sources="distro")
bazel_build(choices_for(bindings["bazel_version"], **request), ["//:all"]).run(ctx)
"""


def driver(ctx, watch=True, **request):
    return [sys.executable, "-u", "-c", DRIVER, json.dumps([ctx.bindings, request, watch])]


@pytest.fixture
def limited():
    """A memory cgroup below our own: `limited(megabytes, argv)` gives the output and the number of kills."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    old = "memory" in groups
    group = Path("/sys/fs/cgroup" + (f"/memory{groups['memory']}" if old else groups[""]), uuid.uuid4().hex)
    limit, events = (
        ("memory.limit_in_bytes", "memory.oom_control") if old else ("memory.max", "memory.events")
    )
    try:
        group.mkdir()
    except OSError:
        pytest.skip("needs the right to make a cgroup")

    def run(megabytes, argv):
        (group / limit).write_text(str(megabytes << 20))
        with suppress(OSError):
            (group / ("memory.swappiness" if old else "memory.swap.max")).write_text("0")
        join = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', group]
        ran = subprocess.run([*join, *argv], capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        print(ran.stdout)
        return ran.stdout, int(dict(map(str.split, (group / events).read_text().splitlines()))["oom_kill"])

    try:
        if not (group / limit).exists():
            pytest.skip("needs the memory controller")
        yield run
    finally:
        group.rmdir()


@pytest.fixture
def hungry(ctx, real_cache):
    use_real_bazel(ctx, real_cache, VERSION)
    ctx.bind(placeholders.JOBS, "4")
    sources = {f"{name}.cc": f"{HUNGRY}int {name}() {{ return 1; }}\n" for name in "abcd"}
    return workspace(ctx, {"BUILD": 'cc_library(name = "x", srcs = glob(["*.cc"]))', **sources})


def test_a_build_goes_on_after_the_kernel_kills_a_compiler(ctx, hungry, limited):
    output, kills = limited(1600, driver(ctx, watch=False))

    assert kills > 0
    assert "ran out of memory. Continuing with --jobs 2" in output
    assert (hungry / "bazel-bin/libx.a").exists()


def test_the_watch_holds_compilers_back_before_the_kernel_kills_one(ctx, hungry, limited):
    output, kills = limited(2600, driver(ctx))

    assert kills == 0
    assert "some compilers wait their turn" in output
    assert (hungry / "bazel-bin/libx.a").exists()


@pytest.mark.parametrize("server", [False, True], ids=["batch", "server"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_no_process_is_left(ctx, real_cache, tmp_path, number, server):
    use_real_bazel(ctx, real_cache, VERSION)
    started = tmp_path / "started"
    rule = f'genrule(name = "x", outs = ["x.txt"], local = 1, cmd = "touch {started}; sleep 600")'
    workspace(ctx, {"BUILD": rule})
    with loopback.serve(tmp_path) as cache:
        request = {"remote_cache": cache.url, "remote_headers": ["x-key=hunter22"]} if server else {}
        build = subprocess.Popen(driver(ctx, **request), preexec_fn=lambda: signal.signal(2, signal.SIG_DFL))
        while not started.exists():
            assert build.poll() is None
            time.sleep(0.2)
        family = process.descendants(build.pid)
        lines = [Path(f"/proc/{pid}/cmdline").read_bytes() for pid in family if process.is_running(pid)]

        os.kill(build.pid, number)
        build.wait()

    assert any(b"A-server.jar" in line for line in lines)
    assert not any(b"hunter22" in line for line in lines if b"tensorsmith.engines" not in line)
    deadline = time.monotonic() + 60
    while any(map(process.is_running, family)) and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not list(filter(process.is_running, family))


DOWNLOAD = """
load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_file")
http_file(name = "data", urls = ["{url}"], sha256 = "{sha256}")
"""
COPY = 'genrule(name = "x", srcs = ["@data//file"], outs = ["x.txt"], cmd = "cp $< $@")'


@pytest.mark.parametrize("version", ["4.0.0", VERSION])
def test_with_downloads_off_no_request_is_made(ctx, real_cache, tmp_path, version):
    use_real_bazel(ctx, real_cache, version)
    with loopback.serve(tmp_path / "www") as server:
        url, sha256 = server.put("data", uuid.uuid4().bytes)
        workspace(ctx, {"WORKSPACE": DOWNLOAD.format(url=url, sha256=sha256), "BUILD": COPY})
        with pytest.raises(CommandError) as raised:
            bazel_build(choices_for(version), ["//:x"]).run(ctx)

    assert "downloads are off" in raised.value.message + raised.value.output
    assert not server.requests


def test_a_fetch_through_a_mirror_outlives_a_fault_and_then_serves_offline(
    ctx, real_cache, tmp_path, monkeypatch
):
    monkeypatch.setattr("tensorsmith.engines.bazel.run.FETCH_PAUSES", (0,))
    use_real_bazel(ctx, real_cache, VERSION)
    rule_sets(VERSION).run(ctx)
    built_in = {name: ctx.text(folder) for name, folder in rule_folders(VERSION).items()}
    action = bazel_build(choices_for(VERSION, sources="upstream"), ["//:x"], repos=built_in)
    data = uuid.uuid4().bytes
    with loopback.serve(tmp_path / "www") as server:
        _, sha256 = server.put(f"mirror/127.0.0.1:{server.server_port}/data", data)
        files = {"WORKSPACE": DOWNLOAD.format(url=f"{server.url}/data", sha256=sha256), "BUILD": COPY}
        root = workspace(ctx, files)
        ctx.sources, ctx.mirror, server.faults = "upstream", f"{server.url}/mirror", [429]
        action.prefetch(ctx)

    assert [path.split("/")[1] for path, _ in server.requests] == ["mirror", "mirror"]
    assert not (root / "bazel-bin/x.txt").exists()
    ctx.offline = True
    ctx.bind(placeholders.WORK, tmp_path / "elsewhere")
    action.run(ctx)
    assert (root / "bazel-bin/x.txt").read_bytes() == data
