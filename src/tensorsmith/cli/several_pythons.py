"""`build --pythons`: one wheel for each of several Pythons. They share a work folder, and so the compile."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tensorsmith import api
from tensorsmith.build import lockfile
from tensorsmith.cli.output import Output, report
from tensorsmith.cli.plan import plan_from
from tensorsmith.cli.progress import duration
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import TensorsmithError, UsageError


def build_each(args: argparse.Namespace, build: Callable[[api.Plan], api.BuildResult], out: Output) -> int:
    """Plan for all, then build each, going on after a failure. Ends with one table."""
    rows, documents, code = [("Python", "Time", "Result")], [], 0
    for plan in _plans(args):
        python = plan.choices.python.version
        try:
            result = build(plan)
        except TensorsmithError as error:
            report(error, Output())
            code = error.exit_code
            rows.append((python, "", f"failed: {error.message.splitlines()[0]}"))
            documents.append({"python": python, "error": {"message": error.message, "fix": error.fix}})
        else:
            seconds = sum(step.seconds for step in result.steps)
            rows.append(
                (
                    python,
                    duration(seconds),
                    str(result.wheel) if result.lock else f"stopped after {args.until}",
                )
            )
            documents.append({"python": python, **result.to_json()})
    out.table(rows, indent="")
    if out.json:
        out.document({"builds": [_with_current_lock(document) for document in documents]})
    return code


def _with_current_lock(document: dict[str, Any]) -> dict[str, Any]:
    """A build's JSON with its lock file's present path, as the next build has renamed that file."""
    wheel = document.get("wheel")
    return document | {"lock": str(lockfile.path_for(Path(wheel)))} if wheel else document


def _plans(args: argparse.Namespace) -> list[api.Plan]:
    """A plan for each Python, all of the newest release that suits every one."""
    pythons = list(
        dict.fromkeys(re.findall(r"[^,\s][^,]*" if "/" in args.pythons else r"[^,\s]+", args.pythons))
    )
    if not pythons:
        raise UsageError("--pythons names no Python.", "Write a list such as 3.11,3.12.")
    if args.python or args.install:
        flag = "--python" if args.python else "--install"
        raise UsageError(f"--pythons builds several wheels, and {flag} is for one.", "Give one of them.")

    def plans_of(version: str | None) -> list[api.Plan]:
        return [
            plan_from(argparse.Namespace(**vars(args) | {"python": [each], "version": version}))
            for each in pythons
        ]

    plans = plans_of(args.version)
    if plans[0].choices.artifact != "wheel":
        raise UsageError("--pythons is for wheels, and a library needs no Python.", "Leave it out.")
    releases = {plan.choices.version for plan in plans}
    return plans if len(releases) == 1 else plans_of(min(releases, key=versions.key))
