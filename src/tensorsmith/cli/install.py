"""`tensorsmith install`."""

import argparse
import shlex
import sys

from tensorsmith import api
from tensorsmith.catalog import products
from tensorsmith.cli.choices import run_settings
from tensorsmith.cli.output import Output
from tensorsmith.cli.progress import PlainReporter
from tensorsmith.installer import routes


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    names = [product.name for product in products.all_products() if product.artifact == "wheel"]
    add = parser.add_argument
    add("what", metavar="|".join([*names, "WHEEL"]), help="what to install")
    add(
        "version", nargs="?", metavar="VERSION", help="a release or a series (default: the newest that works)"
    )
    add("--python", metavar="PATH", help="the environment's interpreter; with --prefix, also a version")
    add("--prefix", metavar="DIR", help="make a new environment in this folder")
    add("--host", metavar="FILE", help="choose for the machine in this host file, not this one")
    add("--dry-run", action="store_true", help="say which route and why; needs no network")
    add("--build", action="store_true", help="agree to a build from source, if nothing cheaper works")
    add("--route", choices=routes.NAMES, help="take this route, not the cheapest")
    add(
        "--out",
        metavar="DIR",
        default="dist",
        help="where built wheels are looked for and put (default: dist)",
    )
    add("--offline", action="store_true", help="use only packages that are in the cache")


def run(args: argparse.Namespace, out: Output) -> int:
    """Install and verify, and say how to use the result."""
    asks = sys.stdin is not None and sys.stdin.isatty() and not out.json
    result = api.install(
        args.what,
        args.version,
        python=args.python,
        prefix=args.prefix,
        host=args.host,
        dry_run=args.dry_run,
        build=args.build or (_ask if asks else False),
        route=args.route,
        out=args.out,
        reporter=PlainReporter(),
        **run_settings(args, "offline", "sources", "mirror", "jobs", "memory"),
    )
    if out.json:
        out.document(result.to_json())
        return 0
    rows = [("Route", result.route), ("Why", result.why), ("Python", result.python_version)]
    out.table([*rows, ("Packages", shlex.join(result.requirements) or "the wheel that is built")], indent="")
    out.findings(
        each for each in result.findings if each.severity != "harmless" and each.message not in result.why
    )
    if result.verification is None:
        out.line(f"Nothing was changed. To install it, run `{result.command}`.")
    else:
        out.line(f"Verified {result.verification.summary()}", "green")
        out.line(f"Use it with {shlex.quote(str(result.python))}")
    return 0


def _ask(why: str) -> bool:
    print(f"{why}\nBuild it now? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
