"""Find each rule's first match in a stream.

One Aho-Corasick pass over the squeezed text finds the patterns' clues. Only the few kilobytes around a clue
are decoded and tried, and a rule that has matched leaves the search, so a log that repeats a message a
million times costs no more than one that holds it once.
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

_CELL = 1024  # a clue is placed to within this many bytes
_REACH = 3  # cells on each side of it that are read
_MARGIN = _CELL * (_REACH + 1)
_PATIENCE = 60  # fruitless tries of a clue. With none left, text that was tried once is not tried again
_PIECE = 1 << 17  # searched at once; keeps the list of hits small even where every few bytes are one
_REMEMBERED = 50_000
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
    """Some of the log. Clues count between `start` and `end`; the rest is there as their surroundings."""

    def __init__(self, data: bytes, start: int, end: int, first_number: int) -> None:
        self.data, self.first_number = data, first_number
        self.squeezed = squeeze(data)
        self.owned = range(start // _CELL, -(-end // _CELL))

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


_Lead = tuple[Rule, Pattern, int]  # a pattern, and which group of its clues is looked for


class _Index:
    """The clues being looked for."""

    def __init__(self, leads: tuple[_Lead, ...]) -> None:
        owners: dict[bytes, list[tuple[Rule, Pattern]]] = {}
        for rule, pattern, group in leads:
            for clue in pattern.clues[group]:
                owners.setdefault(clue, []).append((rule, pattern))
        self.owners = list(owners.values())
        self._longest = max(map(len, owners), default=0)
        self._clues = Needles(owners)

    def search(self, squeezed: bytes) -> Iterator[tuple[int, int]]:
        """Each clue found, as its place in `owners` and its offset."""
        for base in range(0, len(squeezed), _PIECE):
            piece = squeezed[base : base + _PIECE + self._longest]
            for clue, at, _ in self._clues.find(piece):
                if at < _PIECE:
                    yield clue, base + at


_index = lru_cache(maxsize=1)(_Index)


class _Scanner:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.found: dict[Rule, Match] = {}
        self._leads = tuple((rule, pattern, 0) for rule in rules for pattern in rule.patterns)
        self._misses: Counter[Pattern] = Counter()
        self._fruitless: set[tuple[int, bytes]] = set()

    def search(self, window: _Window) -> None:
        index = _index(self._leads)
        tried: set[tuple[int, Pattern]] = set()
        for clue, at in index.search(window.squeezed):
            text = clue, window.squeezed[at : at + 48].translate(None, _DIGITS)
            if text in self._fruitless or (cell := bisect_right(window.ends, at)) not in window.owned:
                continue
            hopeless = len(self._fruitless) < _REMEMBERED
            for rule, pattern in index.owners[clue]:
                if rule not in self.found and (cell, pattern) not in tried:
                    tried.add((cell, pattern))
                    self._try(rule, pattern, window, cell)
                    self._misses[pattern] += 1
                hopeless &= rule in self.found or self._misses[pattern] > _PATIENCE * len(pattern.clues)
            if hopeless:
                self._fruitless.add(text)
        leads = (
            tuple(self._next(lead) for lead in self._leads if lead[0] not in self.found)
            if tried
            else self._leads
        )
        if leads != self._leads:
            self._leads, self._fruitless = leads, set()

    def _next(self, lead: _Lead) -> _Lead:
        """A clue that is common in this log gives way to the pattern's next."""
        rule, pattern, group = lead
        if self._misses[pattern] > _PATIENCE * (group + 1) and group + 1 < len(pattern.clues):
            return rule, pattern, group + 1
        return lead

    def _try(self, rule: Rule, pattern: Pattern, window: _Window, cell: int) -> None:
        near = window.squeezed_near(cell)
        if not pattern.could_match(near):
            return
        start, end = window.span_near(cell)
        excerpt = Excerpt(window.data[start:end])
        # A rule's earlier patterns tell more, so they go first whichever clue led here.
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
    if any(veto.regex.search(view.text) for veto in rule.unless_near for view in views):
        return None
    for view in views:
        matches = list(pattern.regex.finditer(view.text))
        for match in matches:
            alike = rule.differ and len({_numbers(match[name]) for name in rule.differ}) == 1
            if not alike and not any(veto.regex.search(view.around(match)) for veto in rule.unless):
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
