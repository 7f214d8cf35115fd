"""Run steps in a work folder: skip what the journal says is finished, and log and journal the rest."""

import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from tensorsmith.build.journal import FinishedStep, Journal, fingerprint, key_of
from tensorsmith.diagnose import explain
from tensorsmith.engines.mending.mender import last_try
from tensorsmith.plan.actions import Action
from tensorsmith.plan.model import REHEARSE, Step
from tensorsmith.standalone.cache import MARKER
from tensorsmith.standalone.errors import CommandError, Finding, StepError, TensorsmithError, from_os_error
from tensorsmith.standalone.session import Records
from tensorsmith.system.context import Context


@dataclass(frozen=True)
class StepResult:
    """How a step went. `skipped` means that an earlier run had finished it."""

    name: str
    skipped: bool
    seconds: float
    log: Path


class Runner:
    """Runs steps in the order given. The caller holds the work folder's lock."""

    def __init__(self, work: Path, ctx: Context, product: str | None) -> None:
        self.ctx = ctx
        self._product = product
        self.results: dict[str, StepResult] = {}
        self._journal = Journal(work / "journal")
        self._logs = work / "logs"
        self._marker = work / MARKER if (work / MARKER).exists() else None
        self._entries: dict[str, FinishedStep] = {}

    @property
    def records(self) -> Records:
        """What the steps so far recorded for the lock file."""
        merged: Records = {}
        for entry in self._entries.values():
            for section, values in entry.records.items():
                merged.setdefault(section, {}).update(values)
        return merged

    def earlier_bindings(self, step: str) -> dict[str, str]:
        """What a step bound when it last finished."""
        entry = self._journal.read(step)
        return entry.bindings if entry else {}

    def has_bound(self, name: str) -> bool:
        """Whether a finished step of this run bound a placeholder."""
        return any(name in entry.bindings for entry in self._entries.values())

    def is_finished(self, step: Step) -> bool:
        """Whether `run` would skip the step."""
        return self._finished(step, self._key(step)) is not None

    def run(self, step: Step) -> None:
        """Bring a step up to date, or raise StepError."""
        started = time.monotonic()
        key = self._key(step)
        entry = self._finished(step, key)
        skipped = entry is not None
        if skipped and step.name in self.results:
            return
        entry = entry or self._execute(step, key)
        self.ctx.bindings.update(entry.bindings)
        self._entries[step.name] = entry
        result = StepResult(step.name, skipped, time.monotonic() - started, self._log_path(step))
        self.results[step.name] = result
        self.ctx.reporter.step_finished(step.name, result.seconds, skipped=skipped)

    def run_unjournalled(self, step: Step) -> None:
        """Run a step that is no part of the result: it is logged, but always runs and no step needs it."""
        started = time.monotonic()
        self._execute(step, key="")
        self.ctx.reporter.step_finished(step.name, time.monotonic() - started, skipped=False)

    def _key(self, step: Step) -> str:
        earlier = takewhile(lambda name: name != step.name, self._entries)
        needed = [
            name for name in earlier if (name != REHEARSE if step.needs is None else name in step.needs)
        ]
        return key_of(step, [self._entries[name].token for name in needed], self.ctx)

    def _finished(self, step: Step, key: str) -> FinishedStep | None:
        entry = self._journal.read(step.name)
        return entry if entry and entry.key == key and entry.still_holds(self.ctx) else None

    def _execute(self, step: Step, key: str) -> FinishedStep:
        ctx = self.ctx
        self._journal.forget(step.name)
        if earlier := self._entries.pop(step.name, None):
            ctx.bindings = {
                name: value for name, value in ctx.bindings.items() if name not in earlier.bindings
            }
        before, used = dict(ctx.bindings), len(ctx.cache.used)
        ctx.records = {}
        ctx.reporter.step_started(step.name)
        try:
            with self._logging(step):
                for action in step.actions:
                    if action.minor:
                        ctx.log(f"# {action.describe()}")
                    else:
                        ctx.activity(action.describe())
                    action.run(ctx)
                outputs = _outputs(step, ctx)
        except BaseException as error:
            ctx.reporter.step_failed(step.name)
            if isinstance(error, TensorsmithError | OSError):
                raise self._failure(step, error) from error
            raise
        bound = {name: value for name, value in ctx.bindings.items() if before.get(name) != value}
        cache_entries = [list(pair) for pair in dict.fromkeys(ctx.cache.used[used:])]
        entry = FinishedStep(
            key, os.urandom(8).hex(), bound, json.loads(json.dumps(ctx.records)), outputs, cache_entries
        )
        self._journal.write(step.name, entry)
        return entry

    def _log_path(self, step: Step) -> Path:
        return self._logs / f"{step.name}.log"

    @contextmanager
    def _logging(self, step: Step) -> Iterator[None]:
        """Start a step's log, keeping the one before it as `<step>.previous.log`."""
        path = self._log_path(step)
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            path.replace(path.with_suffix(".previous.log"))
        with path.open("w", encoding="utf-8", errors="backslashreplace", buffering=1) as log:
            self.ctx.write_log = lambda line: print(line, file=log)
            try:
                yield
            finally:
                self.ctx.write_log = None

    def _failure(self, step: Step, error: TensorsmithError | OSError) -> StepError:
        """Describe a failure. An action that knows its cause says so; for a program's, the log is searched."""
        cause = from_os_error(error) if isinstance(error, OSError) else error
        log = self._log_path(step)
        if self._marker and not self._marker.exists():  # then that is the real cause
            message = f"The work folder {self._marker.parent} was removed while the build ran."
            fix = "Run the command again, with TENSORSMITH_CACHE set to a folder that nothing cleans out."
            return StepError(step.name, str(log), TensorsmithError(message, fix), ())
        findings: tuple[Finding, ...] = cause.findings
        with suppress(OSError, TensorsmithError):
            with log.open("a", encoding="utf-8", errors="backslashreplace") as stream:
                print(self.ctx.mask(f"tensorsmith: {cause.message}"), file=stream)
            if not findings:
                found = explain(last_try(log), self._product)
                vague = () if isinstance(cause, CommandError) else ("unknown",)
                findings = tuple(finding for finding in found if finding.cause not in vague)
        cause.message, cause.fix = self.ctx.mask(cause.message), self.ctx.mask(cause.fix)
        return StepError(step.name, str(log), cause, findings)


def _outputs(step: Step, ctx: Context) -> dict[str, str]:
    outputs = {ctx.text(output): fingerprint(ctx.path(output)) for output in step.outputs}
    for path, found in outputs.items():
        if found == "absent":
            raise TensorsmithError(f"It did not produce {path}.", "See the log for what it did instead.")
    return outputs


@dataclass(frozen=True)
class _Prefetch(Action):
    minor = True
    action: Action

    def describe(self) -> str:
        return f"Fetch for: {self.action.describe()}"

    def run(self, ctx: Context) -> None:
        self.action.prefetch(ctx)

    def shell(self) -> list[str]:
        return []  # a script fetches as it goes


def prefetching(steps: Iterable[Step]) -> Step:
    """The step that prefetches for these."""
    return Step("fetch", tuple(_Prefetch(action) for step in steps for action in step.actions))
