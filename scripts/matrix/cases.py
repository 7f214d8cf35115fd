"""The cases of the matrix, read from cases.toml."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
_TABLE = tomllib.loads(Path(__file__).with_name("cases.toml").read_text(encoding="utf-8"))

VERSION: str = _TABLE["version"]
SENSITIVE_FILES: list[str] = _TABLE["sensitive"]


class CaseError(Exception):
    """A case did not pass. The message says why."""


@dataclass(frozen=True)
class System:
    """A Debian suite with some packages added, and some paths removed."""

    suite: str
    title: str
    packages: list[str]
    remove: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Case:
    """One run. `choices` are fields of a Request."""

    name: str
    extent: str
    choices: dict[str, str] = field(default_factory=dict)
    root: str | None = None
    ci: bool = False

    @property
    def system(self) -> System | None:
        """The system to run in, unless it is this machine's."""
        return System(**_TABLE["roots"][self.root]) if self.root else None

    @property
    def flags(self) -> list[str]:
        """The choices as a command line has them."""
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.choices.items()]


def all_cases() -> list[Case]:
    """Every case, in the order of the file."""
    return [Case(name, **row) for name, row in _TABLE["cases"].items()]
