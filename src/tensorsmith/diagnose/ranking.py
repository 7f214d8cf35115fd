"""Decide which of a log's matches is the root cause, and which only follow from it."""

from collections.abc import Sequence

from tensorsmith.diagnose.rules import RANKS, phrase
from tensorsmith.diagnose.scanning import Match
from tensorsmith.standalone.errors import Finding

_ORDER = list(RANKS)
_FALLBACKS = ("symptom", "unknown")
_SURVIVED = "The log ends in success, so this error stopped nothing."


def findings(matches: Sequence[Match], last_line: str, product: str | None = None) -> list[Finding]:
    """One finding for each cause: by rank, and within a rank by place in the log."""
    survived = []
    if phrase("success").regex.search(last_line):
        survived = [match for match in matches if match.rule.rank in _FALLBACKS]
    ranked = _ranked([match for match in matches if match not in survived])
    notes = [Finding("error-survived", "harmless", _SURVIVED, lines=match.lines) for match in survived[:1]]
    return [*(_finding(match, product) for match in ranked), *notes]


def _ranked(matches: Sequence[Match]) -> list[Match]:
    beaten = {cause for match in matches for cause in match.rule.beats}
    kept = [match for match in matches if match.rule.cause not in beaten]
    kept.sort(key=_place)
    best: dict[str, Match] = {}
    for match in kept:
        outranked = RANKS[kept[0].rule.rank] == "error" and match is not kept[0]
        if not (match.rule.rank in _FALLBACKS and outranked):
            best.setdefault(match.rule.cause, match)
    return list(best.values())


def _place(match: Match) -> tuple[int, int]:
    """Unknown errors keep their rules' order, in which a compiler's own error precedes Bazel's report of it."""
    rank = match.rule.rank
    return _ORDER.index(rank), 0 if rank == "unknown" else match.lines[0].number


def _finding(match: Match, product: str | None) -> Finding:
    rule, values = match.rule, match.values | ({"product": product} if product else {})
    return Finding(rule.cause, RANKS[rule.rank], rule.message_for(values), rule.fix_for(values), match.lines)
