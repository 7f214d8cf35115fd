"""What is known to go wrong: when it does, how a log shows it, and the repair.

The planner reads a fault's conditions, `explain` its signature, and the recipe its cure. The table `fixes`
has the repairs that several faults share, and `failures` the rules for failures that no plan can foresee.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from tensorsmith.catalog.owners import Lookup
from tensorsmith.catalog.rows import Conditional, Regex, Row, When
from tensorsmith.catalog.table import Data, Table, built_in_data
from tensorsmith.standalone.errors import UsageError, did_you_mean

Rank = Literal["fatal", "degraded", "symptom", "unknown", "warning", "harmless"]


@dataclass(frozen=True, kw_only=True)
class TextEdit(Row):
    """A replacement in those of `files` that a tree has."""

    files: tuple[str, ...]
    find: Regex
    replace: str
    done: str = ""
    optional: bool = False


@dataclass(frozen=True, kw_only=True)
class UpstreamChange(Row):
    """A change of upstream's: `commit/ID` or `pull/NUMBER`."""

    change: str
    sha256: str

    @property
    def url(self) -> str:
        """Where the patch is. Full object names keep its checksum stable as the repository grows."""
        return f"https://github.com/tensorflow/tensorflow/{self.change}.patch?full_index=1"


@dataclass(frozen=True, kw_only=True)
class Fix(Row):
    """One repair. `data/fixes.toml` explains the fields."""

    key_field = "id"

    summary: str
    needs: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    cmake: Mapping[str, str] = field(default_factory=dict, hash=False)
    edits: tuple[TextEdit, ...] = ()
    pins: tuple[str, ...] = ()
    upstream: UpstreamChange | None = None


@dataclass(frozen=True, kw_only=True)
class FailureRule(Row):
    """One way in which a cause shows itself in a log. `data/failures/README.md` explains the fields."""

    cause: str = ""
    topic: str = "Your own rules"
    rank: Rank = "fatal"
    message: str = ""
    command: str | None = None
    manual: str = ""
    patterns: tuple[str, ...]
    unless: tuple[str, ...] = ()
    unless_near: tuple[str, ...] = ()
    values: tuple[str, ...] = ()
    differ: tuple[str, ...] = ()
    beats: tuple[str, ...] = ()
    matches: tuple[str, ...] = ()
    ignores: tuple[str, ...] = ()
    only_if: Mapping[str, str] = field(default_factory=dict, hash=False)
    lookup: Lookup | None = None
    symptom_only: bool = False


@dataclass(frozen=True, kw_only=True)
class Clue(Row):
    """A text that reveals one fact about the run that wrote a log."""

    name: str
    regex: Regex
    value: str = ""  # without one, the fact is what the regular expression's group matched


@dataclass(frozen=True, kw_only=True)
class Fault(Conditional):
    """A combination that is known to go wrong."""

    level: Literal["refuse", "avoid", "note"]
    reason: str
    affects: tuple[str, ...] = ("tensorflow",)  # the builds, by what their engines say that they compile
    lite: bool = False  # short for adding "lite-bazel" to `affects`
    signature: FailureRule | None = None
    cure: Fix | None = None
    fix: str | None = None  # the name of the repair: of `cure`, or else of an entry in `fixes`

    def __post_init__(self) -> None:
        if not self.id:
            raise ValueError("id is missing.")
        if self.cure and not self.fix:
            object.__setattr__(self, "fix", self.id)
        if self.lite:
            object.__setattr__(self, "affects", (*self.affects, "lite-bazel"))


@dataclass(frozen=True, kw_only=True)
class Faults(Row):
    """The table `faults`."""

    fault: tuple[Fault, ...]


@dataclass(frozen=True, kw_only=True)
class Fixes(Row):
    """The repairs by name."""

    rest_field = "by_name"

    by_name: Mapping[str, Fix]


@dataclass(frozen=True, kw_only=True)
class Failures(Row):
    """The failure rules, the texts that many of them share, and the clues to a log's origin."""

    rule: tuple[FailureRule, ...]
    clue: tuple[Clue, ...]
    phrases: Mapping[str, tuple[str, ...]]


def _built_in_cures() -> Data:
    """A built-in cure is also an entry of `fixes`, where other rows can name it and a user can change it."""
    return {
        row.get("fix", row["id"]): row["cure"] for row in built_in_data("faults")["fault"] if "cure" in row
    }


table = Table("faults", Faults)
fixes = Table("fixes", Fixes, built_in=_built_in_cures)
failures = Table("failures", Failures)


def faults_of(version: str, compiles: str) -> list[Fault]:
    """The faults that a release can have, in the build that compiles that part of its tree."""
    return [
        fault
        for fault in table().fault
        if (compiles in fault.affects or "*" in fault.affects)
        and When(tf=fault.when.get("tf", ("",))).holds({"tf": [version]})
    ]


def fix_named(name: str) -> Fix:
    """The repair with this name."""
    known = dict(fixes().by_name)
    for fault in table().fault:
        if fault.user_row and fault.cure and fault.fix:
            known[fault.fix] = replace(fault.cure, id=fault.fix)
    if name not in known:
        raise UsageError(f"The catalog has no fix called {name!r}.", did_you_mean(name, known))
    return known[name]


def fixes_with_needs(wanted: Iterable[str]) -> list[Fix]:
    """The named repairs and those that they need, each once."""
    names = (name for each in wanted for name in (*fix_named(each).needs, each))
    return [fix_named(name) for name in dict.fromkeys(names)]


def failure_rules() -> list[FailureRule]:
    """Every rule for `explain`, the user's first. A fault's signature takes what it leaves out from the fault."""
    signatures = [
        replace(
            fault.signature,
            cause=fault.signature.cause or fault.id,
            topic="Known faults",
            message=fault.signature.message or f"{fault.reason[0].upper()}{fault.reason[1:]}.",
            user_row=fault.user_row,
        )
        for fault in table().fault
        if fault.signature
    ]
    return sorted([*signatures, *failures().rule], key=lambda rule: not rule.user_row)
