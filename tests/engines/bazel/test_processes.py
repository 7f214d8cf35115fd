"""Memory is watched, and nothing outlives a build. Small real processes stand in for compilers."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tensorsmith.engines.bazel import memory
from tensorsmith.engines.bazel.memory import MB, MemoryShortError, MemoryWatch
from tensorsmith.standalone import process, supervise

SUPERVISE = [sys.executable, "-I", "-S", supervise.__file__]
HOG = """import os, sys, time
held = b"x" * (int(sys.argv[1]) << 20)
os.write(1, b"%d\\n" % os.getpid())
time.sleep(60)"""


def stopped(pid):
    time.sleep(0.05)
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"


@pytest.fixture
def compilers():
    """A supervisor, and below it a large and a small process, each in a session of its own."""
    script = 'for size in 80 40; do setsid "$0" -S -c "$1" $size & done; wait'
    with subprocess.Popen(
        [*SUPERVISE, "sh", "-c", script, sys.executable, HOG], stdout=subprocess.PIPE
    ) as top:
        pids = [int(top.stdout.readline()) for _ in range(2)]
        pids.sort(key=lambda pid: Path(f"/proc/{pid}/cmdline").read_bytes(), reverse=True)
        yield top, *pids
        top.terminate()


def test_smaller_compilers_wait_while_memory_is_short(compilers):
    top, large, small = compilers
    room, said = [200 * MB], []
    watch = MemoryWatch(2000 * MB, said.append, lambda: room[0])

    watch.look(top.pid)
    assert (stopped(large), stopped(small), len(said)) == (False, True, 1)
    assert watch.peak > 120 * MB

    room[0] = 1000 * MB
    watch.look(top.pid)
    assert not stopped(small)


def test_a_paused_compiler_goes_on_when_it_is_the_last(compilers):
    top, large, small = compilers
    watch = MemoryWatch(300 * MB, print, lambda: None)  # the budget alone binds
    watch.look(top.pid)
    assert stopped(small)

    os.kill(large, signal.SIGKILL)
    while process.is_running(large):
        time.sleep(0.01)
    watch.look(top.pid)
    assert not stopped(small)


def test_the_watch_gives_up_when_pausing_does_not_help(compilers):
    watch = MemoryWatch(2000 * MB, print, lambda: 10 * MB)
    with pytest.raises(MemoryShortError):
        for _ in range(10):
            watch.look(compilers[0].pid)


def test_available_memory_is_measured():
    total = int(Path("/proc/meminfo").read_text().split()[1]) << 10
    assert 0 < memory.available() < total


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_ends_other_sessions_and_paused_processes(compilers, number):
    top, large, small = compilers
    MemoryWatch(300 * MB, print, lambda: None).look(top.pid)

    top.send_signal(number)

    assert top.wait() == 128 + number
    assert not process.is_running(large)
    assert not process.is_running(small)


@pytest.mark.parametrize(("end", "code"), [("exit 7", 7), ("kill -9 $$", 137)])
def test_a_daemon_ends_with_its_command(end, code):
    ran = subprocess.run([*SUPERVISE, "sh", "-c", f"(setsid sleep 60 & echo $!); {end}"], capture_output=True)

    assert ran.returncode == code
    assert not process.is_running(int(ran.stdout))
