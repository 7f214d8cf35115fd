"""`tensorsmith export`."""

import argparse
import os
import shlex
from pathlib import Path

from tensorsmith import api
from tensorsmith.cli import export_yocto
from tensorsmith.cli import plan as plan_command
from tensorsmith.cli.choices import add_choices
from tensorsmith.cli.output import Output
from tensorsmith.cli.summary import show_warnings
from tensorsmith.export import FORMATS, Format, shell
from tensorsmith.standalone.errors import UsageError
from tensorsmith.system.userinput import save, user_path


def configure(parser: argparse.ArgumentParser) -> None:
    """Add a subcommand for each format."""
    formats = parser.add_subparsers(dest="format", metavar="FORMAT", required=True)
    for name, form in FORMATS.items():
        child = formats.add_parser(
            name, help=form.summary, description=f"Write {form.summary}.", allow_abbrev=False
        )
        add_choices(child)
        plan_command.add_machines(child)
        child.add_argument(
            "--out", metavar="PATH", default=".", help=f"a file, a folder for {form.file_name}, or -"
        )
        child.add_argument(
            "--force", action="store_true", help="replace a file that tensorsmith did not write"
        )
        child.set_defaults(export=_export_file)
    export_yocto.register(formats)


def run(args: argparse.Namespace, out: Output) -> int:
    """Write the export."""
    code: int = args.export(args, out)
    return code


def _export_file(args: argparse.Namespace, out: Output) -> int:
    form = FORMATS[args.format]
    requested = plan_command.plan_from(args)
    exported = api.export(requested, args.format)
    plan, text = exported.plan, exported.text
    show_warnings(plan.choices, Output.on_stderr())
    if args.out == "-" and not out.json:
        out.file(text)
        return 0
    path = None if args.out == "-" else _write(args, form, text)
    if out.json:
        out.document(
            {"format": args.format, "plan": plan.to_json()}
            | ({"path": str(path)} if path else {"text": text})
        )
    else:
        out.line(f"Wrote {path}")
        out.line(f"Run it with: {form.next_step.format(shlex.quote(str(path)))}")
    return 0


def _write(args: argparse.Namespace, form: Format, text: str) -> Path:
    path = user_path(args.out)
    if path.is_dir() or args.out.endswith("/"):
        path /= form.file_name
    existing = path.read_bytes() if path.is_file() else b""
    if existing and shell.SIGNATURE.encode() not in existing and not args.force:
        raise UsageError(
            f"{path} exists, and tensorsmith did not write it.", "Name another file, or add --force."
        )
    save(
        path, os.fsencode(text), executable=form.executable
    )  # file names keep the bytes that they were given in
    return path
