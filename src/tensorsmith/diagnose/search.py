"""Search for many byte strings at once."""

from collections.abc import Iterable

try:
    import ahocorasick_rs
except ImportError:  # it has no wheel for 32-bit Arm or for the newest Python
    _COMPILED = False
else:
    _COMPILED = True


class Needles:
    """Byte strings to look for: in one pass where ahocorasick-rs is installed, and else one after another."""

    def __init__(self, needles: Iterable[bytes]) -> None:
        self._needles = list(needles)
        self._automaton = None
        if _COMPILED:
            kind = ahocorasick_rs.Implementation.DFA
            self._automaton = ahocorasick_rs.BytesAhoCorasick(self._needles, implementation=kind)

    def find(self, data: bytes) -> list[tuple[int, int, int]]:
        """List every occurrence, overlapping ones too, as (the needle's index, start, end), in order of end."""
        if self._automaton is not None:
            return self._automaton.find_matches_as_indexes(data, overlapping=True)
        found = []
        for index, needle in enumerate(self._needles):
            start = data.find(needle)
            while start >= 0:
                found.append((index, start, start + len(needle)))
                start = data.find(needle, start + 1)
        return sorted(found, key=lambda match: (match[2], match[1]))
