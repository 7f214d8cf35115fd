"""Runs a TensorFlow or a Lite runtime and compares its results with NumPy's."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from tensorsmith.checks import child, environments, gpus, outcome
from tensorsmith.checks.child import Expected, Python
from tensorsmith.checks.wheel_file import FULL, Wheel
from tensorsmith.host.model import Host
from tensorsmith.standalone.errors import Finding, Severity, UsageError, by_importance, has_error
from tensorsmith.system.context import Context

TIME_LIMIT = 1800.0  # seconds; a driver may spend many minutes compiling PTX
_CRASHES = 3


@dataclass(frozen=True)
class Verification:
    """One run of the checks in one environment."""

    facts: dict[str, Any]
    checks: tuple[dict[str, Any], ...]
    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        """Whether no check failed."""
        return not has_error(self.findings)

    @property
    def unchecked(self) -> list[str]:
        """What could not be tried, and why."""
        return [f"{each['check']}: {each['detail']}" for each in self.checks if each["status"] == "unchecked"]

    def summary(self) -> str:
        """Such as `tflite_runtime 2.14.0, Python 3.11.7, NumPy 1.26.4: 393 passed`."""
        facts = self.facts
        parts = [f"{facts.get('package', 'Nothing')} {facts.get('version', '')}".strip()]
        parts += [f"{name} {facts[name.lower()]}" for name in ("Python", "NumPy") if name.lower() in facts]
        counts = Counter(each["status"] for each in self.checks)
        return f"{', '.join(parts)}: {', '.join(f'{n} {status}' for status, n in counts.items())}"

    def to_json(self) -> dict[str, Any]:
        """Counts, and every check that did not simply pass."""
        return {
            "ok": self.ok,
            **self.facts,
            "counts": dict(Counter(each["status"] for each in self.checks)),
            "checks": [each for each in self.checks if each["status"] not in ("passed", "skipped")],
            "unchecked": self.unchecked,
            "findings": [finding.to_json() for finding in self.findings],
        }


def check(ctx: Context, python: Python, expected: Expected, *, has_gpu: bool = False) -> Verification:
    """Run the checks on what `python` has installed. `has_gpu` says that the machine has an NVIDIA GPU."""
    crashed: list[str] = []
    findings: list[Finding] = []
    while True:
        session = child.run(ctx, python, {**asdict(expected), "skip": crashed}, timeout=TIME_LIMIT)
        findings += outcome.crash_findings(session)
        if not session.finished:
            crashed.append(session.running or "start")
        # After a crash in one model, run the remaining ones.
        if session.finished or not session.results or session.returncode > 0 or len(crashed) == _CRASHES:
            break
    findings += outcome.findings(session)
    stopped = ({"check": name, "status": "failed", "detail": "Python stopped"} for name in crashed)
    checks, facts = [*session.results, *stopped], session.facts
    if facts.get("gpus") == [] and (expected.gpus or expected.cuda is None):
        text = "\n".join(session.output)
        findings += gpus.why_no_gpu(facts, text, _no_gpu_severity(facts, expected, has_gpu))
    return Verification(facts, tuple(checks), tuple(by_importance(findings)))


def _no_gpu_severity(facts: dict[str, Any], expected: Expected, has_gpu: bool) -> Severity:
    driver = facts["driver"]
    if expected.gpus:
        return "error"
    if not has_gpu and not driver.get("gpus"):
        return "harmless"
    by_choice = driver["visible"] in ("", "-1") or not facts.get("build", {}).get("is_cuda_build")
    return "warning" if by_choice else "error"


def verify_wheel(
    ctx: Context, wheel: Wheel, host: Host, base_python: Path, version: str, expected: Expected
) -> Iterator[Verification]:
    """Install a wheel afresh for a Python of that `version` and check it; Lite under each NumPy it admits."""
    expected = replace(expected, package=wheel.package, version=wheel.version)
    limits = [*wheel.limits(), *environments.extra_bounds(wheel, host)]
    numpys = [pin for major, pin in environments.NUMPY.items() if wheel.admits_numpy(major, version)]
    for pins in [limits] if wheel.package == FULL else [[pin] for pin in numpys or ["numpy"]]:
        with environments.fresh(ctx, base_python, [environments.requirement(wheel, host), *pins]) as python:
            ctx.activity(f"Check {wheel.name} {wheel.version}" + (f" with {', '.join(pins)}" if pins else ""))
            result = check(ctx, python, expected, has_gpu=bool(host.gpus))
        yield replace(
            result, findings=tuple(by_importance([*result.findings, *limit_findings(wheel, version)]))
        )


def limit_findings(wheel: Wheel, python: str) -> list[Finding]:
    """A reminder of the limits under which the checks ran, if pip would not keep to them by itself."""
    lacking = " ".join(f"'{each}'" for each in wheel.limits() if not wheel.implies(each, python))
    message = f"This release works only with {lacking}, which its metadata does not say."
    fix = f"Add {lacking} to the pip command."
    return [Finding("dependency-limit", "warning", message, fix)] if lacking else []


def verify_installed(
    ctx: Context, host: Host, interpreter: Path | None, expected: Expected
) -> Iterator[Verification]:
    """Check each TensorFlow and Lite runtime of the user's Python, under the user's own settings."""
    candidates = [str(interpreter)] if interpreter else _users_pythons()
    for path in candidates:
        python = Python(path, as_user=True)
        packages = child.run(ctx, python, {"task": "find"}, timeout=TIME_LIMIT).facts.get("packages", [])
        for package in packages:
            ctx.activity(f"Check {package} in {path}")
            result = check(ctx, python, replace(expected, package=package), has_gpu=bool(host.gpus))
            yield replace(result, findings=tuple(by_importance([*result.findings, *_shadowed(package)])))
        if packages:
            return
    raise UsageError(
        f"Found no TensorFlow or Lite runtime for {' or '.join(candidates)}.",
        "Activate its environment, name its interpreter with --python, or give a wheel.",
    )


def _users_pythons() -> list[str]:
    """An active environment's Python alone; failing that, those on PATH and then our own."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        path = os.path.join(os.environ.get(variable, ""), "bin/python")
        if os.environ.get(variable) and os.path.exists(path):
            return [os.path.abspath(path)]
    found = filter(None, (shutil.which("python3"), shutil.which("python"), sys.executable))
    return list(dict.fromkeys(map(os.path.abspath, found)))


def _shadowed(package: str) -> list[Finding]:
    if not os.path.isfile(os.path.join(package, "BUILD")):
        return []
    message = f"A Python started in this folder imports the source tree's {package}/, not the installed one."
    return [Finding("imported-from-source-tree", "warning", message, "Start it in another folder.")]


def model_path(text: str | os.PathLike[str], *, saved_model: bool = False) -> Path:
    """The absolute path of a .tflite file, or if allowed of a SavedModel's folder."""
    path = Path(os.path.expanduser(text)).absolute()
    if saved_model and (path / "saved_model.pb").is_file():
        return path
    fix = f"Give a .tflite file{' or the folder of a SavedModel' if saved_model else ''}."
    try:
        with path.open("rb") as stream:
            start = stream.read(8)
    except OSError as error:
        raise UsageError(f"Cannot read the model {text}: {error.strerror}.", fix) from None
    if start[4:] != b"TFL3":
        raise UsageError(f"{text} is not a TensorFlow Lite model.", fix)
    return path
