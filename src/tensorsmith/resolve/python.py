"""Choose the Python that the wheel is for."""

from collections.abc import Iterator
from os.path import isabs

from tensorsmith.catalog.toolchains import offers
from tensorsmith.resolve import candidates
from tensorsmith.resolve.context import ReleaseContext
from tensorsmith.resolve.scoring import Candidate, Objection, Weight, pick
from tensorsmith.standalone import versions


def choose_python(context: ReleaseContext) -> Candidate:
    """Take an installed Python that the release supports, else provide the newest that it does."""
    return pick(_candidates(context), lambda candidate: _judge(context, candidate.choice.version))


def _candidates(context: ReleaseContext) -> list[Candidate]:
    pin = context.request.python
    if pin and isabs(pin):
        return [candidates.at_path(context, pin, "python")]
    known = [version for offer in offers("python") for version in offer.versions]
    best = versions.newest([v for v in known if versions.matches(v, context.release.python)] or known)
    provided = list(candidates.provided(context, "python", best, pin))
    provided.sort(
        key=lambda candidate: not versions.matches(candidate.choice.version, context.release.python)
    )
    last = best if not pin or versions.matches(best, pin) else pin
    installed = candidates.installed(context, "python", pin)
    installed.sort(
        key=lambda candidate: not versions.matches(candidate.choice.version, context.release.python)
    )
    return [*installed, *provided, candidates.missing("python", last, "conda")]


def _judge(context: ReleaseContext, version: str) -> Iterator[Objection]:
    release, pinned = context.release, context.request.python
    yield from context.outside("python", version, release.python_limit, Weight.REFUSED)
    if not versions.matches(version, release.python):
        untested = context.untested("python", version, f"Python {versions.describe(release.python)}")
        harmless = release.shipped_as("python", version) or context.engine.any_python
        yield untested if harmless else Objection(Weight.DOUBT, untested.text)
    theirs = [
        versions.series(tool.version) for tool in context.target.tools("python") if versions.key(tool.version)
    ]
    if context.target != context.host and theirs and versions.series(version) not in theirs:
        has = ", ".join(dict.fromkeys(theirs))
        yield Objection(Weight.FIXABLE, f"the target has Python {has}, not {versions.series(version)}")
    if versions.major(version) == "2" and not pinned:
        yield Objection(Weight.REFUSED, "Python 2 is used only when asked for")
    yield from context.objections({"python": [version]}, "python")
