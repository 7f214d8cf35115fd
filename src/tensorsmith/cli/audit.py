"""`tensorsmith audit`: whether a wheel or a library will work on a machine."""

import argparse
from pathlib import Path
from typing import Any

from tensorsmith import api
from tensorsmith.catalog import boards
from tensorsmith.cli.output import Output


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "wheel",
        metavar="WHEEL|LIBRARY",
        type=Path,
        help="a .whl file, or a library's archive or folder; of any architecture",
    )
    parser.add_argument("--host", metavar="HOST.toml", help="the machine to audit for (default: this one)")
    parser.add_argument("--board", metavar="BOARD", help="audit for a board, such as rpi4-64")
    parser.add_argument("--target-os", metavar="OS", help="the board's OS release, such as trixie")


def run(args: argparse.Namespace, out: Output) -> int:
    """Audit the wheel; the exit code is 1 if it would not work."""
    result = api.audit(args.wheel, host=args.host, board=args.board, target_os=args.target_os)
    where = args.host or "this machine"
    if args.board is not None:
        where = f"{boards.board(args.board).name} with {boards.system(args.target_os).name}"
    report = result.to_json()
    if out.json:
        out.document(report)
    else:
        out.line(args.wheel.name, "bold")
        out.table([row for row in _rows(report) if row[1]])
        out.line()
        out.findings(result.findings)
        for line in result.unchecked:
            out.labelled("not compared: ", line, "dim")
        verdict = (
            f"Nothing found that would stop it on {where}."
            if result.ok
            else f"It will not work as it is on {where}."
        )
        out.line(verdict, "green" if result.ok else "red")
    return 0 if result.ok else 1


def _rows(report: dict[str, Any]) -> list[tuple[str, str]]:
    needs = report["needs"]
    symbols = [f"{name.upper()}_{needs[name]}" for name in ("glibc", "glibcxx", "cxxabi") if needs[name]]
    return [
        ("Tags", ", ".join(report.get("tags", []))),
        *(
            ("Library", f"{each['soname'] or each['file']}, {each['symbols']} symbols")
            for each in report.get("libraries", [])
        ),
        ("Binaries", str(report["binaries"])),
        ("Symbol versions", ", ".join(symbols)),
        ("Other libraries", ", ".join(needs["libraries"])),
        ("CPU needs", ", ".join(needs["cpu_features"]).upper()),
        ("NumPy ABI", {1: "1 only", 2: "1 and 2"}.get(report.get("numpy_abi", 0), "")),
        ("CUDA", report.get("cuda") or ""),
        ("cuDNN", report.get("cudnn") or ""),
        ("GPU code", ", ".join(report["gpu_code"])),
    ]
