"""The one way to run a program: argument lists, streamed output, and no child left behind."""

from __future__ import annotations

import os
import selectors
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Union

from .errors import CommandError
from .files import exclusive_descriptors

KEPT_BYTES = 8 << 20  # of each stream's end, in a Result
LONGEST_LINE = 1 << 16  # a longer one reaches `on_line` in pieces
TIMED_OUT = 124
NOT_STARTED = 127
_GRACE_SECONDS = 5.0
_BRIEF_SECONDS = 30.0  # a command with a shorter time limit only asks for information, and gets no watchdog

# What every child gets of the user's environment. Anything else could change a build unnoticed.
KEPT_VARIABLES = (
    *("HOME", "USER", "LOGNAME", "PATH", "TMPDIR", "TZ"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
)
# What one kind of child gets besides, by the start of the variables' names.
USER_SETTINGS = {
    "apt": ("APT_CONFIG",),
    "bazel": ("JAVA_HOME", "BAZELISK_HOME", "BAZELISK_BASE_URL", "BAZELISK_FORMAT_URL"),
    "git": ("GIT_SSH", "GIT_CONFIG", "GIT_SSL", "GIT_ASKPASS", "SSH_AUTH_SOCK", "XDG_CONFIG_HOME"),
    "own python": ("PYTHON", "LD_LIBRARY_PATH", "CONDA_OVERRIDE_", "RATTLER_", "NETRC"),
    "pip": ("PIP_", "XDG_CONFIG_", "NETRC", "LD_LIBRARY_PATH"),
    # A check of the result should find the libraries and GPUs that the user's own programs will.
    "checks": ("LD_LIBRARY_PATH", "LD_PRELOAD", "CUDA_", "NVIDIA_", "XLA_FLAGS"),
}

# The watchdog reads a pipe from this process. If the pipe closes, we were killed, and it ends the command's
# process group. It holds our locks meanwhile, which keeps a rerun out of a folder still being written.
_WATCHDOG = """read -r _ && exit
kill -TERM "-$1" || exit
n=0
while [ $n -lt 50 ] && kill -0 "-$1"; do sleep 0.1; n=$((n + 1)); done
kill -KILL "-$1"
"""

_OWN_PROCESS_GROUP: dict[str, Any] = (
    {"process_group": 0} if sys.version_info >= (3, 11) else {"start_new_session": True}
)
Argument = Union[str, "os.PathLike[str]"]


@dataclass(frozen=True)
class Result:
    """How a program ended. `returncode` is negative for a signal. `stderr` is empty unless split off."""

    returncode: int
    output: str
    stderr: str = ""


def clean_env(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """An environment with only identity, PATH, proxies and certificates, so stray settings cannot leak in."""
    kept = {name: value for name, value in os.environ.items() if name in KEPT_VARIABLES}
    return {"PATH": os.defpath, **kept, "LANG": "C.UTF-8", **(extra or {})}


def user_settings(kind: str) -> dict[str, str]:
    """The user's variables that are meant for one kind of child in `USER_SETTINGS`."""
    return {name: value for name, value in os.environ.items() if name.startswith(USER_SETTINGS[kind])}


def run(
    argv: Sequence[Argument],
    *,
    cwd: Argument | None = None,
    env: Mapping[str, str] | None = None,
    on_line: Callable[[str], None] | None = None,
    longest_line: int = LONGEST_LINE,
    on_tick: Callable[[int], None] | None = None,
    timeout: float | None = None,
    check: bool = True,
    split: bool = False,
    close_stdin: bool = False,
) -> Result:
    """Run a program to its end.

    `env` is the child's whole environment (default: ours). `on_line` gets each line of output, and `on_tick`
    the child's pid about five times a second. `split` keeps stderr apart from stdout. Stdin is /dev/null, or
    closed with `close_stdin` so that a prompt fails. A program that cannot start or outlasts `timeout` raises
    CommandError, and with `check` so does any failure. On any exception the child and its children are ended.
    """
    words = [os.fspath(word) for word in argv]
    name = os.path.basename(words[0])
    try:
        child = subprocess.Popen(
            ["/bin/sh", "-c", 'exec "$@" <&-', "sh", *words] if close_stdin else words,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if split else subprocess.STDOUT,
            **_OWN_PROCESS_GROUP,
        )
    except OSError as error:
        raise CommandError(
            f"Could not start {name}: {error.strerror}: {error.filename or words[0]}",
            f"Check that {name} is installed and can be run.",
            NOT_STARTED,
        ) from None
    with _supervised(child, guard=timeout is None or timeout > _BRIEF_SECONDS):
        streams = [
            _Stream(pipe.fileno(), on_line, longest_line) for pipe in (child.stdout, child.stderr) if pipe
        ]
        if not _pump(child, streams, on_tick, timeout):
            message = f"{name} did not finish within {timeout:g} s."
            raise CommandError(message, f"Try it by hand: {shlex.join(words)}", TIMED_OUT, streams[0].text())
    result = Result(child.returncode, *(stream.text() for stream in streams))
    if check and result.returncode:
        message = f"{name} {describe_exit(result.returncode)}."
        raise CommandError(message, "", result.returncode, result.output + result.stderr)
    return result


def describe_exit(returncode: int) -> str:
    """`exited with status 2`, or `was killed by SIGKILL`."""
    if -returncode in set(signal.Signals):
        return f"was killed by {signal.Signals(-returncode).name}"
    return f"exited with status {returncode}"


def descendants(pid: int) -> list[int]:
    """The processes below `pid`, parents first."""
    children: dict[int, list[int]] = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        if fields := stat_fields(int(entry)):
            children.setdefault(int(fields[1]), []).append(int(entry))
    found = list(children.get(pid, ()))
    for parent in found:
        found.extend(children.get(parent, ()))
    return found


def is_running(pid: int) -> bool:
    """Whether a process exists and is more than a zombie."""
    fields = stat_fields(pid)
    return bool(fields) and fields[0] != b"Z"


def stat_fields(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat that follow the name; empty if the process is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []


class _Stream:
    """One of a child's pipes: hands on whole lines and keeps the end."""

    def __init__(self, descriptor: int, on_line: Callable[[str], None] | None, longest_line: int) -> None:
        self.descriptor = descriptor
        self._on_line, self._longest_line = on_line, longest_line
        self._kept = bytearray()
        self._partial = b""

    def feed(self, data: bytes) -> None:
        self._kept += data
        del self._kept[:-KEPT_BYTES]
        if self._on_line:
            *lines, self._partial = (self._partial + data).split(b"\n")
            for line in lines:
                self._on_line(line.decode(errors="replace"))
            if len(self._partial) > self._longest_line:
                self.flush()

    def flush(self) -> None:
        if self._on_line and self._partial:
            self._on_line(self._partial.decode(errors="replace"))
            self._partial = b""

    def text(self) -> str:
        return self._kept.decode(errors="replace")


def _pump(
    child: "subprocess.Popen[bytes]",
    streams: list[_Stream],
    on_tick: Callable[[int], None] | None,
    timeout: float | None,
) -> bool:
    """Read until the child ends, even if a daemon has inherited its pipes. False on time-out."""
    started = last_tick = time.monotonic()
    with selectors.DefaultSelector() as selector:
        for stream in streams:
            selector.register(stream.descriptor, selectors.EVENT_READ, stream)
        while True:
            ended = child.poll() is not None
            if selector.get_map():
                ready = selector.select(0 if ended else 0.2)
            else:
                ready = []
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.2)
            for key, _ in ready:
                if data := os.read(key.fd, 1 << 16):
                    key.data.feed(data)
                else:
                    selector.unregister(key.fd)
            if ended and not ready:
                break
            now = time.monotonic()
            if timeout is not None and now - started > timeout:
                return False
            if on_tick and not ended and now - last_tick >= 0.2:
                last_tick = now
                on_tick(child.pid)
    for stream in streams:
        stream.flush()
    return True


@contextmanager
def _supervised(child: "subprocess.Popen[bytes]", *, guard: bool) -> Iterator[None]:
    watchdog = None
    try:
        if guard:
            with exclusive_descriptors() as held:
                watchdog = subprocess.Popen(
                    ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(child.pid)],
                    env={"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", "")])},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=held,
                    **_OWN_PROCESS_GROUP,
                )
        yield
    except BaseException:
        _end(child, _GRACE_SECONDS if guard else 0.2)
        raise
    finally:
        for pipe in filter(None, (child.stdout, child.stderr)):
            pipe.close()
        if watchdog:
            watchdog.communicate(b"\n")


def _end(child: "subprocess.Popen[bytes]", grace: float) -> None:
    """Send SIGTERM to the child and its descendants, then SIGKILL. Ninja's jobs have process groups of their own."""
    family = [child.pid, *descendants(child.pid)]
    try:
        _signal(child.pid, family, signal.SIGTERM)
        _signal(child.pid, family, signal.SIGCONT)
        deadline = time.monotonic() + grace
        while any(map(is_running, family)) and time.monotonic() < deadline:
            time.sleep(0.02)
    finally:
        _signal(
            child.pid, [pid for pid in family if is_running(pid)] + descendants(child.pid), signal.SIGKILL
        )
        with suppress(subprocess.TimeoutExpired):
            child.wait(1)


def _signal(group: int, pids: list[int], number: int) -> None:
    for target in (-group, *pids):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)
