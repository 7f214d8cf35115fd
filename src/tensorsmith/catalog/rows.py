"""What all of the catalog's rows share: their source, their conditions and their order of precedence."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, NewType, TypeVar

from tensorsmith.standalone import versions

Version = NewType("Version", str)
Range = NewType("Range", str)
Regex = NewType("Regex", str)
NO_RANGE = Range("")
Span = tuple[float, float]  # a low and a high estimate

Facts = Mapping[str, Collection[str]]
"""What is true of one build, by the names of the conditions."""

RANGE_CONDITIONS = (
    "tf",
    "python",
    "gcc",
    "clang",
    "compiler_version",
    "libstdcxx",
    "binutils",
    "bazel",
    "cuda",
    "gpu",
    "glibc",
)
WORD_CONDITIONS = (
    "arch",
    "os",
    "system",
    "platform",
    "cpu_feature",
    "compiler",
    "cuda_compiler",
    "lld",
    "nccl",
    "feature",
    "without",
    "system_lib",
    "copt",
    "tuned",
    "traits",
)


class When(dict[str, tuple[str, ...]]):
    """A row's conditions, all of which must hold.

    A range must contain one of the versions that the facts give under its name. Of a list of words the facts
    must have one, or for `traits` all, and none of those that start with `!`.
    """

    def holds(self, facts: Facts) -> bool:
        """Whether every condition is met."""
        return all(_is_met(name, wanted, facts.get(name, ())) for name, wanted in self.items())


def _is_met(name: str, wanted: tuple[str, ...], known: Collection[str]) -> bool:
    if name in RANGE_CONDITIONS:
        return any(versions.matches(version, span) for version in known for span in wanted)
    if any(word[1:] in known for word in wanted if word.startswith("!")):
        return False
    present = [word in known for word in wanted if not word.startswith("!")]
    return all(present) if name == "traits" or not present else any(present)


@dataclass(frozen=True, kw_only=True)
class Row:
    """A table of the catalog, or one row of a list."""

    # Where rows are keyed by name, the field that takes the key.
    key_field: ClassVar[str | None] = None
    # Where named rows stand beside fixed keys, the field that collects them.
    rest_field: ClassVar[str | None] = None

    id: str = ""  # a user's row replaces the built-in row with the same one
    source: str | Mapping[str, str] = field(default="", compare=False)  # of the row, or of each key
    unconfirmed: tuple[str, ...] = field(default=(), compare=False)  # the keys that no source confirms
    user_row: int = field(default=0, compare=False)  # its number in the user's list; 0 for a built-in row


@dataclass(frozen=True, kw_only=True)
class Conditional(Row):
    """A row that applies to some builds only."""

    # Keys that a row may use in place of a condition in `when`.
    shorthands: ClassVar[Mapping[str, str]] = {
        "versions": "tf",
        "releases": "tf",
        "arch": "arch",
        "compiler": "compiler",
        "compiler_versions": "compiler_version",
        "tuned": "tuned",
        "bazel": "bazel",
        "python": "python",
    }

    when: When = field(default_factory=When)


_Row = TypeVar("_Row", bound=Conditional)


def matching(rows: Iterable[_Row], facts: Facts) -> list[_Row]:
    """The rows that apply, for settings that add up. The user's come last, so that they override the rest."""
    return sorted((row for row in rows if row.when.holds(facts)), key=lambda row: row.user_row)


def first(rows: Iterable[_Row], facts: Facts) -> _Row:
    """The row that decides, where one alone does: the user's before a built-in one. Some row must apply."""
    return min((row for row in rows if row.when.holds(facts)), key=lambda row: not row.user_row)
