"""Choose the catalog's cures for one failed compile."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from tensorsmith.catalog import mends as catalog
from tensorsmith.engines.mending.failures import FailedCompile
from tensorsmith.standalone.names import fill_names

MEMORY = "out-of-memory"
_QUOTED = re.compile(r"""[‘'"`]([^‘’'"`]+)[’'"]""")
_SUGGESTED_HEADER = re.compile(r"(?:is defined in header|include the header|note: include) .?<([\w.]+)>")
_STD_NAME = re.compile(r"std::(?:__\w+::)?(\w+)")
_UNDECLARED = re.compile(
    r"declared|does not name a|is not a member of .std|in namespace .std|namespace .std. has no|unknown type name"
    r"|undefined|incomplete type|in the global namespace|implicit declaration"
)


@dataclass(frozen=True)
class Change:
    """What one cure does to a file's command line."""

    cause: str
    flags: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    effect: str = ""
    options: tuple[str, ...] = ()  # for Bazel as a whole

    def describe(self) -> str:
        """What is done, for people."""
        parts = [f"without {' '.join(self.removed)}"] if self.removed else []
        parts += [f"with {' '.join(added)}"] if (added := self.flags + self.options) else []
        parts += ["with fewer compilers at once"] if self.cause == MEMORY else []
        return " and ".join(parts) or "once more"


def next_changes(failure: FailedCompile, tried: Collection[Change], keep: Sequence[str] = ()) -> list[Change]:
    """For each cause of a failure, the first cure that is new. The flags in `keep` are never removed."""
    chosen: list[Change] = []
    for cause in failure.causes:
        for cure in catalog.table().cure:
            applies = cure.cause == cause and re.search(cure.files or "", failure.source)
            changes = _changes(cure, failure, keep) if applies else ()
            if new := [change for change in dict.fromkeys(changes) if change not in tried]:
                chosen += new
                break
    return chosen


def _changes(cure: catalog.Cure, failure: FailedCompile, keep: Sequence[str]) -> Iterator[Change]:
    if cure.method == "include-header":
        for header in _missing_headers(failure):
            yield Change(cure.cause, ("-include", header), effect=cure.effect)
    elif cure.method == "remove-flag":
        for flag in _rejected_flags(failure):
            is_safe = re.fullmatch(cure.match or ".*", flag) and not re.fullmatch(cure.unless or "", flag)
            if is_safe and flag not in keep:
                yield Change(cure.cause, _overridden_by(flag, failure.command), (flag,), cure.effect)
    else:
        for found in re.finditer(cure.match or r"\A", failure.output):
            if not (cure.unless and re.search(cure.unless, found[0])):
                names = found.groupdict("")
                flags = tuple(fill_names(flag, **names) for flag in cure.flags)
                options = tuple(fill_names(option, **names) for option in cure.options)
                yield Change(cure.cause, flags, effect=cure.effect, options=options)


def _missing_headers(failure: FailedCompile) -> list[str]:
    """The compiler's own suggestions, which Clang seldom makes, and the catalog's header for each name."""
    headers = _SUGGESTED_HEADER.findall(failure.output)
    for line in filter(_UNDECLARED.search, failure.errors):
        for quoted in _QUOTED.findall(line.partition("did you mean")[0]):
            name = found[1] if (found := _STD_NAME.search(quoted)) else quoted
            for row in catalog.table().header:
                # A bare `count` or `list` that is undeclared is a mistake, not a name from the library.
                if re.fullmatch(row.names, name) and (row.c or "std" in line or name == "numeric_limits"):
                    headers.append(row.c if failure.source.endswith(".c") else fill_names(row.cxx, name=name))
                    break
    return list(filter(None, headers))


def _rejected_flags(failure: FailedCompile) -> list[str]:
    """The flags that an error quotes: whole, or as in `bad value 'zen9' for '-march=' switch`."""
    rejected = []
    for line in failure.errors:
        quoted = _QUOTED.findall(re.split("did you mean|; use", line)[0])
        for flag in failure.command:
            option, _, value = flag.partition("=")
            names_value = value in quoted and (
                f"{option}=" in quoted or option in ("-march", "-mcpu", "-mtune")
            )
            if flag.startswith("-") and (flag in quoted or names_value):
                rejected.append(flag)
    return rejected


def _overridden_by(flag: str, command: Sequence[str]) -> tuple[str, ...]:
    """The earlier value of the same option, such as the build's own -march, which is to hold again."""
    option, equals, _ = flag.partition("=")
    earlier = command[: command.index(flag)]
    return tuple([word for word in earlier if equals and word.startswith(f"{option}=")][-1:])
