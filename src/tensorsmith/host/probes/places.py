"""Where things tend to be installed."""

import posixpath
import re
from collections.abc import Iterable

from tensorsmith.host.machine import Machine
from tensorsmith.standalone import versions

_CONDA_HOMES = ("miniconda3", "anaconda3", "miniforge3", "mambaforge", "micromamba", ".conda")


def distinct(machine: Machine, paths: Iterable[str]) -> list[str]:
    """The first of each group of paths that lead to the same place."""
    first: dict[str, str] = {}
    for path in paths:
        first.setdefault(machine.real(path), path)
    return list(first.values())


def system_library_folders(machine: Machine) -> list[str]:
    """The distribution's library folders."""
    arch = machine.system().get("arch", "x86_64")
    triplet = "arm-linux-gnueabihf" if machine.system().get("bits") == 32 else f"{arch}-linux-gnu"
    return [f"/usr/lib/{triplet}", "/usr/lib64", "/lib64", "/usr/lib"]


def glibcxx_in(machine: Machine, folders: Iterable[str], name: str = "libstdc++.so.6") -> str | None:
    """The GLIBCXX version of the first libstdc++ in `folders`. Its file, libstdc++.so.6.0.N, is 3.4.N."""
    for path in (f"{folder}/{name}" for folder in folders):
        if machine.kind(path):
            match = re.search(r"\.so\.6\.0\.(\d+)$", machine.real(path))
            return f"3.4.{match[1]}" if match else None
    return None


def under_home(machine: Machine, *relative: str) -> list[str]:
    """Paths below the user's home folder."""
    home = machine.env("HOME").rstrip("/")
    return [f"{home}/{path}" for path in relative] if home else []


def children(machine: Machine, folder: str, pattern: str = "*") -> list[str]:
    """The paths in a folder whose names match, highest version first."""
    return [
        f"{folder}/{name}"
        for name in sorted(machine.names(folder, pattern), key=versions.found_in, reverse=True)
    ]


def conda_prefixes(machine: Machine) -> list[str]:
    """The active conda environment, then the others in the usual places."""
    bases = [machine.env("MAMBA_ROOT_PREFIX"), *under_home(machine, *_CONDA_HOMES), "/opt/conda"]
    if conda := machine.env("CONDA_EXE"):
        bases.insert(0, posixpath.dirname(posixpath.dirname(conda)))
    found = [machine.env("CONDA_PREFIX")]
    for base in filter(None, bases):
        found += [base, *children(machine, f"{base}/envs")]
    return distinct(machine, (prefix for prefix in found if prefix and machine.kind(f"{prefix}/conda-meta")))


def site_packages(machine: Machine) -> list[str]:
    """The package folders of the active environment, of the Python on PATH, and of the user."""
    prefixes = [machine.env("VIRTUAL_ENV"), machine.env("CONDA_PREFIX")]
    if python := machine.which("python3"):
        prefixes.append(posixpath.dirname(posixpath.dirname(python)))
    prefixes += [*under_home(machine, ".local"), "/usr/local"]
    folders = [
        f"{lib}/{name}"
        for prefix in filter(None, prefixes)
        for lib in children(machine, f"{prefix}/lib", "python3*")
        for name in ("site-packages", "dist-packages")
    ]
    return distinct(machine, filter(machine.kind, folders))


def programs(machine: Machine, folders: Iterable[str], glob: str, pattern: str) -> list[str]:
    """The distinct programs in `folders` whose names match, the plainest name in each folder first."""
    paths = (
        f"{folder}/{name}"
        for folder in distinct(machine, folders)
        for name in sorted(machine.names(folder, glob), key=lambda name: (len(name), name))
        if re.fullmatch(pattern, name)
    )
    return distinct(machine, (path for path in paths if machine.kind(path) == "program"))


def defines(machine: Machine, header: str, prefix: str) -> dict[str, str]:
    """A C header's macros whose names start with `prefix`, by the rest of their names."""
    found = (
        re.match(r"#define (\w+)\s+\"?([\w.+]+)", line) for line in machine.grep(header, f"#define {prefix}")
    )
    return {match[1].removeprefix(prefix): match[2] for match in found if match}
