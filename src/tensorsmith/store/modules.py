"""Modulefiles and activation scripts, which put a provided toolchain into a user's shell."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from tensorsmith.standalone.files import write_file
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context

MODULES = "modulefiles"
SCRIPTS = "activate"
_WRITTEN_BY = "# Written by tensorsmith for "
_TCL_SPECIAL = re.compile(r'[\\"$\[\]{}]')
_LUA_SPECIAL = re.compile(r'[\\"\x00-\x1f]')
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True)
class Published:
    """A toolchain's folder, and the two files that select it."""

    prefix: Path
    modulefile: Path
    activate: Path

    @property
    def module(self) -> str:
        """What to give `module load`."""
        return f"{self.modulefile.parent.name}/{self.modulefile.name}"


def publish(
    ctx: Context,
    name: str,
    version: str,
    prefix: Path,
    *,
    paths: Mapping[str, Sequence[Path]] | None = None,
    variables: Mapping[str, str | Path] | None = None,
) -> Published:
    """Write the modulefile `name/version` and its script. `paths` are prepended, `variables` set."""
    version = re.sub(r"[^\w.+-]", "_", version).lstrip(".") or "unknown"
    published = _files(ctx.cache, name, version, prefix)
    lists = {variable: [str(folder) for folder in folders] for variable, folders in (paths or {}).items()}
    values = {variable: str(value) for variable, value in (variables or {}).items()}
    owner = _WRITTEN_BY + prefix.absolute().as_uri()
    write_file(published.activate, _lines(owner, *_script(lists, values)))
    write_file(published.modulefile, _lines("#%Module1.0", owner, *_module(name, version, lists, values)))
    if any(_LUA_SPECIAL.search(text) for text in chain(values.values(), *lists.values())):
        # Lmod mistranslates these from Tcl. It prefers a Lua twin, which Environment Modules skips.
        write_file(_twin(published), _lines(*_lua_module(lists, values)))
    else:
        _twin(published).unlink(missing_ok=True)
    return published


def everything(cache: Cache) -> list[Published]:
    """What was published in a cache, oldest first. Other people's files there are left out."""

    found = []
    for file in sorted(filter(Path.is_file, (cache.root / MODULES).glob("*/[!.]*")), key=_age):
        with file.open(errors="replace") as stream:
            owner = stream.read(8192).partition("\n")[2].partition("\n")[0]
        if owner.startswith(_WRITTEN_BY):
            prefix = Path(unquote(owner.removeprefix(f"{_WRITTEN_BY}file://"), errors="surrogateescape"))
            found.append(_files(cache, file.parent.name, file.name, prefix))
    return found


def lookup(cache: Cache, path: Path) -> Published | None:
    """The published toolchain that a program or folder belongs to."""
    return next((each for each in reversed(everything(cache)) if path.is_relative_to(each.prefix)), None)


def withdraw_missing(cache: Cache) -> None:
    """Delete the modulefiles and scripts of toolchains that are gone."""
    for published in everything(cache):
        if not published.prefix.exists():
            for file in (published.activate, _twin(published), published.modulefile):
                file.unlink(missing_ok=True)


def _twin(published: Published) -> Path:
    return Path(f"{published.modulefile}.lua")


def _age(file: Path) -> int:
    return file.stat().st_mtime_ns


def _files(cache: Cache, name: str, version: str, prefix: Path) -> Published:
    script = cache.root / SCRIPTS / f"{name}-{version}.sh"
    return Published(prefix, cache.root / MODULES / name / version, script)


def _module(name: str, version: str, lists: Mapping[str, list[str]], values: Mapping[str, str]) -> list[str]:
    return [
        f"module-whatis {_tcl(f'{name} {version}, provided by tensorsmith')}",
        f"conflict {_tcl(name)}",
        *(f"prepend-path {key} {_tcl(':'.join(folders))}" for key, folders in lists.items() if folders),
        *(f"setenv {key} {_tcl(value)}" for key, value in values.items()),
    ]


def _lua_module(lists: Mapping[str, list[str]], values: Mapping[str, str]) -> list[str]:
    def quoted(text: str) -> str:
        return '"' + _LUA_SPECIAL.sub(lambda match: f"\\{ord(match[0]):03}", text) + '"'

    return [
        *(f'prepend_path("{key}", {quoted(":".join(folders))})' for key, folders in lists.items() if folders),
        *(f'setenv("{key}", {quoted(value)})' for key, value in values.items()),
    ]


def _script(lists: Mapping[str, list[str]], values: Mapping[str, str]) -> list[str]:
    return [
        "# shellcheck shell=sh",
        *(
            f'export {key}={shlex.quote(":".join(folders))}"${{{key}:+:${key}}}"'
            for key, folders in lists.items()
            if folders
        ),
        *(f"export {key}={shlex.quote(value)}" for key, value in values.items()),
    ]


def _tcl(text: str) -> str:
    escaped = _TCL_SPECIAL.sub(r"\\\g<0>", text)
    return '"' + _CONTROL.sub(lambda match: f"\\{ord(match[0]):03o}", escaped) + '"'


def _lines(*lines: str) -> str:
    return "\n".join(lines) + "\n"
