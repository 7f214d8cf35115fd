"""Find the library, program or package that a name in an error message belongs to."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from tensorsmith.catalog.owners import Owner, all_owners

# For each kind of look-up: the value that holds the name, and the owners' field that lists such names.
_LOOKUPS = {
    "header": ("header", "headers"),
    "library": ("library", "libraries"),
    "link": ("library", "libraries"),
    "symbol": ("symbol", "symbols"),
    "load": ("symbol", "symbols"),
    "program": ("tool", "programs"),
    "module": ("module", "modules"),
    "api": ("module", "modules"),
    "exception": ("caller", "modules"),
    "requirement": ("requirement", "requirements"),
    "cmake": ("package", "cmake_packages"),
    "compile": ("file", "folders"),
    "flag": ("flag", "flags"),
    "declaration": ("name", "declarations"),
}
_CURED_BY_INSTALLING = ("header", "library", "link", "program", "module", "cmake")
_MANGLED_PREFIX = re.compile(r"_?_Z(?:T[ISVT]|GV)?N?K?(St)?")
_LENGTH = re.compile(r"\d+")


def owner_for(lookup: str, values: Mapping[str, str]) -> Owner | None:
    """The first owner that lists the name in a match's values."""
    value, field = _LOOKUPS[lookup]
    for name in _spellings(field, values.get(value, ""), values):
        for owner in all_owners():
            if any(fnmatchcase(name, pattern) for pattern in getattr(owner, field)):
                return owner
    return None


def _spellings(field: str, name: str, values: Mapping[str, str]) -> list[str]:
    """A name from a log in the forms that the tables use, the most exact first."""
    if field == "folders":
        # An error in a system header belongs to whatever was being compiled.
        paths = (name.replace("\\", "/"), values.get("step", ""))
        return [f"/{path}" for path in paths if path]
    if field == "libraries":
        name = re.sub(r"^-l:?(?:lib)?", "lib", name.rpartition("/")[2])
        return [re.sub(r"\.(?:so|a|dylib)\b.*", "", name)]
    if field == "modules":
        parts = name.split(".")
        return [".".join(parts[:count]) for count in range(len(parts), 0, -1)]
    if field == "requirements":
        return [name.lower().replace("_", "-")]
    if field == "programs":
        return [name.rpartition("/")[2]]
    if field == "symbols":
        return [re.sub(r"^(?:vtable|typeinfo|VTT) for ", "", name)]
    return [name]


def demangled(symbol: str) -> str:
    """The qualified name in a C++ linker symbol, without its arguments. Any other symbol is returned as it is."""
    prefix = _MANGLED_PREFIX.match(symbol)
    if not prefix:
        return symbol
    parts, position = ["std"] if prefix[1] else [], prefix.end()
    while length := _LENGTH.match(symbol, position):
        position = length.end() + int(length[0])
        parts.append(symbol[length.end() : position])
    return "::".join(parts) or symbol


def advice(owner: Owner, lookup: str) -> str:
    """The owner's own advice for that kind of failure; else, for something missing, how to install it."""
    if lookup in owner.advice or lookup not in _CURED_BY_INSTALLING:
        return owner.advice.get(lookup, "")
    ways = []
    if owner.pypi:
        ways.append(f"`python -m pip install {owner.pypi}` with the Python that is in use")
    if owner.debian:
        ways.append(f"`apt install {owner.debian}` on Debian and Ubuntu")
    if owner.fedora:
        ways.append(f"`dnf install {owner.fedora}` on Fedora and Red Hat")
    return f"Install {owner.name}: {', or '.join(ways)}." if ways else ""
