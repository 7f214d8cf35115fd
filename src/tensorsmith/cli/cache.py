"""`tensorsmith cache`: list and free the cache, and carry it to another machine as a bundle."""

import argparse
import shlex
import textwrap
import time
from collections.abc import Callable, Sequence
from typing import Any

from tensorsmith.build import bundle, pipeline
from tensorsmith.cli import plan as plan_command
from tensorsmith.cli.choices import add_choices
from tensorsmith.cli.output import Output
from tensorsmith.cli.progress import reporting
from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.files import nearest_existing
from tensorsmith.store import inventory, modules
from tensorsmith.store.inventory import Entry
from tensorsmith.system.cache import Cache
from tensorsmith.system.userinput import user_path

Row = dict[str, Any]

_SHOWN_SINGLY = ("builds", "toolchains", "compiler-builds")
_DAY = 86400
_NAMES = "kinds such as builds, or entries such as 'gcc-11*' (default: everything)"


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the subcommands."""
    subcommands = parser.add_subparsers(dest="subcommand", metavar="ACTION", required=True)
    listing = subcommands.add_parser("list", help="show what the cache holds", allow_abbrev=False)
    listing.add_argument("names", nargs="*", metavar="NAME", help=_NAMES)
    listing.set_defaults(handler=_list)
    clean = subcommands.add_parser("clean", help="delete what no running command uses", allow_abbrev=False)
    clean.add_argument("names", nargs="*", metavar="NAME", help=_NAMES)
    clean.add_argument("--all", action="store_true", help="everything; the same as naming nothing")
    clean.add_argument("--older-than", type=float, metavar="DAYS", help="only what was not used for so long")
    clean.add_argument("--dry-run", action="store_true", help="show what would go, and delete nothing")
    clean.set_defaults(handler=_clean)
    _add_bundle_commands(subcommands.add_parser)


def run(args: argparse.Namespace, out: Output) -> int:
    """Run the subcommand."""
    cache = Cache()
    if not nearest_existing(cache.root).is_dir():
        raise UsageError(f"The cache, {cache.root}, is not a folder.", "Set TENSORSMITH_CACHE to a folder.")
    code: int = args.handler(args, cache, out)
    return code


def _list(args: argparse.Namespace, cache: Cache, out: Output) -> int:
    entries, foreign = inventory.survey(cache)
    rows = [_row(cache, entry) for entry in inventory.select(entries, args.names)]
    total = sum(row["bytes"] for row in rows)
    if out.json:
        others = [str(path) for path in foreign]
        out.document({"root": str(cache.root), "bytes": total, "entries": rows, "foreign": others})
        return 0
    out.line(f"{cache.root}: {size(total) if rows else 'nothing cached'}", "bold")
    _table(rows, out, every=bool(args.names))
    for path in foreign if rows else ():
        out.line(f"Not tensorsmith's, so never deleted: {path}", "dim")
    return 0


def _clean(args: argparse.Namespace, cache: Cache, out: Output) -> int:
    if args.older_than is not None and not args.older_than >= 0:
        raise UsageError(f"--older-than {args.older_than:g} is not a number of days.", "Give 0 or more.")
    if args.all and args.names:
        raise UsageError("--all contradicts naming what to delete.", "Give one or the other.")
    entries = inventory.select(inventory.survey(cache)[0], args.names)
    if args.older_than:
        limit = time.time() - args.older_than * _DAY
        entries = [entry for entry in entries if inventory.last_used(cache, entry) < limit]
    deleting = bool(entries) and not args.dry_run
    if deleting:
        cache.prepare()
    removed: list[Row] = []
    kept: list[Row] = []
    for entry in entries:
        row = _row(cache, entry)
        gone = inventory.delete(cache, entry) if deleting else not row["in_use"]
        (removed if gone else kept).append(row)
    if deleting:
        modules.withdraw_missing(cache)
    freed = sum(row["bytes"] for row in removed)
    if out.json:
        outcome = {"freed_bytes": freed, "removed": removed, "in_use": kept, "dry_run": args.dry_run}
        out.document({"root": str(cache.root), **outcome})
        return 0
    _table(removed, out, every=False)
    for row in kept:
        out.line(f"Kept, as a running command uses it: {row['kind']}/{row['name']}")
    out.line(f"{'Would free' if args.dry_run else 'Freed'} {size(freed)} in {cache.root}.", "bold")
    return 0


def _row(cache: Cache, entry: Entry) -> Row:
    return {
        "kind": entry.kind,
        "name": entry.name,
        "path": str(entry.paths[-1]),
        "bytes": entry.size(),
        "last_used": time.strftime("%Y-%m-%d", time.localtime(inventory.last_used(cache, entry))),
        "complete": cache.is_complete(entry.kind, entry.name),
        "in_use": inventory.in_use(cache, entry),
    }


def _table(rows: Sequence[Row], out: Output, *, every: bool) -> None:
    kinds: dict[str, list[Row]] = {}
    for row in rows:
        kinds.setdefault(row["kind"], []).append(row)
    totals = {kind: sum(row["bytes"] for row in members) for kind, members in kinds.items()}
    lines = []
    for kind in sorted(kinds, key=totals.__getitem__, reverse=True):
        lines.append((f"{size(totals[kind]):>9}", kind, inventory.KINDS.get(kind, "")))
        for row in kinds[kind] if every or kind in _SHOWN_SINGLY else ():
            state = (
                "in use" if row["in_use"] else f"used {row['last_used']}" if row["complete"] else "unfinished"
            )
            lines.append((f"{size(row['bytes']):>9}", f"  {row['name']}", state))
    out.table(lines)


def size(count: int) -> str:
    """Such as `412 MiB` or `1.4 GiB`."""
    if count >= 1 << 30:
        return f"{count / (1 << 30):.1f} GiB"
    return f"{count >> 20} MiB" if count >= 1 << 20 else f"{count >> 10} KiB"


def _add_bundle_commands(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    """Add both subcommands."""
    pack = add_parser("bundle", help="pack all that a plan needs into one file", allow_abbrev=False)
    add_choices(pack)
    plan_command.add_machines(pack)
    pack.add_argument("--out", metavar="FILE", default=".", help="default: tensorsmith-PRODUCT-VERSION.tar")
    pack.set_defaults(handler=_bundle)
    unpack = add_parser("import", help="put a bundle's contents in the cache", allow_abbrev=False)
    unpack.add_argument("file", metavar="FILE", help="what `cache bundle` wrote")
    unpack.set_defaults(handler=_import)


def _bundle(args: argparse.Namespace, cache: Cache, out: Output) -> int:

    plan = plan_command.plan_from(args)
    path = user_path(args.out)
    if path.is_dir() or args.out.endswith("/"):
        path /= f"tensorsmith-{plan.choices.product}-{plan.choices.version}.tar"
    pipeline.check_out(path.parent)
    if path.exists() and not bundle.may_replace(path):
        raise UsageError(f"{path} exists and is not a bundle.", "Name another file with --out.")
    with reporting(["source", "provision"]) as reporter:
        made = bundle.create(plan, path, cache, reporter)
    if out.json:
        out.document(made.to_json())
    else:
        out.line(f"Wrote {path} ({path.stat().st_size / 1e6:.0f} MB)", "green")
        out.line(f"On the other machine: tensorsmith cache import {shlex.quote(path.name)}")
        out.line("Then build with the same choices and --offline.")
    return 0


def _import(args: argparse.Namespace, cache: Cache, out: Output) -> int:

    taken = bundle.add_to(cache, user_path(args.file))
    if out.json:
        out.document(taken.to_json())
    else:
        what = f"{taken.plan.get('product')} {taken.plan.get('version')}"
        out.line(f"Imported {taken.entries} entries for {what} into {cache.root}.")
        _show_titles(
            "These have no pin, and are taken on trust unless you build with --lock:", taken.on_trust, out
        )
        _show_titles("The cache keeps its own, different copy of these:", taken.kept, out)
        if taken.kept:
            out.line(
                "For the bundle's, run `tensorsmith cache clean answers downloads packages` and import again."
            )
        out.line(
            f"Build with `tensorsmith build {what} --offline` and the choices that the bundle was made for."
        )
    return 0


def _show_titles(heading: str, titles: Sequence[str], out: Output) -> None:
    if titles:
        out.line(heading)
    for title in titles:
        out.line(f"  {textwrap.shorten(title, 76, placeholder=' ...')}")
