"""Check a request against what its product declares: releases, engines, options and features."""

from collections.abc import Iterator

from tensorsmith.catalog import products
from tensorsmith.catalog.products import Engine
from tensorsmith.host.model import Host
from tensorsmith.plan.model import recipe_of
from tensorsmith.request.model import LATEST, Request
from tensorsmith.request.options import OPTIONS, engine_for
from tensorsmith.resolve.context import ReleaseContext
from tensorsmith.resolve.scoring import Conflict
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError, did_you_mean

_BAZEL_HOSTS = ("x86_64", "aarch64")
_CHANGES_THE_RESULT = (
    *("ops-from", "cpu", "cuda", "cudnn", "with", "without", "copt", "bazel-arg", "cxx-abi", "cxx-std"),
    *("source", "ref", "patch", "system-libs", "pin-dep", "override-repo"),
)
_OWN_FLAGS = dict.fromkeys(
    ("cuda", "gpu", "cudnn"), "Choose GPUs with --gpu; `--gpu none` builds without CUDA."
)


def checked_engine(request: Request, host: Host, version: str) -> Engine:
    """The engine that builds a request. Raises Conflict where it cannot."""
    product = products.get(request.product)
    title, name = product.title, request.engine or product.engines[0]
    if not versions.matches(version, product.releases):
        because = f" ({product.too_old})" if product.too_old else ""
        raise Conflict(
            f"{title} {version} is too old: tensorsmith builds {versions.describe(product.releases)}{because}"
        )
    if (engine := engine_for(request)) is None:
        raise Conflict(f"{title} has no {name} build, which --engine asks for")
    if not versions.matches(version, engine.releases):
        span = versions.describe(engine.releases)
        raise Conflict(f"--{engine.chosen_by} builds {title} {span}, not {version}")
    for option in OPTIONS:
        if option.scope != "essential" or option.name in engine.options or not option.is_set(request):
            continue
        if engine.variant_of and option.name in product.engine[name].options:
            raise Conflict(f"--{option.name} does not go with --{engine.chosen_by}")
        if others := [other for other in product.engines if option.name in product.engine[other].options]:
            raise Conflict(f"--{option.name} needs {title}'s {others[0]} build, not its {name} build")
        takers = " and ".join(other.name for other in products.all_products() if other.takes(option.name))
        raise Conflict(f"--{option.name} applies only to {takers}, not to {title}")
    if "bazel" in engine.tools and host.arch not in _BAZEL_HOSTS:
        raise Conflict(f"{title} is built by Bazel, which does not run on {host.arch}")
    return engine


def unused_options(context: ReleaseContext) -> Iterator[str]:
    """Warn of each option that is set and changes nothing in this build."""
    request, engine = context.request, context.engine
    given = {option.name: option for option in OPTIONS if option.is_set(request)}
    for name, option in given.items():
        if option.scope == "optional" and name not in engine.options:
            yield f"--{name} has no effect on the {engine.name} build of {context.subject}."
        elif option.needs and given.keys().isdisjoint(option.needs.split()):
            yield f"--{name} has no effect without --{' or --'.join(option.needs.split())}."
        elif request.plain and name in engine.not_with_plain:
            yield f"--{name} has no effect with --plain."


def conda_build(context: ReleaseContext) -> str:
    """Say which of conda-forge's builds would do instead of this one; empty if none would."""
    request = context.request
    if any(option.is_set(request) for option in OPTIONS if option.name in _CHANGES_THE_RESULT):
        return ""
    asked = versions.series(request.version) if request.version not in (None, LATEST) else ""
    for build in products.get(request.product).conda:
        gpus_fit = all(build.gpus and versions.matches(arch, build.gpus) for arch in context.archs)
        if build.arch == context.target.arch and gpus_fit and versions.matches(build.version, asked or ""):
            kind = "cuda" if context.archs else "cpu"
            specs = " ".join(f"'{name}={build.version}={kind}*'" for name in build.packages)
            return f"conda-forge's build of {build.version} may save you this one: conda install -c conda-forge {specs}"
    return ""


def check_features(context: ReleaseContext, *, cuda: bool) -> None:
    """Raise Conflict for what this release or machine cannot do, and UsageError for a name that none knows."""
    request = context.request
    if not (asked := request.features):
        return
    recipe = recipe_of(request.product, context.engine.name)
    offered = recipe.features(context.version, context.target.arch)
    for name, on in asked.items():
        feature, wish = offered.get(name), f"with{'' if on else 'out'} {name}"
        if name not in recipe.features(None, context.target.arch):
            fix = ("cuda" in context.engine.tools and _OWN_FLAGS.get(name)) or did_you_mean(name, offered)
            raise UsageError(f"{context.subject} has no feature {name!r}.", fix)
        if feature is None:
            raise Conflict(f"{context.subject} has no feature {name!r}, which --{wish} names")
        if feature.needs == "cuda" and not cuda:
            if on:
                raise Conflict(f"--{wish} needs a CUDA build, and this plan is for no GPU")
        elif feature.fixed and on != feature.default:
            raise Conflict(f"{context.subject} cannot be built {wish}")
    if asked.get("tensorrt") and not any(tool.usable for tool in context.host.tools("tensorrt")):
        raise Conflict("--with tensorrt needs TensorRT, which is not installed and cannot be provided")
