"""The environment that is installed into, and how it is put back after a failure."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tensorsmith.build.pipeline import check_out
from tensorsmith.standalone import process, versions
from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.files import remove
from tensorsmith.store import pypi

_DESCRIBE = """import json, sys, sysconfig
isolated = sys.prefix != getattr(sys, "base_prefix", getattr(sys, "real_prefix", sys.prefix))
print(json.dumps([sys.prefix, isolated, [sysconfig.get_path(name) for name in ("purelib", "platlib")]]))"""
_OTHER_FOLDERS = ("bin", "include", "share", "etc")  # where else a wheel puts files
_SNAPSHOT = ".tensorsmith-undo"


@dataclass(frozen=True)
class Environment:
    """A virtual or conda environment that exists."""

    python: pypi.Interpreter
    prefix: Path
    site_packages: tuple[Path, ...]


@dataclass(frozen=True)
class Destination:
    """An `existing` environment, or the folder of a `new` one, or neither where the user has named none.

    `python` is the version that is fixed, if one is, and `base` the interpreter named for a new environment.
    """

    existing: Environment | None = None
    new: Path | None = None
    python: str | None = None
    base: Path | None = None
    is_active: bool = False  # whether `existing` was found without being named


def find(python: str | None, prefix: Path | None, *, use_active: bool = True) -> Destination:
    """Where `--python` and `--prefix` point; without them, the active environment."""
    named = _interpreter(python) if python and not python.replace(".", "").isdigit() else None
    version = named.version if named else python
    if prefix and not (prefix.is_dir() and any(prefix.iterdir())):
        check_out(prefix, "--prefix")
        return Destination(new=prefix, python=version, base=named.path if named else None)
    if prefix:
        found = _environment_at(prefix)
        if found is None:
            message = f"--prefix: {prefix} holds other files, and is no Python environment."
            raise UsageError(message, "Name a new or empty folder.")
        if version and not versions.matches(found.python.version, versions.series(version)):
            message = f"--prefix: {prefix} is an environment of Python {found.python.version}, not {version}."
            raise UsageError(message, "Name a new folder, or leave --python out.")
    elif named:
        found = describe(named)
    else:
        found = _active() if use_active else None
    if found and (not version or versions.matches(found.python.version, versions.series(version))):
        return Destination(existing=found, python=found.python.version, is_active=not (prefix or named))
    return Destination(python=version, base=named.path if named else None)


def describe(python: pypi.Interpreter) -> Environment | None:
    """An interpreter's environment; None for a system Python."""
    answer = process.run([python.path, "-c", _DESCRIBE], env=process.clean_env(), split=True, cwd="/")
    prefix, isolated, sites = json.loads(answer.output.splitlines()[-1])
    if not (isolated or Path(prefix, "conda-meta").is_dir()):
        return None
    return Environment(python, Path(prefix), tuple(dict.fromkeys(Path(site).resolve() for site in sites)))


def _interpreter(name: str) -> pypi.Interpreter:
    found = shutil.which(os.path.expanduser(name))
    if not found:
        fix = "Give the path of an environment's bin/python, or with --prefix a version such as 3.11."
        raise UsageError(f"--python {name}: there is no such program.", fix)
    return pypi.interpreter(os.path.abspath(found))


def _environment_at(prefix: Path) -> Environment | None:
    python = prefix / "bin/python"
    return describe(pypi.interpreter(python)) if python.exists() else None


def _active() -> Environment | None:
    if active := os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"):
        return _environment_at(Path(active).absolute())
    first_on_path = shutil.which("python3")
    return describe(pypi.interpreter(first_on_path)) if first_on_path else None


@contextmanager
def removed_on_failure(prefix: Path) -> Iterator[None]:
    """Leave nothing in a new environment's folder if the block fails."""
    was_there = prefix.exists()
    try:
        yield
    except BaseException:
        for path in list(prefix.iterdir()) if was_there else [prefix]:
            remove(path)
        raise


@contextmanager
def restored_on_failure(environment: Environment) -> Iterator[None]:
    """Put an environment back as it was if the block fails.

    The snapshot is made of hard links, which cost no space: pip replaces files and never writes into them.
    """
    if not all(os.access(folder, os.W_OK) for folder in (environment.prefix, *environment.site_packages)):
        raise UsageError(f"Cannot write to {environment.prefix}.", "Give --prefix DIR for a new environment.")
    snapshot = environment.prefix / _SNAPSHOT
    folders = [
        *environment.site_packages,
        *((environment.prefix / name).resolve() for name in _OTHER_FOLDERS),
    ]
    copies = {folder: snapshot / str(number) for number, folder in enumerate(folders)}
    remove(snapshot)  # of a run that was killed
    snapshot.mkdir()
    try:
        for folder in filter(Path.is_dir, folders):
            shutil.copytree(folder, copies[folder], symlinks=True, copy_function=_link)
    except BaseException:
        remove(snapshot)
        raise
    try:
        yield
    except BaseException:
        for folder, copy in copies.items():
            if folder.exists():
                folder.rename(copy.with_suffix(".failed"))
            if copy.exists():
                copy.rename(folder)
        remove(snapshot)
        raise
    remove(snapshot)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # another user's file, or a filesystem without links
        shutil.copy2(source, target)
