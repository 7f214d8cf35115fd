"""Choose the release, and turn a conflict into a refusal that offers a way out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tensorsmith.host.model import Host
from tensorsmith.plan.choices import Choices, TreeFacts
from tensorsmith.request import options
from tensorsmith.request.model import Request
from tensorsmith.request.normalise import normalise
from tensorsmith.resolve.alternatives import alternatives
from tensorsmith.resolve.board import target_of
from tensorsmith.resolve.release import default_releases, newer_releases, versions_to_try
from tensorsmith.resolve.scoring import Conflict, sentence
from tensorsmith.resolve.selection import Selection, select, wanted_archs
from tensorsmith.standalone.errors import NoPlanError, UsageError


class Refusal(NoPlanError):
    """The request cannot work. Each of `alternatives` plans on the same hosts; the nearest comes first."""

    def __init__(self, message: str, alternatives: Sequence[Request], extra: Sequence[str] = ()) -> None:
        commands = [f"`{options.command('plan', request, *extra)}`" for request in alternatives]
        fix = f"The nearest request that works is {commands[0]}." if commands else "Use another machine."
        if commands[1:]:
            fix += f" Or: {' or '.join(commands[1:])}."
        super().__init__(message, fix)
        self.alternatives = tuple(alternatives)

    def with_arguments(self, *extra: str) -> "Refusal":
        """Return the same refusal with more words, such as `--host FILE`, in each suggested command."""
        return Refusal(self.message, self.alternatives, extra)


def resolve(
    request: Request, build_host: Host, target: Host | None = None, tree: TreeFacts | None = None
) -> Choices:
    """Choose a release and its tools for a request. Raises Refusal where nothing can work."""
    request = normalise(request)
    if target and target.arch != build_host.arch and not request.board:
        raise UsageError(
            f"The target is {target.arch} and the building machine is {build_host.arch}.",
            f"Build on a machine that is {target.arch}. Lite alone is cross-built, with --board and --target-os.",
        )

    def plan(request: Request) -> Selection:
        return _best_release(request, build_host, target_of(request, target) or build_host, tree)

    try:
        return plan(request).choices
    except Conflict as conflict:
        archs = wanted_archs(request, target or build_host)
        raise Refusal(sentence(str(conflict)), alternatives(request, plan, archs)) from None


def _best_release(request: Request, host: Host, target: Host, tree: TreeFacts | None) -> Selection:
    """Take a release that has been built, where that is the default and one can work; else any that is allowed."""
    for version in default_releases(request):
        with suppress(Conflict):
            found = select(request, host, target, version, tree)
            newer = newer_releases(request.product, version, request.sources)
            why = f"The newest release that has been built. {newer}".strip()
            return found._replace(choices=replace(found.choices, version_why=why, newer_releases=newer))
    return _first_fitting(request, host, target, tree)


def _first_fitting(request: Request, host: Host, target: Host, tree: TreeFacts | None) -> Selection:
    """Take the first release that leaves nothing unrepaired, else the one with the lightest objection."""
    versions, why = versions_to_try(request, tree)
    planned: list[Selection] = []
    against: list[str] = []
    for version in versions:
        try:
            planned.append(select(request, host, target, version, tree))
        except Conflict as conflict:
            against.append(str(conflict))
            continue
        against.append(planned[-1].worst.text)
        if not planned[-1].unrepaired:
            break
    if not planned:
        alike = len(set(against)) == 1
        raise Conflict(against[0] if alike else f"no release fits. For the newest, {against[0]}")
    best = min(planned, key=lambda found: found.unrepaired)
    why = sentence(why)
    if best.choices.version != versions[0]:
        why += " " + sentence(f"{versions[0]} is passed over: {against[0]}")
    return best._replace(choices=replace(best.choices, version_why=why))
