"""NVIDIA GPUs and their driver."""

import re
from typing import Any

from tensorsmith.host import gpus
from tensorsmith.host.machine import Machine
from tensorsmith.host.model import Gpu
from tensorsmith.host.probes.places import system_library_folders
from tensorsmith.host.probes.system import special_platform
from tensorsmith.standalone.errors import Finding
from tensorsmith.standalone.process import TIMED_OUT

_DRIVER_FOLDERS = ("/usr/lib/wsl/lib", "/usr/local/nvidia/bin", "/usr/local/nvidia/lib64")
_DRIVER_VERSION = r"\d{3}\.\d+(?:\.\d+)?"
_NAME_IT = "Give its compute capability with --gpu, such as `--gpu 8.6`."


def probe(machine: Machine) -> dict[str, Any]:
    """Host fields for the GPUs. Falls back on the kernel's files when nvidia-smi is absent or broken."""
    rows, failure = _ask_nvidia_smi(machine)
    names = [(row[0], row[2] if len(row) > 2 else "") for row in rows] or _kernel_names(machine)
    found, problems = [], []
    for name, capability in names:
        if known := gpus.parse_capability(capability) or gpus.by_name(name):
            found.append(Gpu(known, name))
        else:
            problems.append(Finding("gpu-unknown", "warning", f"The GPU '{name}' is not known.", _NAME_IT))
    module = re.search(rf"\s({_DRIVER_VERSION})\s", machine.read("/proc/driver/nvidia/version"))
    reported = next((row[1] for row in rows if re.fullmatch(_DRIVER_VERSION, row[1])), None)
    driver = module[1] if module else reported
    if mismatch := _mismatch(machine, driver, failure):
        problems.append(mismatch)
    elif not driver and not special_platform(machine) and (names or _card_on_bus(machine)):
        message = "There is an NVIDIA GPU, but NVIDIA's driver is not loaded."
        fix = "Install the driver and reboot. Building needs none: name the GPU with --gpu."
        problems.append(Finding("driver-missing", "warning", message, fix))
    elif failure:
        fix = "Run nvidia-smi by hand and see `dmesg`. To build anyway, name the GPU with --gpu."
        problems.append(Finding("probe-failed", "warning", f"nvidia-smi {failure}", fix))
    return {"gpus": tuple(found), "driver": driver, "problems": tuple(problems)}


def _ask_nvidia_smi(machine: Machine) -> tuple[list[list[str]], str]:
    """Rows of name, driver and capability, or how the program failed. Older drivers lack the last column."""
    program = machine.which("nvidia-smi", *_DRIVER_FOLDERS)
    if program is None:
        return [], ""
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        code, output = machine.run(program, f"--query-gpu={fields}", "--format=csv,noheader")
        if code == TIMED_OUT:
            return [], "did not answer."
        rows = [[cell.strip() for cell in line.split(",")] for line in output.splitlines()]
        rows = [row for row in rows if len(row) == fields.count(",") + 1]
        if code == 0 and rows:
            return rows, ""
    return [], "failed: " + (output.strip().splitlines() or [f"exit status {code}"])[0]


def _kernel_names(machine: Machine) -> list[tuple[str, str]]:
    if special_platform(machine) == "jetson":
        model = machine.read("/proc/device-tree/model").strip("\0\n ")
        return [(model or "Jetson", gpus.by_name(machine.read("/proc/device-tree/compatible")) or "")]
    texts = map(machine.read, machine.glob("/proc/driver/nvidia/gpus/*/information"))
    return [(name.strip(), "") for text in texts for name in re.findall(r"Model:\s*(.+)", text)]


def _card_on_bus(machine: Machine) -> bool:
    devices = (f"/sys/bus/pci/devices/{name}" for name in machine.names("/sys/bus/pci/devices"))
    return any(
        machine.read(f"{device}/vendor").startswith("0x10de")
        and machine.read(f"{device}/class").startswith("0x03")
        for device in devices
    )


def _mismatch(machine: Machine, module: str | None, failure: str) -> Finding | None:
    """The kernel module and the libraries must be of one version."""
    folders = [*system_library_folders(machine), *_DRIVER_FOLDERS]
    libraries = set()
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        path = next(filter(machine.kind, (f"{folder}/{name}" for folder in folders)), None)
        real = machine.real(path) if path else ""
        if "/compat" not in real:  # NVIDIA's forward-compatibility libraries differ on purpose
            libraries.update(re.findall(rf"\.so\.({_DRIVER_VERSION})$", real))
    others = sorted(libraries - {module}) if module else []
    if not others and "version mismatch" not in failure:
        return None
    theirs = " and ".join(others) or "another version"
    message = f"NVIDIA's kernel module is {module or 'one version'}, but its libraries are {theirs}."
    fix = "Reboot, in case the driver was just upgraded. If it stays, reinstall the driver from one source."
    repositories = machine.names("/etc/yum.repos.d")
    if all(any(name.startswith(start) for name in repositories) for start in ("cuda", "rpmfusion-nonfree")):
        message += " Both NVIDIA's repository and RPM Fusion are set up here, and each ships a driver."
        fix = "Keep one: `sudo dnf module disable nvidia-driver`, reinstall RPM Fusion's driver, and reboot."
    return Finding("driver-library-mismatch", "error", message, fix)
