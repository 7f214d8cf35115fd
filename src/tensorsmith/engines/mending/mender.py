"""The mends of one compile: which file has which, kept between runs and recorded for the lock file."""

import io
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from tensorsmith.catalog import mends as catalog
from tensorsmith.engines.mending.cures import MEMORY, Change, next_changes
from tensorsmith.engines.mending.failures import FailedCompile
from tensorsmith.standalone.errors import CommandError
from tensorsmith.standalone.files import digest, sha256_file, write_file
from tensorsmith.system.context import Context

SECTION = "mends"  # of the records and the lock file
_RETRY = "# Compiling the failed files again"
_PLACE = re.compile(r"^([^:\n]+):\d+:(?:\d+:)? (?:fatal |internal compiler )?error", re.MULTILINE)
_NAMED_IN_NOTICE = 3


def inputs(ctx: Context) -> list[str]:
    """What, beside the plan, decides how a compile is mended. A finished one is redone when this changes."""
    return [*([] if ctx.mend else ["no-mend"]), *ctx.locked.get(SECTION, {})]


def last_try(log: Path) -> BinaryIO:
    """A step's log with the tries before the last one blanked, since their errors were mended or recur."""
    earlier, _, last = log.read_bytes().rpartition(_RETRY.encode())
    return io.BytesIO(b"\n" * earlier.count(b"\n") + last)


class Mender:
    """Decides, after each failed run of a build tool, whether and how to run it again.

    `state` is a file that keeps the mends for the next run, for as long as `identity` (the compiler and its
    options) and the files that had the errors stay the same. `locate` finds a file that a compiler names.
    """

    def __init__(
        self,
        ctx: Context,
        state: Path,
        identity: str,
        locate: Callable[[str], Path],
        keep: Sequence[str] = (),
    ) -> None:
        self._ctx, self._state, self._identity, self._locate, self._keep = ctx, state, identity, locate, keep
        self._retries = 0
        self._fewer_jobs = False
        self._evidence: dict[str, dict[str, str]] = {}  # by mended file: the hash of each file with an error
        self.changes: dict[str, list[Change]] = {}  # by file, in the order of the command line
        if locked := ctx.locked.get(SECTION):
            for mend in locked.values():
                for file in mend["files"]:
                    self.changes.setdefault(file, []).append(_change(mend))
        elif ctx.mend:
            self._load()
        self._announce(self.changes, "As before, compiling")

    def flags(self, file: str) -> list[str]:
        """What to add to a file's command line."""
        return [flag for change in self.changes[file] for flag in change.flags]

    def removed(self, file: str) -> list[str]:
        """What to take out of it."""
        return [flag for change in self.changes[file] for flag in change.removed]

    def is_large(self, file: str) -> bool:
        """Whether its compiler ran out of memory."""
        return any(change.cause == MEMORY for change in self.changes[file])

    def mend(self, failures: Mapping[str, FailedCompile], *, fewer_jobs: bool = False) -> bool:
        """Choose cures for the failed files. Return whether another run is worth it.

        With `fewer_jobs` the caller is about to run fewer compilers, so memory needs no stronger cure yet.
        """
        limits = catalog.table().limits
        if not self._ctx.mend or self._retries >= limits["retries"]:
            return False
        new: dict[str, list[Change]] = {}
        for file, failure in failures.items():
            tried = self.changes.get(file, [])
            changes = next_changes(failure, tried, self._keep)
            changes = [each for each in changes if not (fewer_jobs and each.cause == MEMORY and each.flags)]
            if changes and len(tried) < limits["cures_per_file"]:
                new[file], self.changes[file] = changes, tried + changes
                for name in (failure.source, *_PLACE.findall(failure.output)):
                    self._evidence.setdefault(file, {})[name] = self._hash(name)
        self._fewer_jobs |= fewer_jobs
        self._save()
        self._announce(new, "Compiling again")
        if new or fewer_jobs:
            self._retries += 1
            self._ctx.log(_RETRY)
        return bool(new) or fewer_jobs

    def record(self) -> None:
        """Note the mends of a compile that succeeded."""
        made = _by_change(self.changes)
        if self._fewer_jobs and not any(map(self.is_large, self.changes)):  # no one file was to blame
            made.append((Change(MEMORY), []))
        for change, files in made:
            mend = {"cause": change.cause, "files": files, **_fields(change)}
            self._ctx.record(SECTION, digest(mend), mend)

    def failure(self, failures: Mapping[str, FailedCompile], returncode: int, output: str) -> CommandError:
        """The error that lists every file that still fails."""
        count = "1 file does" if len(failures) == 1 else f"{len(failures)} files do"
        lines = [f"{count} not compile. Everything else that could be compiled is kept."]
        for file, failure in sorted(failures.items()):
            tried = ", ".join(change.describe() for change in self.changes.get(file, ()))
            cause = next(iter(failure.causes), "unknown")
            lines.append(f"  {file}: {cause}" + (f" (tried {tried})" if tried else ""))
        fix = "Correct that, and run the same command to continue."
        if not self._ctx.mend and any(next_changes(each, (), self._keep) for each in failures.values()):
            fix = "Leave out --no-mend to have the known cures tried."
        return CommandError("\n".join(lines), fix, returncode, self._ctx.mask(output))

    def _announce(self, changes: Mapping[str, list[Change]], verb: str) -> None:
        for change, files in _by_change(changes):
            more = len(files) - _NAMED_IN_NOTICE
            named = ", ".join(files[:_NAMED_IN_NOTICE]) + (f" and {more} more" if more > 0 else "")
            self._ctx.notice(
                f"mend ({change.cause}): {verb} {named} {change.describe()}. {change.effect}".strip()
            )

    def _hash(self, name: str) -> str:
        path = self._locate(name)
        return sha256_file(path) if path.is_file() else "absent"

    def _load(self) -> None:
        with suppress(OSError, ValueError, KeyError):  # without it, the mends are found again
            for file, entry in json.loads(self._state.read_bytes())[self._identity].items():
                if all(self._hash(name) == known for name, known in entry["evidence"].items()):
                    self.changes[file] = [_change(each) for each in entry["changes"]]
                    self._evidence[file] = entry["evidence"]

    def _save(self) -> None:
        files = {
            file: {
                "evidence": evidence,
                "changes": [{"cause": each.cause, **_fields(each)} for each in self.changes[file]],
            }
            for file, evidence in self._evidence.items()
        }
        write_file(self._state, json.dumps({self._identity: files}, indent=1))


def _by_change(changes: Mapping[str, list[Change]]) -> list[tuple[Change, list[str]]]:
    """Each change with its files, in an order that keeps every file's own."""
    files: dict[tuple[int, Change], list[str]] = {}
    for file in sorted(changes):
        for place, change in enumerate(changes[file]):
            files.setdefault((place, change), []).append(file)
    return [(change, files[place, change]) for place, change in sorted(files, key=lambda key: key[0])]


def _fields(change: Change) -> dict[str, Any]:
    fields = {"flags": list(change.flags), "removed": list(change.removed), "effect": change.effect}
    return {**fields, **({"options": list(change.options)} if change.options else {})}


def _change(mend: Mapping[str, Any]) -> Change:
    flags, removed, options = (tuple(mend.get(key, ())) for key in ("flags", "removed", "options"))
    return Change(mend["cause"], flags, removed, mend.get("effect", ""), options)
