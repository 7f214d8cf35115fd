"""Boards, their architectures and the systems they run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from tensorsmith.catalog.rows import Range, Row, Version
from tensorsmith.catalog.table import Table
from tensorsmith.standalone.errors import UsageError, did_you_mean


@dataclass(frozen=True, kw_only=True)
class Architecture(Row):
    """One architecture, as each tool spells it."""

    key_field = "name"

    name: str  # as `uname -m` and a wheel's tag do
    processor: str  # CMAKE_SYSTEM_PROCESSOR
    triplet: str
    debian: str
    qemu: str
    conda: str | None = None
    packages_need: str | None = None  # the oldest board that runs Debian's packages, where this one cannot


@dataclass(frozen=True, kw_only=True)
class Board(Row):
    """A board with a 32-bit or a 64-bit system."""

    key_field = "name"

    name: str
    title: str
    arch: Literal["aarch64", "armv7l", "armv6l"]
    cpu: str
    flags: tuple[str, ...]  # for GCC and Clang
    features: tuple[str, ...]
    qemu_cpu: str
    yocto_machine: str | None = None
    generic: bool = False  # an architecture rather than one board; its Yocto machine is qemu
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class System(Row):
    """A release of the operating system on a board."""

    key_field = "name"

    name: str
    title: str
    os: str
    glibc: Version
    glibcxx: Version
    python: Version
    gcc: Version | None = None
    suite: str | None = None
    python_needs: tuple[str, ...] = ()  # packages whose headers its Python.h includes
    numpy_flags: tuple[str, ...] = ()  # that let a module load under its NumPy
    merged_usr: bool = False  # its packages put nothing in /lib
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CrossTools(Row):
    """Where cross compilers and emulators come from."""

    hosts: Mapping[str, str]  # the triplet of each architecture that can build for a board
    compiler_skip: tuple[str, ...]
    sanitizers: tuple[str, ...]
    qemu_suite: str
    numpy_suite: str
    flatc_releases: Range
    conda_gcc: Version
    conda_gcc_range: Range
    conda_glibc: Version
    manylinux: tuple[str, ...]
    debian_hosts: tuple[str, ...] = ()  # unused; users' catalogs may still set it


@dataclass(frozen=True, kw_only=True)
class Defaults(Row):
    """What a request that names no system gets."""

    system: str


@dataclass(frozen=True, kw_only=True)
class Boards(Row):
    """The table `boards`."""

    defaults: Defaults
    tools: CrossTools
    arch: Mapping[str, Architecture]
    board: Mapping[str, Board]
    system: Mapping[str, System]


table = Table("boards", Boards)


def architecture(name: str) -> Architecture:
    """The architecture that a board's `arch` names."""
    return table().arch[name]


def all_boards() -> list[Board]:
    """Every board, in the catalog's order."""
    return list(table().board.values())


def all_systems() -> list[System]:
    """Every system, in the catalog's order."""
    return list(table().system.values())


def board(name: str) -> Board:
    """A board by its name, an alias or its Yocto machine."""
    known = {each.name: each for each in all_boards()}
    others = {key: (*each.aliases, each.yocto_machine or key) for key, each in known.items()}
    return known[_find(name, others, "board")]


def system(name: str | None = None) -> System:
    """A system by its name or an alias; the default one for None."""
    known = {each.name: each for each in all_systems()}
    others = {key: each.aliases for key, each in known.items()}
    return known[_find(name or table().defaults.system, others, "system")]


def _find(word: str, aliases: Mapping[str, tuple[str, ...]], kind: str) -> str:
    spellings = {_squeezed(alias): name for name, others in aliases.items() for alias in others}
    spellings |= {_squeezed(name): name for name in aliases}
    if found := spellings.get(_squeezed(word)):
        return found
    hint = did_you_mean(word, aliases)
    fix = f"{hint} The {kind}s are {', '.join(aliases)}." if hint.endswith("?") else hint
    raise UsageError(f"{word!r} is not a known {kind}.", fix)


def _squeezed(word: str) -> str:
    return re.sub(r"[\s_-]+", "", word.lower())
