"""Files and sizes as people write them."""

import os
import re
from pathlib import Path
from typing import Any

import tomli
import webencodings

from tensorsmith.standalone.errors import Finding, UsageError
from tensorsmith.standalone.files import GIB, write_file

_QUOTED_OR_NO_BREAK_SPACE = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*')|\N{NO-BREAK SPACE}""")
_LARGEST_FILE = 16 << 20
_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]*)?|\.[0-9]+)\s*(?:([kmgt])(?:i?b|i)?|(b))?", re.IGNORECASE)
_SMART_QUOTES = "\u201c\u201d\u2018\u2019"


class Decimal(str):
    """A TOML float, kept as it was written: 3.10 must not become 3.1."""

    __slots__ = ()


def misread_elsewhere(key: str, value: object) -> list[Finding]:
    """A warning for a version written as a bare number that other TOML readers would change."""
    if not isinstance(value, Decimal) or (as_number := str(float(value))) == value:
        return []
    message = f"{key} = {value} is a bare number, which TOML reads as {as_number}; it was taken as {value}."
    return [Finding("bare-version", "warning", message, f'Put it in quotes: "{value}".')]


def read_text(path: Path, what: str) -> str:
    """A user's text file: UTF-8, unless a byte-order mark says otherwise. `what` names it in errors."""
    try:
        with path.open("rb") as stream:
            data = stream.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the {what} {path}: {error.strerror}.", "Check the path.") from None
    if len(data) > _LARGEST_FILE:
        raise UsageError(
            f"{path} is over {_LARGEST_FILE >> 20} MiB, which is too large for a {what}.", "Check the path."
        )
    text: str = webencodings.decode(data, "utf-8")[0]
    return _as_if_typed(text.replace("\r\n", "\n").replace("\r", "\n"))


def _as_if_typed(text: str) -> str:
    """Undo what copying from a web page adds: a Markdown fence, and no-break spaces outside of quotes."""
    text = re.sub(r"(?s)\A(\s*)```\w*(\n.*)```\s*\Z", r"\1\2", text)
    return _QUOTED_OR_NO_BREAK_SPACE.sub(lambda found: found[1] or " ", text)


def read_toml(path: Path, what: str) -> dict[str, Any]:
    """A user's TOML file. Floats come back as `Decimal` strings."""
    text = read_text(path, what)
    try:
        return tomli.loads(text, parse_float=Decimal)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
        fix = 'Text, sizes and versions go in quotes, as in "3.10.4".'
        if any(quote in line for quote in _SMART_QUOTES):
            fix = 'Use straight quotes (") in place of curly ones.'
        elif not line.isascii():
            fix += " Outside quotes, use only plain ASCII spaces and signs."
        raise UsageError(f"The {what} {path} is not valid TOML: {error}: {line.strip()[:120]}", fix) from None


def parse_size(text: str, bare_unit: int = GIB) -> int | None:
    """Bytes for `6G`, `6 GiB`, `6144M` and the like (powers of 1024); None for anything else."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        return None
    unit = 1024 ** ("kmgt".index(match[2].lower()) + 1) if match[2] else 1 if match[3] else bare_unit
    return round(float(match[1]) * unit)


def user_path(name: str | os.PathLike[str]) -> Path:
    """An absolute path. As in a shell, a `~` with no known home stays as it is."""
    return Path(os.path.expanduser(name)).absolute()


def save(path: Path, content: bytes, *, executable: bool = False) -> None:
    """Write a file that the user named. A link, a device or a pipe is written through, not replaced."""
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):
            path.write_bytes(content)
        else:
            write_file(path, content, executable=executable)
    except OSError as error:
        raise UsageError(
            f"Cannot write {path}: {error.strerror}.", "Name a file that you can write."
        ) from None
