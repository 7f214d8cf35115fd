"""Watching real memory during a compile, because Bazel only estimates it.

When little is left, every compiler but the largest is paused, so that it can finish and give its memory
back. If that is not enough, the build is ended, to be continued with fewer jobs.
"""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tensorsmith.standalone import process

MB = 1 << 20
_SMALLEST_COMPILER = 32 * MB
_LOOK_SECONDS = 0.5
_PATIENCE = 6  # looks in a row with next to nothing left
_CGROUP_FILES = {  # by controller: the mount, the limit, and the use that cannot be reclaimed
    "": ("/sys/fs/cgroup", "memory.max", "anon"),
    "memory": ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
}


class MemoryShortError(Exception):
    """Pausing compilers did not free enough memory."""


@dataclass(frozen=True)
class _Process:
    pid: int
    parent: int
    name: str
    resident: int


def available() -> int | None:
    """The bytes that are still available without swapping, within every cgroup limit."""
    return min((*_machine_room(), *_cgroup_room()), default=None)


def _numbers(path: Path) -> dict[str, int]:
    rows = (line.split() for line in path.read_text().splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows}


def _machine_room() -> Iterator[int]:
    with suppress(OSError, KeyError, ValueError):
        yield _numbers(Path("/proc/meminfo"))["MemAvailable"] << 10


def _cgroup_room() -> Iterator[int]:
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller not in _CGROUP_FILES:
                continue
            mount, limit, used = _CGROUP_FILES[controller]
            for level in (Path(group), *Path(group).parents):
                folder = Path(f"{mount}{level}")
                with suppress(OSError, KeyError, ValueError):  # "max" is no limit
                    yield int((folder / limit).read_text()) - _numbers(folder / "memory.stat")[used]


def _family(root: int) -> Iterator[_Process]:
    page = os.sysconf("SC_PAGE_SIZE")
    for pid in process.descendants(root):
        with suppress(OSError, ValueError, IndexError):
            name = Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
            _, resident, shared, *_ = Path(f"/proc/{pid}/statm").read_text().split()
            private = (int(resident) - int(shared)) * page
            yield _Process(pid, int(process.stat_fields(pid)[1]), name, private)


class MemoryWatch:
    """Keeps the processes below one within `budget` bytes and within what the machine has left."""

    def __init__(
        self, budget: int, say: Callable[[str], None], room: Callable[[], int | None] = available
    ) -> None:
        self._budget, self._say, self._room = budget, say, room
        self._reserve = min(max(budget // 10, 256 * MB), 2048 * MB)
        self._paused: set[int] = set()
        self._next_look = 0.0
        self._starved = 0
        self.peak = 0
        self.pauses = 0

    def tick(self, root: int) -> None:
        """Call often while `root` runs."""
        if time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + _LOOK_SECONDS
            self.look(root)

    def look(self, root: int) -> None:
        """Measure once, and pause or resume compilers. Raises MemoryShortError when that does not help."""
        family = list(_family(root))
        used = sum(member.resident for member in family)
        self.peak = max(self.peak, used)
        room = self._room()
        left = self._budget - used if room is None else min(room, self._budget - used)
        compilers = self._compilers(family)
        self._paused &= set(compilers)
        if left < self._reserve:
            self._pause(compilers[1:], left)
        elif left > 2 * self._reserve:
            self._resume([pid for pid in compilers if pid in self._paused][:1])
        self._resume(compilers[:1])
        self._starved = self._starved + 1 if left < self._reserve // 4 and len(compilers) > 1 else 0
        if self._starved >= _PATIENCE:
            raise MemoryShortError

    def _compilers(self, family: list[_Process]) -> list[int]:
        """The processes that do the work, largest first. Bazel's JVM is never one of them."""
        parents = {member.parent for member in family}
        leaves = [m for m in family if m.pid not in parents and m.name != "java"]
        large = [m for m in leaves if m.resident >= _SMALLEST_COMPILER or m.pid in self._paused]
        return [member.pid for member in sorted(large, key=lambda member: -member.resident)]

    def _pause(self, pids: list[int], left: int) -> None:
        for pid in set(pids) - self._paused:
            if not self.pauses:
                self._say(
                    f"Only {max(left, 0) // MB} MB of memory is left, so some compilers wait their turn."
                )
            self.pauses += 1
            self._paused.add(pid)
            _send(pid, signal.SIGSTOP)

    def _resume(self, pids: list[int]) -> None:
        for pid in self._paused.intersection(pids):
            self._paused.remove(pid)
            _send(pid, signal.SIGCONT)


def _send(pid: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
