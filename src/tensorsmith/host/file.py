"""Host files: a Host as TOML, written by hand or by `doctor --save`."""

import os
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import tomli_w

from tensorsmith.host import cpu, gpus
from tensorsmith.host.model import KINDS, Gpu, Host, Tool
from tensorsmith.standalone.errors import Finding, UsageError, did_you_mean
from tensorsmith.standalone.files import GIB
from tensorsmith.system.userinput import misread_elsewhere, parse_size, read_toml

FORMAT = 1
_TEXTS = ("os", "cache_filesystem", "platform")
_VERSIONS = ("glibc", "glibcxx", "driver")
_SIZES = ("memory_gib", "swap_gib", "disk_free_gib")
_KEYS = (
    "format",
    "arch",
    "cpu",
    "cpu_features",
    "cores",
    "gpus",
    "installed",
    "problems",
    *_TEXTS,
    *_VERSIONS,
    *_SIZES,
)
_COUNTED = re.compile(r"(?:([1-9][0-9]?) ?[xX\u00d7] ?)?(.+)", re.DOTALL)
_TOOL_TEXTS = ("path", "layout", "cxx", "lld")
_TOOL_VERSIONS = ("glibcxx", "cuda", "binutils")
_VERSION = re.compile(
    r"(?:v|GLIBC(?:XX)?_)?([0-9]{1,9}(?:\.[0-9]{1,9})*(?:[-+.]?[a-zA-Z][\w.+-]*|-[\w.+~]+)?|unknown)"
)


def load(path: Path | str) -> Host:
    """Read a host file."""
    data = read_toml(Path(os.path.expanduser(path)), "host file")
    try:
        return _Reader().host(data)
    except UsageError as error:
        raise UsageError(f"{path}: {error.message}", error.fix) from None


def from_json(data: dict[str, Any]) -> Host:
    """The inverse of `to_json`."""
    return _Reader().host(data)


def to_json(host: Host) -> dict[str, Any]:
    """A host in the file's shape, without what is unknown."""
    data: dict[str, Any] = _without_empties(asdict(host))
    if host.cpu_features:
        data["cpu_features"] = sorted(host.cpu_features)
    return {"format": FORMAT, **data, "gpus": data.get("gpus", []), "installed": data.get("installed", {})}


def to_toml(host: Host) -> str:
    """The text of a host file."""
    return tomli_w.dumps(to_json(host))


def _without_empties(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_empties(item) for key, item in value.items() if item or item == 0}
    return list(map(_without_empties, value)) if isinstance(value, tuple | list) else value


class _Reader:
    """Checks each value, and collects remarks on those it took with a doubt."""

    def __init__(self) -> None:
        self.remarks: list[Finding] = []

    def host(self, data: dict[str, Any]) -> Host:
        if _count("format", data.get("format", FORMAT)) > FORMAT:
            raise UsageError(
                f"format {data['format']} is newer than this tensorsmith reads.", "Upgrade tensorsmith."
            )
        data = _table("the file", data, _KEYS)
        if "arch" not in data:
            raise UsageError("'arch' is missing.", 'Add a line such as: arch = "x86_64"')
        arch = cpu.canonical_arch(_word("arch", data["arch"]))
        name = cpu.canonical(_word("cpu", data["cpu"]), arch) if "cpu" in data else None
        flags = {
            flag
            for item in _items(data.get("cpu_features"))
            for flag in _text("cpu_features", item).lower().split()
        }
        fields: dict[str, Any] = {key: _word(key, data[key]).lower() for key in _TEXTS if key in data}
        fields |= {key: self.version(key, data[key]) for key in _VERSIONS if key in data}
        fields |= {key: _gib(key, data[key]) for key in _SIZES if key in data}
        if fields.get("platform") not in (None, "wsl", "jetson"):
            raise UsageError(
                f"platform '{fields['platform']}' is not known.", 'Write "wsl" or "jetson", or leave it out.'
            )
        cards = tuple(gpu for item in _items(data.get("gpus")) for gpu in _gpus(item))
        if arch == "aarch64" and cards and all(map(gpus.is_jetson, cards)):
            fields.setdefault("platform", "jetson")
        kinds = _table("[installed]", data.get("installed", {}), KINDS)
        installed = {kind: tuple(self.tool(kind, item) for item in _items(kinds[kind])) for kind in kinds}
        return Host(
            arch,
            cpu=name,
            cpu_features=cpu.with_aliases(flags),
            cores=_count("cores", data["cores"]) if "cores" in data else None,
            gpus=cards,
            installed=installed,
            problems=(*map(_problem, _items(data.get("problems"))), *self.remarks),
            **fields,
        )

    def tool(self, kind: str, item: Any) -> Tool:
        entry = item if isinstance(item, dict) else {"version": item}
        entry = _table(f"a {kind} entry", entry, ("version", "problems", *_TOOL_TEXTS, *_TOOL_VERSIONS))
        if "version" not in entry:
            raise UsageError(
                f"a {kind} entry has no version.", 'Write it as { version = "...", path = "..." }.'
            )
        fields: dict[str, Any] = {key: _text(key, entry[key]) for key in _TOOL_TEXTS if key in entry}
        fields |= {key: self.version(key, entry[key]) for key in _TOOL_VERSIONS if key in entry}
        if kind == "cuda" and fields.get("path") == "/usr":
            fields.setdefault("layout", "debian")
        problems = tuple(map(_problem, _items(entry.get("problems"))))
        return Tool(self.version(kind, entry["version"]), problems=problems, **fields)

    def version(self, key: str, value: Any) -> str:
        match = _VERSION.fullmatch(_word(key, value))
        if not match:
            raise UsageError(f"{key}: '{value}' is not a version.", 'Write numbers and dots, such as "11.2".')
        self.remarks += misread_elsewhere(key, value)
        return match[1]


def _table(where: str, value: Any, keys: Iterable[str]) -> dict[str, Any]:
    """A table with only known keys, less those left empty."""
    if not isinstance(value, dict):
        raise UsageError(f"{where} must be a table of keys and values.", "See docs/hosts.md.")
    for key in value.keys() - set(keys):
        fix = did_you_mean(key, keys)
        if where == "the file" and key in KINDS:
            fix = "Move it below a line that says [installed]."
        elif where == "[installed]" and key in _KEYS:
            fix = "Move it above the line that says [installed]."
        raise UsageError(f"unknown key '{key}' in {where}.", fix)
    return {key: item for key, item in value.items() if item != ""}


def _items(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _word(key: str, value: Any) -> str:
    """A name or a version. Unlike a path, it may be typed in full-width letters or end a sentence."""
    return unicodedata.normalize("NFKC", _text(key, value)).removesuffix(".")


def _text(key: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float) or "\0" in str(value):
        raise UsageError(f"{key} must be one piece of text, not {value!r}.", "Write it in quotes.")
    return str(value).strip()


def _count(key: str, value: Any) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,5})(\.0*)?", _text(key, value))
    if not match:
        raise UsageError(f"{key}: '{value}' is not a whole number above zero.", f"Write it as in: {key} = 1")
    return int(match[1])


def _gib(key: str, value: Any) -> float:
    size = parse_size(_text(key, value))
    if size is None or (size == 0 and key == "memory_gib"):
        raise UsageError(f"{key}: '{value}' is not a size.", 'Write a number of GiB, or text such as "512M".')
    return round(size / GIB, 2)


def _gpus(item: Any) -> list[Gpu]:
    """A table, or text such as `2x A100, T4`."""
    if isinstance(item, dict):
        return [_gpu(item)]
    parts = (part.strip() for part in _text("gpus", item).split(","))
    counted = (_COUNTED.match(part) for part in parts if part.lower() not in ("", "none"))
    return [gpus.lookup(found[2]) for found in counted if found for _ in range(int(found[1] or 1))]


def _gpu(item: dict[str, Any]) -> Gpu:
    entry = _table("a gpus entry", item, ("name", "capability"))
    name = _text("name", entry.get("name", ""))
    return Gpu(gpus.lookup(_text("capability", entry.get("capability", name))).capability, name)


def _problem(item: Any) -> Finding:
    entry = _table("a problem", item, ("cause", "severity", "message", "fix"))
    cause, message, fix = (_text(key, entry.get(key, "")) for key in ("cause", "message", "fix"))
    return Finding(cause, "error" if entry.get("severity") == "error" else "warning", message, fix)
