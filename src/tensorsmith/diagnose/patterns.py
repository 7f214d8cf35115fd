"""The small language in which rules describe messages. Case, quote marks and spacing never matter.

text              itself
[[a|b|]]          one of these texts; [[name=a|b]] also keeps it as a value
<<phrase>>        one of the texts under that name in phrases.toml, which holds the translations
{name:type}       a value of one of the TYPES; {:type} keeps none
{name:/regex/}    a value that matches a regular expression
...               up to 400 characters within the line
~~~               up to 1,500 characters, over any lines
^                 first in a pattern: the start of a line, after any CI prefix
"""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property

TYPES = {
    "version": r"\d+(?:\.\d+)*",
    "number": r"\d+",
    "word": r"[\w.+-]*\w",
    "path": r"[\w.+/@~=,-]{0,300}[\w+]",
    "flag": r"-[\w=,.+:/-]*[\w+]",
    "rest": r"[^\n]{1,160}",
}
QUOTES = str.maketrans(
    dict.fromkeys('"`\u2018\u2019\u201c\u201d\u00b4', "'") | {"\u00a0": " ", "\uff1a": ": "}
)

_SPACE = b" \t\r\n\0\x0b\x0c"
_LOWER = bytes(range(256)).lower()
_TOKEN = re.compile(r"\[\[(?:(\w+)=)?(.*?)\]\]|<<([\w-]+)>>|\{(\w*):(?:/(.*?)/|(\w+))\}|(\.\.\.|~~~)")
# Pasting and translation rewrite these characters, so no keyword contains one.
_BREAKS = re.compile("['<>&]")
_TRANSLATED_BREAKS = re.compile("['<>&:]")
_SHORTEST = 4  # bytes; a shorter text is too common to be a keyword
_HALVED_FROM = 30  # bytes; a keyword this long is searched for as two halves
_MOST_TEXTS = 24  # in one group of keywords


def squeeze(data: bytes) -> bytes:
    """Lower case with no white space, so that a message is the same however it was wrapped.

    C++'s `::` is hidden, or every `Error::` in a warning would pass for `error:`.
    """
    return data.replace(b"::", b";;").translate(_LOWER, _SPACE)


def squeezed_length(data: bytes) -> int:
    """The length that `squeeze` leaves."""
    return len(data.translate(None, _SPACE))


class Pattern:
    """A parsed pattern.

    `keywords` are groups of squeezed texts; one of each group occurs in whatever the pattern matches. The first
    group has the longest texts, and is what the scanner looks for.
    """

    def __init__(self, source: str, phrases: Mapping[str, Sequence[str]]) -> None:
        self.source = source
        self._regex = "^ *" if source.startswith("^") else ""
        runs = [[""]]  # for each stretch between values and gaps, the texts that it may be
        text, at = source.removeprefix("^"), 0
        for token in _TOKEN.finditer(text):
            self._add([text[at : token.start()]], "", runs)
            at = token.end()
            name, options, phrase, value, regex, kind, gap = token.groups()
            if gap or value is not None:
                runs.append([""])
            if gap:
                self._regex += r"[^\n]{0,400}?" if gap == "..." else r"[\s\S]{0,1500}?"
            elif value is not None:
                self._regex += _group(value, regex or TYPES[kind])
            else:
                self._add(phrases[phrase] if phrase else options.split("|"), name, runs)
        self._add([text[at:]], "", runs)
        groups = [group for group in ([*dict.fromkeys(map(_keyword, run))] for run in runs) if all(group)]
        groups = [group for group in groups if min(map(len, group)) >= _SHORTEST]
        groups.sort(
            key=lambda group: min(
                len(keyword) if keyword.isascii() else 2 * len(keyword) for keyword in group
            ),
            reverse=True,
        )
        self.keywords = [tuple(half for keyword in group for half in _halves(keyword)) for group in groups]

    @cached_property
    def regex(self) -> re.Pattern[str]:
        """For text whose quote marks went through `QUOTES`."""
        return re.compile(self._regex, re.IGNORECASE | re.MULTILINE)

    def could_match(self, squeezed: bytes) -> bool:
        """A quick test that rules most text out."""
        return all(any(keyword in squeezed for keyword in group) for group in self.keywords)

    def _add(self, options: Sequence[str], name: str, runs: list[list[str]]) -> None:
        self._regex += _group(name, "|".join(map(_literal, options)))
        if len(runs[-1]) * len(options) > _MOST_TEXTS:
            runs.append([""])
        runs[-1] = [before + option for before in runs[-1] for option in options]


def _group(name: str, regex: str) -> str:
    return f"(?P<{name}>{regex})" if name else f"(?:{regex})"


def _literal(text: str) -> str:
    """A space stands for any white space or none, which is what is left of one after unwrapping."""
    words = (re.escape(word).replace("'", "'?") for word in text.translate(QUOTES).split(" "))
    return r"\s{0,40}".join(words)


def _keyword(text: str) -> bytes:
    text = text.translate(QUOTES)
    pieces = (_BREAKS if text.isascii() else _TRANSLATED_BREAKS).split(text)
    return max((squeeze(piece.encode()) for piece in pieces), key=len)


def _halves(keyword: bytes) -> tuple[bytes, ...]:
    """Where a line was wrapped and given a CI prefix, one half of a long keyword is still intact."""
    middle = len(keyword) // 2
    return (keyword[:middle], keyword[middle:]) if len(keyword) >= _HALVED_FROM else (keyword,)
