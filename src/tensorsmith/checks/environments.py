"""Throwaway environments in which to try a wheel."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from tensorsmith.catalog import releases
from tensorsmith.checks.audit import platforms, tagged_glibc
from tensorsmith.checks.child import Python
from tensorsmith.checks.wheel_file import Wheel
from tensorsmith.host.model import Host
from tensorsmith.plan import runtime
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.files import digest
from tensorsmith.store import packages, pypi
from tensorsmith.system.context import Context
from tensorsmith.toolchain import python as pythons

NUMPY = {1: "numpy<2", 2: "numpy>=2"}


def scratch(ctx: Context, *purpose: object) -> AbstractContextManager[Path]:
    """An empty folder in the cache, which has more room than /tmp. Each `purpose` reuses its place."""
    return packages.scratch(ctx, f"wheel-{digest(*map(str, purpose))}")


@contextmanager
def fresh(ctx: Context, base_python: Path, requirements: Sequence[str]) -> Iterator[Python]:
    """A new environment that holds `requirements` and nothing else."""
    with scratch(ctx, "verify", requirements) as folder:
        yield Python(str(pythons.environment(ctx, base_python, requirements, at=folder / "env").python))


def requirement(wheel: Wheel, host: Host) -> str:
    """What to install: the wheel, with NVIDIA's libraries if it offers them and the machine can use them."""
    return f"{wheel.path}{'[and-cuda]' if host.gpus and host.driver and wheel.offers_cuda_libraries else ''}"


def extra_bounds(wheel: Wheel, host: Host) -> list[str]:
    """What keeps upstream's own extra, where its ranges are open, to versions that suit this machine."""
    is_open = any(
        each.name.startswith("nvidia-cudnn") and ">=" in str(each.specifier) for each in wheel.requirements
    )
    if wheel.loads_cuda or not (is_open and host.driver):
        return []
    same = (
        row
        for row in releases.official().wheel
        if (row.package, row.version) == (wheel.package, wheel.version)
    )
    return [bound for row in same for bound in runtime.bounds_on_extra(row, host)]


def named_python(ctx: Context, host: Host, wanted: str) -> Path:
    """The interpreter that `--python` names: a path, a command, or a version, which is fetched if absent."""
    if versions.key(wanted) and wanted.replace(".", "").isdigit():
        installed = [tool for tool in host.tools("python") if versions.matches(tool.version, wanted)]
        return next((Path(tool.path) for tool in installed if tool.path), None) or pythons.provide(
            ctx, wanted
        )
    found = shutil.which(os.path.expanduser(wanted))
    if not found:
        raise UsageError(
            f"--python {wanted}: there is no such program.", "Give a path, or a version such as 3.11."
        )
    return pypi.interpreter(os.path.abspath(found)).path


def python_for(ctx: Context, host: Host, wheel: Wheel, wanted: str | None) -> pypi.Interpreter:
    """A Python that takes the wheel: the one `wanted`, an installed one, or else conda-forge's."""
    if not platforms(wheel, host.arch):
        fix = "Run this on the machine it is for; `tensorsmith audit --host` checks it from here."
        raise UsageError(f"{wheel.path.name} cannot run on this machine, which is Linux on {host.arch}.", fix)
    if host.glibc and versions.key(floor := tagged_glibc(wheel, host.arch)) > versions.key(host.glibc):
        message = f"{wheel.path.name} is for glibc {floor} or later; this machine has {host.glibc}."
        raise UsageError(message, "Build one here with `tensorsmith build`.")
    if wanted:
        python = pypi.interpreter(named_python(ctx, host, wanted))
    elif not wheel.fits_python((python := pypi.interpreter()).version):
        installed = (tool.version for tool in host.tools("python") if wheel.fits_python(tool.version))
        if version := next(installed, None) or next(iter(wheel.python_versions()), None):
            python = pypi.interpreter(named_python(ctx, host, version))
    if not wheel.fits_python(python.version):
        fix = f"Give --python {' or '.join(wheel.python_versions()) or 'with a version that it supports'}."
        raise UsageError(f"{wheel.path.name} is not for Python {python.version}.", fix)
    return python
