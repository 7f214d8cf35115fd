"""Find each rule's first match in a stream.

One Aho-Corasick pass over the squeezed text (lower case, no white space) finds the patterns' keywords. Only the
few kilobytes around a keyword are decoded and given to the regular expressions. A rule that has matched leaves
the search, so a log that repeats a message a million times costs no more than one that holds it once.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate

from tensorsmith.diagnose.context import Surroundings
from tensorsmith.diagnose.excerpt import Excerpt, View
from tensorsmith.diagnose.patterns import Pattern, squeeze, squeezed_length
from tensorsmith.diagnose.rules import Rule
from tensorsmith.diagnose.search import Needles
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import Line

_CELL = 1024  # the log is divided into cells of this many bytes, and a keyword is located by its cell
_REACH = 3  # cells that are read on each side of a keyword
_MARGIN = _CELL * (_REACH + 1)
# Failed tries of one group of a pattern's keywords before its next group is searched for instead. After the last
# group, text that has failed once is skipped.
_RETRY_LIMIT = 60
_PIECE = 1 << 17  # searched at once; keeps the list of hits small even where every few bytes are one
_MAX_SKIPPED = 50_000  # bounds the memory for texts to skip
_DIGITS = b"0123456789"


@dataclass(frozen=True)
class Match:
    """A rule's first match."""

    rule: Rule
    values: dict[str, str]
    lines: tuple[Line, ...]
    near: Surroundings


def scan(blocks: Iterable[bytes], rules: Sequence[Rule]) -> list[Match]:
    """The first match of every rule that has one, in the rules' order."""
    scanner = _Scanner(rules)
    for window in _windows(blocks):
        scanner.search(window)
    return [scanner.found[rule] for rule in rules if rule in scanner.found]


class _Window:
    """Some of the log. Keywords count between `start` and `end`; the rest is there as their surroundings."""

    def __init__(self, data: bytes, start: int, end: int, first_number: int) -> None:
        self.data, self.first_number = data, first_number
        self.squeezed = squeeze(data)
        self.own_cells = range(start // _CELL, -(-end // _CELL))

    @cached_property
    def ends(self) -> list[int]:
        """Where each cell ends in the squeezed text."""
        cells = (self.data[at : at + _CELL] for at in range(0, len(self.data), _CELL))
        return list(accumulate(map(squeezed_length, cells)))

    def squeezed_near(self, cell: int) -> bytes:
        start = self.ends[cell - _REACH - 1] if cell > _REACH else 0
        return self.squeezed[start : self.ends[min(cell + _REACH, len(self.ends) - 1)]]

    def span_near(self, cell: int) -> tuple[int, int]:
        """The bytes around a cell, cut at line ends where those are close."""
        start, end = max(cell - _REACH, 0) * _CELL, (cell + _REACH + 1) * _CELL
        if start:
            start = self.data.find(b"\n", start, start + _CELL) + 1 or start
        if end < len(self.data):
            end = self.data.rfind(b"\n", end - _CELL, end) + 1 or end
        return start, end


def _windows(blocks: Iterable[bytes]) -> Iterator[_Window]:
    data, start, number = b"", 0, 1
    for block in blocks:
        data += block
        if len(data) > 16 * _MARGIN:
            yield _Window(data, start, len(data) - _MARGIN, number)
            number += data.count(b"\n", 0, len(data) - 2 * _MARGIN)
            data, start = data[-2 * _MARGIN :], _MARGIN
    yield _Window(data, start, len(data), number)


_Candidate = tuple[Rule, Pattern, int]  # a pattern, and the group of its keywords that is searched for


class _Index:
    """The keywords being looked for."""

    def __init__(self, candidates: tuple[_Candidate, ...]) -> None:
        patterns_of: dict[bytes, list[tuple[Rule, Pattern]]] = {}
        for rule, pattern, group in candidates:
            for keyword in pattern.keywords[group]:
                patterns_of.setdefault(keyword, []).append((rule, pattern))
        self.patterns_of = list(patterns_of.values())
        self._longest = max(map(len, patterns_of), default=0)
        self._keywords = Needles(patterns_of)

    def search(self, squeezed: bytes) -> Iterator[tuple[int, int]]:
        """Each keyword found, as its index in `patterns_of` and its offset."""
        for base in range(0, len(squeezed), _PIECE):
            piece = squeezed[base : base + _PIECE + self._longest]
            for keyword, at, _ in self._keywords.find(piece):
                if at < _PIECE:
                    yield keyword, base + at


_index = lru_cache(maxsize=1)(_Index)


class _Scanner:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.found: dict[Rule, Match] = {}
        self._candidates = tuple((rule, pattern, 0) for rule in rules for pattern in rule.patterns)
        self._misses: Counter[Pattern] = Counter()
        self._skipped: set[tuple[int, bytes]] = set()

    def search(self, window: _Window) -> None:
        index = _index(self._candidates)
        tried: set[tuple[int, Pattern]] = set()
        for keyword, at in index.search(window.squeezed):
            text = keyword, window.squeezed[at : at + 48].translate(None, _DIGITS)
            if text in self._skipped or (cell := bisect_right(window.ends, at)) not in window.own_cells:
                continue
            skip_from_now = len(self._skipped) < _MAX_SKIPPED
            for rule, pattern in index.patterns_of[keyword]:
                if rule not in self.found and (cell, pattern) not in tried:
                    tried.add((cell, pattern))
                    self._try(rule, pattern, window, cell)
                    self._misses[pattern] += 1
                out_of_tries = self._misses[pattern] > _RETRY_LIMIT * len(pattern.keywords)
                skip_from_now &= rule in self.found or out_of_tries
            if skip_from_now:
                self._skipped.add(text)
        if not tried:
            return
        unmatched = (candidate for candidate in self._candidates if candidate[0] not in self.found)
        candidates = tuple(map(self._with_rarer_keywords, unmatched))
        if candidates != self._candidates:
            self._candidates, self._skipped = candidates, set()

    def _with_rarer_keywords(self, candidate: _Candidate) -> _Candidate:
        """Move on to a pattern's next group of keywords if the present one is too common in this log."""
        rule, pattern, group = candidate
        if self._misses[pattern] > _RETRY_LIMIT * (group + 1) and group + 1 < len(pattern.keywords):
            return rule, pattern, group + 1
        return candidate

    def _try(self, rule: Rule, pattern: Pattern, window: _Window, cell: int) -> None:
        near = window.squeezed_near(cell)
        if not pattern.could_match(near):
            return
        start, end = window.span_near(cell)
        excerpt = Excerpt(window.data[start:end])
        # A rule's earlier patterns tell more, so they go first whichever keyword was found.
        attempts = (_first_match(rule, each, excerpt) for each in rule.patterns if each.could_match(near))
        if found := next(filter(None, attempts), None):
            view, match = found
            number = window.first_number + window.data.count(b"\n", 0, start)
            lines = excerpt.evidence(view, match, number)
            surroundings = Surroundings(view.text[: match.end()], view.text[match.end() :])
            self.found[rule] = Match(rule, _values(rule, match, excerpt), lines, surroundings)


def _first_match(rule: Rule, pattern: Pattern, excerpt: Excerpt) -> tuple[View, re.Match[str]] | None:
    """The unwrapped view is tried only if the pattern is nowhere in the lines as written."""
    views = list(excerpt.views())
    if any(exclusion.regex.search(view.text) for exclusion in rule.unless_near for view in views):
        return None
    for view in views:
        matches = list(pattern.regex.finditer(view.text))
        for match in matches:
            same_version = rule.differ and len({_numbers(match[name]) for name in rule.differ}) == 1
            if not same_version and not any(
                exclusion.regex.search(view.around(match)) for exclusion in rule.unless
            ):
                return view, match
        if matches:
            break
    return None


def _numbers(version: str) -> tuple[int, ...]:
    return (*versions.key(version), 0, 0)[:3]


def _values(rule: Rule, match: re.Match[str], excerpt: Excerpt) -> dict[str, str]:
    extra = (pattern.regex.search(view.text) for pattern in rule.values for view in excerpt.views())
    values: dict[str, str] = {}
    for each in (match, *filter(None, extra)):
        for name, value in each.groupdict().items():
            if value:
                values.setdefault(name, " ".join(value.split()))
    return values
