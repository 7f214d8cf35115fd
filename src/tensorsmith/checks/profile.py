"""Where a Lite wheel spends its time on a model: the time of each operator, and what XNNPACK left out."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tensorsmith.checks import bench, wheel_file
from tensorsmith.host.model import Host
from tensorsmith.standalone.errors import UsageError
from tensorsmith.system.context import Context

_SECONDS = 1.0  # of runs, for each model
# The delegate's messages name the node and its tensors, which would keep like reasons apart.
_PLACE = re.compile(r",? (?:in|of|at) (?:\w+ )?(?:tensor|node|operator) #?\d+")


@dataclass(frozen=True)
class OperatorTime:
    """All calls of one kind of operator in one run. XNNPACK's operators may each cover several nodes."""

    name: str
    xnnpack: bool
    calls: int
    ms: float  # the median over the runs, in wall time


@dataclass(frozen=True)
class LeftOut:
    """Nodes of one kind that stayed outside XNNPACK for one reason."""

    name: str
    nodes: int
    reason: str | None  # None if the wheel does not tell


@dataclass(frozen=True)
class Profile:
    """One model at one thread count. `operators` is empty for a wheel that cannot time them."""

    model: str
    threads: int
    operators: tuple[OperatorTime, ...]
    delegated: int  # nodes
    outside: tuple[LeftOut, ...]


def measure(ctx: Context, host: Host, wheel: Path, settings: bench.Settings) -> list[Profile]:
    """Profile each of the settings' models, by default on one thread."""
    if wheel_file.read_runtime(wheel).package == wheel_file.FULL:
        raise UsageError(
            f"--profile is for Lite runtimes, and {wheel.name} is the full TensorFlow.",
            "Use TensorFlow's own profiler, or give a wheel from `tensorsmith build lite`.",
        )
    settings = replace(settings, threads=settings.threads or (1,), seconds=_SECONDS)
    _, results = bench.measure(ctx, host, wheel, [], settings, task="profile")
    return [profile_of(result) for result in results]


def profile_of(result: dict[str, Any]) -> Profile:
    """Sum up what was reported for one model."""
    operators = sorted((OperatorTime(**each) for each in result["operators"]), key=lambda each: -each.ms)
    kinds = Counter((node["name"], _reason(node["reason"])) for node in result["outside"])
    outside = tuple(LeftOut(name, count, reason) for (name, reason), count in kinds.most_common())
    return Profile(result["check"], result["threads"], tuple(operators), result["delegated"], outside)


def _reason(message: str | None) -> str | None:
    """The delegate refuses an operator that it does not know without a message."""
    return None if message is None else _PLACE.sub("", message) or "the delegate does not know this operator"
