"""Links the library and reports the symbols that nothing provides."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Sequence

from .graph import Graph
from .groups import Unit
from .ninja import FOLDER, object_path

# As GNU ld, gold and lld word it.
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|(?:hidden )?symbol: )([^'\n]+)")
_FROM_PYTHON = ("Py", "_Py")


def link(graph: Graph, units: Sequence[Unit], flags: Sequence[str], output: str) -> list[str]:
    """Link `output`. Return the undefined symbols, other than those the interpreter supplies.

    A shared library links happily with holes in it and fails only on import, so the linker is
    asked to name them.
    """
    archive = f"{FOLDER}/members.a"
    if os.path.exists(archive):
        os.remove(archive)
    members = sorted(object_path(unit) for unit in units if not unit.root)
    subprocess.check_call([graph.archiver, "qcsD", archive, *members])
    roots = sorted(object_path(unit) for unit in units if unit.root)
    inputs = [*roots, "-Wl,--start-group", archive, *graph.libraries, "-Wl,--end-group"]
    result = subprocess.run(
        [*graph.linker, *flags, "-Wl,-z,defs,--warn-unresolved-symbols", "-o", output, *inputs],
        env={**os.environ, "LC_ALL": "C"},
        stderr=subprocess.PIPE,
        check=False,
    )
    report = result.stderr.decode(errors="replace")
    missing = {name for name in _UNDEFINED.findall(report) if not name.startswith(_FROM_PYTHON)}
    if result.returncode and not missing:
        sys.stderr.write(report)
        result.check_returncode()
    return sorted(missing)
