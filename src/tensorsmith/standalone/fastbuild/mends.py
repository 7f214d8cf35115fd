"""Gives single files the cures that tensorsmith chose for them after they failed."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from .groups import Unit

POOL = "large"  # Ninja's pool for the files that are compiled one at a time


class Mend(NamedTuple):
    """The flags to add and to remove. A `large` file ran its compiler out of memory."""

    flags: Sequence[str]
    removed: Sequence[str]
    large: bool

    def applied(self, command: Sequence[str]) -> tuple[str, ...]:
        """A command line with the mend made."""
        return (*(word for word in command if word not in self.removed), *self.flags)


def read(file: Path | None, paths: Sequence[str]) -> dict[str, Mend]:
    """The mends of those of `paths` that have one. The file lists them by real path."""
    listed = json.loads(file.read_bytes()) if file else {}
    real = {path: os.path.realpath(path) for path in paths} if listed else {}
    return {path: Mend(*listed[real[path]]) for path in real if real[path] in listed}


def separated(units: Sequence[Unit], alone: Collection[str], mends: dict[str, Mend]) -> list[Unit]:
    """Take the files that are `alone` or mended out of their groups. Every other group keeps its object."""
    result = []
    for unit in units:
        single = [path for path in unit.paths if path in alone or path in mends]
        rest = tuple(path for path in unit.paths if path not in single)
        for paths in filter(None, [rest, *((path,) for path in single)]):
            mend = mends.get(paths[0])
            command = mend.applied(unit.command) if mend else unit.command
            seconds = unit.seconds * (len(paths) + 2) / (len(unit.paths) + 2)
            result.append(unit._replace(paths=paths, command=command, seconds=seconds))
    return result
