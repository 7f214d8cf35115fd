"""From a plan to its artifact and lock file."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorsmith.build import install, lockfile, unverified
from tensorsmith.build.runner import Runner, StepResult, prefetching
from tensorsmith.engines.bazel.folders import can_move
from tensorsmith.host.model import Host
from tensorsmith.plan import placeholders
from tensorsmith.plan.model import REHEARSE, Plan, make_plan
from tensorsmith.resolve.resolver import resolve
from tensorsmith.sources import facts
from tensorsmith.standalone.errors import (
    Finding,
    StepError,
    TensorsmithError,
    UnreachableError,
    UnverifiedError,
    UsageError,
    did_you_mean,
)
from tensorsmith.standalone.files import GIB, copy_file, locked, nearest_existing, remove
from tensorsmith.standalone.session import Records, Reporter
from tensorsmith.store import packages
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context

_BEFORE_COMPILE_SHARE = 0.25  # of the estimate, for a run that stops before the compile
_ARTIFACT_SHARE = 0.03  # of the estimate: the official CUDA wheels are 0.6 GiB, and their build needs 25


@dataclass(frozen=True)
class BuildResult:
    """What a build made. After `until`, `lock` is None and the artifact, if any, is unchecked and in `work`."""

    plan: Plan  # as it stood once the source was read
    work: Path
    steps: tuple[StepResult, ...] = ()
    wheel: Path | None = None
    lock: Path | None = None
    checks: dict[str, Any] | None = None
    installed_into: str | None = None
    archive: Path | None = None  # of a library, in place of `wheel`
    prefix: Path | None = None  # where the archive was also unpacked
    mends: tuple[dict[str, Any], ...] = ()

    @property
    def artifact(self) -> Path | None:
        """The wheel or the archive."""
        return self.wheel or self.archive

    def to_json(self) -> dict[str, Any]:
        """The form that `build --json` prints."""
        steps = [
            {
                "name": step.name,
                "skipped": step.skipped,
                "seconds": round(step.seconds, 1),
                "log": str(step.log),
            }
            for step in self.steps
        ]
        return {
            "wheel": self.wheel and str(self.wheel),
            "archive": self.archive and str(self.archive),
            "prefix": self.prefix and str(self.prefix),
            "lock": self.lock and str(self.lock),
            "verified": self.lock is not None,
            "work": str(self.work),
            "installed_into": self.installed_into,
            "steps": steps,
            "checks": self.checks or {},
            "mends": list(self.mends),
            "plan": self.plan.to_json(),
        }


def context_for(plan: Plan, cache: Cache, reporter: Reporter) -> Context:
    """The context in which a plan's steps run."""
    choices, request = plan.choices, plan.choices.request
    ctx = Context(
        cache,
        reporter=reporter,
        offline=request.offline,
        sources=request.sources,
        mirror=request.mirror,
        locked=plan.locked,
    )
    ctx.secrets = tuple(header.partition("=")[2] for header in request.remote_headers)
    ctx.bind(placeholders.CACHE, cache.root)
    ctx.bind(placeholders.WORK, cache.entry("builds", plan.folder_name))
    ctx.bind(placeholders.JOBS, str(choices.jobs))
    ctx.bind(placeholders.MEMORY_MB, str(choices.memory >> 20))
    ctx.bind(placeholders.HOST_PATH, os.environ.get("PATH", os.defpath))
    return ctx


def run(
    plan: Plan,
    ctx: Context,
    out: Path,
    *,
    until: str | None = None,
    install_it: bool = False,
    prefix: Path | None = None,
) -> BuildResult:
    """Run a plan's steps up to `until`, and deliver the artifact if they all ran."""
    whole = until in (None, plan.steps[-1].name)
    check_until(plan, until)
    if whole:
        check_out(out)
        check_room(plan, out)
    if prefix:
        install.check_takes_prefix(plan.choices)
        check_out(prefix, "--prefix")
    python = install.environment_for(plan.choices) if install_it and whole else None
    if until == "resolve":
        return BuildResult(plan, ctx.path(placeholders.WORK))
    name = plan.folder_name
    work = ctx.cache.folder("builds", name)
    with locked(ctx.cache.lock_path("builds", name, "run"), _say_waiting(ctx, work)):
        check_disk(plan, work, until)
        runner = Runner(work, ctx, plan.choices.product)
        plan = _with_tree(plan, runner, until)
        try:
            _run_steps(plan, runner, until)
        except StepError as failure:
            if whole and runner.has_bound(placeholders.ARTIFACT.name):
                raise _deliver_unverified(plan, runner, out, failure) from failure.__cause__
            raise
        steps, records = tuple(runner.results.values()), runner.records
        made = ctx.path(placeholders.ARTIFACT) if placeholders.ARTIFACT.name in ctx.bindings else None
        lock = None
        if whole and made:
            made = _deliver(made, out / made.name)
            lock = lockfile.write(plan, records, made, _other_target(plan))
            remove(unverified.note_of(made))
    if python and made:
        install.install(ctx, made, python, plan.runtime_packages, _fetched_wheels(ctx, records))
    unpacked = install.unpack(made, prefix) if prefix and made and lock else None
    wheel, archive = (made, None) if plan.artifact_key == "wheel" else (None, made)
    mends = tuple(records.get("mends", {}).values())
    return BuildResult(
        plan, work, steps, wheel, lock, records.get("checks"), python, archive, unpacked, mends
    )


def _deliver(made: Path, destination: Path) -> Path:
    try:
        copy_file(made, destination)
    except OSError as error:
        message = f"Cannot write {destination}: {error.strerror}. What was built is at {made}."
        raise TensorsmithError(
            message, "Run the command again with another --out; it compiles nothing."
        ) from None
    return destination


def _deliver_unverified(plan: Plan, runner: Runner, out: Path, failure: StepError) -> UnverifiedError:
    made = runner.ctx.path(placeholders.ARTIFACT)
    kept = unverified.place_for(made.name, out)
    recheck = unverified.recheck_command(failure, kept, plan.choices)
    unverified.write_note(failure, kept, recheck)  # first, so that the file is never there unmarked
    _deliver(made, kept)
    findings = [finding.to_json() for finding in unverified.findings_of(failure)]
    records = runner.records
    records.setdefault("checks", {})["failed"] = {
        "step": failure.step,
        "findings": findings,
        "recheck": recheck,
    }
    lock = lockfile.write(plan, records, kept, _other_target(plan), verified=False)
    return UnverifiedError(failure, plan.artifact_key, kept, lock, recheck)


def _fetched_wheels(ctx: Context, records: Records) -> list[Path]:
    """The wheels in the cache that this build was made and checked with."""
    listed = (packages.parse(rows, request) for request, rows in records.get("packages", {}).items())
    files = (packages.location(ctx, package) for group in listed for package in group)
    return [file for file in files if file.suffix == ".whl" and file.is_file()]


def gather(plan: Plan, ctx: Context) -> Plan:
    """Bring all that a plan needs into the cache, compiling nothing."""
    runner = Runner(ctx.cache.folder("builds", plan.folder_name), ctx, plan.choices.product)
    plan = _with_source(plan, runner)
    # Bazel can tell what it needs only in a configured tree.
    preparing = ("source", "provision", *(["configure"] if plan.choices.bazel else []))
    for step in plan.steps:
        if step.name in preparing:
            runner.run(step)
    runner.run_unjournalled(
        prefetching(step for step in plan.steps if step.name not in (*preparing, "canary"))
    )
    return plan


def _with_source_offline(first: Plan, runner: Runner) -> Plan:
    """Name in one error all that the source, the tools and the final checks lack, before anything compiles."""
    failures: list[UnreachableError] = []
    plan = first
    with _noting_absences(failures):
        plan = _with_source(first, runner)
    with _noting_absences(failures):
        runner.run(next(step for step in plan.steps if step.name == "provision"))
        runner.run_unjournalled(prefetching(step for step in plan.steps if step.name == "verify"))
    if failures:
        fix = "Run `tensorsmith cache bundle` with the same choices where there is a network, and `cache import` here."
        raise UnreachableError("\n".join(failure.message for failure in failures), fix)
    return plan


@contextmanager
def _noting_absences(failures: list[UnreachableError]) -> Iterator[None]:
    try:
        yield
    except StepError as failure:
        if not isinstance(failure.__cause__, UnreachableError):
            raise
        failures.append(failure.__cause__)


def _with_tree(first: Plan, runner: Runner, until: str | None) -> Plan:
    check_first = runner.ctx.offline and until != "source"
    plan = (_with_source_offline if check_first else _with_source)(first, runner)
    for warning in plan.choices.warnings:
        if warning not in first.choices.warnings:
            runner.ctx.notice(f"warning: {warning}")
    return plan


def _run_steps(plan: Plan, runner: Runner, until: str | None) -> None:
    for step, following in zip(plan.steps, plan.steps[1:] + plan.steps[-1:], strict=True):
        pending = step.name == REHEARSE and until != REHEARSE and not runner.is_finished(step)
        # It saves nothing once the compile is done, and must not bar a build that stops before verify.
        if pending and (runner.is_finished(following) or until not in (None, plan.steps[-1].name)):
            continue
        runner.run(step)
        if step.name == until:
            break


def _with_source(plan: Plan, runner: Runner) -> Plan:
    """Get the source, and plan again with what it says.

    The second plan's source step may differ, say by a fix for the tree's true version. So the tree of an
    earlier run is asked first, or every run would make it twice.
    """
    source = plan.steps[0]
    if (tree := runner.earlier_bindings(source.name).get(placeholders.SOURCE.name)) and os.path.isdir(tree):
        try:
            earlier = replanned(plan, Path(tree))
        except TensorsmithError:
            pass  # that tree is damaged or out of date; the fresh one decides
        else:
            if runner.is_finished(earlier.steps[0]):
                runner.run(earlier.steps[0])
                return earlier
    runner.run(source)
    tree = runner.ctx.bindings.get(placeholders.SOURCE.name)
    return replanned(plan, Path(tree)) if tree else plan


def replanned(plan: Plan, tree: Path) -> Plan:
    """The plan for the same request, corrected by what a tree says about itself."""
    choices = plan.choices
    return make_plan(resolve(choices.request, choices.build_host, _other_target(plan), facts.read(tree)))


def _other_target(plan: Plan) -> Host | None:
    """The target, unless the resolver derives it from the build host or a board."""
    choices = plan.choices
    return None if choices.request.board or choices.target == choices.build_host else choices.target


def _say_waiting(ctx: Context, work: Path) -> Callable[[], None]:
    return lambda: ctx.notice(f"Waiting for another build that is using {work}")


def check_until(plan: Plan, until: str | None) -> None:
    """Refuse a step that the plan does not have."""
    names = ["resolve", *(step.name for step in plan.steps)]
    if until is not None and until not in names:
        raise UsageError(f"--until: this plan has no step '{until}'.", did_you_mean(until, names))


def check_out(out: Path, flag: str = "--out") -> None:
    """Refuse an output folder that cannot be written."""
    existing = nearest_existing(out)
    if not existing.is_dir():
        raise UsageError(f"{flag}: {existing} is not a folder.", "Name a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise UsageError(f"{flag}: cannot write to {existing}.", "Name a folder that you can write to.")


def check_room(plan: Plan, out: Path) -> None:
    """Refuse an output folder with too little room for the result."""
    needed = plan.choices.estimate.disk_gib[0] * _ARTIFACT_SHARE
    free = shutil.disk_usage(nearest_existing(out)).free / GIB
    if free < needed:
        message = f"--out: the result may take {needed:.2f} GiB, and the disk of {out} has {free:.2f} GiB."
        fix = "Free some space there, or give another --out."
        raise TensorsmithError(message, fix, [Finding("disk-full", "error", message, fix)])


def check_disk(plan: Plan, work: Path, until: str | None) -> None:
    """Refuse to start with less room than the low estimate. What an earlier run left counts as room."""
    names = [step.name for step in plan.steps]
    stops_early = until in names and "compile" in names[names.index(until) + 1 :]
    low, high = (int(gib * GIB) for gib in plan.choices.estimate.disk_gib)
    compiles_elsewhere = plan.choices.bazel and can_move(work, high)
    needed = low * (_BEFORE_COMPILE_SHARE if stops_early or compiles_elsewhere else 1)
    known = plan.choices.build_host.disk_free_gib  # heeds quotas
    free = min(shutil.disk_usage(work).free, float("inf") if known is None else known * GIB)
    if free < needed and free + _size(work) < needed:
        message = (
            f"This build needs {needed / GIB:.1f} GiB or more; the cache's disk has {free / GIB:.1f} GiB."
        )
        fix = "Free some space (`tensorsmith cache clean`), or set TENSORSMITH_CACHE to a larger disk."
        raise TensorsmithError(
            "There is too little free disk space.", "", [Finding("disk-full", "error", message, fix)]
        )


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total
