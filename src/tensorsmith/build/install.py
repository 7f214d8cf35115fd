"""`--install` puts a finished wheel in the user's Python environment, and `--prefix` a library in a folder."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from tensorsmith.plan.choices import Choices
from tensorsmith.standalone import archive, process, versions
from tensorsmith.standalone.errors import CommandError, UsageError
from tensorsmith.store import pypi
from tensorsmith.system.context import Context

_QUESTION = """import os, sys, sysconfig
isolated = sys.prefix != getattr(sys, "base_prefix", sys.prefix)
managed = os.path.exists(os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED"))
print("%d.%d %d" % (sys.version_info[0], sys.version_info[1], managed and not isolated))
"""


def environment_for(choices: Choices) -> str:
    """The interpreter to install into: `--python PATH`, else the active environment's, else PATH's."""
    named = choices.request.python or ""
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    python = named if "/" in named else f"{active}/bin/python" if active else shutil.which("python3")
    wanted = versions.series(choices.python.version)
    fix = f"Activate a virtual environment of Python {wanted} first, or leave --install out."
    if choices.artifact != "wheel":
        raise UsageError(
            f"--install is for wheels, and {choices.product} is a library.", "Give --prefix DIR instead."
        )
    if choices.target.arch != choices.build_host.arch or choices.request.board:
        raise UsageError("--install: this wheel is for another machine.", "Leave --install out.")
    try:
        version, managed = process.run(
            [python or "python3", "-c", _QUESTION], timeout=30, split=True
        ).output.split()
    except CommandError as error:
        raise UsageError(f"--install: {error.message}", fix) from None
    if version != wanted:
        raise UsageError(f"--install: the wheel is for Python {wanted}, but {python} is {version}.", fix)
    if managed == "1":
        raise UsageError(f"--install: {python} belongs to the distribution, which bars pip from it.", fix)
    return python or "python3"


def install(ctx: Context, wheel: Path, python: str, beside: Sequence[str], fetched: Sequence[Path]) -> None:
    """Install a wheel and what goes `beside` it, replacing any build of the same version.

    The `fetched` wheels are tried first, without the index: they were verified, and can be gigabytes.
    """
    has_pip = process.run([python, "-m", "pip", "--version"], check=False).returncode == 0
    pip = [python, "-m", "pip"] if has_pip else pypi.pip(ctx, pypi.interpreter(python))
    links = dict.fromkeys(f"--find-links={file.parent.as_uri()}" for file in fetched)
    env = pypi.for_install(os.environ | pypi.user_settings())
    command = [*pip, "install", *pypi.location_overrides(pip, env), *links, str(wheel)]
    try:
        if process.run([*command, "--no-index", *beside], env=env, check=ctx.offline).returncode != 0:
            process.run([*command, *beside], env=env)
        process.run([*command, "--no-index", "--force-reinstall", "--no-deps"], env=env)
    except CommandError as error:
        message = f"The wheel is ready in {wheel.parent}, but pip could not install it into {python}."
        raise CommandError(
            message, "Correct what pip reports, and run the command again.", 1, error.output
        ) from None


def check_takes_prefix(choices: Choices) -> None:
    """Refuse --prefix for a wheel."""
    if choices.artifact != "library":
        raise UsageError(
            f"--prefix is for libraries, and {choices.product} is a wheel.", "Give --install instead."
        )


def unpack(library: Path, prefix: Path) -> Path:
    """Unpack a library's archive over what `prefix` holds. Files are dated now, so that `make` sees them."""
    prefix.mkdir(parents=True, exist_ok=True)
    archive.extract(library, prefix, keep_times=False)
    return prefix
