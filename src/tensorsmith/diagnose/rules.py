"""The catalog's failure rules, with their patterns compiled."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from tensorsmith.catalog import faults
from tensorsmith.catalog.faults import FailureRule
from tensorsmith.diagnose.patterns import Pattern
from tensorsmith.standalone.errors import Severity
from tensorsmith.standalone.names import fill_names

RANKS: dict[str, Severity] = {
    "fatal": "error",  # stops a build or a program
    "degraded": "error",  # the program goes on, without its GPU
    "symptom": "error",  # has other causes too; counts only where nothing above was found
    "unknown": "error",  # an error of no known cause; counts only where nothing above was found
    "warning": "warning",
    "harmless": "harmless",
}


@dataclass(frozen=True, eq=False)
class Rule:
    """One way in which a cause shows itself."""

    cause: str
    topic: str
    message: str
    patterns: tuple[Pattern, ...]
    matches: tuple[str, ...]
    ignores: tuple[str, ...]
    rank: str = "fatal"
    command: str = ""
    manual: str = ""
    unless: tuple[Pattern, ...] = ()
    unless_near: tuple[Pattern, ...] = ()
    values: tuple[Pattern, ...] = ()
    differ: tuple[str, ...] = ()
    beats: tuple[str, ...] = ()

    def message_for(self, values: Mapping[str, str]) -> str:
        """The message, with the values from a log."""
        return fill_names(self.message, **values)

    def fix_for(self, values: Mapping[str, str]) -> str:
        """The tensorsmith command and the manual step, with the values from a log."""
        manual = fill_names(self.manual, **values)
        if not self.command:
            return manual
        command = fill_names(self.command, **{name: shlex.quote(value) for name, value in values.items()})
        return f"Run `{command}`.\nBy hand: {manual}"


def phrase(name: str) -> Pattern:
    """A pattern for any of the texts under that name in the catalog's phrases."""
    return Pattern(f"<<{name}>>", faults.failures().phrases)


def load() -> tuple[Rule, ...]:
    """Every rule. One without a message, command or manual step takes that of its cause's first rule."""
    return _compiled(tuple(faults.failure_rules()), tuple(faults.failures().phrases.items()))


@cache
def _compiled(
    rows: tuple[FailureRule, ...], phrases: tuple[tuple[str, tuple[str, ...]], ...]
) -> tuple[Rule, ...]:
    def patterns(texts: tuple[str, ...]) -> tuple[Pattern, ...]:
        return tuple(Pattern(text, dict(phrases)) for text in texts)

    parents: dict[str, FailureRule] = {}
    for row in rows:
        if row.message:
            parents.setdefault(row.cause, row)
    rules = []
    for row in rows:
        parent = parents.get(row.cause, row)
        rules.append(
            Rule(
                cause=row.cause,
                topic=row.topic,
                message=row.message or parent.message,
                patterns=patterns(row.patterns),
                matches=row.matches,
                ignores=row.ignores,
                rank=row.rank,
                command=(parent.command or "") if row.command is None else row.command,
                manual=row.manual or parent.manual,
                unless=patterns(row.unless),
                unless_near=patterns(row.unless_near),
                values=patterns(row.values),
                differ=row.differ,
                beats=row.beats,
            )
        )
    return tuple(rules)
