"""`tensorsmith export yocto`."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tensorsmith.cli.choices import add_choices, given_flags, request_from
from tensorsmith.cli.output import Output
from tensorsmith.cli.plan import show_warnings
from tensorsmith.cli.progress import PlainReporter, reporting
from tensorsmith.host import file as host_file
from tensorsmith.resolve.options import OPTIONS
from tensorsmith.resolve.request import Request
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context
from tensorsmith.system.errors import UsageError

if TYPE_CHECKING:
    from tensorsmith.export.yocto.choose import Layer
    from tensorsmith.export.yocto.sources import Sources

_SUMMARY = "a Yocto layer with the Lite interpreter"
_RECIPE = ("board", "jobs", "memory", "name", "with", "without", "copt", "plain", "patch")
_CHOICES = (*_RECIPE, "ref", "repository", "sources", "mirror", "offline")
_JOB_BYTES = 2 << 30  # for one compile with debug information


def register(formats: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    """Add the subcommand."""
    parser = formats.add_parser("yocto", help=_SUMMARY, description=f"Write {_SUMMARY}.", allow_abbrev=False)
    add_choices(parser)
    unused = {f"--{option.name}" for option in OPTIONS if option.name not in _CHOICES}
    for action in parser._actions:
        if unused.intersection(action.option_strings):
            action.help = argparse.SUPPRESS
    parser.add_argument(
        "--out", metavar="DIR", default="meta-tflite", help="the layer (default: meta-tflite)"
    )
    parser.add_argument(
        "--yocto-release", metavar="NAME", help="dunfell to latest (default: the newest that suits)"
    )
    parser.add_argument("--camera", action="store_true", help="turn the Raspberry Pi's camera on")
    parser.add_argument("--run", dest="bake", action="store_true", help="build the image with BitBake or kas")
    parser.add_argument("--host", metavar="FILE", help="size the compile for the machine in this host file")
    parser.add_argument(
        "--force", action="store_true", help="replace files that were edited or are not the layer's"
    )
    parser.set_defaults(export=_export)


def _export(args: argparse.Namespace, out: Output) -> int:
    from tensorsmith.export.yocto import bake, folder, render

    request, path = _request(args), Path(args.out).expanduser().absolute()
    jobs = _jobs(request, args.host)
    layer, sources = _decide(request, args)
    files = render.render(layer, sources, jobs)
    leftovers = folder.write(path, files, force=args.force)
    notes = [f"{name} is from an earlier export and was edited, so it stays." for name in leftovers]
    if any(map(str.isspace, str(path))):
        notes.append("BitBake cannot work under a path with a space in it. Move the layer before building.")
    layer = _warned(layer, *notes)
    show_warnings(layer.choices, Output(json=True))
    out.line(f"Wrote {path}: Lite {layer.version} for {layer.machine}, on Yocto {layer.release.name}")
    if layer.choices.newer_releases:
        out.line(layer.choices.newer_releases)
    out.line("Edge TPU is not included.")
    document = _document(layer, sources) | {"path": str(path), "files": sorted(files)}
    if args.bake:
        baker = bake.find_baker(path)
        with reporting([bake.STEP]) as reporter:
            log = bake.bake(baker, reporter)
        document |= {"log": str(log), "images": str(baker.build / "tmp/deploy/images")}
        out.line(f"{baker.tool} finished. Images are under {document['images']}; the log is {log}")
    else:
        out.line(f"Build it with: cd {shlex.quote(str(path))} && kas build {render.KAS_FILE}")
    if out.json:
        out.document(document)
    return 0


def _request(args: argparse.Namespace) -> Request:
    """Settings in files and variables serve other commands too, so only a flag that cannot apply is refused."""
    for option, value in given_flags(args).items():
        if option.name not in _CHOICES and (option.name, value) != ("engine", "cmake"):
            raise UsageError(
                f"--{option.name} does not apply to a Yocto layer, which brings its own toolchain and sources.",
                "Leave it out. --yocto-release decides the toolchain; --ref and --patch change the source.",
            )
    if args.out in ("", "-"):
        raise UsageError("A layer is a folder of files.", "Name one with --out.")
    request = request_from(args)
    if args.bake and request.offline:
        raise UsageError(
            "--offline cannot keep kas or BitBake from the network.",
            'Leave --run out, and build with BB_NO_NETWORK = "1" in local.conf.',
        )
    unused = {option.field for option in OPTIONS if option.name not in _CHOICES}
    return replace(request, **{field: getattr(Request("lite"), field) for field in unused})


def _jobs(request: Request, host_path: str | None) -> int | None:
    """None leaves it to BitBake, which takes every core."""
    host = host_file.load(Path(host_path)) if host_path else None
    memory = request.memory or (int(host.memory_gib * 2**30) if host and host.memory_gib else None)
    limits = [host.cores if host else None, max(memory // _JOB_BYTES, 1) if memory else None]
    return request.jobs or min(filter(None, limits), default=None)


def _decide(request: Request, args: argparse.Namespace) -> "tuple[Layer, Sources]":
    from tensorsmith.export.yocto import sources
    from tensorsmith.export.yocto.choose import choose

    layer, cache = choose(request, args.yocto_release, camera=args.camera), Cache()
    ctx = Context(
        cache,
        reporter=PlainReporter(),
        offline=request.offline,
        sources=request.sources,
        mirror=request.mirror,
    )
    try:
        found = sources.find(ctx, layer.choices)
    finally:
        cache.release()
    if found.version != layer.version:  # a git ref's is known only now
        layer = choose(replace(request, version=found.version), args.yocto_release, camera=args.camera)
    if found.missing:
        layer = _warned(
            layer,
            f"The dependencies of {request.ref or layer.version} could not be read ({found.missing.rstrip('.')}). "
            "This recipe lets CMake download them, so it does not build with BB_NO_NETWORK, and their licences "
            "are not listed. Export again with upstream in reach, or leave the version out.",
        )
    return layer, found


def _warned(layer: "Layer", *warnings: str) -> "Layer":
    return replace(layer, choices=replace(layer.choices, warnings=(*layer.choices.warnings, *warnings)))


def _document(layer: "Layer", sources: "Sources") -> dict[str, Any]:
    return {
        "format": "yocto",
        "product": "lite",
        "version": layer.version,
        "proof": layer.choices.proof,
        "board": layer.board.name,
        "machine": layer.machine,
        "yocto_release": layer.release.name,
        "pinned": not sources.missing,
        "warnings": list(layer.choices.warnings),
    }
