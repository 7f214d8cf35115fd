"""Libraries, programs and packages, by the names under which error messages refer to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from tensorsmith.catalog.rows import Row
from tensorsmith.catalog.table import Table

Lookup = Literal[
    "header",  # a header that is not found
    "library",  # a shared library that cannot be loaded
    "link",  # a library that the linker cannot find
    "symbol",  # a symbol that is undefined when linking
    "load",  # a symbol that is undefined when loading
    "program",  # a program that is not found
    "module",  # a Python module that is not installed
    "api",  # a name that an installed Python module lacks
    "exception",  # any other exception, by the package that raised it
    "requirement",  # a package for which pip finds no version
    "cmake",  # a package that CMake cannot find
    "compile",  # any other compile error, by the folder of its file
    "flag",  # an option that the compiler rejects
    "declaration",  # a name from the standard library that is not declared
]


@dataclass(frozen=True, kw_only=True)
class Owner(Row):
    """One library, program or package. Its lists of names are shell patterns."""

    name: str
    headers: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # with `lib` and without a suffix
    symbols: tuple[str, ...] = ()  # demangled
    programs: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    cmake_packages: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    declarations: tuple[str, ...] = ()
    pypi: str = ""  # this and the next two are the packages that install it
    debian: str = ""
    fedora: str = ""
    advice: Mapping[str, str] = field(default_factory=dict)  # by `Lookup`


@dataclass(frozen=True, kw_only=True)
class Owners(Row):
    """The table `owners`."""

    owner: tuple[Owner, ...]


table = Table("owners", Owners)


def all_owners() -> list[Owner]:
    """Every owner, the user's first."""
    return sorted(table().owner, key=lambda owner: not owner.user_row)
