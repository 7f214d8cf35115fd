"""`tensorsmith export yocto`."""

import argparse
import shlex
from dataclasses import replace

from tensorsmith import api
from tensorsmith.cli.choices import add_choices, given_flags, request_from
from tensorsmith.cli.output import Output
from tensorsmith.cli.progress import PlainReporter, reporting
from tensorsmith.cli.summary import show_warnings
from tensorsmith.products.lite.yocto import bake, render
from tensorsmith.request.model import Request
from tensorsmith.request.options import OPTIONS
from tensorsmith.standalone.errors import UsageError

_SUMMARY = "a Yocto layer with the Lite interpreter"
_RECIPE = ("board", "jobs", "memory", "name", "with", "without", "copt", "plain", "patch")
_CHOICES = (*_RECIPE, "ref", "repository", "sources", "mirror", "offline")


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

    written = api.export_yocto(
        _request(args),
        args.out,
        release=args.yocto_release,
        camera=args.camera,
        host=args.host,
        force=args.force,
        reporter=PlainReporter(),
    )
    layer, path = written.layer, written.path
    show_warnings(layer.choices, Output.on_stderr())
    out.line(f"Wrote {path}: Lite {layer.version} for {layer.machine}, on Yocto {layer.release.name}")
    if layer.choices.newer_releases:
        out.line(layer.choices.newer_releases)
    out.line("Edge TPU is not included.")
    document = written.to_json()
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
    return replace(request, **{field: getattr(Request(request.product), field) for field in unused})
