"""Reads from Ninja the commands that CMake generated for one shared library or program."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
from typing import NamedTuple

_BOOKKEEPING_WITH_VALUE = ("-MT", "-MF", "-o", "-c")


class Source(NamedTuple):
    """One file to compile. `root` marks the library's own files, which are always linked."""

    path: str
    command: tuple[str, ...]
    root: bool = False


class Graph(NamedTuple):
    """What one library is made of."""

    sources: list[Source]
    generators: list[str]
    programs: list[str]
    linker: list[str]
    libraries: list[str]
    archiver: str
    output: str


def read(ninja: str, target: str, aliases: dict[str, str]) -> Graph:
    """Describe `target`, with each folder in `aliases` replaced by its short name."""
    # CMake moves a long command's arguments to a response file, which only `compdb -x` writes out.
    outputs = {edge["command"]: edge["output"] for edge in json.loads(_tool(ninja, "compdb"))}
    expanded = {edge["output"]: edge["command"] for edge in json.loads(_tool(ninja, "compdb", "-x"))}
    objects: dict[str, Source] = {}
    archives: dict[str, list[str]] = {}
    generators, programs, archiver = [], [], "ar"
    *commands, link = _tool(ninja, "commands", target).splitlines()
    for command in commands:
        output = outputs.get(command, "")  # Ninja leaves out commands that have no inputs
        if output.endswith(".o"):
            objects[output] = _source(expanded[output], aliases)
        elif output.endswith(".a"):
            words = shlex.split(expanded[output])
            archives[output] = [word for word in words if word in objects]
            archiver = words[words.index("qc") - 1]
        elif command.startswith(": && "):
            programs.append(output)
        else:
            generators.append(command)
    linker, inputs = _link(expanded[outputs[link]], outputs[link])
    sources = [objects[word]._replace(root=True) for word in inputs if word in objects]
    members = {member for word in inputs for member in archives.get(word, ())}
    sources += sorted({objects[member] for member in members})
    libraries = [word for word in inputs if word not in objects and word not in archives]
    return Graph(sources, generators, programs, linker, libraries, archiver, outputs[link])


def shorten(word: str, aliases: dict[str, str]) -> str:
    """Replace a leading folder in a path or flag, so commands match across work folders."""
    for folder in sorted(aliases, key=len, reverse=True):
        before, found, after = word.partition(folder)
        if found and "/" not in before and after[:1] in ("", "/"):
            return before + aliases[folder] + after
    return word


def _tool(ninja: str, *arguments: str) -> str:
    return os.fsdecode(subprocess.check_output([ninja, "-t", *arguments]))


def _source(command: str, aliases: dict[str, str]) -> Source:
    compiler, *words = shlex.split(command)
    path, flags = "", []
    remaining = iter(words)
    for word in remaining:
        if word in _BOOKKEEPING_WITH_VALUE:
            value = next(remaining)
            path = shorten(value, aliases) if word == "-c" else path
        elif word != "-MD":
            flags.append(shorten(word, aliases))
    return Source(path, (compiler, *flags))


def _link(command: str, output: str) -> tuple[list[str], list[str]]:
    """Split CMake's `: && c++ FLAGS -o OUTPUT INPUTS && :` into the front and the inputs.

    A program's objects stand before `-o`, and count as inputs too.
    """
    words = shlex.split(command)[2:]
    words = words[: words.index("&&")]
    words = [word for word in words if not word.startswith("-Wl,--dependency-file")]
    at = words.index(output)
    objects = [word for word in words[: at - 1] if word.endswith(".o")]
    return [word for word in words[: at - 1] if word not in objects], [*objects, *words[at + 1 :]]
