"""Call one function of this package from an exported script, and print its result.

Usage: python3 -m standalone MODULE.FUNCTION [NAME=TEXT | NAME+=ITEM | NAME:=JSON]...
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from .cache import CacheFolder
from .errors import TensorsmithError, from_os_error
from .session import Reporter, Session


class _Notices(Reporter):
    def notice(self, message: str) -> None:
        print(message, file=sys.stderr)


def main(target: str, *words: str) -> int:
    """Make the call with the script's settings; return the exit code."""
    arguments: dict[str, Any] = {}
    for word in words:
        name, _, value = word.partition("=")
        if name.endswith("+"):
            arguments.setdefault(name[:-1], []).append(value)
        elif name.endswith(":"):
            arguments[name[:-1]] = json.loads(value)
        else:
            arguments[name] = value
    session = Session(CacheFolder(Path(os.environ["TS_CACHE"])), _Notices())
    session.sources, session.mirror = os.environ["TS_SOURCES"], os.environ["TS_MIRROR"] or None
    session.offline = bool(os.environ["TS_OFFLINE"])
    module, _, function = target.rpartition(".")
    try:
        result = getattr(importlib.import_module(f".{module}", __package__), function)(session, **arguments)
    except (TensorsmithError, OSError) as caught:
        error = from_os_error(caught) if isinstance(caught, OSError) else caught
        lines = [getattr(error, "output", "")[-2000:], f"error: {error.message}", error.fix]
        print(session.mask("\n".join(filter(None, lines))), file=sys.stderr)
        return error.exit_code
    if result is not None:
        sys.stdout.buffer.write(os.fsencode(f"{result}\n"))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
