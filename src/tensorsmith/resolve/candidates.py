"""Where candidates come from: what is installed, what can be provided, and paths the user gave."""

import os
import re
from collections.abc import Iterator
from functools import cache

from tensorsmith.catalog.toolchains import Offer, offers
from tensorsmith.host.model import Tool
from tensorsmith.plan.choices import Choice, Origin
from tensorsmith.resolve.context import ReleaseContext
from tensorsmith.resolve.scoring import Candidate, Objection, Weight, title
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError

_FROM = {
    "conda": "comes from conda-forge",
    "source": "is compiled from source first",
    "download": "is downloaded",
    "hermetic": "is downloaded by Bazel",
}
_IN_NAME = {
    "python": r"python-?([23]\.[0-9]+)",
    "gcc": r"(?:gcc|g\+\+|toolset)[-/]?([0-9]+(?:\.[0-9]+)*)",
    "clang": r"(?:clang|clang\+\+|llvm)[-/]?([0-9]+(?:\.[0-9]+)*)",
    "cuda": r"cuda[-/_]?([0-9]+\.[0-9]+)",
    "cudnn": r"cudnn(?:-[0-9.]+(?=-linux))?(?:-linux-\w+|_cu[0-9]+)?[-/_]?v?([0-9]+(?:\.[0-9]+)+)",
    "nccl": r"nccl(?:_cu[0-9]+)?[-/_]?([0-9]+(?:\.[0-9]+)+)",
}


def installed(context: ReleaseContext, kind: str, pin: str | None = None) -> list[Candidate]:
    """List what the build host has of a tool: all of it, or the healthy ones of a pinned version."""
    tools = [tool for tool in context.host.tools(kind) if versions.key(tool.version)]
    if pin:
        return [
            _from_tool(kind, t, "asked for, and installed")
            for t in tools
            if t.usable and _has_version(t, pin)
        ]
    return [_from_tool(kind, tool, "it is installed and fits") for tool in tools]


def _has_version(tool: Tool, pin: str) -> bool:
    """Whether a tool is the pinned version, as far as both are spelled out: `11.8` is `11.8.0`."""
    return versions.matches(tool.version, versions.series(pin, max(2, len(versions.key(tool.version)))))


def at_path(context: ReleaseContext, path: str, *kinds: str) -> Candidate:
    """Take a tool that was given by its path. One that was not probed must show its version in the path."""
    for kind in kinds:
        for tool in context.host.tools(kind):
            if tool.path and path in (os.path.normpath(tool.path), tool.cxx) and versions.key(tool.version):
                return _from_tool(kind, tool, "asked for by its path")
    for kind in kinds:
        if found := re.findall(_IN_NAME[kind], path.lower()):
            return _from_tool(kind, Tool(found[-1], path), "asked for by its path, which shows its version")
    names = " or ".join(map(title, kinds))
    raise UsageError(
        f"Found no {names} of a known version at {path}.",
        "Check the path. For another machine, list it with its version and path in the host file.",
    )


def _from_tool(kind: str, tool: Tool, why: str) -> Candidate:
    choice = Choice(kind, tool.version, "host", why, tool.path, tool.cxx, tool.layout)
    broken = [problem.message.rstrip(".") for problem in tool.problems if problem.severity == "error"]
    return Candidate(
        choice, tuple(Objection(Weight.REFUSED, text) for text in broken), tool.glibcxx, tool.cuda
    )


def usable_offers(context: ReleaseContext, kind: str, cuda: str | None = None) -> list[Offer]:
    """List the offers that serve the build host, the choice of sources and a CUDA version."""
    host = context.host
    return [
        offer
        for offer in offers(kind)
        if offer.runs_on(host.arch, host.glibc, host.platform, host.os)
        and (offer.registry or context.request.sources != "distro")
        and (cuda is None or versions.matches(cuda, offer.cuda))
    ]


def provided(
    context: ReleaseContext, kind: str, best: str, pin: str | None = None, cuda: str | None = None
) -> Iterator[Candidate]:
    """Yield what can be provided, except by Bazel: origin by origin, and nearest to `best` first."""
    usable = [offer for offer in usable_offers(context, kind, cuda) if offer.origin != "hermetic"]
    listed = [(v, offer) for offer in usable for v in offer.versions if not pin or _serves(v, pin)]
    listed.sort(key=lambda pair: (pair[1].origin == "source", nearness(pair[0], best)))
    for version, offer in listed:
        exact = pin if pin and len(versions.key(pin)) > len(versions.key(version)) else version
        yield offered(kind, exact, offer.origin, asked=bool(pin), note=offer.note)
    for offer in usable:
        if pin and offer.range and versions.matches(pin, offer.range):
            yield offered(kind, pin, offer.origin, asked=True)


def _serves(version: str, pin: str) -> bool:
    return versions.matches(version, pin) or versions.matches(pin, version)


@cache
def offered(kind: str, version: str, origin: Origin, *, asked: bool = False, note: str = "") -> Candidate:
    """Make a candidate for something that will be provided."""
    why = "asked for" if asked else "the nearest to what this release is known to build with"
    notes = (Objection(Weight.NOTE, note),) if note else ()
    return Candidate(Choice(kind, version, origin, f"{why}; it {_FROM[origin]}"), notes)


@cache
def missing(kind: str, version: str, origin: Origin = "download") -> Candidate:
    """Make the candidate of last resort: a version that is neither installed nor known to be served."""
    flag = "compiler" if kind in ("gcc", "clang") else kind
    text = (
        f"{title(kind)} {version} is not installed, and no source for it is known for this machine: "
        f"install it and give its path with --{flag}"
    )
    return Candidate(
        Choice(kind, version, origin, "it fits, but has to be installed"), (Objection(Weight.MISSING, text),)
    )


@cache
def nearness(version: str, best: str) -> tuple[int, tuple[int, ...], tuple[int, ...]]:
    """Sort key: `best` itself, later ones of its major version, earlier ones, then the rest.

    Within one series, the newest patch release comes first.
    """
    wanted, numbers = versions.key(best)[:2], versions.key(version)
    own = numbers[: len(wanted)]
    descending = tuple(-number for number in numbers)
    if own >= wanted:
        return (0 if own[0] == wanted[0] else 2), own, descending
    return 1, descending, ()
