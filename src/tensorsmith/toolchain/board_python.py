"""A board's Python and NumPy, unpacked on this machine, and qemu to run them."""

from collections.abc import Mapping
from typing import NamedTuple

from tensorsmith.catalog import boards, wheels
from tensorsmith.catalog.boards import Architecture, Board, System
from tensorsmith.plan.actions import Action
from tensorsmith.standalone import versions
from tensorsmith.store.debian import package_set
from tensorsmith.system.template import Text, cat, join, ref
from tensorsmith.toolchain.cross import CondaTree, DebianTree, WheelTree, conda_sysroot, conda_triplet

_SYSROOT = ref("sysroot")
_NUMPY = ref("board_numpy")
_QEMU = ref("qemu")


class BoardPython(NamedTuple):
    """The actions that provide a board's Python, its headers, and how to start it on this machine."""

    actions: tuple[Action, ...]
    headers: Mapping[str, Text]  # NumPy's are version 2's, as a module built on them also suits NumPy 1
    path: Text
    env: Mapping[str, Text]
    launcher: tuple[Text, ...] = ()  # qemu and its options; empty where this machine runs it directly
    cpu: str | None = None  # qemu's model
    flags: tuple[str, ...] = ()  # for the compiler, with those headers

    def env_with(self, folder: Text) -> dict[str, Text]:
        """The environment in which it also imports from `folder`."""
        own = [self.env["PYTHONPATH"]] if "PYTHONPATH" in self.env else []
        return {**self.env, "PYTHONPATH": join(":", [folder, *own])}


def board_python(host: str, board: Board, series: str, system: System | None) -> BoardPython:
    """Python `series` from a Debian `system`, else from conda-forge, for use on the architecture `host`."""
    arch = boards.architecture(board.arch)
    cpu = (boards.board(arch.packages_need) if arch.packages_need else board).qemu_cpu
    return _from_debian(host, system, arch, cpu) if system else _from_conda(host, series, arch, cpu)


def _from_debian(host: str, system: System, arch: Architecture, cpu: str) -> BoardPython:
    tools, suite, python = boards.table().tools, str(system.suite), f"python{system.python}"
    runs = package_set(("python3-numpy", "libstdc++6"), suite, arch.debian, dependencies=True)
    # Without its dependencies: the C library's headers among them would hide the compiler's.
    develops = package_set((f"lib{python}-dev", *system.python_needs), suite, arch.debian)
    numpy = (package_set(("python3-numpy-dev",), tools.numpy_suite, arch.debian),)
    qemu = (package_set(("qemu-user",), tools.qemu_suite, machine=host),)
    program = f"usr/bin/qemu-{arch.qemu}"
    title = f"Debian {system.name}'s Python and NumPy for {arch.debian}"
    actions = (
        DebianTree(f"sysroot-{suite}-{arch.debian}", title, (runs, develops), _SYSROOT),
        DebianTree(f"numpy-headers-{arch.debian}", f"NumPy 2's headers for {arch.debian}", numpy, _NUMPY),
        DebianTree(f"qemu-{arch.qemu}", "Debian's qemu", qemu, _QEMU, only=(program,)),
    )
    headers = {
        "python": _SYSROOT / f"usr/include/{python}",
        "pyconfig": _SYSROOT / "usr/include",
        "numpy": _NUMPY / f"usr/lib/{arch.triplet}/python3-numpy/numpy/_core/include",
    }
    # Nothing ran update-alternatives, so BLAS and LAPACK are only in their own folders.
    folders = [f"lib/{arch.triplet}", *(f"usr/lib/{arch.triplet}{sub}" for sub in ("", "/blas", "/lapack"))]
    libraries = cat("LD_LIBRARY_PATH=", join(":", [_SYSROOT / folder for folder in folders]))
    root = _SYSROOT / "usr" if system.merged_usr else _SYSROOT
    launcher = (_QEMU / program, "-cpu", cpu, "-L", root, "-E", libraries)
    env = {"PYTHONHOME": _SYSROOT / "usr"}
    return BoardPython(
        actions, headers, _SYSROOT / f"usr/bin/{python}", env, launcher, cpu, system.numpy_flags
    )


def _from_conda(host: str, series: str, arch: Architecture, cpu: str) -> BoardPython:
    """NumPy is PyPI's, which is what pip would put on the board."""
    specs = (f"python {series}.*", "libstdcxx", conda_sysroot(arch))
    platforms = tuple(f"{kind}_{arch.name}" for kind in boards.table().tools.manylinux)
    actions = (
        CondaTree(f"sysroot-{arch.name}", specs, _SYSROOT, arch.name),
        WheelTree("numpy", series, platforms, _NUMPY),
    )
    core = "_core" if versions.matches(series, wheels.table().numpy.python["2"]) else "core"
    headers = {
        "python": _SYSROOT / f"include/python{series}{'m' if series == '3.7' else ''}",
        "numpy": _NUMPY / f"numpy/{core}/include",
        "system": _SYSROOT / "include",  # an older Python.h includes crypt.h
    }
    env = {"PYTHONHOME": _SYSROOT, "PYTHONPATH": _NUMPY}
    python = BoardPython(actions, headers, _SYSROOT / f"bin/python{series}", env)
    if host == arch.name:
        return python
    qemu = CondaTree(f"qemu-{arch.qemu}", (f"qemu-execve-{arch.qemu}",), _QEMU)
    root = _SYSROOT / f"{conda_triplet(arch)}/sysroot"
    launcher = (_QEMU / f"bin/qemu-execve-{arch.qemu}", "-cpu", cpu, "-L", root, "-U", "LD_LIBRARY_PATH")
    return python._replace(actions=(*actions, qemu), launcher=launcher, cpu=cpu)
