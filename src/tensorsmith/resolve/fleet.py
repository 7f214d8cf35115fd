"""One build for several machines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from itertools import combinations
from typing import TypeVar

from tensorsmith.host import cpu
from tensorsmith.host.model import Host, Tool
from tensorsmith.resolve.resolver import Refusal
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import NoPlanError

_Result = TypeVar("_Result")


def plan_for_all(machines: Mapping[str, Host], plan: Callable[[Host], _Result]) -> _Result:
    """Plan for what the named machines have in common, or say which of them rule that out."""
    for (name, one), (other_name, other) in combinations(machines.items(), 2):
        if (one.arch, one.platform == "jetson") != (other.arch, other.platform == "jetson"):
            kinds = ["a Jetson" if each.platform == "jetson" else each.arch for each in (one, other)]
            raise NoPlanError(
                f"No one build serves both {name} and {other_name}: they are {kinds[0]} and {kinds[1]}.",
                "Build for each on its own.",
            )
    try:
        return plan(common(list(machines.values())))
    except Refusal as refusal:
        for names in (*combinations(machines, 1), *combinations(machines, 2)):
            try:
                plan(common([machines[name] for name in names]))
            except Refusal as narrower:
                if len(names) == 1:
                    raise Refusal(f"For {names[0]}: {narrower.message}", refusal.alternatives) from None
                message = f"No one build serves both {names[0]} and {names[1]}. {narrower.message}"
                raise NoPlanError(message, "Build for each on its own.") from None
        raise


def common(machines: Sequence[Host]) -> Host:
    """A machine whose build runs on all of these: every GPU, the common CPU, the oldest libraries and driver."""
    first = machines[0]
    if len(machines) == 1:
        return first
    # A machine whose CPU is not known is taken to have only its architecture's baseline.
    features = reduce(frozenset.intersection, (each.cpu_features for each in machines))
    return Host(
        first.arch,
        glibc=_oldest(each.glibc for each in machines),
        glibcxx=_oldest(each.glibcxx for each in machines),
        cpu=_common_cpu(machines, features),
        cpu_features=features,
        driver=_oldest(each.driver for each in machines if each.gpus),
        gpus=tuple(dict.fromkeys(gpu for each in machines for gpu in each.gpus)),
        platform=first.platform if first.platform == "jetson" else None,
        installed={"python": _common_pythons(machines), "cuda": first.tools("cuda")},
        problems=tuple(dict.fromkeys(problem for each in machines for problem in each.problems)),
    )


def _oldest(known: Iterable[str | None]) -> str | None:
    return min(filter(None, known), key=versions.key, default=None)


def _common_cpu(machines: Sequence[Host], features: frozenset[str]) -> str:
    arch = machines[0].arch
    lines = (cpu.ancestors(each.cpu or arch) for each in machines)
    shared = [name for name in reduce(frozenset.intersection, lines) if cpu.features(name) <= features]
    return max(
        shared, key=lambda name: (len(cpu.features(name)), len(cpu.ancestors(name)), name), default=arch
    )


def _common_pythons(machines: Sequence[Host]) -> tuple[Tool, ...]:
    """The Pythons of a series that every machine has, of the machines that list any."""
    listing = [each.tools("python") for each in machines if each.tools("python")]
    series = [{versions.series(tool.version) for tool in tools} for tools in listing]
    everywhere = (tool for tools in listing for tool in tools)
    return tuple(tool for tool in everywhere if all(versions.series(tool.version) in own for own in series))
