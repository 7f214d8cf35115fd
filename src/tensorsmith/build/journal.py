"""The journal: which steps finished, from which inputs, and what they left behind."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorsmith.plan.model import Step
from tensorsmith.standalone.files import digest, sha256_file, write_file
from tensorsmith.standalone.session import Records
from tensorsmith.system.context import Context

FORMAT = 1


@dataclass(frozen=True)
class FinishedStep:
    """A finished step."""

    key: str
    token: str  # new each time the step runs, and part of the key of every step that needs it
    bindings: dict[str, str]
    records: Records
    outputs: dict[str, str]  # path: fingerprint
    cache_entries: list[list[str]]

    def still_holds(self, ctx: Context) -> bool:
        """Whether all the step left is intact and agrees with the lock file being repeated."""
        for kind, name in self.cache_entries:
            ctx.cache.hold(kind, name)
        return (
            all(ctx.cache.is_complete(kind, name) for kind, name in self.cache_entries)
            and all(fingerprint(Path(path)) == expected for path, expected in self.outputs.items())
            and all(
                ctx.recorded(section, key) in (None, value)
                for section, values in self.records.items()
                if section != "checks"
                for key, value in values.items()
            )
        )


class Journal:
    """One file a step. An entry that cannot be read counts as unfinished, which is always safe."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, step: str) -> FinishedStep | None:
        """A step's entry."""
        try:
            data = json.loads(self._path(step).read_bytes())
            return (
                FinishedStep(**data["entry"])
                if data["digest"] == digest(FORMAT, data["entry"], length=64)
                else None
            )
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def write(self, step: str, entry: FinishedStep) -> None:
        """Mark a step as finished."""
        data = json.loads(json.dumps(dataclasses.asdict(entry)))
        write_file(
            self._path(step),
            json.dumps({"format": FORMAT, "entry": data, "digest": digest(FORMAT, data, length=64)}),
        )

    def forget(self, step: str) -> None:
        """Mark a step as unfinished."""
        self._path(step).unlink(missing_ok=True)

    def _path(self, step: str) -> Path:
        return self._folder / f"{step}.json"


def key_of(step: Step, tokens: Sequence[str], ctx: Context) -> str:
    """A digest of all that a step's result depends on. `tokens` are those of the steps it needs."""
    inputs = [action.inputs(ctx) for action in step.actions]
    return digest(str(ctx.cache.root), _canonical(step), inputs, list(tokens), length=64)


def fingerprint(path: Path) -> str:
    """A file's sha256; for anything else, whether it is there."""
    return sha256_file(path) if path.is_file() else "present" if os.path.exists(path) else "absent"


def _canonical(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        fields = (field.name for field in dataclasses.fields(value) if field.compare)
        return [type(value).__name__, {name: _canonical(getattr(value, name)) for name in fields}]
    if isinstance(value, Mapping):
        return {str(key): _canonical(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_canonical, value), key=repr)
    if isinstance(value, tuple | list):
        return list(map(_canonical, value))
    return value if isinstance(value, str | int | float | None) else str(value)
