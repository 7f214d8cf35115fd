"""`tensorsmith build`."""

import argparse
import os
import shlex
from pathlib import Path

from tensorsmith import api
from tensorsmith.build import lockfile
from tensorsmith.build.lockfile import RUN_SETTINGS
from tensorsmith.catalog import products
from tensorsmith.cli import several_pythons
from tensorsmith.cli.choices import add_choices, announce_code, given_flags, request_from
from tensorsmith.cli.output import Output
from tensorsmith.cli.plan import TARGET_HELP, plan_from
from tensorsmith.cli.progress import reporting
from tensorsmith.cli.summary import show_opening
from tensorsmith.standalone.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_choices(parser)
    add = parser.add_argument
    add("--target", "--host", metavar="FILE", action="append", help=TARGET_HELP)
    add("--pythons", metavar="3.11,3.12", help="build a wheel for each of these Pythons, sharing the compile")
    add("--out", metavar="DIR", default="dist", help="where the result and its lock file go (default: dist)")
    add("--until", metavar="STEP", help="stop after this step")
    add("--lock", metavar="FILE", help="repeat the build that this lock file describes")
    add("--no-mend", action="store_true", help="apply no cures to files that fail to compile")
    add("--install", action="store_true", help="install the wheel into the active Python environment")
    add("--prefix", metavar="DIR", help="also unpack a library into this folder")


def run(args: argparse.Namespace, out: Output) -> int:
    """Build, and say where the result is."""
    if args.pythons is not None and not args.lock:
        return several_pythons.build_each(args, lambda plan: _build(plan, args), out)
    result = _build(_from_lock(args) if args.lock else plan_from(args), args)
    _show(result, args.until, out)
    if out.json:
        out.document(result.to_json())
    return 0


def _build(plan: api.Plan, args: argparse.Namespace) -> api.BuildResult:
    show_opening(plan, Output.on_stderr())  # it belongs with the progress
    names = [step.name for step in plan.steps]
    with reporting(names[: names.index(args.until) + 1] if args.until in names else names) as reporter:
        return api.build(
            plan,
            out=os.path.expanduser(args.out),
            until=args.until,
            install=args.install,
            prefix=args.prefix,
            mend=not args.no_mend,
            reporter=reporter,
        )


def _from_lock(args: argparse.Namespace) -> api.Plan:
    """Choices on the command line clash with the lock's. Those from the environment or config give way."""
    typed = [
        f"--{option.name}" for option in given_flags(args) if option.field not in (*RUN_SETTINGS, "sources")
    ]
    typed += [name for name in ("product", "version", "target", "pythons") if getattr(args, name)]
    if typed:
        message = f"--lock repeats a build as it was, so it takes no {typed[0]}."
        raise UsageError(message, "Leave that out, or build without --lock.")
    given = request_from(argparse.Namespace(**{**vars(args), "product": products.names()[0]}))
    settings = {name: getattr(given, name) for name in RUN_SETTINGS}
    lock = lockfile.read(Path(args.lock))
    announce_code(lock.request, Path(args.lock))
    for mend in lock.records.get("mends", {}).values():
        flags = shlex.join([*mend["flags"], *mend.get("options", ())])
        Output().note(f"From {os.path.abspath(args.lock)}, for some files: {flags}")
    return api.plan_from_lock(
        args.lock, **settings, **({} if given.sources == "auto" else {"sources": given.sources})
    )


def _show(result: api.BuildResult, until: str | None, out: Output) -> None:
    if result.lock is None:
        out.line(f"Stopped after {until}. Run the command again without --until to finish.")
        if result.steps:
            out.line(f"Work folder: {result.work}")
        if result.artifact:
            out.line(f"{'Wheel' if result.wheel else 'Archive'}, not yet verified: {result.artifact}")
        return
    if mended := {file for mend in result.mends for file in mend["files"]}:
        out.line(f"Mended:    {len(mended)} of the files; `mends` in the lock file says how", "yellow")
    out.line(f"Lock file: {result.lock}")
    if result.archive:
        out.line(f"Archive:   {result.archive}", "green")
        if result.prefix:
            out.line(f"Unpacked into {result.prefix}")
            out.line(
                f"Use it with: export PKG_CONFIG_PATH={shlex.quote(str(result.prefix / 'lib/pkgconfig'))}"
            )
        return
    out.line(f"Wheel:     {result.wheel}", "green")
    if result.installed_into:
        out.line(f"Installed into {result.installed_into}")
    else:
        out.line(
            f"Install it with: pip install {shlex.join([str(result.wheel), *result.plan.runtime_packages])}"
        )
