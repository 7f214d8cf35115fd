"""`tensorsmith explain`."""

import argparse
import os
import sys

from tensorsmith import diagnose
from tensorsmith.cli.output import Output
from tensorsmith.standalone.errors import UsageError, has_error


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument("log", nargs="?", metavar="LOG", help="a log file, or - for standard input (default)")


def run(args: argparse.Namespace, out: Output) -> int:
    """Print the findings. A log that could be read is a success, whatever it holds."""
    if args.log not in (None, "-"):
        findings = diagnose.explain_file(os.path.expanduser(args.log))
    elif sys.stdin is None or (args.log is None and sys.stdin.isatty()):
        raise UsageError(
            "No log was given.", "Name a file, or pipe one in: `COMMAND 2>&1 | tensorsmith explain`."
        )
    else:
        findings = diagnose.explain(sys.stdin.buffer)
    if out.json:
        out.document({"findings": [finding.to_json() for finding in findings]})
        return 0
    if not has_error(findings):
        out.line("No error was found in this log.", "bold")
    for number, finding in enumerate(findings):
        if number:
            out.line()
        out.findings([finding])
    return 0
