"""Checks of a configured tree: that configure kept its answers, and that no system header gets in the way."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .. import files
from ..errors import Finding, TensorsmithError
from ..session import Session
from ..tensorflow.tree import file_text

_SEARCH_FLAG = re.compile(r"--(?:copt|cxxopt)=(-I.*|-isystem.*|-idirafter.*|/.*)", re.DOTALL)
_SEARCH_VARIABLE = re.compile(r"--action_env=(CPATH|CPLUS_INCLUDE_PATH)=(.*)", re.DOTALL)
_ASSIGNMENT = re.compile(r"^\w+(?::\w+)? --(?:action|repo)_env[ =](\w+)=(.*)$", re.MULTILINE)


class Library(NamedTuple):
    """A bundled library that systems often have too, and its names in TF_SYSTEM_LIBS."""

    name: str
    header: str
    names: Sequence[str]


def check_configured(ctx: Session, bazelrc: str, expected: Sequence[str]) -> None:
    """Compare .tf_configure.bazelrc with the plan's `NAME=VALUE` answers: configure silently replaces some."""
    found = assignments(file_text(Path(bazelrc)))
    faults = [
        f"{name} is {found.get(name, 'not set')}, not {value}"
        for name, _, value in (answer.partition("=") for answer in expected)
        if not _same(found.get(name, ""), value)
    ]
    if faults:
        message = f"configure did not keep the plan's answers: {'; '.join(faults)}."
        fix = "This release does not accept that value. Choose another, or another release."
        raise TensorsmithError(message, fix, [Finding("configure-mismatch", "error", message, fix)])


def assignments(bazelrc: str) -> dict[str, str]:
    """The variables that a bazelrc sets for actions and repository rules; the last value of each."""
    return {name: " ".join(shlex.split(value)) for name, value in _ASSIGNMENT.findall(bazelrc)}


def _same(found: str, wanted: str) -> bool:
    both_paths = found.startswith("/") and wanted.startswith("/")
    return found == wanted or (both_paths and os.path.realpath(found) == os.path.realpath(wanted))


def check_headers(
    ctx: Session,
    cc: str,
    folder: str,
    libraries: Sequence[Sequence[Any]],
    from_system: Sequence[str],
    toolkits: Sequence[str],
    user_options: Sequence[str],
) -> None:
    """Ask the compiler where each library's header would come from.

    Bazel passes bundled headers with -isystem, so CPATH, -I and a wrapper's own flags all go before them,
    as may the `toolkits`' folders. A CUDA installed under /usr thus brings along all of /usr/include.
    """
    flags = [f"-isystem{toolkit}/include" for toolkit in toolkits] + [f"-isystem{folder}/bundled"]
    flags += [found[1] for found in map(_SEARCH_FLAG.fullmatch, user_options) if found]
    env = {found[1]: found[2] for found in map(_SEARCH_VARIABLE.fullmatch, user_options) if found}

    def opened(wanted: Sequence[Library]) -> list[str]:
        """The files that the compiler opens for these libraries' headers."""
        files.write_file(
            Path(folder, "headers.cc"), "".join(f"#include <{each.header}>\n" for each in wanted)
        )
        argv = [cc, *flags, "-H", "-M", "-MG", "headers.cc"]
        return re.findall(r"(?m)^\. (.*)", ctx.run(argv, cwd=folder, env=env, check=False, split=True).stderr)

    known = [Library(*fields) for fields in libraries]
    bundled = [library for library in known if not set(library.names) & set(from_system)]
    files.remove(Path(folder))
    for library in bundled:
        files.write_file(Path(folder, "bundled", library.header), "")
    foreign = [path for path in opened(bundled) if not path.startswith(folder)]
    findings = []
    for library in known:
        intruder = next((path for path in foreign if path.endswith(f"/{library.header}")), None)
        if library in bundled and intruder:
            findings.append(_shadowed(library, intruder))
        elif library not in bundled and not opened([library]):
            findings.append(_missing(library))
    if findings:
        raise TensorsmithError(findings[0].message, findings[0].fix, findings)


def _shadowed(library: Library, path: str) -> Finding:
    return Finding(
        "system-headers-shadow",
        "error",
        f"{path} would be used in place of the {library.name} that TensorFlow bundles.",
        f"Take its folder out of the include path, or use the system's with --system-libs {library.name}, or "
        f"bundle the same version with --pin-dep {library.names[0]}=VERSION.",
    )


def _missing(library: Library) -> Finding:
    return Finding(
        "system-library-missing",
        "error",
        f"--system-libs names {library.name}, but the compiler finds no {library.header}.",
        f"Install {library.name}'s development files where this compiler looks, or leave it out.",
    )
