"""Pick the failed compiles out of Ninja's or Bazel's output."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property

from tensorsmith.diagnose import explain_text

_START = re.compile(
    r"FAILED: (?!Build did NOT)|ERROR: .*(?:Compiling .*|C\+\+ compilation of rule .*) failed"
)
_END = re.compile(
    r"\[[\d,.]+ ?/ ?[\d,.]+\] |(?:ninja|fastbuild|ERROR|INFO|WARNING|FAILED): |Target \S+ failed"
)
_COMPILE = re.compile(r" -c \S.* -o \S| -o \S.* -c \S")
_MOST_LINES = 2000  # of one compile's output


@dataclass(frozen=True)
class FailedCompile:
    """A compiler's command line, and what it printed."""

    command: tuple[str, ...]
    output: str

    @property
    def source(self) -> str:
        """The file, as the command names it."""
        return self.value_of("-c")

    def value_of(self, option: str) -> str:
        """The word after the last use of an option."""
        return [after for word, after in zip(self.command, self.command[1:], strict=False) if word == option][
            -1
        ]

    @cached_property
    def causes(self) -> list[str]:
        """What `explain` makes of it, the root cause first."""
        return [finding.cause for finding in explain_text(self.output) if finding.severity == "error"]

    @property
    def errors(self) -> list[str]:
        """The lines that report an error."""
        return [line for line in self.output.splitlines() if re.search(r"(?i)\berror:|\bfatal *:", line)]


class FailureReader:
    """Follows the output of one run of the build tool."""

    def __init__(self) -> None:
        self._blocks: list[list[str]] = []
        self._inside = False

    def read_line(self, line: str) -> None:
        """Take in one line."""
        if _START.match(line):
            self._blocks.append([line])
            self._inside = True
        elif _END.match(line):
            self._inside = False
        elif self._inside and len(self._blocks[-1]) < _MOST_LINES:
            self._blocks[-1].append(line)

    def failures(self) -> list[FailedCompile]:
        """The compiles that failed. Links and other commands are left out."""
        return [failure for block in self._blocks if (failure := _parse(block))]


def _parse(block: list[str]) -> FailedCompile | None:
    """A block is a heading, the command (under Bazel, after its environment), and the output."""
    at = next((index for index, line in enumerate(block) if index and _COMPILE.search(line)), None)
    if at is None:
        return None
    try:
        command = shlex.split(block[at].removesuffix(")"))
    except ValueError:
        return None
    # Only Bazel's heading tells of a compiler that was killed before it could say anything.
    heading = block[0].partition(": error executing")[0]
    killed = [heading] if re.search(r"\((?:Killed|Exit 137)\)", heading) else []
    return FailedCompile(tuple(command), "\n".join([*killed, *block[at + 1 :]]))
