"""`tensorsmith doctor`."""

import argparse
import json
from collections.abc import Sequence
from contextlib import suppress

from tensorsmith import api
from tensorsmith.checks.doctor import Verdict
from tensorsmith.cli.output import Output
from tensorsmith.host import file as host_file
from tensorsmith.host.machine import LiveMachine, Recorder
from tensorsmith.host.model import KINDS, Host
from tensorsmith.host.probe import probe
from tensorsmith.standalone.errors import Finding, TensorsmithError
from tensorsmith.system.userinput import save, user_path

_NOTABLE_FEATURES = (
    "sse4_2",
    "avx",
    "avx2",
    "fma",
    "avx512f",
    "avx512_vnni",
    "amx_tile",
    "neon",
    "asimd",
    "asimddp",
    "sve",
)
_SHOWN_WHEN_ABSENT = ("gcc", "clang", "python", "bazel", "cuda", "cudnn")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument("--save", metavar="FILE", help="write what was found as a host file")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--host", metavar="FILE", help="judge the machine in this host file, not this one")
    source.add_argument("--record", metavar="FILE", help="write every probe's raw answer, for a bug report")


def run(args: argparse.Namespace, out: Output) -> int:
    """Describe the machine. Exit 1 only for a fault that no build can work around."""
    recorder = Recorder(LiveMachine())
    host = host_file.load(args.host) if args.host else probe(recorder)
    if args.save:
        save(user_path(args.save), host_file.to_toml(host).encode(errors="surrogateescape"))
    if args.record:
        save(
            user_path(args.record),
            (json.dumps(recorder.answers, indent=0, sort_keys=True) + "\n").encode(errors="surrogateescape"),
        )
    diagnosis = api.doctor(host)
    if out.json:
        out.document(diagnosis.to_json())
    else:
        _show(host, diagnosis.findings, diagnosis.official, out)
        _show_install(args.host or host, diagnosis.official, out)
    return 0 if diagnosis.ok else 1


def _show(host: Host, findings: Sequence[Finding], verdicts: Sequence[Verdict], out: Output) -> None:
    out.line("Machine", "bold")
    out.table(_machine_rows(host))
    out.line()
    out.line("Installed", "bold")
    out.table(_tool_rows(host))
    if findings:
        out.line()
        out.findings(findings)
    out.line()
    out.line("Does an official wheel work here?", "bold")
    for verdict in verdicts:
        out.labelled(
            "  yes  " if verdict.works else "  no   ", verdict.summary, "green" if verdict.works else "yellow"
        )
        for reason in verdict.reasons:
            out.labelled("       - ", reason.message)
        out.line(f"       $ {verdict.command}", "cyan")


def _show_install(host: Host | str, verdicts: Sequence[Verdict], out: Output) -> None:
    """End with the command for the first product, which is the one most people come for."""
    commands = []
    for verdict in reversed(verdicts):
        with suppress(TensorsmithError):
            commands.append(api.install(verdict.product, host=host, dry_run=True).command)
    if commands:
        out.line()
        out.line("To install and verify it", "bold")
    for command in commands:
        out.line(f"  $ {command}", "cyan")


def _machine_rows(host: Host) -> list[tuple[str, str]]:
    def known(*parts: tuple[str, object]) -> str:
        return ", ".join(form.format(value) for form, value in parts if value is not None) or "unknown"

    features = " ".join(name for name in _NOTABLE_FEATURES if name in host.cpu_features) or None
    gpus = [f"{gpu.name or 'GPU'} (compute capability {gpu.capability})" for gpu in host.gpus]
    counted = [f"{gpus.count(gpu)} x {gpu}" if gpus.count(gpu) > 1 else gpu for gpu in dict.fromkeys(gpus)]
    return [
        ("system", known(("{}", host.os), ("{}", host.platform), ("{}", host.arch))),
        ("runtime", known(("glibc {}", host.glibc), ("libstdc++ with GLIBCXX_{}", host.glibcxx))),
        ("cpu", known(("{}", host.cpu), ("{} cores", host.cores), ("{}", features))),
        ("memory", known(("{:g} GiB", host.memory_gib), ("{:g} GiB of swap", host.swap_gib))),
        ("disk", known(("{:.0f} GiB free for the cache", host.disk_free_gib), ("{}", host.cache_filesystem))),
        ("gpu", known(("{}", ", ".join(counted) or "none"), ("driver {}", host.driver))),
    ]


def _tool_rows(host: Host) -> list[tuple[str, str, str]]:
    rows = []
    for kind in KINDS:
        for number, tool in enumerate(host.tools(kind)):
            remarks = [f"({tool.layout} layout)"] if tool.layout else []
            remarks += [] if tool.usable else ["(cannot be used: see below)"]
            rows.append(("" if number else kind, tool.version, " ".join(filter(None, [tool.path, *remarks]))))
        if not host.tools(kind) and kind in _SHOWN_WHEN_ABSENT:
            rows.append((kind, "none", ""))
    return rows
