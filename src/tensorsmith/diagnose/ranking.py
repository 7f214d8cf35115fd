"""Decide which of a log's matches is the root cause, and which only follow from it."""

from collections.abc import Sequence
from dataclasses import replace

from tensorsmith.diagnose import context, wording
from tensorsmith.diagnose.rules import RANKS, phrase
from tensorsmith.diagnose.scanning import Match
from tensorsmith.standalone.errors import Finding

_ORDER = list(RANKS)
_FALLBACKS = ("symptom", "unknown")
_SURVIVED = "The log ends in success, so this error stopped nothing."


def findings(matches: Sequence[Match], ends: context.Ends, product: str | None = None) -> list[Finding]:
    """One finding for each cause: by rank, and within a rank by place in the log."""
    given = {"product": product} if product else {}
    matches = [replace(each, values=context.facts(each.near, ends) | each.values | given) for each in matches]
    matches = [match for match in matches if match.rule.only_if.items() <= match.values.items()]
    survived = []
    if phrase("success").regex.search(ends.last_line):
        survived = [match for match in matches if match.rule.rank in _FALLBACKS]
    ranked = _ranked([match for match in matches if match not in survived])
    found = [wording.diagnosis(match.rule, match.values, match.lines) for match in ranked]
    if survived:
        lines = survived[0].lines
        found.append(Finding("error-survived", "harmless", _SURVIVED, lines=lines, certainty="cause"))
    return found


def _ranked(matches: Sequence[Match]) -> list[Match]:
    beaten = {cause for match in matches for cause in match.rule.beats}
    kept: list[Match] = []
    for match in sorted(matches, key=_place):
        if match.rule.cause not in beaten and not any(_hides(earlier, match) for earlier in kept):
            kept.append(match)
    return kept


def _hides(earlier: Match, later: Match) -> bool:
    """Whether a finding makes one that ranks below it superfluous."""
    if earlier.rule.cause == later.rule.cause:
        return True
    if RANKS[later.rule.rank] == "error" and earlier.lines[-1] == later.lines[-1]:
        return True
    # A program that merely lost its GPU went on, so it may have stopped later for another reason.
    return later.rule.rank in _FALLBACKS and earlier.rule.rank != "degraded"


def _place(match: Match) -> tuple[int, ...]:
    """Rank, then line. On one line, a rule with conditions comes first, and a general one last.

    Unknown errors keep their rules' order, in which a compiler's own error precedes Bazel's report of it.
    """
    rule = match.rule
    line = 0 if rule.rank == "unknown" else match.lines[0].number
    general = rule.symptom_only and bool(rule.lookup)
    return _ORDER.index(rule.rank), line, -len(rule.only_if), general
