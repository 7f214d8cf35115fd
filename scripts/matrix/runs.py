"""Run one case: a full build through the command line, or the sensitive files alone."""

import json
import os
import re
import resource
import subprocess
import sys
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scripts.matrix.agreement import Reference
from scripts.matrix.cases import SENSITIVE_FILES, VERSION, Case, CaseError
from scripts.matrix.roots import Root
from tensorsmith import api
from tensorsmith.build import pipeline
from tensorsmith.build.runner import Runner
from tensorsmith.catalog import boards
from tensorsmith.checks import emulated, wheel_file
from tensorsmith.host.probe import probe
from tensorsmith.plan import placeholders
from tensorsmith.plan.actions import Run
from tensorsmith.plan.model import Step
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context


@dataclass(frozen=True)
class Passed:
    """The plan that ran, as JSON, the origin of its sources, the wheel's architecture, and a line on what was seen."""

    plan: dict[str, Any]
    sources: str
    arch: str
    summary: str


def full_build(case: Case, folder: Path, log: Path, reference: Reference) -> Passed:
    """Build and verify a wheel with the default sources, and compare it with the official one."""
    if case.system:
        root = Root(case.system, folder)
        root.make(log)
        launcher, program, folder = root.launcher(), ["./run"], root.home
    else:
        launcher, program = [], [sys.executable, "-m", "tensorsmith"]
    command = [*launcher, *program, "build", "lite", VERSION, *case.flags, "--json"]
    before = _children_cpu()
    with open(log, "ab") as output:
        done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=output)
        output.write(done.stdout)
    seconds = _children_cpu() - before
    if done.returncode:
        raise CaseError(f"The build ended with status {done.returncode}.")
    result = json.loads(done.stdout)
    verified = [check for name, check in result["checks"].items() if name.startswith("verify")]
    if not verified or not all(check["ok"] for check in verified):
        raise CaseError("The wheel was built, but this machine could not verify it.")

    wheel = Path(result["wheel"])
    arch = wheel.stem.partition("-linux_")[2]
    if board := case.choices.get("board"):
        ctx = Context(Cache(), sources="distro")
        with emulated.installed(ctx, wheel_file.read(wheel), probe(), boards.board(board)) as python:
            agreed = reference.check([*python.launcher, python.path], python.variables(), folder, arch)
    else:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder / "site")
        command = [*launcher, "env", f"PYTHONPATH={folder / 'site'}", _python_of(Path(result["work"]))]
        agreed = reference.check(command, None, folder, arch)
    checks = sum(check["counts"]["passed"] for check in verified)
    compiler = "{origin} {name} {version}".format_map(result["plan"]["compiler"])
    origin = json.loads(Path(result["lock"]).read_bytes())["inputs"]["xnnpack"]["origin"]
    return Passed(
        result["plan"],
        origin,
        arch,
        f"built in {seconds:.0f} CPU seconds with the {compiler}; {checks} checks passed; {agreed}",
    )


def sensitive_files(case: Case) -> Passed:
    """Run the plan's own steps, with its compile narrowed to the sensitive files."""
    plan = api.plan(api.Request("lite", VERSION, **case.choices, mirror=os.environ["TENSORSMITH_MIRROR"]))
    configured = api.build(plan, until="configure")
    steps = {step.name: step for step in configured.plan.steps}
    *preparing, compiling = steps["compile"].actions
    assert isinstance(compiling, Run)
    narrowed = replace(compiling, argv=(*compiling.argv, *(f"--only={name}" for name in SENSITIVE_FILES)))

    ctx = pipeline.context_for(configured.plan, Cache(), api.Reporter())
    runner = Runner(ctx.path(placeholders.WORK), ctx, "lite")
    for finished in configured.steps:  # They are skipped, but say again where their tools are.
        runner.run(steps[finished.name])
    runner.run(Step("sensitive-files", (*preparing, narrowed)))
    last_line = re.findall(r"fastbuild: (.*)", runner.results["sensitive-files"].log.read_text("utf-8"))[-1]
    return Passed(
        configured.plan.to_json(), ctx.text(placeholders.ORIGIN), plan.choices.target.arch, last_line
    )


def _children_cpu() -> float:
    """The CPU seconds of every process waited for so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _python_of(work: Path) -> str:
    """The build's own environment, which has the wheel's Python and NumPy."""
    settings = (work / "cmake/CMakeCache.txt").read_text(encoding="utf-8")
    return re.findall(r"(?m)^Python_EXECUTABLE:\w+=(.*)", settings)[0]
