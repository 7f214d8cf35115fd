"""The catalog's failure rules, with their patterns compiled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from tensorsmith.catalog import faults
from tensorsmith.catalog.faults import FailureRule
from tensorsmith.diagnose.patterns import Pattern
from tensorsmith.standalone.errors import Severity

RANKS: dict[str, Severity] = {
    "fatal": "error",  # stops a build or a program
    "degraded": "error",  # the program goes on, without its GPU
    "symptom": "error",  # has other causes too; hidden by a fatal error
    "unknown": "error",  # an error of no known cause; hidden by a fatal error or a symptom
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
    only_if: Mapping[str, str] = field(default_factory=dict)
    lookup: str | None = None
    symptom_only: bool = False


def phrase(name: str) -> Pattern:
    """A pattern for any of the texts under that name in the catalog's phrases."""
    return Pattern(f"<<{name}>>", faults.failures().phrases)


def load() -> tuple[Rule, ...]:
    """Every rule. One without a message or without a manual step takes that of its cause's first rule."""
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
        cured_like = row if row.manual else parent
        rules.append(
            Rule(
                cause=row.cause,
                topic=row.topic,
                message=row.message or parent.message,
                patterns=patterns(row.patterns),
                matches=row.matches,
                ignores=row.ignores,
                rank=row.rank,
                command=(cured_like.command or "") if row.command is None else row.command,
                manual=cured_like.manual,
                unless=patterns(row.unless),
                unless_near=patterns(row.unless_near),
                values=patterns(row.values),
                differ=row.differ,
                beats=row.beats,
                only_if=row.only_if,
                lookup=row.lookup,
                symptom_only=row.symptom_only,
            )
        )
    return tuple(rules)
