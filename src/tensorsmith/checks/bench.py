"""Compares the inference speed of wheels: an environment each, and runs that take turns."""

import os
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tensorsmith.checks import child, contents, environments, outcome, wheel_file
from tensorsmith.checks.wheel_file import FULL, Wheel
from tensorsmith.host.model import Host
from tensorsmith.standalone import process
from tensorsmith.standalone.errors import Finding, TensorsmithError, UsageError, did_you_mean
from tensorsmith.store import pypi
from tensorsmith.system.context import Context
from tensorsmith.toolchain import python as pythons

LITE_MODELS = tuple(
    f"{shape}-{precision}"
    for shape in ("mobilenet_v1", "mobilenet_v2", "resnet", "transformer")
    for precision in ("float32", "int8", "dynamic")
)
FULL_MODELS = ("matmul", "mobilenet_v1", "resnet", "transformer")
Clock = Literal["wall", "cpu"]


@dataclass(frozen=True)
class Settings:
    """What to measure. `models` holds built-in names and paths; empty means every built-in one."""

    models: Sequence[str | Path] = ()
    threads: Sequence[int] = ()  # empty: one, and all
    rounds: int = 7
    seconds: float = 0.15  # of each turn
    clock: Clock = "wall"  # "cpu" sums all threads, and suffers less from other work on the machine
    python: str | None = None


@dataclass(frozen=True)
class Timing:
    """One wheel on one model. `ratio` and `difference` compare it with the first wheel."""

    median_ms: float
    quartiles_ms: tuple[float, float]
    runs: int
    ratio: float  # its time over the first wheel's: above 1, the first is faster
    difference: float | None  # the largest in any output; None where outputs cannot be compared
    delegated: float | None = None  # the share of a Lite model's nodes that XNNPACK took


@dataclass(frozen=True)
class Row:
    """One model at one thread count, with a timing for each wheel."""

    model: str
    threads: int
    largest_output: float | None
    timings: tuple[Timing, ...]


@dataclass(frozen=True)
class Comparison:
    """The wheels, in the order given, and the measurements."""

    wheels: tuple[Wheel, ...]
    rows: tuple[Row, ...]


class BenchError(TensorsmithError):
    """A wheel could not run a model. `finished` has the models that were timed before it."""

    finished = Comparison((), ())


def compare(
    ctx: Context, host: Host, wheel: Path, against: Sequence[str | Path], settings: Settings
) -> Comparison:
    """Measure `wheel` beside others, each a path or a requirement such as `tflite-runtime==2.14.0`."""
    wheels, results = measure(ctx, host, wheel, against, settings, task="conduct")
    return Comparison(wheels, tuple(row_of(result, settings.clock) for result in results))


def measure(
    ctx: Context, host: Host, wheel: Path, against: Sequence[str | Path], settings: Settings, *, task: str
) -> tuple[tuple[Wheel, ...], list[dict[str, Any]]]:
    """Install the wheels and run a task of `verification.timing`. Returns the wheels and its results."""
    first = wheel_file.read_runtime(wheel)
    python = environments.python_for(ctx, host, first, settings.python)
    wheels = (first, *(_rival(ctx, each, python.path) for each in against))
    workloads = _workloads(settings.models, all(each.package == FULL for each in wheels))
    with environments.scratch(ctx, "bench", first.path) as folder:
        subjects = [
            _install(ctx, host, each, python, folder / str(number)) for number, each in enumerate(wheels)
        ]
        generate = [each for each in workloads if isinstance(each, str) and each in LITE_MODELS]
        places = [folder / f"{each}.tflite" if each in generate else each for each in workloads]
        spec = {
            "task": task,
            "subjects": subjects,
            "folder": str(folder),
            "generate": generate,
            "workloads": [(Path(each).name, str(at)) for each, at in zip(workloads, places, strict=True)],
            "threads": list(dict.fromkeys(settings.threads or (1, host.cores or os.cpu_count() or 1))),
            "rounds": settings.rounds,
            "seconds": settings.seconds,
        }
        session = child.run(ctx, child.Python(subjects[0]["python"]), spec, on_event=lambda e: _tell(ctx, e))
    if not session.finished:
        error = _stopped(session, wheels)
        if task == "conduct":
            error.finished = Comparison(
                wheels, tuple(row_of(each, settings.clock) for each in session.results)
            )
        raise error
    return wheels, session.results


def _rival(ctx: Context, named: str | Path, python: Path) -> Wheel:
    text = str(named)
    if isinstance(named, Path) or ("://" not in text and (text.endswith(".whl") or "/" in text)):
        return wheel_file.read_runtime(Path(os.path.expanduser(named)))
    found = pypi.wheels(ctx, [text], python, deps=False)
    if not found:
        raise UsageError(f"{text} names no wheel for this Python.", "Leave out the environment marker.")
    return wheel_file.read_runtime(found[0])


def _workloads(models: Sequence[str | Path], full: bool) -> list[str | Path]:
    known = (*FULL_MODELS, *LITE_MODELS) if full else LITE_MODELS
    for model in models:
        if isinstance(model, str) and model not in known:
            raise UsageError(
                f"There is no built-in model '{model}' for these wheels.", did_you_mean(model, known)
            )
        if isinstance(model, Path) and model.is_dir() and not full:
            raise UsageError(f"A Lite runtime cannot run the SavedModel {model}.", "Give a .tflite file.")
    given = [model.absolute() if isinstance(model, Path) else model for model in models]
    return given or list(FULL_MODELS if full else LITE_MODELS)


def _install(ctx: Context, host: Host, wheel: Wheel, python: pypi.Interpreter, at: Path) -> dict[str, str]:
    """Install a wheel with the NumPy that it can use, under the first wheel's Python if it takes that."""
    shared = str(python.path) if wheel.fits_python(python.version) else None
    base = environments.python_for(ctx, host, wheel, shared).path
    pins = wheel.limits()
    if wheel.package != FULL:
        pins.append("numpy<2" if contents.read(wheel).numpy == 1 else "numpy")
    made = pythons.environment(ctx, base, [environments.requirement(wheel, host), *pins], at=at)
    return {"python": str(made.python), "package": wheel.package or ""}


def _tell(ctx: Context, event: dict[str, Any]) -> None:
    if event["event"] == "start":
        ctx.activity(
            f"Time {event['check']} on {event['threads']} thread{'s' if event['threads'] > 1 else ''}"
        )


def _stopped(session: child.Report, wheels: Sequence[Wheel]) -> BenchError:
    wheel = wheels[session.facts.get("stopped", 0)]
    code = session.facts.get("returncode", session.returncode)
    last = next((line for line in reversed(session.output) if line.strip()), "")
    reason = last[:400] if code > 0 else f"Python {process.describe_exit(code)}."
    message = f"{wheel.path.name} could not run {session.running or 'the benchmark'}: {reason}"
    fix = "Choose models with --model, or run `tensorsmith verify` on that wheel."
    findings = list(outcome.explained("\n".join(session.output)))
    return BenchError(message, fix, findings or [Finding("check-failed", "error", message, fix)])


def row_of(result: dict[str, Any], clock: Clock) -> Row:
    """Sum up the samples of one model."""
    samples = [[1000 * seconds for seconds in each[clock]] for each in result["times"]]
    timings = []
    shares = result.get("delegated", [None] * len(samples))
    for times, difference, share in zip(samples, result["differences"], shares, strict=True):
        low, median, high = statistics.quantiles(times, method="inclusive")
        ratio = median / max(statistics.median(samples[0]), 1e-6)
        timings.append(Timing(median, (low, high), len(times), ratio, difference, share))
    return Row(result["check"], result["threads"], result["largest"], tuple(timings))
