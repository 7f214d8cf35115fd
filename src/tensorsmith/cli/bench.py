"""`tensorsmith bench`: a wheel's inference speed beside another's."""

import argparse
import os
import statistics
from dataclasses import asdict
from pathlib import Path

from tensorsmith.checks import bench, profile
from tensorsmith.checks.bench import Comparison, Row
from tensorsmith.checks.verify import model_path
from tensorsmith.cli.choices import run_settings
from tensorsmith.cli.output import Notes, Output, report
from tensorsmith.cli.profile import show_profiles
from tensorsmith.host.probe import probe
from tensorsmith.standalone.errors import UsageError, did_you_mean
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context

_BAR = 24  # characters, for the slowest wheel
_BUILT_IN = (*bench.LITE_MODELS, *bench.FULL_MODELS)
_LARGE_DIFFERENCE = 0.25  # of the largest output; rounding in a deep int8 model stays well below


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 1024):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 to 1024")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("wheel", metavar="WHEEL", type=Path, help="a wheel of TensorFlow or of a Lite runtime")
    add(
        "--against",
        metavar="WHEEL|REQUIREMENT",
        action="append",
        default=[],
        help="what to compare it with; repeatable",
    )
    add("--profile", action="store_true", help="time each operator of a Lite model, in place of a comparison")
    add(
        "--model",
        metavar="FILE|NAME",
        action="append",
        default=[],
        help="a .tflite file, a SavedModel or a built-in model; repeatable",
    )
    add(
        "--threads",
        metavar="N",
        type=_count,
        action="append",
        default=[],
        help="default: one, and all; repeatable",
    )
    add(
        "--rounds",
        metavar="N",
        type=_count,
        default=bench.Settings.rounds,
        help="turns for each wheel (default: %(default)s)",
    )
    add("--clock", choices=("wall", "cpu"), default="wall", help="cpu suffers less on a busy machine")
    add("--python", metavar="VERSION|PATH", help="the Python to install the wheels for")
    add("--offline", action="store_true", help="use only packages that are in the cache")


def run(args: argparse.Namespace, out: Output) -> int:
    """Measure, and print the table."""
    if args.profile == bool(args.against):
        raise UsageError(
            "bench needs either --against or --profile.",
            "--against compares wheels; --profile times the operators in one.",
        )
    models = [_model(each) for each in args.model]
    settings = bench.Settings(models, args.threads, args.rounds, clock=args.clock, python=args.python)
    host = probe()
    ctx = Context(Cache(), reporter=Notes(out), **run_settings(args, "offline"))
    if args.profile:
        profiles = profile.measure(ctx, host, args.wheel, settings)
        if out.json:
            out.document({"cpu": host.cpu, "profiles": [asdict(each) for each in profiles]})
        else:
            show_profiles(profiles, out)
        return 0
    failure = None
    try:
        result = bench.compare(ctx, host, args.wheel, args.against, settings)
    except bench.BenchError as error:
        result, failure = error.finished, error
    wheels = [{"name": w.name, "version": w.version, "file": w.path.name} for w in result.wheels]
    rows = [asdict(row) for row in result.rows]
    document = {"cpu": host.cpu, "clock": args.clock, "wheels": wheels, "rows": rows}
    if rows and not out.json:
        show(result, out)
    if failure:
        report(failure, out, beside=document)
    elif out.json:
        out.document(document)
    return 1 if failure else 0


def _model(text: str) -> str | Path:
    if text in _BUILT_IN and not os.path.isfile(text):
        return text
    if not os.path.exists(text) and not {"/", "."} & set(text):
        raise UsageError(f"'{text}' is neither a file nor a built-in model.", did_you_mean(text, _BUILT_IN))
    return model_path(text, saved_model=True)


def show(result: Comparison, out: Output) -> None:
    """Print a bar for each wheel and model, and each rival's mean ratio."""
    letters = [chr(ord("A") + number) for number in range(len(result.wheels))]
    for letter, wheel in zip(letters, result.wheels, strict=True):
        out.line(f"{letter}: {wheel.path.name}", "bold")
    block = "█" if (out.stream.encoding or "").lower().startswith("utf") else "#"
    table = [["Model", "Threads", "", "Median ms", "Spread", "", "A's speed", "Largest difference"]]
    for row in result.rows:
        table += _lines(row, letters, block)
    out.line()
    out.table(table, indent="")
    out.line()
    for number, letter in list(enumerate(letters))[1:]:
        mean = statistics.geometric_mean(max(row.timings[number].ratio, 1e-6) for row in result.rows)
        out.line(f"A is {mean:.2f} times as fast as {letter} (geometric mean).")
    out.line("Spread is half the interquartile range.", "dim")


def _lines(row: Row, letters: list[str], block: str) -> list[list[str]]:
    slowest = max(max(timing.median_ms for timing in row.timings), 1e-6)
    lines = []
    for number, timing in enumerate(row.timings):
        low, high = timing.quartiles_ms
        spread = (high - low) / 2 / max(timing.median_ms, 1e-6)
        bar = block * max(1, round(_BAR * timing.median_ms / slowest))
        cells = [
            letters[number],
            f"{timing.median_ms:9.3g}" if timing.median_ms < 1 else f"{timing.median_ms:9.2f}",
            f"±{spread:.0%}",
            bar,
        ]
        if number:
            lines.append(["", "", *cells, f"{timing.ratio:.2f}x", _difference(timing.difference, row)])
        else:
            lines.append([row.model, str(row.threads), *cells, "", ""])
    return lines


def _difference(difference: float | None, row: Row) -> str:
    if difference is None or row.largest_output is None:
        return "outputs not comparable"
    warning = ": the results disagree" if difference > _LARGE_DIFFERENCE * row.largest_output else ""
    return f"{difference:.2g} in {row.largest_output:.3g}{warning}"
