"""The canary's checks that run in the Python being built for.

Usage: canary_check.py tools [patchelf] [PACKAGE ...]       what packaging will need
       canary_check.py import FOLDER                        import the extension on its own
       canary_check.py run FOLDER {seen|unseen} [ARCH ...]  import it after libstdc++, and run it on each device

`seen` says that this machine has a GPU the wheel is for. The last line printed is JSON with `facts` and
`findings`; the exit status is 1 if a finding is an error. The standard library only, and any Python from 2.7.
"""

import importlib
import json
import os
import re
import subprocess
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

COUNT = 1000
EXPECTED = sum(i * i for i in range(COUNT))
REBUILD_ENVIRONMENT = "Delete the damaged environment %s and run the build again." % sys.prefix

IMPORT_FAULTS = (
    (
        r"(GLIBCXX|CXXABI|GCC)_[\d.]+' not found|undefined symbol: _Z",
        "libstdcxx-mismatch",
        "The compiler's libstdc++ is newer than the one this Python loads. Choose an older compiler "
        "(--compiler gcc@N), or update that libstdc++; take it off LD_LIBRARY_PATH if it is found there.",
    ),
    (
        r"GLIBC_[\d.]+' not found",
        "glibc-too-old",
        "Leave --compiler out, so that one for this glibc is provided.",
    ),
    (r"", "canary-import-failed", "Check --copt and --bazel-arg for flags that need a library at run time."),
)
DRIVER_FAULTS = {
    "cudaErrorInsufficientDriver": ("driver-too-old", "Update the NVIDIA driver, or choose an older --cuda."),
    "cudaErrorUnsupportedPtxVersion": (
        "driver-too-old",
        "Update the NVIDIA driver, or choose an older --cuda.",
    ),
    "cudaErrorSystemDriverMismatch": (
        "driver-library-mismatch",
        "Reboot, so that the installed driver is loaded.",
    ),
    "cudaErrorCompatNotSupportedOnDevice": (
        "driver-library-mismatch",
        "Take cuda/compat off LD_LIBRARY_PATH.",
    ),
    "cudaErrorStubLibrary": ("driver-library-mismatch", "Take CUDA's stubs folder off LD_LIBRARY_PATH."),
}
NO_CODE = ("cudaErrorNoKernelImageForDevice", "cudaErrorInvalidDeviceFunction", "cudaErrorInvalidPtx")
BUSY = ("cudaErrorMemoryAllocation", "cudaErrorDevicesUnavailable")


class Report(object):
    """What the checks saw."""

    def __init__(self):
        # type: () -> None
        self.facts = {}  # type: dict[str, Any]
        self.findings = []  # type: list[dict[str, str]]

    def add(self, cause, message, fix, severity="error"):
        # type: (str, str, str, str) -> None
        """Note a finding."""
        self.findings.append({"cause": cause, "severity": severity, "message": message, "fix": fix})


def is_installed(package):
    # type: (str) -> bool
    """Whether a distribution is recorded on this Python's path, and its files are still there."""
    name = re.compile(r"[-_.]+".join(re.split(r"[-_.]+", package)) + r"(-\d.*)?\.(dist|egg)-info$", re.I)
    for folder in filter(os.path.isdir, sys.path):
        for info in filter(name.match, os.listdir(folder)):
            record = os.path.join(folder, info, "RECORD")
            if not os.path.isfile(record):
                return True
            with open(record, "rb") as stream:
                files = [line.decode("utf-8").split(",")[0] for line in stream]
            tops = {file.split("/")[0] for file in files} - {"__pycache__"}
            return all(os.path.exists(os.path.join(folder, top)) for top in tops if not top.startswith('"'))
    return False


def check_tools(report, names):
    # type: (Report, list[str]) -> None
    """Find what the last minutes of a build need, in its first."""
    for name in names:
        try:
            if name == "patchelf":
                report.facts[name] = subprocess.check_output([name, "--version"]).decode().strip()
            elif not is_installed(name):
                raise ImportError("No module named '%s'" % name)
            elif name == "numpy":  # it has compiled code, so finding it is not enough
                report.facts[name] = importlib.import_module(name).__version__
        except (OSError, subprocess.CalledProcessError) as error:
            report.add("build-tool-missing", "%s does not run: %s" % (name, error), REBUILD_ENVIRONMENT)
        except ImportError as error:
            message = "The build environment lacks the Python package %s: %s" % (name, error)
            report.add("python-module-missing", message, REBUILD_ENVIRONMENT)


def load(report, folder):
    # type: (Report, str) -> Any
    """Import the extension; None if that fails."""
    sys.path.insert(0, folder)
    try:
        return importlib.import_module("tensorsmith_canary")
    except ImportError as error:
        cause, fix = next(fault[1:] for fault in IMPORT_FAULTS if re.search(fault[0], str(error)))
        report.add(cause, "The canary was built but does not import: %s" % error, fix)
        return None


def load_system_runtime():
    # type: () -> None
    """Load the libstdc++ that this Python finds by itself, as NumPy would: a run path could hide it."""
    try:
        import ctypes

        ctypes.CDLL("libstdc++.so.6")
    except (ImportError, OSError):
        pass


def check_cpu(report, canary):
    # type: (Report, Any) -> None
    """Check the headers that it was built with, and its arithmetic."""
    built = canary.built_with()
    report.facts["compiler"] = built["compiler"].strip()
    if built["python"] != sys.version_info[:2]:
        message = "Bazel built for Python %d.%d, not %d.%d." % (built["python"] + sys.version_info[:2])
        report.add("python-version-unsupported", message, "Choose a --python that this release supports.")
    check_sum(report, canary.sum_on_cpu(COUNT), "the CPU")


def check_sum(report, result, where):
    # type: (Report, int, str) -> bool
    """Compare a result with the right one."""
    if result != EXPECTED:
        message = "The canary computed %d on %s; the answer is %d." % (result, where, EXPECTED)
        report.add(
            "wrong-result", message, "Remove --copt flags that change arithmetic, or try another compiler."
        )
    return result == EXPECTED


def check_gpu(report, run, archs):
    # type: (Report, dict[str, Any], list[str]) -> None
    """Judge one launch. A failure is an error only on a GPU that the wheel is for."""
    capability, status = "%d.%d" % run["capability"], run["status"]
    where = "%s (%s)" % (run["name"], capability)
    if status == "cudaSuccess":
        if check_sum(report, run["sum"], where):
            report.facts["ran_on"].append(
                {"name": run["name"], "capability": capability, "code": run["code"]}
            )
        return
    cause, fix = DRIVER_FAULTS.get(status, ("gpu-kernel-failed", "Check the GPU with nvidia-smi."))
    if status in NO_CODE:
        cause, fix = "gpu-arch-missing-from-wheel", "To use this GPU, add %s to --gpu." % capability
    severity = "error" if capability in archs and status not in BUSY else "warning"
    report.add(cause, "The canary's kernel did not run on %s: %s." % (where, status), fix, severity)


def check_gpus(report, canary, seen, archs):
    # type: (Report, Any, bool, list[str]) -> None
    """Run the kernel on every GPU there is."""
    cuda = canary.cuda()
    status = cuda["status"]
    report.facts.update(cuda=cuda["cuda"], cudnn=cuda["cudnn"], ran_on=[])
    if status == "cudaSuccess":
        for device in range(cuda["devices"]):
            check_gpu(report, canary.sum_on_gpu(device, COUNT), archs)
    elif seen:
        cause, fix = DRIVER_FAULTS.get(
            status, ("gpu-not-visible", "Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
        )
        message = "This machine has a GPU, but CUDA cannot use it: %s." % status
        report.add(cause, message, fix, "error" if status in DRIVER_FAULTS else "warning")


def main(command, *arguments):
    # type: (str, *str) -> int
    """Run one command, print its report and return the exit status."""
    report = Report()
    if command == "tools":
        check_tools(report, list(arguments))
    elif command == "import":
        load(report, arguments[0])
    else:
        load_system_runtime()
        canary = load(report, arguments[0])
        if canary:
            check_cpu(report, canary)
        if hasattr(canary, "cuda"):
            check_gpus(report, canary, arguments[1] == "seen", list(arguments[2:]))
    print(json.dumps({"facts": report.facts, "findings": report.findings}))
    return int(any(finding["severity"] == "error" for finding in report.findings))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
