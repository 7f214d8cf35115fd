"""Read the third-party sources that CMake files pin."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_TOKEN = re.compile(
    r"""\#\[(=*)\[.*?(?:\]\1\]|\Z) | \#[^\n]*
      | \[(=*)\[(?P<bracket>.*?)(?:\]\2\]|\Z)
      | "(?P<quoted>(?:[^"\\]|\\.)*)"?
      | (?P<paren>[()])
      | (?P<word>[^\s()"\#]+)""",
    re.VERBOSE | re.DOTALL,
)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_NAME = re.compile(r"\w[\w.+-]*", re.ASCII)
_DECLARATIONS = ("overridablefetchcontent_declare", "fetchcontent_declare", "externalproject_add")
_LONGEST_VALUE = 4096


class Pin(NamedTuple):
    """One dependency: an archive with its hash, or a git repository with a ref."""

    name: str
    url: str
    ref: str = ""
    sha256: str = ""
    by_variable: bool = False
    """True where `<NAME>_SOURCE_DIR` replaces the download, rather than FetchContent's setting."""


def commands(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each command of a CMake file: its name in lower case, and its arguments."""
    name, depth = "", 0
    arguments: list[str] = []
    for token in _TOKEN.finditer(text):
        if token["paren"] == "(":
            depth += 1
        elif token["paren"] == ")" and depth:
            depth -= 1
            if not depth:
                yield name, arguments
                name, arguments = "", []
        elif depth and token.lastgroup in ("bracket", "quoted", "word"):
            arguments.append(token[token.lastgroup])
        elif token["word"]:
            name = token["word"].lower()


def parse(text: str) -> list[Pin]:
    """List the pins of one CMake file. Variables that the file itself sets are filled in."""
    variables: dict[str, str] = {}
    pins = []
    for command, written in commands(text):
        arguments = [_expanded(argument, variables) for argument in written]
        if command == "set" and len(arguments) > 1:
            variables[arguments[0]] = arguments[1][:_LONGEST_VALUE]
        elif command in _DECLARATIONS and arguments and _NAME.fullmatch(arguments[0]):
            pin = _pin(arguments, by_variable=command == "externalproject_add")
            if pin.url:
                pins.append(pin)
    return pins


def _expanded(argument: str, variables: dict[str, str]) -> str:
    return _VARIABLE.sub(lambda match: variables.get(match[1], match[0]), argument)


def _pin(arguments: list[str], by_variable: bool) -> Pin:
    after = {word: arguments[index + 1] for index, word in enumerate(arguments[:-1])}
    name = arguments[0].lower()
    if "URL" in after:
        algorithm, _, digest = after.get("URL_HASH", "").partition("=")
        sha256 = digest.lower() if algorithm.upper() == "SHA256" else ""
        return Pin(name, after["URL"], "", sha256, by_variable)
    return Pin(name, after.get("GIT_REPOSITORY", ""), after.get("GIT_TAG", "HEAD"), "", by_variable)


def read(path: Path) -> list[Pin]:
    """List the pins of the CMake file at `path`."""
    return parse(path.read_text(encoding="utf-8", errors="replace"))
