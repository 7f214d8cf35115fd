"""Turns what the checks reported into findings."""

import re
import signal
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tensorsmith.checks.child import Report
from tensorsmith.checks.linking import listed
from tensorsmith.checks.missing_operator import missing_operator
from tensorsmith.diagnose import explain_text
from tensorsmith.standalone import process, versions
from tensorsmith.standalone.errors import Finding, Severity

_NUMPY_ABI = re.compile(r"_ARRAY_API not found|compiled using NumPy 1\.x|compiled against A[BP]I version")
_OLD_CPU = re.compile(r"compiled to use (\S+) instructions, but these aren't available")
_REBUILD_PLAIN = "Do not use this build. Try one with --plain or another compiler, and please report it."
_FIXES = {
    "wrong-result": _REBUILD_PLAIN,
    "model-differs": "Compare both on real input; a model that is sensitive to rounding does this too.",
    "cuda-library-missing": "Install the plan's runtime_packages, or else that library on the system.",
    "cuda-library-unusable": "Check `nvidia-smi`, update the driver, or choose an older --cuda or --cudnn.",
    "libdevice-missing": "Set XLA_FLAGS=--xla_gpu_cuda_data_dir=DIR to a CUDA toolkit's folder.",
    "gpu-not-listed": "Check CUDA_VISIBLE_DEVICES.",
    "python-module-missing": "Install it, or name another interpreter with --python.",
}
_CHECK_FIX = "For a build with --ops-from, give --partial. TENSORSMITH_DEBUG=1 shows the whole error."
_MISMATCH_FIX = "Check that this is the wheel you meant, and the options it was built with."


def findings(session: Report) -> Iterator[Finding]:
    """The checks that failed or warned, except for GPUs that were not seen."""
    groups: dict[tuple[str, str, str], list[dict[str, Any]]] = {}
    for result in session.results:
        is_model = result["check"].startswith("model ")
        if is_model and (missing := missing_operator(result["check"], result.get("detail", ""))):
            yield missing
        elif result["status"] in ("failed", "warning") and result.get("cause") != "gpu-not-seen":
            model = result["check"] if is_model else ""  # each of the user's models gets a finding of its own
            groups.setdefault((result["status"], result.get("cause", ""), model), []).append(result)
    for (status, cause, _), results in groups.items():
        if cause:
            severity: Severity = "error" if status == "failed" else "warning"
            yield Finding(cause, severity, _summary(results), _FIXES.get(cause, _MISMATCH_FIX))
        else:
            yield from _exception(session, results)


def crash_findings(session: Report) -> Iterator[Finding]:
    """Why the process did not end of its own accord, if so."""
    if not session.finished:
        yield from _crash(session)
    elif session.returncode not in (0, 1):
        message = f"After the checks, Python {process.describe_exit(session.returncode)}."
        yield Finding("crash", "error", message, _REBUILD_PLAIN)


def _summary(results: list[dict[str, Any]]) -> str:
    first, others = results[0], [each["check"] for each in results[1:]]
    lines = [line.strip() for line in first["detail"].splitlines() if line.strip()]
    telling = [line for line in lines if re.match(r"[\w.]*Error: (?!Traceback)", line)] or lines or [""]
    more = f" Likewise {listed(others, 4)}." if others else ""
    return f"{first['check']}: {telling[-1][:400].rstrip('.')}.{more}"


def _exception(session: Report, results: list[dict[str, Any]]) -> Iterator[Finding]:
    text, numpy = "\n".join(session.output), session.facts.get("numpy", "")
    if _NUMPY_ABI.search(text) and versions.key(numpy) >= (2,):
        yield Finding(
            "numpy-mismatch",
            "error",
            f"{session.facts['package']}, or a module it imports, was compiled against NumPy 1 and "
            f"cannot run under NumPy {numpy}.",
            "Run `pip install 'numpy<2'`, or get a build for NumPy 2; `tensorsmith build lite` suits both.",
        )
        return
    yield from explained(text)
    cause = "import-failed" if results[0]["check"] == "import" else "check-failed"
    audit = "Run `tensorsmith audit` on the wheel to see what it needs."
    yield Finding(cause, "error", _summary(results), audit if cause == "import-failed" else _CHECK_FIX)


def _crash(session: Report) -> Iterator[Finding]:
    text = "\n".join(session.output)
    when = f"during the check '{session.running}'" if session.running else "outside any check"
    guard = _OLD_CPU.search(text)
    if session.returncode == process.TIMED_OUT:
        yield Finding("hang", "error", f"Python ran out of time {when}.", "Try again on an idle machine.")
    elif session.returncode == -signal.SIGILL or guard:
        what = f"{guard[1]} instructions" if guard else "an illegal instruction"
        message = f"Python stopped on {what} {when}: this build is for a newer CPU."
        fix = "Build for this one with `tensorsmith build`; `tensorsmith audit` lists what a wheel needs."
        yield Finding("cpu-instruction-unsupported", "error", message, fix)
    else:
        yield from explained(text)
        last = next((line for line in reversed(session.output) if line.strip()), "")
        ending = f" Its last words: {last[:300]}" if last and session.returncode > 0 else ""
        message = f"Python {process.describe_exit(session.returncode)} {when}.{ending}"
        killed = session.returncode == -signal.SIGKILL
        yield Finding("crash", "error", message, "Check free memory." if killed else _REBUILD_PLAIN)


def explained(text: str) -> list[Finding]:
    """The known causes in a child's output, less their line numbers, which nobody could look up."""
    known = (each for each in explain_text(text) if each.severity == "error" and each.cause != "unknown")
    return [replace(each, lines=()) for each in known]
