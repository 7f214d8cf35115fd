"""Inspect a machine. The probes run side by side, and one that hangs or fails becomes a finding."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tensorsmith.host.machine import COMMAND_SECONDS, LiveMachine, Machine
from tensorsmith.host.model import KINDS, Host, Tool
from tensorsmith.host.probes import cuda, gpu, system, tools
from tensorsmith.standalone.errors import Finding, UsageError
from tensorsmith.system.cache import default_root

# Host fields, with installed tools under their kinds.
Probe = Callable[[], dict[str, Any]]


def probe(
    machine: Machine | None = None, cache_root: str | None = None, patience: float = 2.5 * COMMAND_SECONDS
) -> Host:
    """Describe a machine, by default this one. `patience` is the most seconds to wait for all the probes."""
    on = machine or LiveMachine()
    root = cache_root or str(default_root().absolute())
    answers, problems = _run_all(
        {
            "the system": lambda: system.platform(on),
            "cores and memory": lambda: system.resources(on),
            "the disk": lambda: system.disk(on, root),
            "GPUs": lambda: gpu.probe(on),
            "CUDA": lambda: {"cuda": cuda.toolkits(on)},
            "CUDA libraries": lambda: {
                kind: cuda.libraries(on, kind) for kind in ("cudnn", "nccl", "tensorrt")
            },
            "GCC": lambda: {"gcc": tools.compilers(on, "gcc")},
            "Clang": lambda: {"clang": tools.compilers(on, "clang")},
            "Python": lambda: {"python": tools.pythons(on)},
            "Bazel": lambda: tools.bazels(on),
            "JDKs": lambda: {"jdk": tools.jdks(on)},
        },
        patience,
    )
    fields: dict[str, Any] = {}
    for answer in answers:
        problems += answer.pop("problems", ())
        fields |= answer
    installed = {kind: found for kind in KINDS if (found := fields.pop(kind, ()))}
    return Host(system.architecture(on), installed=installed, problems=tuple(problems), **fields)


def with_tool_at(host: Host, kind: str, path: str, machine: Machine | None = None) -> Host:
    """The host, knowing also the tool at a path that the user named.

    `kind` is `compiler`, `python`, `bazel`, `cuda`, `cudnn` or `nccl`. The tool keeps the path as given.
    """
    on = machine or LiveMachine()
    wanted = "program" if kind in ("compiler", "python", "bazel") else "folder"
    if on.kind(path) != wanted:
        raise UsageError(f"--{kind} {path}: there is no such {wanted}.", "Check the path, or give a version.")
    if kind == "compiler":
        kind = tools.family_of(on, path)
        tool: Tool | None = tools.compiler_at(on, _c_driver(on, path), kind)
    elif wanted == "program":
        tool = (tools.python_at if kind == "python" else tools.bazel_at)(on, path)
    else:
        tool = cuda.toolkit_at(on, path) if kind == "cuda" else cuda.library_at(on, kind, path)
    if tool is None:
        raise UsageError(f"{path} holds no {kind}.", "Name the folder that has its include folder.")
    if tool.version == "unknown":
        raise UsageError(tool.problems[0].message, "Name a program that works, or give a version.")
    others = tuple(other for other in host.tools(kind) if other.path != path)
    return replace(host, installed={**host.installed, kind: (*others, replace(tool, path=path))})


def _c_driver(machine: Machine, path: str) -> str:
    folder, _, name = path.rpartition("/")
    sibling = f"{folder}/" + name.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc")
    return sibling if machine.kind(sibling) else path


def _run_all(probes: dict[str, Probe], patience: float) -> tuple[list[dict[str, Any]], list[Finding]]:
    outcomes: dict[str, dict[str, Any] | Exception] = {}

    def attempt(name: str) -> None:
        try:
            outcomes[name] = probes[name]()
        except Exception as error:
            outcomes[name] = error

    # Daemon threads, because a read from a dead NFS mount cannot be interrupted.
    threads = [threading.Thread(target=attempt, args=(name,), daemon=True) for name in probes]
    deadline = time.monotonic() + patience
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    answers, problems = [], []
    for name in probes:
        outcome = outcomes.get(name)
        if isinstance(outcome, dict):
            answers.append(outcome)
        else:
            how = "did not finish" if outcome is None else f"failed ({outcome!r})"
            fix = "Save a host file with `doctor --save`, add what is missing, and pass it with --host."
            problems.append(Finding("probe-failed", "warning", f"Looking at {name} {how}.", fix))
    return answers, problems
