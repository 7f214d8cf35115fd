"""Writes the Ninja file for a list of compiler runs, and runs it."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from .groups import Unit, unity_text
from .mends import POOL

FOLDER = "fast"
_FILE = f"{FOLDER}/build.ninja"
_STATUS = re.compile(rb"\[\d+/\d+\] Compiled (\S+)")


def object_path(unit: Unit) -> str:
    """Where a unit's object goes. The name follows its members, so regrouping keeps the rest."""
    first, _ = os.path.splitext(os.path.basename(unit.paths[0]))
    label = re.sub(r"[^\w-]", "_", unit.family if len(unit.paths) > 1 else first)
    digest = hashlib.sha256(repr((unit.paths, unit.command[1:])).encode()).hexdigest()[:10]
    return f"{FOLDER}/{label}-{digest}.o"


def log_path(unit: Unit) -> Path:
    """Where a group's diagnostics go: out of the build log, as its failure is not the build's."""
    return Path(object_path(unit)).with_suffix(".log")


def write(units: Sequence[Unit], launcher: Sequence[str], large: Collection[str] = ()) -> None:
    """Write the Ninja file. Ninja starts edges of equal depth in the order they are declared."""
    lines = [
        f"builddir = {FOLDER}",
        f"pool {POOL}",
        "  depth = 1",
        "rule compile",
        "  command = $run",
        "  description = Compiled $out",
        "  depfile = $out.d",
        "  deps = gcc",
    ]
    for unit in units:
        output, source = object_path(unit), _source(unit)
        words = [*launcher, *unit.command, "-MD", "-MF", f"{output}.d", "-o", output, "-c", source]
        command = " ".join(map(shlex.quote, words))
        if len(unit.paths) > 1:
            command = f"rm -f {output}; {command} 2>{log_path(unit)} || : >{output}.d"
        else:
            command = f"rm -f {output}; {command}"
        escaped = re.sub(r"([$ :])", r"$\1", source)
        lines += [f"build {output}: compile {escaped}", f"  run = {command.replace('$', '$$')}"]
        lines += [f"  pool = {POOL}"] if unit.paths[0] in large else []
    Path(_FILE).write_bytes(os.fsencode("\n".join(lines) + "\n"))


def run(ninja: str, units: Sequence[Unit], jobs: int) -> int:
    """Compile what is out of date. Progress is `[done/total]` in estimated seconds of work."""
    weights = {object_path(unit).encode(): unit.seconds for unit in units}
    environment = {**os.environ, "NINJA_STATUS": "[%f/%t] "}
    command = [ninja, "-f", _FILE, "-j", str(jobs), "-k", "0"]
    stale = _STATUS.findall(subprocess.check_output([*command, "-n"], env=environment))
    done, total = 0.0, sum(weights[name] for name in stale)
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        for line in process.stdout or ():
            status = _STATUS.match(line)
            if status:
                done += weights[status.group(1)]
                counts = (round(done), max(1, round(total)), status.group(1))
                sys.stdout.buffer.write(b"[%d/%d] Compiled %s\n" % counts)
            else:
                sys.stdout.buffer.write(line)
            sys.stdout.flush()
    return process.returncode


def _source(unit: Unit) -> str:
    if len(unit.paths) == 1:
        return unit.paths[0]
    path = Path(object_path(unit)).with_suffix(os.path.splitext(unit.paths[0])[1])
    text = os.fsencode(unity_text(unit.paths, ".."))
    if not path.exists() or path.read_bytes() != text:
        path.write_bytes(text)
    return str(path)
