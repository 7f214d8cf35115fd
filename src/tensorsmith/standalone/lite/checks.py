"""What a Lite build checks before it fetches or compiles anything."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import UsageError
from ..files import sha256_file
from ..session import Session
from .select_ops import model_operators

# CMake reads these as list separators, patterns or escapes; a colon would split PATH.
_UNSAFE = re.compile(r'[;:$#"\\\[\]*?\n]')


def check_work_folder(ctx: Session, folder: str) -> None:
    """Refuse a work folder that upstream's CMake files would misread."""
    if found := _UNSAFE.search(folder):
        raise UsageError(
            f"CMake cannot build under a path that holds {found[0]!r}: {folder}",
            "Set TENSORSMITH_CACHE to another folder. Spaces and non-ASCII letters are fine.",
        )


def check_models(ctx: Session, models: Sequence[str]) -> None:
    """Refuse a file that is not a model, and record the others."""
    for model in models:
        operators_of(model)
        ctx.record("models", model, {"sha256": sha256_file(Path(model))})


def operators_of(model: str) -> str:
    """A model's operators, as text that changes when they do."""
    try:
        builtins, customs = model_operators(Path(model))
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot read the operators of {model}: {error}.", "Give --ops-from a .tflite file."
        ) from None
    return repr((sorted(builtins), sorted(customs)))
