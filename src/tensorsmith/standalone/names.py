"""Fill the `{names}` in a text of the catalog. Users' own text never passes through here."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TypeVar

from .errors import UsageError, did_you_mean

_Value = TypeVar("_Value")


def split_names(text: str, values: Mapping[str, _Value]) -> list[str | _Value]:
    """The text in pieces, with each `{name}` replaced by its value.

    `{name|other}` gives `other` where there is no value. A shell's `${name}` is left alone.
    """
    pieces: list[str | _Value] = []
    end = 0
    for found in re.finditer(r"(?<!\$)\{(\w+)(?:\|([^{}]*))?\}", text):
        name, fallback = found.groups()
        if name not in values and fallback is None:
            raise UsageError(f"The catalog's {text!r} names an unknown value.", did_you_mean(name, values))
        pieces += [
            text[end : found.start()],
            values[name] if fallback is None else values.get(name) or fallback,
        ]
        end = found.end()
    return [*pieces, text[end:]]


def fill_names(text: str, /, **values: str) -> str:
    """`split_names`, for values that are all plain text."""
    return "".join(split_names(text, values))
