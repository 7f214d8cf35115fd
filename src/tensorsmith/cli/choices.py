"""The choices that `plan`, `build` and `export` share."""

import argparse
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tensorsmith.catalog import products
from tensorsmith.cli.output import Output
from tensorsmith.request import config
from tensorsmith.request.model import Request
from tensorsmith.request.normalise import check_paths, make_request, named, read
from tensorsmith.request.options import GROUPS, OPTIONS, VERSION, Option, brings_code, words_for
from tensorsmith.standalone.errors import UsageError


def add_choices(parser: argparse.ArgumentParser) -> None:
    """Add the product, the version and a flag for each field of a Request."""
    parser.add_argument("product", nargs="?", metavar="|".join(products.names()), help="what to build")
    parser.add_argument("version", nargs="?", metavar=VERSION.metavar, help=VERSION.help)
    parser.add_argument("--config", metavar="FILE", help=f"read choices from here, not from {config.FILE}")
    for title, options in GROUPS.items():
        group = parser.add_argument_group(title)
        for option in options:
            flag = f"--{option.name}"
            if not option.metavar:
                group.add_argument(flag, action=argparse.BooleanOptionalAction, help=option.help)
                continue
            group.add_argument(
                flag,
                dest=option.field,
                action="extend" if option.name == "ops-from" else "append",
                nargs="+" if option.name == "ops-from" else None,
                metavar=option.metavar,
                help=option.help + (" (repeatable)" if option.many else ""),
            )


def _repeats(option: Option) -> bool:
    return bool(option.many) or option.name == "gpu"


def given_flags(args: argparse.Namespace, remarks: list[str] | None = None) -> config.Settings:
    """Read the choices that stand on the command line itself. Of a single choice given twice, the last counts."""
    flags = {}
    for option in OPTIONS:
        value = getattr(args, option.field, None)
        if isinstance(value, list) and not _repeats(option):
            if len(set(value)) > 1 and remarks is not None:
                hint = " To build for several, use `build --pythons`." if option.name == "python" else ""
                remarks.append(f"--{option.name} is given more than once, and the last one counts.{hint}")
            value = value[-1]
        if value is not None:
            flags[option] = read(option, value)
    return flags


def request_from(args: argparse.Namespace, remarks: list[str] | None = None) -> Request:
    """Make the request: flags win over variables, and those over configuration files."""
    if not args.product:
        raise UsageError("No product was named.", f"Name one: {' or '.join(products.names())}.")
    product = products.get(str(args.product)).name
    remarks = [] if remarks is None else remarks
    flags = given_flags(args, remarks) | ({VERSION: args.version} if args.version else {})
    fields: dict[str, object] = {}
    files: dict[Option, Path | None] = {}
    for settings, file in (*config.layers(product, args.config, remarks, Output().note), config.Layer(flags)):
        newer = {option.field: value for option, value in settings.items()}
        fields = _without_contradicted(fields, newer) | newer
        files |= dict.fromkeys(settings, file)
    request = make_request(product, **fields)
    for file in filter(None, dict.fromkeys(files.values())):
        announce_code(request, file, [option for option in OPTIONS if files.get(option) == file])
    check_paths(request, tools=not getattr(args, "host", None))
    return request


def announce_code(request: Request, file: Path, chosen: Iterable[Option] = OPTIONS) -> None:
    """Name the programs, raw flags and sources that a file chose. Planning already runs a named program."""
    values = ((option, getattr(request, option.field)) for option in chosen)
    words = [
        word for option, value in values if brings_code(option, value) for word in words_for(option, value)
    ]
    if words:
        Output().note(f"From {file.absolute()}: {shlex.join(words)}")


def run_settings(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Some choices for a command that makes no plan: its flags win over variables, and those over files."""
    merged: config.Settings = {}
    for layer in config.layers("", None, [], Output().note):
        merged |= layer.settings
    merged |= {
        named(name): read(named(name), value) for name in names if (value := getattr(args, name, None))
    }
    return {name: value for name in names if (value := merged.get(named(name))) is not None}


def _without_contradicted(older: dict[str, object], newer: dict[str, object]) -> dict[str, object]:
    """Drop the weaker settings that a stronger layer overrules under another name."""
    gpu_only = {option.field for option in GROUPS["GPU"]}
    dropped = gpu_only if "none" in (newer.get("gpu"), newer.get("cuda")) else set()
    if any(newer.get(name) not in (None, "none") for name in gpu_only):
        dropped |= {name for name in ("gpu", "cuda") if older.get(name) == "none"}
    if newer.keys() & {"version", "source", "ref"}:
        dropped |= {"ref"} if "version" in newer else {"source", "ref", "version"}
    kept = {name: value for name, value in older.items() if name not in dropped}
    for this, other in (("with_features", "without_features"), ("without_features", "with_features")):
        before, overruling = kept.get(this), newer.get(other)
        if isinstance(before, tuple) and isinstance(overruling, tuple):
            kept[this] = tuple(feature for feature in before if feature not in overruling)
    return kept
