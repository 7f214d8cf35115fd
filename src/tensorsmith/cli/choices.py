"""The choices that `plan`, `build` and `export` share."""

import argparse

from tensorsmith.catalog import products
from tensorsmith.request import config
from tensorsmith.request.model import Request
from tensorsmith.request.normalise import check_paths, make_request, read
from tensorsmith.request.options import GROUPS, OPTIONS, VERSION, Option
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
                action="extend" if option.name == "ops-from" else "append" if _repeats(option) else "store",
                nargs="+" if option.name == "ops-from" else None,
                metavar=option.metavar,
                help=option.help + (" (repeatable)" if option.many else ""),
            )


def _repeats(option: Option) -> bool:
    return bool(option.many) or option.name == "gpu"


def given_flags(args: argparse.Namespace) -> config.Layer:
    """Read the choices that stand on the command line itself."""
    raw = {option: getattr(args, option.field, None) for option in OPTIONS}
    return {option: read(option, value) for option, value in raw.items() if value is not None}


def request_from(args: argparse.Namespace, remarks: list[str] | None = None) -> Request:
    """Make the request: flags win over variables, and those over configuration files."""
    if not args.product:
        raise UsageError("No product was named.", f"Name one: {' or '.join(products.names())}.")
    product = products.get(str(args.product)).name
    fields: dict[str, object] = {}
    flags = given_flags(args) | ({VERSION: args.version} if args.version else {})
    for layer in (*config.layers(product, args.config, remarks), flags):
        newer = {option.field: value for option, value in layer.items()}
        fields = _without_contradicted(fields, newer) | newer
    request = make_request(product, **fields)
    check_paths(request, tools=not getattr(args, "host", None))
    return request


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
