"""A plan for people: its choices, cost, proof and warnings."""

import re
import shutil
from collections.abc import Callable

from tensorsmith.cli.output import Output
from tensorsmith.plan.choices import Choices, SummaryRow, summary_rows
from tensorsmith.plan.model import Plan
from tensorsmith.resolve.scoring import sentence
from tensorsmith.system.template import readable

SCREEN_COLUMNS, SCREEN_LINES = 100, 30
_ORIGINS = {
    "host": "Installed.",
    "conda": "From conda-forge.",
    "source": "Compiled first.",
    "download": "Downloaded.",
    "hermetic": "Bazel downloads it.",
}
_PROOFS = {"built": "Built before.", "toolchain": "Partly tried.", "documented": "Not built before."}
_CANARY = "a short trial compile, which finds faults of the toolchain before the long one"


class _LineCounter(Output):
    """Counts the lines that would be printed."""

    lines = 0

    def _write(self, text: str) -> None:
        self.lines += text.count("\n") + 1


def show_brief(choices: Choices, out: Output) -> None:
    """Print the choices with short reasons, then the cost, the proof and the warnings.

    Where that would overflow a screen, each reason is cut to its first sentence. Warnings are never cut.
    """
    counter = _LineCounter()
    counter.width = out.width = shutil.get_terminal_size((SCREEN_COLUMNS, 0)).columns
    _show_screen(choices, counter, str)
    _show_screen(choices, out, str if counter.lines < SCREEN_LINES else _first_sentence)


def _show_screen(choices: Choices, out: Output, shorten: Callable[[str], str]) -> None:
    _show_title(choices, out)
    rows = [(row.kind, row.value, shorten(_short_reason(choices, row))) for row in summary_rows(choices)]
    out.table([("release", choices.version, shorten(choices.version_why)), *rows])
    out.line()
    _show_outlook(choices, out)


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) ", text)[0]


def show_full(plan: Plan, out: Output) -> None:
    """Print every reason, and the steps with their commands."""
    choices = plan.choices
    _show_title(choices, out)
    rows = [(row.kind, row.value, row.why) for row in summary_rows(choices)]
    out.table([("release", choices.version, choices.version_why), *rows])
    lists = {
        "build packages": choices.python_packages,
        "run-time packages": plan.runtime_packages,
        "source fixes": choices.fixes,
    }
    for name, items in lists.items():
        if items:
            out.labelled(f"  {name}: ", " ".join(items))
    out.line()
    out.line("Steps", "bold")
    for number, step in enumerate(plan.steps, 1):
        out.line(f"  {number}. {step.name}{f' ({_CANARY})' if step.name == 'canary' else ''}", "cyan")
        for action in (action for action in step.actions if not action.minor):
            out.labelled("     ", action.describe())
            for command in action.commands():
                out.line(f"       $ {readable(command)}", "dim")
    out.line()
    _show_outlook(choices, out, basis=choices.estimate.basis)


def show_opening(plan: Plan, out: Output) -> None:
    """Print what a build is about to do."""
    choices = plan.choices
    _show_title(choices, out)
    rows = summary_rows(choices)
    out.labelled(
        "  ", ", ".join(row.value if row.kind == "compiler" else f"{row.kind} {row.value}" for row in rows)
    )
    if choices.newer_releases:
        out.labelled("  ", choices.newer_releases)
    if any(step.name == "canary" for step in plan.steps):
        out.labelled("  ", f"The canary step is {_CANARY}.")
    _show_outlook(choices, out)


def show_warnings(choices: Choices, out: Output) -> None:
    """Print the plan's warnings."""
    for warning in choices.warnings:
        out.labelled("warning: ", warning, "yellow")


def _show_title(choices: Choices, out: Output) -> None:
    if choices.prebuilt:
        out.labelled("", choices.prebuilt)
    out.line(
        f"{choices.product} {choices.version} for {choices.request.board or choices.target.arch}", "bold"
    )


def _short_reason(choices: Choices, row: SummaryRow) -> str:
    if tool := choices.tools.get(row.kind):
        return f"{_ORIGINS[tool.origin]} {tool.passed_over}".strip()
    return _first_sentence(row.why)


def _show_outlook(choices: Choices, out: Output, basis: str = "") -> None:
    estimate = choices.estimate
    time = estimate.time_in_words
    memory, disk = ("{:g} to {:g} GiB".format(*span) for span in (estimate.memory_gib, estimate.disk_gib))
    out.labelled("Estimate: ", f"{time}, {memory} of memory, {disk} of disk. {basis}".strip(), "bold")
    out.labelled("Proof:    ", f"{_PROOFS[choices.proof]} {sentence(dict(choices.reasons)['proof'])}", "bold")
    show_warnings(choices, out)
