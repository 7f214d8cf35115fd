"""Read single values as people write them. Each reader raises ValueError with what it expects."""

import os
import re
from collections.abc import Callable
from urllib.parse import quote

from tensorsmith.host.gpus import lookup
from tensorsmith.request.model import LATEST
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import did_you_mean
from tensorsmith.system.userinput import parse_size

Reader = Callable[[str], str | int | bool | None]

_NUMBER = r"[0-9]{1,5}(?:\.[0-9]{1,5}){0,3}"
_URL = re.compile(r"[A-Za-z][\w.+-]*://")
# After the login comes a host. An @ further on is taken for part of a path only where there is no login or port.
_CLEAR_URL = re.compile(
    r"[^:]+://(([^/?#]*@)?([^/?#@:]*|\[[^]]*\])(:[0-9]*)?([/?#][^@]*)?|[\w-]+(\.[\w-]+)+/.*|/.*)", re.DOTALL
)
_URL_SYNTAX = "%/:?#[]@!$&()*+,;="
_LEAST_MEMORY = 1 << 27
_MOST_BARE_GIB = 512
_ARCHIVES = (".tgz", ".gz", ".xz", ".bz2", ".zst", ".tar", ".zip", ".whl")


def path(value: str) -> str:
    """A path, made absolute."""
    if _URL.match(value):
        raise ValueError("This takes a path on this machine, not an address. Download it first.")
    return os.path.abspath(os.path.expanduser(value))


def is_path(value: str) -> bool:
    """Tell a path from a version, where a choice takes either."""
    return "/" in value or value.startswith((".", "~")) or value.endswith(_ARCHIVES)


def one_of(*words: str) -> Reader:
    """Make a reader for one of some words, in any case."""

    def read(value: str) -> str:
        if value.lower() not in words:
            raise ValueError(did_you_mean(value, words))
        return value.lower()

    return read


def switch(value: str) -> bool:
    """Yes or no."""
    if value.lower() in ("1", "true", "yes", "y", "on"):
        return True
    if value.lower() in ("0", "false", "no", "n", "off"):
        return False
    raise ValueError("Write true or false.")


def count(value: str) -> int:
    """A whole number from 1."""
    if not re.fullmatch(r"\+?0*[1-9][0-9]{0,4}(\.0+)?", value):
        raise ValueError("Write a whole number from 1, such as 4.")
    return int(float(value))


def size(value: str) -> int:
    """Bytes, from `6G`, `6 GiB` or `6144MB`. Units are powers of 1024; a small bare number is GiB."""
    as_gib, as_bytes = parse_size(value) or 0, parse_size(value, bare_unit=1) or 0
    number = as_gib if as_gib <= _MOST_BARE_GIB << 30 else as_bytes
    if number >= _LEAST_MEMORY:
        return number
    raise ValueError("Write a size of 128M or more with its unit, such as 6G or 6144M.")


def release(value: str) -> str:
    """`latest`, a release or a series: `v2.9.0-rc2` becomes `2.9.0rc2`, `2.19.x` becomes `2.19`."""
    if value.lower() in ("latest", "newest"):
        return LATEST
    short = re.sub(r"\.[x*]$", "", value.lower())
    if not versions.is_release(short):
        raise ValueError("Write a release such as 2.19, 2.14.1 or 2.9.0rc2; a git branch goes in --ref.")
    return versions.parse(short)


def tool(name: str, example: str, *, paths: bool = True, none: bool = False) -> Reader:
    """Make a reader for a tool's version, which may carry the tool's name, or for its path."""

    def read(value: str) -> str:
        if paths and is_path(value):
            return path(value)
        if none and value.lower() in ("none", "no", "off", "false"):
            return "none"
        found = re.fullmatch(rf"(?:{name})?[-@= ]*v?({_NUMBER})(?:\.[x*])?", value.lower())
        if not found:
            raise ValueError(f"Write a version such as {example}{', or a path' if paths else ''}.")
        return found[1]

    return read


def python(value: str) -> str:
    """A Python version (`3.10`, `python3.10`, `cp310`) or an interpreter's path."""
    if found := re.fullmatch(r"(?:cp|py)?([23])([0-9]{1,2})", value.lower()):
        value = f"{found[1]}.{found[2]}"
    version = str(tool("python|py", "3.11")(value))
    if version == "3.1":
        raise ValueError('As a number, 3.10 is read as 3.1 (so in TOML and YAML): write "3.10" in quotes.')
    return version


def compiler(value: str) -> str:
    """`gcc`, `gcc@11` (also `gcc-11`, `g++ 11`, `LLVM 18`) or a compiler's path."""
    if is_path(value):
        return path(value)
    found = re.fullmatch(rf"(gcc|g\+\+|clang\+\+|clang|llvm)(?:[-@= ]*({_NUMBER}))?", value.lower())
    if not found:
        raise ValueError("Write gcc, clang, either with a version (gcc@11), or a compiler's path.")
    name = "gcc" if found[1].startswith("g") else "clang"
    return f"{name}@{found[2]}" if found[2] else name


def gpus(value: str) -> str:
    """`auto`, `none`, or compute capabilities in ascending order, from numbers or product names."""
    if value.lower() in ("auto", "native", "true", "yes"):
        return "auto"
    if value.lower() in ("none", "no", "off", "false", "cpu"):
        return "none"
    names: list[str] = []
    for part in re.split(r"[,;\n]", re.sub(r"\+ptx", "", value, flags=re.IGNORECASE)):
        numeric = all(re.fullmatch(r"(sm_?|compute_)?[0-9.]+", word) for word in part.lower().split())
        names += part.split() if numeric else [part.strip()]
    if not names:
        raise ValueError("Write auto, none, or compute capabilities such as 6.1,12.0.")
    return ",".join(sorted({lookup(name).capability for name in names}, key=versions.key))


def package_name(value: str) -> str:
    """A name that pip accepts."""
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9._-]{0,98}[A-Za-z0-9])?", value):
        raise ValueError("A package name holds letters and digits, with - _ or . between them.")
    return value


def word(value: str) -> str:
    """The name of a feature or library."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.+-]*", value):
        raise ValueError("Write a name made of letters, digits, - and _.")
    return value.lower()


def line(value: str) -> str:
    """An argument for another tool, which has to fit one line of a bazelrc or a Ninja file."""
    if "\n" in value or "\r" in value:
        raise ValueError("Remove the line break; give the option again for each further value.")
    return value


def git_ref(value: str) -> str:
    """A branch, tag or commit."""
    if re.search(r"^-|\.\.|[\x00-\x20~^:?*\[\\]", value):
        raise ValueError("Write a branch, a tag or a commit id.")
    return value


def location(value: str) -> str:
    """A URL, git's `host:path`, or a path made absolute."""
    if _URL.match(value):
        return _url(line(value))
    if re.match(r"[^/]*:.*@", value):
        raise ValueError("An address with a login starts with its scheme, as in https://USER:PASSWORD@HOST.")
    return line(value) if re.match(r"[\w.+@-]+:", value) else path(value)


def _url(value: str) -> str:
    if not _CLEAR_URL.fullmatch(value):
        raise ValueError(
            "It is not clear where the login ends. Write / as %2F, ? as %3F and # as %23 in a password, "
            "and @ as %40 in a path."
        )
    return encode_secrets(value)


def encode_secrets(value: str) -> str:
    """Percent-encode an address's login and query, so that it is plain in any text where these secrets end."""
    address, mark, query = _with_logins_encoded(value).partition("?")
    if not mark or "://" not in address:
        return address + mark + query
    return f"{quote(address, safe=_URL_SYNTAX)}?{quote(query, safe=_URL_SYNTAX)}"


def _with_logins_encoded(value: str) -> str:
    return re.sub(r"(?<=://)[^/?#]*(?=@)", lambda login: quote(login[0], safe="%:"), value)


def mirrors(value: str) -> str:
    """Locations joined by commas, where `direct` stands for the original server."""
    parts = [part.strip() for part in _with_logins_encoded(value).split(",") if part.strip()]
    if "://" in value and any(re.search("[?#]" if _URL.match(part) else "@", part) for part in parts):
        raise ValueError(
            "A mirror has no query string. In a password, write / as %2F, ? as %3F and # as %23."
        )
    return ",".join(part if part == "direct" else location(part) for part in parts)


def cxx_standard(value: str) -> str:
    """`17`, from `17` or `c++17`; or `gnu++17`."""
    found = re.fullmatch(r"(?:-std=)?(?:c\+\+|(gnu\+\+))?(11|14|17|20|23)", value.lower())
    if not found:
        raise ValueError("Write a C++ standard such as 17 or gnu++17.")
    return f"{found[1] or ''}{found[2]}"


def pair(shape: str, read_value: Callable[[str], str]) -> Reader:
    """Make a reader for `NAME=VALUE`."""

    def read(value: str) -> str:
        name, _, rest = (part.strip() for part in value.partition("="))
        if not rest or not re.fullmatch(r"@?[A-Za-z0-9_][\w.+-]*", name):
            raise ValueError(f"Write {shape}.")
        return f"{name.removeprefix('@')}={read_value(rest)}"

    return read


def version_or_archive(value: str) -> str:
    """What a dependency is pinned to."""
    return location(value) if is_path(value) else git_ref(value)
