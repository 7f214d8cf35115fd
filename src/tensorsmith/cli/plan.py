"""`tensorsmith plan`."""

import argparse
from dataclasses import replace

from tensorsmith import api
from tensorsmith.cli.choices import add_choices, request_from
from tensorsmith.cli.output import Output
from tensorsmith.plan.choices import Choices, summary_rows
from tensorsmith.plan.model import Plan
from tensorsmith.system.template import readable


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_choices(parser)
    add_machines(parser)


def add_machines(parser: argparse.ArgumentParser) -> None:
    """Add --host and --target, which `plan_from` reads."""
    parser.add_argument(
        "--host", metavar="FILE", help="plan for the machine in this host file, building there"
    )
    parser.add_argument("--target", metavar="FILE", help="the wheel is for the machine in this host file")


def plan_from(args: argparse.Namespace) -> Plan:
    """The plan that the options ask for."""
    remarks: list[str] = []
    plan = api.plan(request_from(args, remarks), host=getattr(args, "host", None), target=args.target)
    return replace(plan, choices=replace(plan.choices, warnings=(*remarks, *plan.choices.warnings)))


def run(args: argparse.Namespace, out: Output) -> int:
    """Print the plan."""
    plan = plan_from(args)
    if out.json:
        out.document(plan.to_json())
        return 0
    show_choices(plan.choices, out, reasons=True)
    _show_steps(plan, out)
    _show_estimate(plan.choices, out)
    show_warnings(plan.choices, out)
    return 0


def show_choices(choices: Choices, out: Output, *, reasons: bool) -> None:
    """Print what was chosen, as a table with the reasons or else in one line."""
    rows = summary_rows(choices)
    if choices.prebuilt:
        out.line(choices.prebuilt, "yellow")
    out.line(
        f"{choices.product} {choices.version} for {choices.request.board or choices.target.arch}", "bold"
    )
    if not reasons:
        out.labelled("  ", ", ".join(v if k == "compiler" else f"{k} {v}" for k, v, _, _ in rows))
        if choices.newer_releases:
            out.labelled("  ", choices.newer_releases)
        return
    out.table([("release", choices.version, "", choices.version_why), *rows])
    if choices.python_packages:
        out.labelled("  build packages: ", " ".join(choices.python_packages))
    if choices.fixes:
        out.labelled("  source fixes: ", ", ".join(choices.fixes))
    out.labelled("  proof: ", f"{choices.proof}: {dict(choices.reasons)['proof']}")


def show_warnings(choices: Choices, out: Output) -> None:
    """Print the plan's warnings."""
    for warning in choices.warnings:
        out.labelled("warning: ", warning, "yellow")


def _show_steps(plan: Plan, out: Output) -> None:
    out.line()
    out.line("Steps", "bold")
    for number, step in enumerate(plan.steps, 1):
        out.line(f"  {number}. {step.name}", "cyan")
        for action in (action for action in step.actions if not action.minor):
            out.labelled("     ", action.describe())
            for command in action.commands():
                out.line(f"       $ {readable(command)}", "dim")


def _show_estimate(choices: Choices, out: Output) -> None:
    estimate = choices.estimate
    low, high = estimate.minutes
    time = f"{low / 60:.1f} to {high / 60:.1f} hours" if high > 120 else f"{low} to {high} minutes"
    memory, disk = ("{:g} to {:g} GiB".format(*span) for span in (estimate.memory_gib, estimate.disk_gib))
    out.line()
    out.labelled("Estimate: ", f"{time}, {memory} of memory, {disk} of disk. {estimate.basis}", "bold")
