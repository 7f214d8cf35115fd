"""Name the cause of a failure from its log."""

import io
from pathlib import Path
from typing import BinaryIO

from tensorsmith.diagnose import ranking, reading, rules, scanning
from tensorsmith.standalone.errors import Finding, UsageError

__all__ = ["explain", "explain_file", "explain_text"]


def explain(stream: BinaryIO, product: str | None = None) -> list[Finding]:
    """The findings in a log of any size, the root cause first. The cause `unknown` means that no rule knew.

    `product` is what the suggested commands build; without it, the log decides.
    """
    blocks = reading.EndKeeper(reading.blocks(stream))
    matches = scanning.scan(blocks, rules.load())
    return ranking.findings(matches, blocks.ends, product)


def explain_text(text: str) -> list[Finding]:
    """`explain`, for output already in memory."""
    return explain(io.BytesIO(text.encode(errors="replace")))


def explain_file(path: Path | str, product: str | None = None) -> list[Finding]:
    """`explain`, for a file."""
    try:
        with open(path, "rb") as stream:
            return explain(stream, product)
    except OSError as error:
        message = f"Cannot read the log {path}: {error.strerror or error}."
        raise UsageError(message, "Name a log file, or - to read standard input.") from None
