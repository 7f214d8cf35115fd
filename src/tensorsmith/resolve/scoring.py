"""Score the candidates for one tool and take the best.

Every rule is an objection with a weight. The first candidate with no objection heavier than a note
wins; failing that, the one with the lightest objections.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from tensorsmith.plan.choices import Choice

TITLES = {"gcc": "GCC", "cuda": "CUDA", "cudnn": "cuDNN", "nccl": "NCCL"}


class Weight(IntEnum):
    """How much an objection counts."""

    NOTE = 0  # worth a warning, no reason to look further
    FIXABLE = 1  # a known fault that the plan can repair
    DOUBT = 2  # may well fail
    CANNOT_RUN = 3  # builds, but the target could not run the result as it is
    MISSING = 4  # the user has to install something first
    REFUSED = 5  # cannot work


class Objection(NamedTuple):
    """Something that speaks against a candidate. `text` is a clause, with no full stop."""

    weight: Weight
    text: str
    warns: bool = True  # False where the finished plan reports it by other means


@dataclass(frozen=True)
class Candidate:
    """A possible choice, and what speaks against it."""

    choice: Choice
    objections: tuple[Objection, ...] = ()
    glibcxx: str | None = None  # as in host.model.Tool
    cuda: str | None = None

    @cached_property
    def score(self) -> list[Weight]:
        """The weights that count, heaviest first; the lower list is the better one."""
        return sorted((o.weight for o in self.objections if o.weight), reverse=True)

    @property
    def worst(self) -> Objection:
        """The heaviest objection."""
        return max(self.objections, key=lambda o: o.weight, default=Objection(Weight.NOTE, ""))


Judge = Callable[[Candidate], Iterable[Objection]]


class Conflict(Exception):
    """Two things cannot go together. The resolver turns this into a refusal with alternatives."""


def title(name: str) -> str:
    """Spell a tool's name for a sentence."""
    return TITLES.get(name, name.capitalize())


def label(choice: Choice) -> str:
    """Name a choice for a sentence: `GCC 11.4.0`."""
    return f"{title(choice.name)} {choice.version}"


def sentence(clause: str) -> str:
    """Make a clause stand alone."""
    keep = clause.startswith(("cuDNN", "nvcc", "conda", "glibc", "tensorsmith"))
    return (clause if keep else clause[:1].upper() + clause[1:]).rstrip(".") + "."


def pick(candidates: Iterable[Candidate], judge: Judge) -> Candidate:
    """Take the best of at least one candidate, and say why installed ones were passed over.

    Installed candidates, and those that Bazel downloads, come before the rest. A judge should yield its
    costly objections last: it is not read further once the candidate has lost.
    """
    judged: list[Candidate] = []
    best: Candidate | None = None
    for candidate in candidates:
        if best and not best.score and candidate.choice.origin not in ("host", "hermetic"):
            break
        judged.append(_judged(candidate, judge, None if candidate.choice.origin == "host" else best))
        if best is None or judged[-1].score < best.score:
            best = judged[-1]
    assert best is not None
    if best.worst.weight is Weight.REFUSED:
        # Report why a provided version fails: that says more than why an installed one does.
        raise Conflict(next((c for c in judged if c.choice.origin != "host"), best).worst.text)
    passed_over = list(_passed_over(judged, best))
    why = " ".join([sentence(best.choice.why), *passed_over])
    first = passed_over[0] if passed_over and best.choice.origin != "host" else ""
    return replace(best, choice=replace(best.choice, why=why, passed_over=first))


def _judged(candidate: Candidate, judge: Judge, to_beat: Candidate | None) -> Candidate:
    objections, score = list(candidate.objections), candidate.score
    later = iter(judge(candidate))
    while Weight.REFUSED not in score and not (to_beat and score >= to_beat.score):
        objection = next(later, None)
        if objection is None:
            break
        objections.append(objection)
        if objection.weight:
            score = sorted([*score, objection.weight], reverse=True)
    return Candidate(candidate.choice, tuple(objections), candidate.glibcxx, candidate.cuda)


def _passed_over(judged: list[Candidate], best: Candidate) -> Iterator[str]:
    """Say why the other installed versions lost, in one sentence for each reason."""
    by_reason: dict[tuple[str, str], dict[str, None]] = {}
    for other in judged:
        name, version = other.choice.name, other.choice.version
        if other.choice.origin == "host" and other is not best:
            reason = (
                _reason(other, best)
                .removesuffix(f", not {version}")
                .removesuffix(f", not {label(other.choice)}")
            )
            by_reason.setdefault((name, reason), {})[version] = None
    for (name, reason), found in by_reason.items():
        verb = "are" if len(found) > 1 else "is"
        yield f"The installed {title(name)} {', '.join(found)} {verb} passed over: {reason}."


def _reason(other: Candidate, best: Candidate) -> str:
    own = [o for o in other.objections if o.weight and o not in best.objections]
    if own and other.score >= best.score:
        # A known fault says more than a range does.
        return max(own, key=lambda o: (o.weight > Weight.DOUBT, not o.warns, o.weight)).text
    if best.choice.origin == "hermetic":
        return "upstream tests this release only with what Bazel downloads"
    return f"{label(best.choice)} fits no worse and comes first"
