"""Turn TOML data into typed rows with cattrs, and say what is wrong with data that does not fit."""

import dataclasses
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeVar

import cattrs
import cattrs.gen

from tensorsmith.catalog.rows import (
    RANGE_CONDITIONS,
    WORD_CONDITIONS,
    Conditional,
    Range,
    Regex,
    Row,
    Version,
    When,
)
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import did_you_mean

_Result = TypeVar("_Result")
_Hook = Callable[[Any, Any], Any]
BUILT_IN_ROW = "built-in row"  # the key under which a user's row carries the row that it replaces
_NOTES = ("source", "unconfirmed")  # may stand among named rows


class DataError(Exception):
    """The data does not fit its type. The message starts with the place, such as `faults.fault, row 2`."""


def parse(data: Any, kind: type[_Result], name: str) -> _Result:
    """Make a value of `kind` from the data of the table `name`."""
    try:
        return _converter.structure(data, kind)
    except (cattrs.BaseValidationError, ValueError) as error:
        raise DataError(next(_problems(error, data, name))) from None


def parse_fields(data: Mapping[str, Any], kind: type[Row]) -> dict[str, Any]:
    """Some of a row's fields, for a table that changes other rows. Raises ValueError."""
    types = {field.name: field.type for field in dataclasses.fields(kind)}
    _check_keys(data, list(types))
    return {name: _converter.structure(value, types[name]) for name, value in data.items()}  # type: ignore[arg-type]


def _problems(error: BaseException, data: Any, place: str) -> Iterator[str]:
    if not isinstance(error, cattrs.ClassValidationError | cattrs.IterableValidationError):
        yield f"{place} is missing." if isinstance(error, KeyError) else f"{place}: {error}"
        return
    located, others = error.group_exceptions()
    for inner, note in located:
        key = note.name if isinstance(note, cattrs.AttributeValidationNote) else note.index
        if isinstance(data, list) and isinstance(key, int) and isinstance(row := data[key], dict):
            label = f" ({row['id']})" if "id" in row else ""
            yield from _problems(inner, row, f"{place}, row {row.get('user_row', key + 1)}{label}")
        elif isinstance(data, dict) and (key in data or isinstance(inner, KeyError)):
            separator = ", " if ", row " in place else "."
            yield from _problems(inner, data.get(key), f"{place}{separator}{key}")
        else:  # an item of a list of words, or a field that stands for other keys
            yield from _problems(inner, data, place)
    for other in others:
        yield from _problems(other, data, place)


def _require(condition: object, expected: str, value: object) -> None:
    if not condition:
        raise ValueError(f"{value!r:.60} has to be {expected}.")


def _check_keys(data: Any, known: list[str]) -> None:
    _require(isinstance(data, dict), "a table", data)
    for key in data:
        if key not in known:
            raise ValueError(f"unknown key {key!r}. {did_you_mean(key, known)}")


def _text(value: Any, _: Any = None) -> str:
    _require(isinstance(value, str), "text in quotes", value)
    return str(value)


def _version(value: Any, _: Any) -> str:
    is_version = isinstance(value, str) and re.fullmatch(r"[0-9]+(\.[0-9]+)*(rc[0-9]+)?", value)
    _require(is_version, 'a version in quotes, such as "12.8"', value)
    return str(value)


def _range(value: Any, _: Any = None) -> str:
    is_range = isinstance(value, str) and versions.is_range(value)
    _require(is_range, 'a range in quotes, such as ">=11.8,<=12"', value)
    return str(value)


def _regex(value: Any, _: Any) -> str:
    try:
        re.compile(_text(value))
    except re.error as error:
        raise ValueError(f"{value!r:.60} is not a regular expression: {error}.") from None
    return str(value)


def _number(value: Any, _: Any) -> float:
    _require(re.fullmatch(r"[0-9]+(\.[0-9]+)?", str(value)), "a number", value)
    return float(value)


def _exactly(value: Any, kind: type) -> Any:
    _require(type(value) is kind, "true or false" if kind is bool else "a whole number", value)
    return value


def _choice(value: Any, kind: Any) -> Any:
    _require(value in typing.get_args(kind), f"one of {', '.join(typing.get_args(kind))}", value)
    return value


def _when(data: Any, _: Any) -> When:
    _check_keys(data, [*RANGE_CONDITIONS, *WORD_CONDITIONS])
    conditions = When()
    for name, value in data.items():
        read = _range if name in RANGE_CONDITIONS else _text
        items = value if isinstance(value, list) else [value]
        conditions[name] = tuple(
            str(item).lower() if isinstance(item, bool) else read(item) for item in items
        )
    return conditions


def _list_hook(kind: Any) -> _Hook:
    """cattrs would take a string for a list of its letters."""
    items = typing.get_args(kind)
    length = None if items[-1] is ... else len(items)

    def structure(data: Any, _: Any) -> tuple[Any, ...]:
        expected = f"a list of {length}" if length else "a list; each row of a list starts with [[NAME]]"
        _require(isinstance(data, list) and length in (None, len(data)), expected, data)
        return tuple(_converter.structure(data, list[items[0]]))  # type: ignore[valid-type]

    return structure


def _mapping_hook(kind: Any) -> _Hook:
    key_kind, value_kind = typing.get_args(kind)
    key_field = getattr(value_kind, "key_field", None)

    def structure(data: Any, _: Any) -> Any:
        _require(isinstance(data, dict), "a table", data)
        rows = {
            key: {key_field: key, **value} if key_field and isinstance(value, dict) else value
            for key, value in data.items()
            if key not in _NOTES
        }
        return _converter.structure(rows, dict[key_kind, value_kind])  # type: ignore[valid-type]

    return structure


def _row_hook(kind: type[Row]) -> _Hook:
    structure_fields: _Hook = cattrs.gen.make_dict_structure_fn(kind, _converter)
    names = [field.name for field in dataclasses.fields(kind)]
    shorthands = kind.shorthands if issubclass(kind, Conditional) else {}

    def normalised(data: dict[str, Any]) -> dict[str, Any]:
        if kind.rest_field:
            rest = {key: value for key, value in data.items() if key not in names and isinstance(value, dict)}
            data = {key: value for key, value in data.items() if key not in rest} | {kind.rest_field: rest}
        _check_keys(data, [*names, *shorthands])
        if issubclass(kind, Conditional):
            when = data.get("when", {})
            when = {"traits": when} if isinstance(when, list) else when
            _require(isinstance(when, dict), "a table of conditions", when)
            short = {shorthands[key]: value for key, value in data.items() if key not in names}
            data = data | {"when": when | short}
        return data

    def structure(data: Any, _: Any) -> Any:
        _require(isinstance(data, dict), "a table", data)
        row = normalised({key: value for key, value in data.items() if key != BUILT_IN_ROW})
        if BUILT_IN_ROW in data and _lacks_a_required_key(row, kind):
            # An incomplete row takes what it leaves out from the built-in row with its id.
            built_in = normalised(data[BUILT_IN_ROW])
            row = built_in | row | {"when": built_in.get("when", {}) | row.get("when", {})}
        return structure_fields(row, kind)

    return structure


def _lacks_a_required_key(row: Mapping[str, Any], kind: type[Row]) -> bool:
    return any(
        field.name not in row
        for field in dataclasses.fields(kind)
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
    )


def _is_generic(origin: object) -> Callable[[Any], bool]:
    return lambda kind: typing.get_origin(kind) is origin


_converter = cattrs.Converter()
_converter.register_structure_hook(str, _text)
_converter.register_structure_hook(float, _number)
_converter.register_structure_hook(int, _exactly)
_converter.register_structure_hook(bool, _exactly)
_converter.register_structure_hook(When, _when)
_converter.register_structure_hook(Version, _version)
_converter.register_structure_hook(Range, _range)
_converter.register_structure_hook(Regex, _regex)
_converter.register_structure_hook_func(_is_generic(Literal), _choice)
_converter.register_structure_hook_factory(_is_generic(tuple), _list_hook)
_converter.register_structure_hook_factory(_is_generic(Mapping), _mapping_hook)
_converter.register_structure_hook_factory(
    lambda kind: isinstance(kind, type) and issubclass(kind, Row), _row_hook
)
_converter.register_structure_hook(
    str | Mapping[str, str],
    lambda value, _: _converter.structure(value, Mapping[str, str] if isinstance(value, dict) else str),
)
_converter.register_structure_hook(
    str | tuple[str, ...],
    lambda value, _: _converter.structure(value, tuple[str, ...] if isinstance(value, list) else str),
)
