"""`tensorsmith toolchain`: provide one toolchain, and say how to use it."""

import argparse
import shlex

from tensorsmith import api
from tensorsmith.cli.choices import run_settings
from tensorsmith.cli.output import Output
from tensorsmith.cli.progress import reporting
from tensorsmith.toolchain.single import KINDS, Toolchain


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add = parser.add_argument
    add("kind", metavar="{" + ",".join(KINDS) + "}", type=str.lower, help="what to provide")
    add("version", metavar="VERSION", help="such as 11 or 11.2; the newest that matches is taken")
    add(
        "--from",
        dest="origin",
        default="auto",
        metavar="auto|conda|source|ARCHIVE",
        help="where it comes from (default: the quickest that has it)",
    )
    add("--bootstrap", action="store_true", help="build GCC from source in three stages, not one")
    add("--cuda", metavar="VERSION", help="the CUDA that a cuDNN or NCCL is for")
    add(
        "--jobs",
        metavar="N",
        help="parallel jobs for a source build (default: by cores and memory)",
    )
    add("--sources", metavar="auto|upstream|distro", help="distro contacts only the package registries")
    add("--mirror", metavar="URL", help="a mirror of upstream's downloads")
    add("--offline", action="store_true", help="use only what the cache holds")


def run(args: argparse.Namespace, out: Output) -> int:
    """Provide the toolchain."""
    settings = run_settings(args, "sources", "mirror", "offline", "jobs")
    with reporting([args.kind]) as reporter:
        provided = api.toolchain(
            args.kind,
            args.version,
            origin=args.origin,
            bootstrap=args.bootstrap,
            cuda=args.cuda,
            reporter=reporter,
            **settings,
        )
    _show(args.kind, provided, out)
    return 0


def _show(kind: str, provided: Toolchain, out: Output) -> None:
    published = provided.published
    paths = {"prefix": published.prefix, **provided.programs}
    paths |= {"modulefile": published.modulefile, "activate": published.activate}
    if out.json:
        version = published.modulefile.name.partition("-")[0]
        named = {"name": kind, "version": version, "module": published.module}
        out.document(named | {key: str(path) for key, path in paths.items()})
        return
    out.line(f"{published.module} is ready.", "bold")
    out.table([(key, str(path)) for key, path in paths.items()])
    out.line("Use it with either of:")
    out.line(
        f"  module use {shlex.quote(str(published.modulefile.parents[1]))} && module load {published.module}"
    )
    out.line(f"  . {shlex.quote(str(published.activate))}")
