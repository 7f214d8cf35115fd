"""Whether a CUDA build suits a machine's GPUs and driver, and why TensorFlow may see none of them."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tensorsmith.catalog import nvidia, releases, wheels
from tensorsmith.checks.fatbin import GpuCode
from tensorsmith.checks.linking import listed
from tensorsmith.host.model import Host
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import Finding, Severity

_NOT_LOADED = re.compile(
    r"(?:Could not (?:load dynamic|dlopen) library|Couldn't open CUDA library) '?([\w.+-]+)"
)
_OPTIONAL = re.compile(r"libnvinfer|libcupti|libcuda\.")
_IGNORED = re.compile(r"Ignoring visible gpu device.*")
_SHORT_OF_LIBRARIES = "Cannot dlopen some GPU libraries"


def code_findings(code: GpuCode, cuda: str | None, host: Host) -> Iterator[Finding]:
    """GPUs of `host` for which a wheel, built with that CUDA, has no machine code."""
    for gpu in dict.fromkeys(host.gpus):
        if code.runs_on(gpu.capability):
            continue
        arch = "sm_" + gpu.capability.replace(".", "")
        known = toolkit.archs if (toolkit := nvidia.cuda(cuda or "")) else ""
        severity: Severity = "error"
        if not code.compiles_for(gpu.capability):
            effect = "Its kernels cannot run there."
        elif not versions.matches(gpu.capability, known):
            effect = (
                f"CUDA {cuda} predates that GPU: the driver must compile the PTX, which takes long at first "
                "use, and kernels that TensorFlow compiles at run time may fail."
            )
        else:
            severity, effect = "warning", "The driver must compile the PTX, which takes long at first use."
        yield Finding(
            "gpu-arch-missing-from-wheel",
            severity,
            f"The wheel has no {arch} code for the {gpu.name or 'GPU'}; "
            f"it has {', '.join(code.names())}. {effect}",
            f"Build one with `tensorsmith build tensorflow --gpu {gpu.capability}`.",
        )


def driver_findings(cuda: str | None, host: Host) -> Iterator[Finding]:
    """A driver too old for the wheel's CUDA."""
    toolkit = nvidia.cuda(cuda or "")
    least = toolkit and toolkit.oldest_driver
    if least and host.driver and not nvidia.driver_reaches(host.driver, least):
        message = f"CUDA {cuda} needs NVIDIA driver {least} or later; the machine has {host.driver}."
        fix = "Update the driver, or let `tensorsmith plan tensorflow` choose a CUDA that suits it."
        yield Finding("driver-too-old", "error", message, fix)


def why_no_gpu(facts: Mapping[str, Any], output: str, severity: Severity) -> list[Finding]:
    """Every reason why TensorFlow listed no GPU, from the probe's facts and TensorFlow's own log."""
    build, driver = facts.get("build", {}), facts.get("driver", {})
    reasons = list(_driver_reasons(driver, str(build.get("cuda_version", ""))))
    if not build.get("is_cuda_build", True):
        fix = "Install a CUDA build, or make one with `tensorsmith build tensorflow --gpu auto`."
        reasons.insert(0, ("cpu-only-build", "this TensorFlow was built without CUDA", fix))
    missing = [name for name in dict.fromkeys(_NOT_LOADED.findall(output)) if not _OPTIONAL.match(name)]
    if missing or _SHORT_OF_LIBRARIES in output:
        wanted = (f"{name} {build.get(f'{name.lower()}_version', '')}".strip() for name in ("CUDA", "cuDNN"))
        fix = (
            f"Install {' and '.join(wanted)} and put them on LD_LIBRARY_PATH; "
            "from 2.14 on, `pip install 'tensorflow[and-cuda]'` brings them."
        )
        fix = _link_advice(facts) or fix
        what = listed(missing, 8) or "some CUDA libraries"
        reasons.append(("cuda-library-missing", f"it cannot load {what}", fix))
    if ignored := _IGNORED.search(output):
        fix = "Build for that GPU with `tensorsmith build tensorflow --gpu auto`."
        reasons.append(("gpu-arch-missing-from-wheel", f'it says "{ignored[0]}"', fix))
    unknown = ("gpu-not-seen", "it gave no reason", "Run it with TF_CPP_MAX_VLOG_LEVEL=3, and read its log.")
    return [
        Finding(cause, severity, f"TensorFlow sees no GPU: {reason}.", fix)
        for cause, reason, fix in reasons or [unknown]
    ]


def _link_advice(facts: Mapping[str, Any]) -> str:
    """The repair for an official wheel that overlooks a library of its own extra, if that one is installed."""
    site = Path(facts.get("location", "")).parent
    commands = [
        shlex.join(["ln", "-s", destination, str(site / link)])
        for wheel in releases.official().wheel
        if (wheel.package, wheel.version) == (facts.get("package"), facts.get("version"))
        for link, destination in wheel.links.items()
        if ((site / link).parent / destination).exists() and not (site / link).exists()
    ]
    return (
        f"This release overlooks a library of its extra. Run `{' && '.join(commands)}`." if commands else ""
    )


def why_driver_unusable(driver: Mapping[str, Any]) -> list[Finding]:
    """Why the driver offers no GPU. A GPU that is only hidden or absent for now is no fault of the plan."""
    return [
        Finding(
            cause, "warning" if cause.startswith("gpu-") else "error", f"No GPU can be used: {reason}.", fix
        )
        for cause, reason, fix in _driver_reasons(driver, "")
    ]


def _driver_reasons(driver: Mapping[str, Any], cuda: str) -> Iterator[tuple[str, str, str]]:
    status, visible = driver.get("status"), driver.get("visible")
    hidden = visible is not None and not driver.get("gpus") and status in (None, 0, 100, 101)
    if hidden and ("missing" not in driver or visible in ("", "-1")):
        yield "gpu-hidden", f"CUDA_VISIBLE_DEVICES is '{visible}', which names none", "Unset that variable."
    elif status:
        fallback = ("gpu-not-seen", f"cuInit fails with CUDA error {status}", "Check `nvidia-smi`.")
        cause, reason, fix = wheels.table().driver_status.get(str(status), fallback)
        yield cause, reason, fix
    if "missing" in driver:
        fix = "Install NVIDIA's driver. A container needs `--gpus all`; WSL takes the driver from Windows."
        yield (
            "driver-missing",
            "NVIDIA's driver (libcuda.so.1) is not installed or not on the library path",
            fix,
        )
    elif driver.get("gpus") and versions.key(driver["cuda"])[:1] < versions.key(cuda)[:1]:
        reason = f"the driver supports CUDA up to {driver['cuda']}, and this build needs {cuda}"
        yield (
            "driver-too-old",
            reason,
            "Update the driver, or let `tensorsmith plan tensorflow` choose a CUDA.",
        )
