"""Find the requests nearest to a refused one that do plan. Each is tried before it is offered."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from tensorsmith.catalog import products, releases
from tensorsmith.plan.choices import Choices
from tensorsmith.request.model import LATEST, Request
from tensorsmith.request.normalise import gpu_choices
from tensorsmith.request.options import GROUPS, OPTIONS
from tensorsmith.resolve.release import known_versions
from tensorsmith.resolve.scoring import Conflict
from tensorsmith.resolve.selection import Selection
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError

Planner = Callable[[Request], Selection]
Found = tuple[Request, Selection]

# In the order in which they are given up.
_PINS = ("compiler", "python", "bazel", "cudnn", "cuda", "cuda_compiler", "cuda_mode", "nccl", "engine")
_FEATURES = ("with_features", "without_features", "system_libs")
_MOST = 3
_ANY_GPU = "7.0"  # keeps a build on CUDA while its only CUDA pin is lifted; most toolkits know it


def alternatives(request: Request, plan: Planner, archs: tuple[str, ...]) -> list[Request]:
    """List up to three: with as few changes as will do, and those with no doubt left first."""
    for changes in _rounds(request, archs):
        found = [best for group in changes if (best := _best(group, plan))]
        if found:
            found.sort(key=lambda pair: bool(pair[1].unrepaired))
            spelled = (_spelled_out(request, pair, plan, archs) for pair in found)
            return list(dict.fromkeys(spelled))[:_MOST]
    return []


def _rounds(request: Request, archs: tuple[str, ...]) -> Iterator[list[list[Request]]]:
    """Yield ever larger changes. Each inner list is one kind of change, and gives one alternative at most."""
    pins = [name for name in _PINS if getattr(request, name)]
    fewer = [
        _with(request, **{field: tuple(f for f in getattr(request, field) if f != feature)})
        for field in _FEATURES
        for feature in getattr(request, field)
    ]
    yield [
        *([_unpinned(request, archs, name)] for name in pins),
        _other_releases(request),
        [_with(request, engine="bazel")] if request.bazel else [],
        fewer,
        _fewer_gpus(request, archs),
    ]
    yield [[_unpinned(request, archs, a, b) for i, a in enumerate(pins) for b in pins[i + 1 :]]]
    foreign = {
        o.field: () if o.many else None for o in OPTIONS if o.is_foreign_to(products.get(request.product))
    }
    free = _with(request, **dict.fromkeys(pins) | foreign | dict.fromkeys(_FEATURES, ()))
    yield [[free], _other_releases(free)]
    yield [[other, *_other_releases(other)] for other in _fewer_gpus(free, archs)]
    no_gpu = _with(free, **{option.field: None for option in GROUPS["GPU"]} | {"gpu": "none"})
    yield [[no_gpu, *_other_releases(no_gpu)]]
    yield [[_with(no_gpu, gpu=None, cpu=None, cpu_features=(), target_os=None)]]
    yield [[Request(request.product, sources=request.sources)]]
    yield [[Request(product, sources=request.sources)] for product in products.names()]


def _with(request: Request, **changes: Any) -> Request:
    return replace(request, **changes)


def _unpinned(request: Request, archs: tuple[str, ...], *names: str) -> Request:
    free = _with(request, **dict.fromkeys(names))
    loses_cuda = (
        products.get(request.product).takes("gpu")
        and not archs
        and gpu_choices(request)
        and not gpu_choices(free)
    )
    return _with(free, gpu=_ANY_GPU) if loses_cuda else free


def _other_releases(request: Request) -> list[Request]:
    """List the request with each other release, the nearest first."""
    asked = None if request.version == LATEST else request.version
    if request.source or request.ref or (not asked and request.sources != "distro"):
        return []
    order = releases.all_series()
    own = versions.key(asked or order[-1])[:2]
    position = sum(versions.key(series) < own for series in order)
    others = [v for v in known_versions(request.product) if request.version not in (v, versions.series(v))]
    others.sort(key=lambda version: abs(order.index(versions.series(version)) - position))
    return [_with(request, version=version) for version in others]


def _fewer_gpus(request: Request, archs: tuple[str, ...]) -> list[Request]:
    """List the request without its oldest GPUs, then without its newest."""
    parts = [archs[n:] for n in range(1, len(archs))] + [archs[:-n] for n in range(1, len(archs))]
    return [_with(request, gpu=",".join(part)) for part in sorted(parts, key=len, reverse=True)]


def _best(group: list[Request], plan: Planner) -> Found | None:
    """Take the first that plans with nothing in doubt, else the first with the lightest objection."""
    found = []
    for request in group:
        if result := _try(request, plan):
            found.append((request, result))
            if not result.unrepaired:
                break
    return min(found, key=lambda pair: pair[1].unrepaired, default=None)


def _try(request: Request, plan: Planner) -> Selection | None:
    try:
        return plan(request)
    except (Conflict, UsageError):
        return None


def _spelled_out(refused: Request, found: Found, plan: Planner, archs: tuple[str, ...]) -> Request:
    """Put what was chosen in place of each dropped pin, so that the suggestion shows what works."""
    request, result = found
    dropped = [name for name in _PINS if getattr(refused, name) and not getattr(request, name)]
    pinned = _with(request, **{name: _pin(result.choices, name) for name in dropped})
    if request.gpu == _ANY_GPU and not archs:
        pinned = _with(pinned, gpu=refused.gpu)
    return pinned if _try(pinned, plan) else request


def _pin(choices: Choices, name: str) -> str | None:
    chosen = getattr(choices, name, None)
    if chosen is None or isinstance(chosen, str):
        return chosen
    if name == "compiler":
        return f"{chosen.name}@{versions.major(chosen.version)}"
    return str(chosen.version) if name == "bazel" else versions.series(chosen.version)
