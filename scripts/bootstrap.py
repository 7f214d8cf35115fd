"""Make a virtual environment with Python 3.11 or later and pip, from whatever the machine has, without root.

`./run` imports this under the system's Python, so it has to work on Python 3.6.
"""

import contextlib
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import List, Mapping, Optional, Sequence

OLDEST = (3, 11)
PROVIDED = "3.12"
INSTALL_UV = "curl -LsSf https://astral.sh/uv/install.sh | sh"

_APT_LIBRARY = f"usr/lib/python3.{sys.version_info[1]}"
# pip's settings that would put packages somewhere other than the environment.
_PIP_LOCATIONS = ("user", "target", "prefix", "root")
_CONDA_MACHINES = ("x86_64", "aarch64")
_RATTLER = "py-rattler==0.25.0"  # the last release for Python 3.8
_CONDA_INSTALL = """
import asyncio, os, sys
from pathlib import Path
import rattler

async def install(channel, spec, prefix, cache):
    records = await rattler.solve(
        [channel], [spec, "pip"],
        gateway=rattler.Gateway(cache_dir=cache), virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=Path(cache), show_progress=False)

asyncio.run(install(*sys.argv[1:]))
os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
"""


class SetUpError(Exception):
    """The environment could not be made. The message says why, and what to do."""


def call(
    command: Sequence[object], env: Optional[Mapping[str, str]] = None, cwd: Optional[Path] = None
) -> None:
    """Run a command quietly. If it fails, raise SetUpError with its output."""
    dropped = [f"PIP_{name.upper()}" for name in _PIP_LOCATIONS]
    inherited = {name: value for name, value in os.environ.items() if name not in dropped}
    done = subprocess.run(
        [str(word) for word in command],
        env={**inherited, **(env or {})},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )
    if done.returncode:
        raise SetUpError(done.stdout.strip())


def make_environment(venv: Path) -> None:
    """Make `venv`. A Python that has to be fetched is kept inside it."""
    scratch = venv / "scratch"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        _make_venv(_installed_python() or _fetch_python(venv / "base", scratch), venv, scratch)
    except SetUpError as error:
        uv = _installed_uv()
        if not uv:
            raise SetUpError(
                f"{error}\n\ntensorsmith needs Python 3.11 or later with venv, and could not get one. "
                f"This command installs uv, without root, and ./run then takes a Python from it:\n\n    {INSTALL_UV}"
            ) from None
        _make_venv(_python_from_uv(uv, venv / "base"), venv, scratch)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _installed_python() -> Optional[str]:
    if sys.version_info >= OLDEST:
        return sys.executable
    for minor in range(OLDEST[1], 20):
        python = shutil.which(f"python3.{minor}")
        # pyenv leaves commands on PATH for versions that are not active.
        if python and subprocess.call([python, "-c", ""], stderr=subprocess.DEVNULL) == 0:
            return python
    return None


def _installed_uv() -> Optional[str]:
    """Look also where uv's installer puts it, which is on PATH only after the next login."""
    return shutil.which("uv") or shutil.which("uv", path=os.path.expanduser("~/.local/bin"))


def _make_venv(python: str, venv: Path, scratch: Path) -> None:
    """Make an environment with pip, also where the distribution has taken ensurepip out of Python."""
    for link in venv.glob("bin/python*"):  # venv would keep the links to an earlier interpreter
        link.unlink()
    _write_pip_config(venv)
    try:
        call([python, "-m", "venv", venv])
    except SetUpError:
        call([python, "-m", "venv", "--without-pip", venv])
        install = ["-m", "pip", "install", "--ignore-installed", "pip"]
        call([venv / "bin/python", *install], {"PYTHONPATH": os.pathsep.join(_borrow_pip(scratch))})


def _write_pip_config(venv: Path) -> None:
    """Blank the locations in the environment's own pip.conf, which overrides the user's and the system's."""
    blanks = "".join(f"{name} =\n" for name in _PIP_LOCATIONS)
    venv.mkdir(parents=True, exist_ok=True)
    (venv / "pip.conf").write_text(f"[global]\n{blanks}\n[install]\n{blanks}")


def _borrow_pip(scratch: Path) -> List[str]:
    """Return the module paths of a pip: the system's, or else Debian's package, unpacked in `scratch`."""
    try:
        import pip
    except ImportError:
        return _pip_from_apt(scratch / "apt")
    return [str(Path(pip.__file__).parents[1])]


def _pip_from_apt(folder: Path) -> List[str]:
    if not shutil.which("apt-get"):
        raise SetUpError(f"{sys.executable} has neither ensurepip nor pip.")
    print("Fetching pip with apt", file=sys.stderr)
    (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={folder / 'lists'}", "-o", f"Dir::Cache={folder}"]
    # One broken source fails the update. The download tells whether it was a source that matters.
    with contextlib.suppress(SetUpError):
        call([*apt, "update"])
    if sys.version_info >= (3, 10):
        call([*apt, "download", "python3-pip-whl"], cwd=folder)
    else:
        call([*apt, "download", "python-pip-whl", "python3-distutils"], cwd=folder)
    for package in folder.glob("*.deb"):
        call(["dpkg-deb", "--extract", package, folder])
    # Python's own package holds a few files of distutils, and python3-distutils the rest.
    library = folder / _APT_LIBRARY
    if (library / "distutils").is_dir():
        for module in Path(os.__file__).parent.glob("distutils/*.py"):
            shutil.copy(str(module), str(library / "distutils"))
    return [str(path) for path in (library, *folder.glob("usr/share/python-wheels/*.whl"))]


def _fetch_python(prefix: Path, scratch: Path) -> str:
    """Install a Python from conda-forge, or through uv where conda's client cannot run."""
    python = prefix / "bin/python3"
    complete = prefix / ".complete"
    if complete.exists():
        return str(python)
    print(f"Python {platform.python_version()} is too old; fetching Python {PROVIDED}", file=sys.stderr)
    tools = scratch / "tools"
    _make_venv(sys.executable, tools, scratch)
    pip_install = [tools / "bin/python", "-m", "pip", "install", "--only-binary", ":all:"]
    env = {"PYTHONPATH": str(scratch / "apt" / _APT_LIBRARY)}  # distutils, if that had to be fetched
    call([*pip_install, "--upgrade", "pip"], env)  # an old pip does not know today's wheel tags

    if sys.version_info < (3, 8) or platform.machine() not in _CONDA_MACHINES or sys.maxsize < 2**32:
        # uv is a program, so the Python that its wheel asks for does not matter.
        call([*pip_install, "--ignore-requires-python", "uv"], env)
        return _python_from_uv(str(tools / "bin/uv"), prefix)
    call([*pip_install, _RATTLER], env)
    shutil.rmtree(prefix, ignore_errors=True)
    channel = os.environ.get("TENSORSMITH_CONDA_CHANNEL") or "conda-forge"
    call(
        [
            tools / "bin/python",
            "-c",
            _CONDA_INSTALL,
            channel,
            f"python {PROVIDED}.*",
            prefix,
            scratch / "conda",
        ]
    )
    complete.touch()
    return str(python)


def _python_from_uv(uv: str, folder: Path) -> str:
    env = {"UV_PYTHON_INSTALL_DIR": str(folder), "UV_PYTHON_INSTALL_BIN": "0"}
    try:
        call([uv, "python", "install", "--no-config", PROVIDED], env)
    except SetUpError as error:
        raise SetUpError(
            f"{error}\n\nuv could not download Python {PROVIDED}. Check the network, set UV_PYTHON_INSTALL_MIRROR, "
            "or put Python 3.11 or later on PATH."
        ) from None
    return str(min(folder.glob(f"cpython-{PROVIDED}.*/bin/python3")))
