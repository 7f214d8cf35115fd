"""Errors and findings that users are meant to read: each names a cause and a next step."""

from __future__ import annotations

import difflib
import errno
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Severity = Literal["error", "warning", "harmless"]
_RANK = {"error": 0, "warning": 1, "harmless": 2}


@dataclass(frozen=True)
class Line:
    """A line of a log, numbered from 1."""

    number: int
    text: str


@dataclass(frozen=True)
class Finding:
    """Something a check noticed. `cause` is a stable id such as `out-of-memory`."""

    cause: str
    severity: Severity
    message: str
    fix: str = ""
    lines: tuple[Line, ...] = ()
    certainty: str = ""  # of a finding in a log, how much the log proves: "cause", "symptom" or "unknown"

    def to_json(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        return {
            "cause": self.cause,
            "severity": self.severity,
            "message": self.message,
            "fix": self.fix,
            "lines": [{"number": line.number, "text": line.text} for line in self.lines],
            **({"certainty": self.certainty} if self.certainty else {}),
        }


def by_importance(findings: Iterable[Finding]) -> list[Finding]:
    """Errors, then warnings, then the harmless; the given order is kept within each."""
    return sorted(findings, key=lambda finding: _RANK[finding.severity])


def has_error(findings: Iterable[Finding]) -> bool:
    """Whether any finding is an error."""
    return any(finding.severity == "error" for finding in findings)


class TensorsmithError(Exception):
    """A step failed or a check found a fault."""

    exit_code = 1

    def __init__(self, message: str, fix: str = "", findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix
        self.findings = tuple(findings)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by attributes, since subclasses have constructors of their own."""
        return type(self).__new__, (type(self), *self.args), vars(self)


class UsageError(TensorsmithError):
    """Bad usage or input: a missing file, an unknown key, a bad value."""

    exit_code = 2


class NoPlanError(TensorsmithError):
    """The request cannot work on this machine."""

    exit_code = 3


class CommandError(TensorsmithError):
    """A program could not start, failed or ran out of time. `output` is the end of what it printed."""

    def __init__(self, message: str, fix: str, returncode: int, output: str = "") -> None:
        super().__init__(message, fix)
        self.returncode = returncode
        self.output = output


class UnreachableError(TensorsmithError):
    """No server gave the file, or the build is offline and the cache lacks it."""


class ChecksumError(TensorsmithError):
    """A file arrived whole, but is not the one that was pinned."""


class StepError(TensorsmithError):
    """A step of a build failed. `log` is the path of its log."""

    def __init__(self, step: str, log: str, cause: TensorsmithError, findings: Sequence[Finding]) -> None:
        super().__init__(f"The {step} step failed: {cause.message}", cause.fix, findings)
        self.exit_code = cause.exit_code
        self.step = step
        self.log = log


class UnverifiedError(StepError):
    """A check failed, and what was built is at `artifact` all the same. `recheck` is a command."""

    def __init__(self, failure: StepError, key: str, artifact: Path, lock: Path, recheck: str) -> None:
        TensorsmithError.__init__(self, failure.message, failure.fix, failure.findings)
        self.exit_code, self.step, self.log = failure.exit_code, failure.step, failure.log
        self.key = key  # "wheel" or "archive"
        self.artifact, self.lock, self.recheck = artifact, lock, recheck


_MOVE_CACHE = "or set TENSORSMITH_CACHE to another folder"
_OS_FIXES = {
    errno.ENOSPC: f"Free some space (`tensorsmith cache clean`), {_MOVE_CACHE}; then run the command again.",
    errno.EDQUOT: f"Get under your quota (`tensorsmith cache clean`), {_MOVE_CACHE}; then run it again.",
    errno.EROFS: f"Choose a place you can write to with --out, {_MOVE_CACHE}.",
    errno.EACCES: f"Check the permissions of that path, {_MOVE_CACHE} if it is in the cache.",
    errno.ENOENT: "If the cache was changed or removed meanwhile, run the same command again.",
    errno.ENOLCK: "This filesystem has no file locks. Set TENSORSMITH_CACHE to a folder on a local disk.",
}


def from_os_error(error: OSError) -> TensorsmithError:
    """Turn an error of the operating system into one for the user."""
    where = f": {error.filename}" if error.filename else ""
    fix = _OS_FIXES.get(error.errno or 0, "Check that path, then run the same command again.")
    return TensorsmithError(f"{error.strerror or error}{where}", fix)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or lists them all when none is near."""

    words = sorted(known)
    near = difflib.get_close_matches(word.lower(), words, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Choose from: {', '.join(words)}."
