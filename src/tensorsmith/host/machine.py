"""The interface through which all probing goes, so that a real machine can be recorded and replayed."""

import fnmatch
import json
import mmap
import os
import stat
import struct
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from tensorsmith.standalone import process
from tensorsmith.standalone.errors import CommandError

COMMAND_SECONDS = 8.0
_READ_LIMIT = 1 << 16


class Machine(ABC):
    """Questions about a machine. Each has a JSON answer, None where the thing is absent or unreadable."""

    @abstractmethod
    def ask(self, question: str, *arguments: str) -> Any:
        """Answer one of the questions below."""

    def env(self, name: str) -> str:
        """An environment variable, or the empty string."""
        return self.ask("env", name) or ""

    def system(self) -> dict[str, Any]:
        """`arch`, `kernel`, `glibc`, `bits` and `cores` (those this process may run on)."""
        return dict(self.ask("system") or {})

    def read(self, path: str) -> str:
        """The start of a text file, or the empty string."""
        return self.ask("read", path) or ""

    def grep(self, path: str, prefix: str) -> list[str]:
        """The lines of a file, however large, from each occurrence of `prefix` on; twenty at most."""
        return list(self.ask("grep", path, prefix) or ())

    def zip_member(self, path: str, member: str) -> str:
        """A small text file inside a zip archive."""
        return self.ask("zip_member", path, member) or ""

    def names(self, folder: str, pattern: str = "*") -> list[str]:
        """The sorted names in a folder that match a shell pattern."""
        return list(self.ask("names", folder, pattern) or ())

    def kind(self, path: str) -> str | None:
        """`folder`, `program` or `file`, following links."""
        answer: str | None = self.ask("kind", path)
        return answer

    def real(self, path: str) -> str:
        """The path with its links resolved."""
        return self.ask("real", path) or path

    def free_bytes(self, path: str) -> int | None:
        """What an ordinary user may still write on the filesystem of `path`."""
        answer: int | None = self.ask("free_bytes", path)
        return answer

    def run(self, *argv: str) -> tuple[int, str]:
        """A command's exit status and output; 124 if it hung, 127 if it could not start."""
        code, output = self.ask("run", *argv) or (process.NOT_STARTED, "")
        return code, output

    def glob(self, pattern: str) -> list[str]:
        """The existing paths that match an absolute shell pattern."""
        found = [""]
        for part in pattern.strip("/").split("/"):
            if "*" in part or "[" in part:
                found = [f"{folder}/{name}" for folder in found for name in self.names(folder or "/", part)]
            else:
                found = [f"{folder}/{part}" for folder in found]
        return [path for path in found if self.kind(path)]

    def search_path(self, variable: str = "PATH") -> list[str]:
        """The absolute folders in a PATH-like variable, less Windows drives, which are slow under WSL."""
        folders = (folder.rstrip("/") for folder in self.env(variable).split(":") if folder.startswith("/"))
        return [folder for folder in dict.fromkeys(folders) if not fnmatch.fnmatch(folder, "/mnt/[a-z]/*")]

    def which(self, name: str, *fallbacks: str) -> str | None:
        """The first program of that name on PATH, or else in the `fallbacks` folders."""
        paths = (f"{folder}/{name}" for folder in (*self.search_path(), *fallbacks))
        return next((path for path in paths if self.kind(path) == "program"), None)


class LiveMachine(Machine):
    """The machine we are running on. Probes search the same folders, so what is found there is remembered."""

    def __init__(self) -> None:
        listing = cache(os.listdir)
        self._answerers = _LIVE | {
            question: cache(_LIVE[question]) for question in ("kind", "real", "system")
        }
        self._answerers["names"] = lambda folder, pattern: sorted(fnmatch.filter(listing(folder), pattern))

    def ask(self, question: str, *arguments: str) -> Any:
        try:
            return self._answerers[question](*arguments)
        except (OSError, ValueError):
            return None


class Recorder(Machine):
    """Passes questions on, and keeps the answers that say something."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.answers: dict[str, Any] = {}

    def ask(self, question: str, *arguments: str) -> Any:
        answer = self._machine.ask(question, *arguments)
        if answer not in (None, [], ""):
            self.answers[json.dumps([question, *arguments])] = answer
        return answer


class Replay(Machine):
    """A machine made of a Recorder's answers."""

    def __init__(self, answers: dict[str, Any]) -> None:
        self._answers = answers

    def ask(self, question: str, *arguments: str) -> Any:
        return self._answers.get(json.dumps([question, *arguments]))


def _system() -> dict[str, Any]:
    uname = os.uname()
    glibc = None
    with suppress(OSError, ValueError):  # musl
        glibc = os.confstr("CS_GNU_LIBC_VERSION")
    return {
        "arch": uname.machine,
        "kernel": uname.release,
        "glibc": glibc.split()[-1] if glibc else None,
        "bits": struct.calcsize("P") * 8,
        "cores": len(os.sched_getaffinity(0)),
    }


def _read(path: str) -> str | None:
    if _kind(path) == "folder":
        return None
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
        # /proc/cpuinfo repeats itself for each core, so its start is enough. A mount table is read whole.
        limit = {"/proc/cpuinfo": 1 << 13, "/proc/self/mountinfo": 1 << 24}.get(path, _READ_LIMIT)
        return (stream.read(limit) or b"").decode(errors="replace")


def _grep(path: str, prefix: str) -> list[str]:
    found: list[str] = []
    with open(path, "rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = data.find(prefix.encode())
        while at >= 0 and len(found) < 20:
            found.append(data[at : at + 200].split(b"\n")[0].split(b"\0")[0].decode(errors="replace"))
            at = data.find(prefix.encode(), at + 1)
    return found


def _zip_member(path: str, member: str) -> str | None:

    try:
        with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
            return stream.read(_READ_LIMIT).decode(errors="replace")
    except (zipfile.BadZipFile, KeyError):
        return None


def _kind(path: str) -> str:
    if stat.S_ISDIR(os.stat(path).st_mode):
        return "folder"
    return "program" if os.access(path, os.X_OK) else "file"


def _real(path: str) -> str | None:
    resolved = os.path.realpath(path)
    return None if resolved == path else resolved


def _free_bytes(path: str) -> int:
    usage = os.statvfs(path)
    return usage.f_bavail * usage.f_frsize


def _run(*argv: str) -> list[Any]:
    try:
        env = {**os.environ, "LC_ALL": "C"}
        result = process.run(argv, cwd="/", env=env, timeout=COMMAND_SECONDS, check=False)
    except CommandError as error:
        return [error.returncode, error.output[:_READ_LIMIT]]
    return [result.returncode, result.output[:_READ_LIMIT]]


_LIVE: dict[str, Callable[..., Any]] = {
    "env": os.environ.get,
    "system": _system,
    "read": _read,
    "grep": _grep,
    "zip_member": _zip_member,
    "kind": _kind,
    "real": _real,
    "free_bytes": _free_bytes,
    "run": _run,
}
