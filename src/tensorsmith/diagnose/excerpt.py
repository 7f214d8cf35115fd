"""A few kilobytes of a log, tidied so that patterns can be tried on it."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate

from tensorsmith.diagnose.patterns import QUOTES
from tensorsmith.standalone.errors import Line

_PREFIX = re.compile(
    r"""(?:\s*(?:
        \[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.,\d]*(?:Z|[+-]\d\d:?\d\d)?\]?:?  # CI time stamps
      | \[?\d\d:\d\d:\d\d[.\d]*\]?
      | \#\d+\s+\d+\.\d+ | \d+\.\d+(?=\s)  # Docker's step and seconds
      | \#\#\[\w+\] | \d*\s*[|>] | [\w.-]+\s+\|  # CI marks, line numbers, quoting, service names
      | \w{3}\ +\d+\ [\d:]{8}\ \S+\ [\w.-]+\[\d+\]:  # the system journal
      | E(?=\ {3}) | \d{1,6}(?=\ {4})  # pytest's and Spack's margins
      | Step\ \#\d+(?:\ -\ "[^"]*")?: | \[[\w .:/-]{1,40}\](?=\ )
    )\ ?)*""",
    re.VERBOSE,
)
_ENTITIES = {"&quot;": '"', "&#39;": "'", "&#x27;": "'", "&lt;": "<", "&gt;": ">", "&amp;": "&"}
_NEW_RECORD = re.compile(
    r"\s*(?:$|(?:ERROR|WARNING|INFO|FAILED|DEBUG|NOTE|[A-Z]\w+Error): "
    r"|[IWEF]\d{4} |[IWEF] \w+/|Traceback |Target //|```)"
)
_REMARK = re.compile(r":\d+: (?:warning|note): |\(\d+\): warning")
_CARET = re.compile(r"[\s|~]*\^[\s~^]*")
_WRAPPED_LENGTHS = range(20, 260)
_SHOWN = 300
_MOST_LINES = 3


class View:
    """The excerpt's lines as one text, with a way back from offsets to lines."""

    def __init__(self, lines: list[str], joints: list[str]) -> None:
        pieces = [line + joint for line, joint in zip(lines, joints, strict=True)]
        self.text = "".join(pieces)
        self.starts = [0, *accumulate(map(len, pieces))][:-1]

    def around(self, match: re.Match[str]) -> str:
        """The whole lines that a match lies on."""
        end = self.text.find("\n", max(match.end() - 1, match.start()))
        return self.text[self.text.rfind("\n", 0, match.start() + 1) + 1 : end if end >= 0 else None]


class Excerpt:
    """Lines numbered from 0. Text that a carriage return overwrote counts as a line of the same number."""

    def __init__(self, data: bytes) -> None:
        text = data.replace(b"\0", b"").decode(errors="replace")
        if "&" in text:
            for entity, character in _ENTITIES.items():
                text = text.replace(entity, character)
        self._raw = [
            (n, part) for n, line in enumerate(text.split("\n")) for part in line.strip("\r").split("\r")
        ]
        self._lines = [_PREFIX.sub("", part, count=1).translate(QUOTES) for _, part in self._raw]
        self._hide_quoted_source()

    def _hide_quoted_source(self) -> None:
        """A compiler shows the code that it warns of, and any message in that code was not printed."""
        for index in range(1, len(self._lines) - 1):
            if _CARET.fullmatch(self._lines[index + 1]) and _REMARK.search(self._lines[index - 1]):
                self._lines[index] = ""

    def views(self) -> Iterator[View]:
        """The lines as they are, then with those that may have been wrapped joined again."""
        yield self.as_written
        yield self._unwrapped

    @cached_property
    def as_written(self) -> View:
        """One line of the log to a line."""
        return View(self._lines, ["\n"] * len(self._lines))

    @cached_property
    def _unwrapped(self) -> View:
        following = [*self._lines[1:], ""]
        joints = [
            "" if len(line) in _WRAPPED_LENGTHS and not _NEW_RECORD.match(after) else "\n"
            for line, after in zip(self._lines, following, strict=True)
        ]
        return View(self._lines, joints)

    def evidence(self, view: View, match: re.Match[str], first_number: int) -> tuple[Line, ...]:
        """The first lines of a match and its last, each cut down to the part that matters."""
        start = match.start() + len(match[0]) - len(match[0].lstrip())
        first, last = (
            bisect_right(view.starts, at) - 1 for at in (start, match.start() + len(match[0].rstrip()) - 1)
        )
        indexes = list(range(first, max(last, first) + 1))
        lines = []
        for index in indexes if len(indexes) <= _MOST_LINES else (first, last):
            number, text = self._raw[index]
            skip = max(start - view.starts[index] - _SHOWN // 3, 0) if len(text) > _SHOWN else 0
            shown = (
                ("…" if skip else "")
                + text[skip : skip + _SHOWN]
                + ("…" if len(text) > skip + _SHOWN else "")
            )
            lines.append(Line(first_number + number, shown.strip()))
        return tuple(lines)
