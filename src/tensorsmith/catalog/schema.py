"""The shape of the tables that the planner reads. The tests and every user's catalog are held to it."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from tensorsmith.catalog import versions
from tensorsmith.system.errors import did_you_mean

Check = Callable[[Any], str | None]  # returns what was expected, if the value is not that

BY_SERIES = ("releases", "cuda")
RANGE_CONDITIONS = ("tf", "python", "gcc", "clang", "bazel", "cuda", "gpu", "glibc")
WORD_CONDITIONS = (
    "arch",
    "os",
    "platform",
    "cpu_feature",
    "cuda_compiler",
    "nccl",
    "feature",
    "without",
    "copt",
)


def _is(kind: type, expected: str) -> Check:
    return lambda value: None if type(value) is kind else expected


def _like(pattern: str, expected: str) -> Check:
    return lambda value: None if isinstance(value, str) and re.fullmatch(pattern, value) else expected


def _word(*words: str) -> Check:
    return _like("|".join(words), f"one of {', '.join(words)}")


def _range(value: Any) -> str | None:
    try:
        versions.clauses(value)
    except (ValueError, TypeError, AttributeError):
        return 'a range in quotes, such as ">=11.8,<=12"'
    return None


def _list(item: Check, length: int | None = None) -> Check:
    def check(value: Any) -> str | None:
        if not isinstance(value, list) or length not in (None, len(value)):
            return f"a list of {length}" if length else "a list"
        return next((f"a list, each {expected}" for each in value if (expected := item(each))), None)

    return check


def _table(checks: dict[str, Check], other: Check | None = None) -> Check:
    def check(value: Any) -> str | None:
        if not isinstance(value, dict):
            return "a table"
        for key, each in value.items():
            rule = checks.get(key, other)
            if rule is None:
                return f"a table without {key!r}. {did_you_mean(key, checks).rstrip('.')}"
            if expected := rule(each):
                return f"a table whose {key} is {expected}"
        return None

    return check


def _number(value: Any) -> str | None:
    return None if re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(value)) else "a number"


_TEXT = _like(r"(?s).+", "text in quotes")
_VERSION = _like(r"[0-9]+(\.[0-9]+)*", 'a version in quotes, such as "12.8"')
_YES_NO = _is(bool, "true or false")
_SPAN = _list(_number, 2)
_STEPS = _table({}, _VERSION)
_PRODUCT, _ENGINE = _word("tensorflow", "lite"), _word("bazel", "cmake")


class Shape(NamedTuple):
    """The keys of one kind of row."""

    required: dict[str, Check]
    optional: Mapping[str, Check] = {}


_TOOL_RANGES = [f"{tool}_{kind}" for tool in ("bazel", "cuda", "cudnn") for kind in ("fit", "limit")]
_RELEASE = Shape(
    {
        "latest": _like(r"[0-9]+\.[0-9]+\.[0-9]+(rc[0-9]+)?", 'a release such as "2.19.1"'),
        "compiler": _like(r"(gcc|clang) [0-9]+(\.[0-9]+)*", 'a name and a version, such as "clang 18.1.8"'),
        "cxx": _is(int, "a C++ standard, such as 17"),
        "packages": _list(_TEXT),
        **dict.fromkeys(("gcc", "bazel", "cuda", "cudnn", "nccl"), _VERSION),
        **dict.fromkeys(("python", "python_limit", "gcc_fit", *_TOOL_RANGES), _range),
    },
    {
        "shipped": _table({}, _range),
        **dict.fromkeys(("clang_fit", "cuda_downloads", "cudnn_downloads"), _range),
    },
)
_PRODUCT_ROW = Shape(
    {"title": _TEXT, "releases": _range, "engines": _list(_ENGINE)},
    {"too_old": _TEXT, "cmake": _table({**_RELEASE.required, **_RELEASE.optional})},
)
_WHEN = _table(dict.fromkeys(RANGE_CONDITIONS, _range) | dict.fromkeys(WORD_CONDITIONS, _TEXT))

_ARM = _word("aarch64", "armv7l", "armv6l")
_WORDS = _list(_TEXT)

_LISTS = ("line", "fault", "offer", "proof", "build", "cost", "wheel")
_BY_NAME = ("arch", "board", "system")  # tables of named rows
# By file, then by the key that holds a row or a list of rows; "*" is any series.
SHAPES: dict[str, dict[str, Shape]] = {
    "releases": {"*": _RELEASE},
    "cuda": {
        "*": Shape(
            {"driver": _VERSION, "gcc": _VERSION, "clang": _VERSION, "archs": _range},
            {"driver_floor": _VERSION},
        )
    },
    "cudnn": {"line": Shape(dict.fromkeys(("versions", "cuda", "archs"), _range), {"cuda_listed": _range})},
    "compilers": {
        "standard": Shape({"gcc": _STEPS, "clang": _STEPS}),
        "glibcxx": Shape({"by_gcc": _STEPS}),
        "system_gcc": Shape({"by_glibc": _STEPS}),
        "clang_cuda": Shape({"arch": _STEPS, "cuda": _STEPS}),
        "gpu": Shape({"archs": _list(_VERSION), "common": _list(_VERSION)}),
    },
    "faults": {
        "fault": Shape(
            {"id": _TEXT, "when": _WHEN, "level": _word("refuse", "avoid", "note"), "reason": _TEXT},
            {"fix": _TEXT, "lite": _YES_NO},
        )
    },
    "supply": {
        "offer": Shape(
            {
                "tool": _word("python", "gcc", "clang", "bazel", "cuda", "cudnn", "nccl"),
                "origin": _word("conda", "source", "download", "hermetic"),
            },
            {"versions": _list(_VERSION), "arch": _list(_TEXT), "glibc": _VERSION, "note": _TEXT}
            | {"not_os": _list(_TEXT)}
            | {"range": _range, "cuda": _range, "registry": _YES_NO, "jetson": _YES_NO},
        )
    },
    "products": {
        "tensorflow": _PRODUCT_ROW,
        "lite": _PRODUCT_ROW,
        "proof": Shape(  # only in users' catalogs; the built-in record is proofs.build
            {
                "product": _PRODUCT,
                "engine": _ENGINE,
                "version": _VERSION,
                "level": _word("built", "toolchain"),
            },
            {"boards": _list(_TEXT), "system": _TEXT},
        ),
        "cost": Shape(
            {"product": _PRODUCT, "engine": _ENGINE, "base_gib": _number}
            | dict.fromkeys(("cpu_minutes", "job_gib", "disk_gib"), _SPAN),
            {"releases": _range, "plain": _YES_NO, "per_arch": _SPAN, "cuda_disk_gib": _SPAN},
        ),
    },
    "proofs": {
        "build": Shape(
            {
                "product": _PRODUCT,
                "engine": _ENGINE,
                "version": _VERSION,
                "sources": _word("distro", "upstream"),
                "compiler": _word("gcc", "clang"),
                "compiler_version": _VERSION,
                "arch": _TEXT,
                "cross": _YES_NO,
                "python": _VERSION,
                "cpu": _TEXT,
                "distribution": _TEXT,
                "extent": _word("full", "files", "toolchain"),
            }
        )
    },
    "boards": {
        "defaults": Shape({"system": _TEXT}),
        "tools": Shape(
            {"hosts": _table({}, _TEXT), "conda_gcc": _VERSION, "conda_glibc": _VERSION}
            | dict.fromkeys(("compiler_skip", "sanitizers", "manylinux"), _WORDS)
            | dict.fromkeys(("qemu_suite", "numpy_suite"), _TEXT)
            | dict.fromkeys(("flatc_releases", "conda_gcc_range"), _range),
            {"debian_hosts": _WORDS},  # ignored, but a user's catalog may still set it
        ),
        "arch": Shape(
            dict.fromkeys(("processor", "triplet", "debian", "qemu"), _TEXT),
            dict.fromkeys(("conda", "packages_need"), _TEXT),
        ),
        "board": Shape(
            {
                "title": _TEXT,
                "arch": _ARM,
                "cpu": _TEXT,
                "flags": _WORDS,
                "features": _WORDS,
                "qemu_cpu": _TEXT,
            },
            {"yocto_machine": _TEXT, "generic": _YES_NO, "aliases": _WORDS},
        ),
        "system": Shape(
            {"title": _TEXT, "os": _TEXT, **dict.fromkeys(("glibc", "glibcxx", "python"), _VERSION)},
            {
                "gcc": _VERSION,
                "suite": _TEXT,
                "merged_usr": _YES_NO,
                "python_needs": _WORDS,
                "numpy_flags": _WORDS,
                "aliases": _WORDS,
            },
        ),
    },
    "official": {
        "wheel": Shape(
            {"product": _PRODUCT, "package": _TEXT, "version": _VERSION, "python": _range, "glibc": _STEPS},
            {
                "avx": _YES_NO,
                "cuda": _VERSION,
                "extra": _TEXT,
                "gpu_code": _list(_VERSION),
                "beside": _list(_TEXT),
            },
        )
    },
}


def problems(name: str, data: dict[str, Any]) -> Iterator[str]:
    """Yield what is wrong with one data file. The files that have no shape here are checked where read."""
    shapes = SHAPES.get(name)
    if shapes is None:
        return
    for key, value in data.items():
        if name in BY_SERIES and key == "source":
            continue
        if name in BY_SERIES and not re.fullmatch(r"[0-9]+\.[0-9]+", key):
            yield f'{name}.{key} is not a series: write it in quotes, as in [{name}."2.23"].'
        elif key in _LISTS and not isinstance(value, list):
            yield f"{name}.{key} is a list: start each row with [[{name}.{key}]]."
        elif key in _BY_NAME and key in shapes and isinstance(value, dict):
            for label, row in value.items():
                yield from (
                    f"{name}.{key}.{label}: {text}" for text in _row_problems(row, shapes[key], False)
                )
        elif shape := shapes.get(key, shapes.get("*")):
            rows = value if key in _LISTS else [value]
            for row in rows:
                yield from (f"{name}.{key}: {text}" for text in _row_problems(row, shape, name in BY_SERIES))
        else:
            yield f"unknown key {name}.{key}. {did_you_mean(key, shapes)}"


def _row_problems(row: Any, shape: Shape, source_by_key: bool) -> Iterator[str]:
    if not isinstance(row, dict):
        yield "expected a table."
        return
    checks = {**shape.required, **shape.optional}
    checks |= {"unconfirmed": _list(_word(*checks)), "source": _TEXT}
    if source_by_key and isinstance(row.get("source"), dict):
        checks["source"] = _table(dict.fromkeys(checks, _TEXT))
    for key, value in row.items():
        if key not in checks:
            yield f"unknown key {key!r}. {did_you_mean(key, checks)}"
        elif expected := checks[key](value):
            yield f"{key} has to be {expected}."
    needed = [*shape.required, *([] if source_by_key else ["source"])]
    yield from (f"{key} is missing." for key in needed if key not in row)
