"""`tensorsmith plan`."""

import argparse
import shlex
from dataclasses import replace

from tensorsmith import api
from tensorsmith.cli import summary
from tensorsmith.cli.choices import add_choices, request_from
from tensorsmith.cli.output import Output
from tensorsmith.plan.model import Plan
from tensorsmith.request.values import encode_secrets

TARGET_HELP = "the result is for the machine in this host file; repeat it for one that serves several"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_choices(parser)
    add_machines(parser)
    parser.add_argument("-v", "--verbose", action="store_true", help="show every reason, step and command")


def add_machines(parser: argparse.ArgumentParser) -> None:
    """Add --host and --target, which `plan_from` reads."""
    parser.add_argument(
        "--host", metavar="FILE", help="plan for the machine in this host file, building there"
    )
    parser.add_argument("--target", metavar="FILE", action="append", help=TARGET_HELP)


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
    if args.verbose:
        summary.show_full(plan, out)
    else:
        summary.show_brief(plan.choices, out)
    out.line(f"Next{', on that machine' if args.host else ''}: {_build_command(args.words)}", "green")
    return 0


def _build_command(words: list[str]) -> str:
    """The command line as it was typed, for `build` and less what only `plan` takes."""
    own = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    own.add_argument("-v", "--verbose", action="store_true")
    own.add_argument("--host")
    return shlex.join(["tensorsmith", "build", *map(encode_secrets, own.parse_known_args(words[1:])[1])])
