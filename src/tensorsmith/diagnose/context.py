"""What a log reveals besides its error: the platform, the versions, and the step that failed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tensorsmith.catalog import faults

# Bazel, Ninja and Make each name the file whose compilation failed.
_STEP = re.compile(
    r"ERROR: (?P<bazel>\S+):\d+:\d+: (?:Compiling|Linking|C\+\+ compilation)"
    r"|FAILED: (?:\[code=\d+\] )?(?P<ninja>\S+\.o(?:bj)?)\b"
    r"|\*\*\* \[(?:\S+ )?(?P<make>\S+\.o)\]"
)
_PACKAGE_FRAME = re.compile(r"(?:site|dist)-packages[/\\]+(\w+)[/\\]")


@dataclass(frozen=True)
class Surroundings:
    """The few kilobytes of a log on each side of a match. `before` ends where the match does."""

    before: str
    after: str


@dataclass(frozen=True)
class Ends:
    """The start and the end of a log, where tools print their versions and their verdict."""

    head: str
    tail: str

    @property
    def last_line(self) -> str:
        """The last line that is neither blank nor a Markdown fence."""
        return self.tail.rstrip("` \t\r\n").rpartition("\n")[2]


def facts(near: Surroundings, ends: Ends) -> dict[str, str]:
    """Everything known about the run that a match is from. The text near the match counts first."""
    return _clue_values([near.before + near.after, ends.head, ends.tail]) | _failed_step(near)


def _clue_values(texts: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        for clue in faults.failures().clue:
            if clue.name not in values and (found := re.findall(clue.regex, text)):
                values[clue.name] = clue.value or found[-1]  # a later setting overrides an earlier one
    return values


def _failed_step(near: Surroundings) -> dict[str, str]:
    """The build step around the match, and the installed package in the last frame of its traceback."""
    values = {}
    steps = [*_STEP.finditer(near.before)][-1:] or [*_STEP.finditer(near.after)][:1]
    for step in steps:
        values["step"] = step["bazel"] or step["ninja"] or step["make"]
    if packages := _PACKAGE_FRAME.findall(near.before.rpartition("\n")[0].rpartition("Traceback ")[2]):
        values["caller"] = packages[-1]
    return values
