"""The distribution, C and C++ runtimes, CPU, and the cores, memory and disk that a build may use."""

import posixpath
import re
from typing import Any

from tensorsmith.host import cpu
from tensorsmith.host.machine import Machine
from tensorsmith.host.probes.places import glibcxx_in, system_library_folders
from tensorsmith.standalone.errors import Finding
from tensorsmith.standalone.files import GIB

_NETWORK_FILESYSTEMS = (
    "nfs",
    "nfs4",
    "cifs",
    "smb3",
    "lustre",
    "gpfs",
    "beegfs",
    "9p",
    "drvfs",
    "fuse.sshfs",
)


def architecture(machine: Machine) -> str:
    """The architecture of the programs here. A 32-bit Raspberry Pi OS often runs on a 64-bit kernel."""
    system = machine.system()
    arch: str = system.get("arch", "x86_64")
    return "armv7l" if arch in ("aarch64", "armv8l") and system.get("bits") == 32 else arch


def platform(machine: Machine) -> dict[str, Any]:
    """Host fields for the operating system and the processor."""
    release = dict(re.findall(r'^(\w+)=["\']?([^"\'\n]*)', machine.read("/etc/os-release"), re.MULTILINE))
    version = release.get("VERSION_ID") or release.get("VERSION_CODENAME", "")
    name, features = cpu.detect(machine.read("/proc/cpuinfo"), architecture(machine))
    glibc = machine.system().get("glibc")
    no_glibc = Finding(
        "no-glibc",
        "error",
        "This system has no glibc, which TensorFlow needs.",
        "Use a glibc-based container.",
    )
    return {
        "os": f"{release.get('ID', '')} {version}".strip() or None,
        "glibc": glibc,
        "glibcxx": glibcxx_in(machine, system_library_folders(machine)),
        "cpu": name,
        "cpu_features": features,
        "platform": special_platform(machine),
        "problems": () if glibc else (no_glibc,),
    }


def special_platform(machine: Machine) -> str | None:
    """`wsl`, `jetson` or None."""
    if "microsoft" in machine.system().get("kernel", "").lower():
        return "wsl"
    if machine.kind("/etc/nv_tegra_release") or "tegra" in machine.read("/proc/device-tree/compatible"):
        return "jetson"
    return None


def resources(machine: Machine) -> dict[str, Any]:
    """Cores, memory and swap: the least that the hardware, any enclosing cgroup and Slurm allow."""
    meminfo = {
        key: int(kb) << 10 for key, kb in re.findall(r"(\w+):\s+(\d+) kB", machine.read("/proc/meminfo"))
    }
    cores = _least(machine.system().get("cores"), *_cpu_quotas(machine), _slurm_cores(machine))
    limits = _limits(machine, "memory", "memory.max", "memory.high", "memory.limit_in_bytes")
    memory = _least(meminfo.get("MemTotal"), *limits, _slurm_memory(machine))
    with_swap = _limits(machine, "memory", "memory.memsw.limit_in_bytes")
    swap = _least(
        meminfo.get("SwapTotal"),
        *_limits(machine, "memory", "memory.swap.max"),
        *(max(limit - (memory or 0), 0) for limit in with_swap),
    )
    return {"cores": cores, "memory_gib": _gib(memory), "swap_gib": _gib(swap)}


def disk(machine: Machine, cache_root: str) -> dict[str, Any]:
    """The free space and the filesystem where the cache is or will be."""
    path = cache_root
    while path != "/" and not machine.kind(path):
        path = posixpath.dirname(path)
    filesystem, device = _mount_of(machine, machine.real(path))
    free, allowed = machine.free_bytes(path), _quota_left(machine, device)
    problems = []
    move = "Set TENSORSMITH_CACHE to a folder on a large local disk."
    if allowed is not None and free is not None and allowed < free:
        message = f"Your quota leaves {allowed / GIB:.1f} GiB under {cache_root}."
        problems.append(Finding("disk-quota", "warning", message, move))
    if filesystem in _NETWORK_FILESYSTEMS:
        message = f"The cache is on {filesystem}, where builds are slow and Bazel's locks are unreliable."
        problems.append(Finding("network-filesystem", "warning", message, move))
    return {
        "disk_free_gib": _gib(_least(free, allowed)),
        "cache_filesystem": "nfs" if filesystem == "nfs4" else filesystem,
        "problems": tuple(problems),
    }


def _least(*values: int | None) -> int | None:
    return min((value for value in values if value is not None), default=None)


def _gib(size: int | None) -> float | None:
    return None if size is None else round(size / GIB, 2)


def _cgroup_folders(machine: Machine, controller: str) -> list[str]:
    """This process's cgroup and all above it, under version 1 and version 2."""
    folders = []
    for line in machine.read("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        root = f"/sys/fs/cgroup/{controller}" if controllers else "/sys/fs/cgroup"
        parts = [part for part in path.split("/") if part]
        folders += ["/".join([root, *parts[:depth]]) for depth in range(len(parts) + 1)]
    return folders


def _limits(machine: Machine, controller: str, *names: str) -> list[int]:
    texts = (
        machine.read(f"{folder}/{name}") for folder in _cgroup_folders(machine, controller) for name in names
    )
    return [int(text) for text in texts if text.strip().isdigit()]


def _cpu_quotas(machine: Machine) -> list[int]:
    quotas = []
    for folder in _cgroup_folders(machine, "cpu"):
        text = machine.read(f"{folder}/cpu.max") or " ".join(
            machine.read(f"{folder}/cpu.cfs_{name}_us") for name in ("quota", "period")
        )
        if match := re.fullmatch(r"(\d+)\s+([1-9]\d*)\s*", text):
            quotas.append(max(1, -(-int(match[1]) // int(match[2]))))
    return quotas


def _slurm(machine: Machine, name: str) -> int | None:
    """A Slurm setting; zero means no limit there."""
    value = machine.env(f"SLURM_{name}")
    return (int(value) or None) if value.isdigit() else None


def _slurm_cores(machine: Machine) -> int | None:
    return _slurm(machine, "CPUS_PER_TASK") or _slurm(machine, "CPUS_ON_NODE")


def _slurm_memory(machine: Machine) -> int | None:
    cores = _slurm(machine, "CPUS_ON_NODE") or _slurm_cores(machine) or 1
    megabytes = _slurm(machine, "MEM_PER_NODE") or (_slurm(machine, "MEM_PER_CPU") or 0) * cores
    return megabytes << 20 if megabytes else None


def _mount_of(machine: Machine, path: str) -> tuple[str | None, str]:
    """The type and device of the filesystem that holds a path."""
    best: tuple[int, str | None, str] = (-1, None, "")
    for line in machine.read("/proc/self/mountinfo").splitlines():
        before, _, after = line.partition(" - ")
        fields, details = before.split(), after.split()
        if len(fields) > 4 and len(details) > 1:
            point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), fields[4]).rstrip("/")
            if f"{path}/".startswith(f"{point}/") and len(point) >= best[0]:
                best = (len(point), details[0], details[1])
    return best[1:]


def _quota_left(machine: Machine, device: str) -> int | None:
    program = machine.which("quota")
    if program is None:
        return None
    for line in machine.run(program, "-w")[1].splitlines():
        match = re.match(r"\s*(\S+)\s+(\d+)\*?\s+(\d+)\s+(\d+)", line)
        if match and match[1].rstrip("/") == device.rstrip("/"):
            limit = _least(int(match[3]) or None, int(match[4]) or None)
            return None if limit is None else max(limit - int(match[2]), 0) << 10
    return None
