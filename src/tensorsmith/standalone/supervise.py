"""Run a command, and leave none of its descendants alive when it ends or we are told to stop.

Bazel's server and each of its compilers start sessions of their own, so a signal to a process group
misses them. As a subreaper this process inherits them all. It runs as a script, on the standard library.
"""

import ctypes
import os
import signal
import sys
import time
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36
_STOP = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
_GRACE_SECONDS = 3.0


def _children() -> list[int]:
    found = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{entry}/stat", "rb") as stream:
            if stream.read().rpartition(b")")[2].split()[1:2] == [b"%d" % os.getpid()]:
                found.append(int(entry))
    return found


def _wait(child: int) -> int:
    """The child's exit status as a shell gives it, or that of the signal which asks us to stop."""
    while (number := signal.sigwait({*_STOP, signal.SIGCHLD})) == signal.SIGCHLD:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
    return 128 + number


def _end_all() -> None:
    """Kill our children repeatedly, since their orphans are reparented to us. A server gets time to shut down."""
    deadline = time.monotonic() + _GRACE_SECONDS
    while children := _children():
        for pid in children:
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM if time.monotonic() < deadline else signal.SIGKILL)
                os.kill(pid, signal.SIGCONT)
                os.waitpid(pid, os.WNOHANG)
        time.sleep(0.02)


def main(argv: list[str]) -> int:
    """Run `argv` and return its exit status."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, {*_STOP, signal.SIGCHLD})
    defaults = {*_STOP, signal.SIGPIPE, signal.SIGXFSZ}
    try:
        return _wait(os.posix_spawnp(argv[0], argv, os.environ, setsigmask=(), setsigdef=defaults))
    except OSError as error:
        sys.stderr.write(f"{argv[0]}: {error.strerror}\n")
        return 127
    finally:
        _end_all()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
