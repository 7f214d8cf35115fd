"""Choose Bazel."""

from collections.abc import Iterator
from dataclasses import replace

from tensorsmith.resolve import candidates
from tensorsmith.resolve.context import ReleaseContext
from tensorsmith.resolve.scoring import Candidate, Objection, Weight, pick
from tensorsmith.standalone import versions


def choose_bazel(context: ReleaseContext) -> Candidate:
    """Take an installed Bazel that the release accepts, else the one it names, else its major version."""
    return pick(_candidates(context), lambda candidate: _judge(context, candidate))


def _candidates(context: ReleaseContext) -> Iterator[Candidate]:
    pin, wanted = context.request.bazel, str(context.release.bazel)
    yield from candidates.installed(context, "bazel", pin)
    if pin and not (versions.matches(wanted, pin) and _can_have(context, wanted)):
        served = [c.choice.version for c in candidates.provided(context, "bazel", wanted)]
        wanted = next((v for v in (*served, wanted) if versions.matches(v, pin)), _three_parts(pin))
    why = "asked for" if pin else "the version that this release names"
    exact = list(candidates.provided(context, "bazel", wanted, wanted))
    exact.sort(key=lambda candidate: ("download", "conda", "source").index(candidate.choice.origin))
    for candidate in exact:
        how = candidate.choice.why.partition("; ")[2]
        yield replace(candidate, choice=replace(candidate.choice, why=f"{why}; {how}"))
    if not pin:
        others = candidates.provided(context, "bazel", versions.major(wanted))
        yield from (c for c in others if versions.matches(c.choice.version, context.release.bazel_fit))
    if not exact:
        note = f"no package registry serves Bazel {wanted}: install it, or allow --sources auto"
        last = candidates.offered("bazel", wanted, "download", note=note)
        yield replace(last, choice=replace(last.choice, why=why))


def _three_parts(version: str) -> str:
    return ".".join([*version.split("."), "0", "0"][:3])


def _judge(context: ReleaseContext, candidate: Candidate) -> Iterator[Objection]:
    release, version = context.release, candidate.choice.version
    yield from context.outside("bazel", version, release.bazel_limit, Weight.REFUSED)
    yield from context.objections({"bazel": [version]}, "bazel")
    if not versions.matches(version, release.bazel_fit):
        yield from context.outside("bazel", version, release.bazel_fit, Weight.DOUBT)
    elif versions.key(version) != versions.key(release.bazel):
        # Where configure enforces a range, all of it is meant to work; later releases name one version.
        exact_is_better = "," not in release.bazel_fit and _can_have(context, release.bazel)
        weight = Weight.FIXABLE if exact_is_better and not context.request.bazel else Weight.NOTE
        yield Objection(
            weight, f"{context.subject} names Bazel {release.bazel}; {version} is untested with it"
        )


def _can_have(context: ReleaseContext, version: str) -> bool:
    return any(candidates.installed(context, "bazel", version)) or any(
        candidates.provided(context, "bazel", version, version)
    )
