"""Describes what programs can rely on, as lists of plain strings.

`surface.json` holds these lists as the last release gave them. After a release, add to it what is new:
`python -m tests.released.surface > tests/released/surface.json`.
"""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import io
import json
import os
import tempfile
from pathlib import Path

from tensorsmith.cli.main import COMMANDS, main, make_parser

STORED = Path(__file__).parent / "stored"
PUBLIC = {
    "tensorsmith.api": None,  # everything in __all__
    "tensorsmith.diagnose": None,
    "tensorsmith.wheel.bench": ["compare", "Settings", "Comparison", "Row", "Timing"],
    "tensorsmith.system.context": ["Context"],
    "tensorsmith.system.cache": ["Cache"],
}


def python_names():
    """Each public function's and class's parameters by position, and each class's attributes."""
    found = []
    for module_name, names in PUBLIC.items():
        module = importlib.import_module(module_name)
        for name in names or module.__all__:
            found += describe(f"{module_name}.{name}", getattr(module, name))
    return found


def returned_values():
    """The attributes of the values that the API returns."""
    from tensorsmith import api, diagnose

    plan = api.plan(api.Request("tensorflow", "2.19.1"), host=STORED / "host.toml")
    choices = plan.choices
    with tempfile.TemporaryDirectory() as folder:
        result = api.build(plan, out=folder, cache=folder, until="resolve")
    (finding,) = diagnose.explain_text("g++: fatal error: Killed signal terminated program cc1plus\n")
    values = [choices, choices.compiler, choices.estimate, plan.steps[0], result, finding, finding.lines[0]]
    values += [choices.target.gpus[0], choices.target.tools("gcc")[0]]
    return [line for value in values for line in describe(type(value).__name__, type(value))]


def describe(label, thing):
    lines = [label]
    for position, parameter in enumerate(inspect.signature(thing).parameters.values()):
        place = position if parameter.kind is parameter.POSITIONAL_OR_KEYWORD else "keyword"
        lines.append(f"{label} takes {parameter.name} at {place}")
        if parameter.default is not parameter.empty:
            lines.append(f"{label} needs no {parameter.name}")
    if inspect.isclass(thing):
        fields = (
            [field.name for field in dataclasses.fields(thing)] if dataclasses.is_dataclass(thing) else []
        )
        inherited = dir(Exception) if issubclass(thing, Exception) else []
        attributes = {name for name in (*dir(thing), *fields) if name[0] != "_" and name not in inherited}
        lines += [f"{label}.{name}" for name in sorted(attributes)]
    return lines


def flags(parser=None, command="tensorsmith"):
    """Each command's flags and positional arguments."""
    found = [command]
    for action in (parser or make_parser(list(COMMANDS)))._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, child in action.choices.items():
                found += flags(child, f"{command} {name}")
        else:
            value = "" if action.nargs == 0 else " VALUE"
            found += [f"{command} {flag}{value}" for flag in action.option_strings or [f"<{action.dest}>"]]
    return found


def json_keys():
    """The exit code and the JSON keys of some runs of each command that needs no build."""
    host = ["--host", str(STORED / "host.toml")]
    found = []
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "build.log")
        log.write_text("g++: fatal error: Killed signal terminated program cc1plus\n")
        wheel = str(STORED / "sample-1.0-py3-none-any.whl")
        runs = {
            "doctor": ["doctor", *host],
            "plan tensorflow": ["plan", "tensorflow", "2.19.1", *host],
            "plan lite": ["plan", "lite", "2.14.1", *host],
            "plan for a board": ["plan", "lite", "2.14.1", "--board", "rpi4-64", *host],
            "build": ["build", "lite", "2.14.1", "--until", "resolve"],
            "export shell": ["export", "shell", "lite", "2.14.1", "--out", folder, *host],
            "export slurm": ["export", "slurm", "lite", "2.14.1", "--out", "-", *host],
            "export yocto": ["export", "yocto", "lite", "2.14.1", "--board", "rpi4", "--out", f"{folder}/y"],
            "explain": ["explain", str(log)],
            "audit": ["audit", wheel, *host],
            "cache import": ["cache", "import", str(STORED / "bundle.tar")],
            "cache list": ["cache", "list"],
            "cache clean": ["cache", "clean", "downloads"],
            "bad usage": ["plan", "lite", "--jobs", "many"],
            "unknown product": ["plan", "nothing"],
            "unknown feature": ["plan", "lite", "--with", "nothing", *host],
            "no plan": ["plan", "tensorflow", "2.14.1", "--gpu", "12.0", *host],
            "a GPU for lite": ["plan", "lite", "--gpu", "8.6", *host],
            "a board for tensorflow": ["plan", "tensorflow", "--board", "rpi4", *host],
            "a board by Bazel": ["plan", "lite", "2.14.1", "--engine", "bazel", "--board", "rpi4", *host],
            "models by Bazel": ["plan", "lite", "2.14.1", "--engine", "bazel", "--ops-from", wheel, *host],
            "an option with no effect": ["plan", "lite", "2.14.1", "--system-libs", "zlib", *host],
            "failed step": ["build", "lite", "2.14.1", "--offline", "--until", "source", "--out", folder],
            "not a runtime": ["verify", wheel],
        }
        for name, words in runs.items():
            with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()):
                code = main([*words, "--json"])
            found += [f"{name}: exit {code}", *(f"{name}: {key}" for key in keys(json.loads(out.getvalue())))]
    return found


def keys(value, path=""):
    if isinstance(value, dict):
        return [
            key for name, item in value.items() for key in (f"{path}.{name}", *keys(item, f"{path}.{name}"))
        ]
    if isinstance(value, list):
        return [key for item in value for key in keys(item, f"{path}[]")]
    return []


PARTS = {"python": python_names, "values": returned_values, "flags": flags, "json": json_keys}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"TENSORSMITH_CACHE": home, "XDG_CONFIG_HOME": home, "TENSORSMITH_SOURCES": "distro"}
        print(json.dumps({name: sorted(set(part())) for name, part in PARTS.items()}, indent=0))
