"""`tensorsmith verify`: run checks on a wheel or a library, or on what is installed."""

import argparse
from pathlib import Path

from tensorsmith import api
from tensorsmith.checks.verify import Verification
from tensorsmith.cli.choices import run_settings
from tensorsmith.cli.output import Notes, Output
from tensorsmith.standalone.errors import by_importance, has_error


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add(
        "wheel",
        metavar="WHEEL|LIBRARY",
        nargs="?",
        type=Path,
        help="a .whl file, or a library's archive or folder (default: what your Python has installed)",
    )
    add("--python", metavar="VERSION|PATH", help="the Python to check, or to install the wheel for")
    add("--gpu", action="store_true", help="fail unless TensorFlow sees a GPU")
    add(
        "--model", metavar="FILE", action="append", default=[], help="also run this .tflite model; repeatable"
    )
    add("--board", metavar="BOARD", help="run a Lite wheel or library on this board's CPU, emulated by qemu")
    add("--partial", action="store_true", help="skip operators that a build with --ops-from left out")
    add("--offline", action="store_true", help="use only packages that are in the cache")


def run(args: argparse.Namespace, out: Output) -> int:
    """Verify; the exit code is 1 if a check failed."""
    runs = api.verify(
        args.wheel,
        python=args.python,
        gpu=args.gpu,
        models=args.model,
        board=args.board,
        partial=args.partial,
        reporter=Notes(out),
        **run_settings(args, "offline"),
    )
    findings = by_importance(dict.fromkeys(finding for each in runs for finding in each.findings))
    failed = has_error(findings)
    if out.json:
        details = [each.to_json() for each in runs]
        out.document({"ok": not failed, "findings": [each.to_json() for each in findings], "runs": details})
    else:
        for each in runs:
            _show(each, out, installed=args.wheel is None)
        out.findings(findings)
    return 1 if failed else 0


def _show(result: Verification, out: Output, *, installed: bool) -> None:
    facts, build = result.facts, result.facts.get("build", {})
    out.line(result.summary(), "green" if result.ok else "red")
    delegated = ", ".join(f"{count} {kind}" for kind, count in facts.get("delegated", {}).items())
    rows = [
        ("Location", facts.get("location", "") if installed else ""),
        ("Models XNNPACK took", delegated),
        ("CUDA", str(build.get("cuda_version", "yes" if build.get("is_cuda_build") else ""))),
        ("cuDNN", str(build.get("cudnn_version", ""))),
        ("Devices", ", ".join(facts.get("devices", [])).replace("/device:", "")),
        *(("Not checked", line) for line in result.unchecked),
    ]
    out.table([row for row in rows if row[1]])
