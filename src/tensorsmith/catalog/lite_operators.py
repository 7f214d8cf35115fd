"""Which Lite runtime has which version of an operator: data/lite_operators.toml."""

from collections.abc import Mapping
from dataclasses import dataclass

from tensorsmith.catalog.rows import Row
from tensorsmith.catalog.table import Table

OWN_BUILD = "the wheel from `tensorsmith build lite 2.14.1`"


@dataclass(frozen=True, kw_only=True)
class Operator(Row):
    """A built-in operator."""

    code: int
    highest: tuple[int, ...]  # its highest version in each runtime


@dataclass(frozen=True, kw_only=True)
class LiteOperators(Row):
    """The built-in operators, and the runtimes that have them."""

    runtimes: tuple[str, ...]
    added: Mapping[str, tuple[int, ...]]
    operators: Mapping[str, Operator]


table = Table("lite_operators", LiteOperators)


def operator_name(code: int) -> str | None:
    """The name of a built-in operator, if its code is known."""
    return next((name for name, operator in table().operators.items() if operator.code == code), None)


def runtimes_with(name: str, version: int = 1) -> list[str]:
    """The known runtimes that have this version of a built-in operator."""
    data = table()
    highest = data.operators[name].highest if name in data.operators else ()
    found = [runtime for runtime, last in zip(data.runtimes, highest, strict=False) if version <= last]
    return [OWN_BUILD, *found] if version in data.added.get(name, ()) else found
