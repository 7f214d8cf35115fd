import os
import signal
import subprocess
import sys
import time

import pytest

from tensorsmith.standalone import process
from tensorsmith.standalone.errors import CommandError
from tensorsmith.standalone.files import FileLock


def test_lines_streams_and_invalid_bytes():
    lines = []
    result = process.run(["sh", "-c", r"printf 'a\n\377b'; echo e >&2"], on_line=lines.append, split=True)
    assert (result.output, result.stderr, sorted(lines)) == ("a\n\ufffdb", "e\n", ["a", "e", "\ufffdb"])


@pytest.mark.parametrize(
    ("argv", "code", "said"),
    [
        (["sh", "-c", "exit 3"], 3, "exited with status 3"),
        (["sh", "-c", "kill -9 $$"], -9, "killed by SIGKILL"),
        (["no-such-program"], 127, "Could not start no-such-program"),
        (["sleep", "60"], 124, "did not finish"),
    ],
)
def test_failures(argv, code, said):
    with pytest.raises(CommandError, match=said) as caught:
        process.run(argv, timeout=0.3 if code == 124 else None)
    assert caught.value.returncode == code


def test_a_closed_stdin_makes_a_prompt_fail():
    result = process.run([sys.executable, "-S", "-c", "input()"], close_stdin=True, check=False)
    assert "lost sys.stdin" in result.output


def test_a_daemon_holding_the_pipe_does_not_delay_the_end():
    daemon = int(process.run(["sh", "-c", "sleep 60 & echo $!"]).output)
    assert process.is_running(daemon)
    os.kill(daemon, signal.SIGKILL)


def test_a_clean_environment_keeps_proxies_only(monkeypatch):
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("PREFIX", "/stray")
    assert "https_proxy" in process.clean_env() and "PREFIX" not in process.clean_env()


PARENT = """
import pathlib, signal, sys
from tensorsmith.standalone import files, process
signal.signal(signal.SIGINT, signal.default_int_handler)
with files.locked(pathlib.Path(sys.argv[1])):
    process.run(["sh", "-c", "sleep 60 & echo $$ $!; wait"], on_line=lambda line: print(line, flush=True))
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_its_parents_lock(tmp_path, number):
    argv = [sys.executable, "-c", PARENT, tmp_path / "lock"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        children = [int(pid) for pid in parent.stdout.readline().split()]
        assert len(children) == 2 and all(map(process.is_running, children))
        parent.send_signal(number)
    lock, deadline = FileLock(tmp_path / "lock"), time.monotonic() + 30
    while not lock.try_acquire() and time.monotonic() < deadline:
        time.sleep(0.02)
    lock.release()
    assert not any(map(process.is_running, children))
