"""Says whether a wheel will work on a machine, without installing it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tensorsmith.catalog import wheels
from tensorsmith.checks import arm, contents, gpus, linking, wheel_file
from tensorsmith.checks.contents import Contents
from tensorsmith.checks.linking import REBUILD, listed
from tensorsmith.checks.wheel_file import Wheel
from tensorsmith.host.model import Host
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import Finding, by_importance, has_error

_PLATFORM = re.compile(r"(linux|manylinux\d+|(?:many|musl)linux_\d+_\d+)_(\w+)")
_ALSO_RUNS = {"armv7l": ("armv6l",)}


@dataclass(frozen=True)
class Audit:
    """What a wheel needs, what is wrong for the machine, and what could not be compared with it."""

    wheel: Wheel
    contents: Contents
    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether nothing found would stop it."""
        return not has_error(self.findings)

    def to_json(self) -> dict[str, Any]:
        """The form that `--json` prints and the lock file holds."""
        info = self.wheel.build_info
        return {
            "wheel": self.wheel.path.name,
            "ok": self.ok,
            "tags": sorted(map(str, self.wheel.tags)),
            "binaries": len(self.contents.binaries),
            "needs": needs_json(self.contents),
            "numpy_abi": self.contents.numpy,
            "cuda": info.get("cuda_version"),
            "cudnn": info.get("cudnn_version"),
            "gpu_code": self.contents.gpu_code.names(),
            "unchecked": list(self.unchecked),
            "findings": [finding.to_json() for finding in self.findings],
        }


def needs_json(inside: Contents) -> dict[str, Any]:
    """What some binaries need of a machine, as `--json` prints it."""
    return {
        **{family.lower(): inside.needs.get(family) for family in ("GLIBC", "GLIBCXX", "CXXABI")},
        "libraries": sorted(linking.outside_libraries(inside)),
        "cpu_features": sorted(inside.cpu_features),
    }


def audit(
    path: Path, host: Host, *, here: bool = False, scratch: Path | None = None, build_folder: str = ""
) -> Audit:
    """Audit a wheel for `host`, which with `here` is this machine. `scratch` takes one binary at a time."""
    wheel = wheel_file.read(path)
    inside = contents.read(wheel, scratch)
    findings = list(_platform(wheel, inside, host))
    if not findings:  # on another architecture, versions and instructions mean nothing
        cuda = wheel.build_info.get("cuda_version")
        findings += linking.version_findings(inside.essential, host)
        findings += _tag_glibc(wheel, inside, host)
        findings += cpu_findings(inside, host)
        findings += (f for each in inside.essential for f in arm.arm_findings(each.name, each.arm, host.arch))
        if inside.gpu_code:
            findings += gpus.code_findings(inside.gpu_code, cuda, host)
            findings += gpus.driver_findings(cuda, host)
        elif host.gpus and wheel.package == wheel_file.FULL and not wheel.build_info.get("is_cuda_build"):
            fix = "For the GPU, build with `tensorsmith build tensorflow --gpu auto`."
            findings.append(Finding("cpu-only-build", "warning", "The wheel was built without CUDA.", fix))
        findings += linking.library_findings(inside, here=here, from_pip=bool(wheel.requirements))
    findings += [*_python(wheel, host), *_numpy(wheel, inside), *linking.symbol_findings(inside)]
    findings += linking.run_path_findings(inside, build_folder)
    if wheel_file.proper_name(path) != path.name:
        message = "pip does not take the wheel under this file name."
        findings.append(Finding("wheel-renamed", "warning", message, wheel_file.renaming_advice(path)))
    for name, reason in inside.damaged:
        findings.append(Finding("wheel-damaged", "error", f"{name} cannot be read: {reason}.", "Rebuild it."))
    return Audit(wheel, inside, tuple(by_importance(findings)), tuple(not_compared(inside, host)))


def platforms(wheel: Wheel, arch: str) -> list[str]:
    """The kinds of Linux, such as `manylinux2014`, for which the wheel is tagged on that architecture."""
    arches = (arch, *_ALSO_RUNS.get(arch, ()))
    matches = (_PLATFORM.fullmatch(tag.platform) for tag in wheel.tags)
    kinds = [match[1] for match in matches if match and match[2] in arches and "musl" not in match[1]]
    return kinds + ["any" for tag in wheel.tags if tag.platform == "any"]


def tagged_glibc(wheel: Wheel, arch: str) -> str:
    """The oldest glibc on which pip takes the wheel; empty if its tags name none."""
    named = wheels.table().manylinux.glibc
    floors: list[str] = [named.get(kind, ".".join(kind.split("_")[1:])) for kind in platforms(wheel, arch)]
    return min(floors, key=versions.key, default="")


def _platform(wheel: Wheel, inside: Contents, host: Host) -> Iterator[Finding]:
    family = "arm" if host.arch.startswith("armv") else host.arch
    foreign = [each for each in inside.essential if each.arch != family]
    if not platforms(wheel, host.arch):
        message = f"The wheel is for {listed(sorted({tag.platform for tag in wheel.tags}))}"
    elif foreign:
        message = f"Whatever the wheel's name says, {foreign[0].name} is {foreign[0].arch} code"
    else:
        return
    fix = f"{REBUILD}. To audit for another machine, give --host."
    yield Finding("wheel-platform-mismatch", "error", f"{message}; the machine is Linux on {host.arch}.", fix)


def _tag_glibc(wheel: Wheel, inside: Contents, host: Host) -> Iterator[Finding]:
    """pip goes by the tag, which may ask for more than the binaries do, or promise too much."""
    floor, needed = tagged_glibc(wheel, host.arch), inside.needs.get("GLIBC", "")
    if host.glibc and versions.key(floor) > versions.key(host.glibc):
        message = (
            f"pip will refuse the wheel: its tag asks for glibc {floor}, and the machine has {host.glibc}."
        )
        yield Finding("wheel-platform-mismatch", "error", message, f"{REBUILD}.")
    if floor and versions.key(needed)[:2] > versions.key(floor):
        message = (
            f"The wheel's tag promises glibc {floor} but it needs {needed}: pip installs it where it fails."
        )
        yield Finding("platform-tag-too-wide", "harmless", message)


def _python(wheel: Wheel, host: Host) -> Iterator[Finding]:
    installed = [tool.version for tool in host.tools("python")]
    if installed and not any(map(wheel.fits_python, installed)):
        wanted = " or ".join(wheel.python_versions()) or str(wheel.requires_python) or "of another kind"
        message = f"The wheel is for Python {wanted}; the machine has {listed(installed, 6)}."
        fix = f"Install that Python, or build with `--python {versions.series(versions.newest(installed))}`."
        yield Finding("python-version-unsupported", "error", message, fix)


def _numpy(wheel: Wheel, inside: Contents) -> Iterator[Finding]:
    if inside.numpy == 1 and any(wheel.admits_numpy(2, python) for python in wheel.python_versions()):
        message = "The wheel was compiled against NumPy 1 and fails under NumPy 2, which its metadata allows."
        if "numpy<2" in wheel.limits():
            yield Finding("numpy-mismatch", "warning", message, "Install it together with 'numpy<2'.")
        else:
            fix = "Install it together with 'numpy<2', or rebuild it; `tensorsmith build lite` suits both."
            yield Finding("numpy-mismatch", "error", message, fix)


def cpu_findings(inside: Contents, host: Host) -> Iterator[Finding]:
    """Instructions that the binaries need and the machine lacks."""
    missing = sorted(inside.cpu_features - host.cpu_features)
    if missing and host.cpu_features:
        yield Finding(
            "cpu-instruction-unsupported",
            "error",
            f"The {inside.noun} needs {', '.join(missing).upper()}, which the machine's CPU ({host.cpu}) lacks; "
            "it would stop with an illegal instruction.",
            f"{REBUILD} and `--cpu {host.cpu or 'native'}`.",
        )


def not_compared(inside: Contents, host: Host) -> Iterator[str]:
    """What is not known well enough, of the machine or of the binaries, to be compared."""
    unstated = {
        "glibc": "GLIBC" in inside.needs and not host.glibc,
        "libstdc++": "GLIBCXX" in inside.needs and not linking.system_glibcxx(host),
        "CPU": bool(inside.cpu_features) and not host.cpu_features,
        "Python": inside.noun == "wheel" and not host.tools("python"),
        "GPU": bool(inside.gpu_code) and not host.gpus,
    }
    yield from (f"{what}: none is known for the machine" for what, unknown in unstated.items() if unknown)
    if unread := [each for each in inside.essential if each.cpu_features is None]:
        yield f"CPU instructions: those of {unread[0].name} ({unread[0].arch}) cannot be told here" + (
            ", because iced-x86, which decodes them, is installed only on x86-64"
            if unread[0].arch == "x86_64" and not find_spec("iced_x86")
            else ""
        )
