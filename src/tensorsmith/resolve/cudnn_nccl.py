"""Choose cuDNN and NCCL for a CUDA toolkit."""

from collections.abc import Iterator
from dataclasses import replace
from os.path import isabs

from tensorsmith.catalog import nvidia
from tensorsmith.catalog.toolchains import offers
from tensorsmith.plan.choices import Choice
from tensorsmith.resolve import candidates
from tensorsmith.resolve.context import ReleaseContext
from tensorsmith.resolve.scoring import Candidate, Conflict, Objection, Weight, label, pick
from tensorsmith.standalone import versions


def downloadable(
    context: ReleaseContext, kind: str, best: str, pin: str | None, cuda: str | None = None
) -> list[Candidate]:
    """List the versions of `cuda` or `cudnn` that this release's Bazel rules download, nearest first."""
    spec = getattr(context.release, f"{kind}_downloads")
    usable = [offer for offer in candidates.usable_offers(context, kind, cuda) if offer.origin == "hermetic"]
    if not spec or not usable:
        return []
    listed = [version for offer in usable for version in offer.versions if versions.matches(version, spec)]
    if context.tree:
        default = getattr(context.tree, kind)
        listed = [*(getattr(context.tree, f"{kind}_downloads") or listed), *([default] if default else [])]
    wanted = [version for version in dict.fromkeys(listed) if versions.matches(version, pin or "")]
    wanted.sort(key=lambda version: (version != best, candidates.nearness(version, best)))
    return [candidates.offered(kind, version, "hermetic", asked=bool(pin)) for version in wanted]


def choose_cudnn(context: ReleaseContext, cuda: Choice) -> Candidate:
    """Take a cuDNN that serves the release, this CUDA and the GPUs."""
    try:
        return pick(
            _cudnn_candidates(context, cuda), lambda candidate: _judge_cudnn(context, candidate, cuda)
        )
    except Conflict as conflict:
        if context.request.cudnn:
            raise
        lines = f"cuDNN {versions.describe(context.release.cudnn_fit)}"
        raise Conflict(f"no {lines}, which {context.subject} needs, fits: {conflict}") from None


def _cudnn_candidates(context: ReleaseContext, cuda: Choice) -> Iterator[Candidate]:
    pin, best = context.request.cudnn, context.release.cudnn
    if pin and isabs(pin):
        yield candidates.at_path(context, pin, "cudnn")
        return
    if cuda.origin == "hermetic":
        fetched = downloadable(context, "cudnn", best, pin, cuda.version)
        yield from fetched[:1]  # the tested one; failing that, the newest
        yield from sorted(fetched[1:], key=lambda c: versions.key(c.choice.version), reverse=True)
    yield from candidates.installed(context, "cudnn", pin)
    yield from candidates.provided(context, "cudnn", best, pin, cuda.version)
    if context.target.platform == "jetson" and context.target.tools("cudnn") and not pin:
        return  # JetPack brings the one cuDNN that there is for it
    listed = [version for offer in offers("cudnn") for version in offer.versions]
    for version in [pin] if pin else [best, *sorted(listed, key=lambda v: candidates.nearness(v, best))]:
        yield candidates.missing("cudnn", version)


def _judge_cudnn(context: ReleaseContext, candidate: Candidate, cuda: Choice) -> Iterator[Objection]:
    version, release = candidate.choice.version, context.release
    name = label(candidate.choice)
    yield from context.outside("cudnn", version, release.cudnn_limit, Weight.REFUSED)
    outside_fit = Weight.DOUBT if context.request.cudnn else Weight.REFUSED
    yield from context.outside("cudnn", version, release.cudnn_fit, outside_fit)
    if line := nvidia.cudnn(version):
        if not versions.matches(cuda.version, line.cuda):
            text = f"{name} is made for CUDA {versions.describe(line.cuda)}, not {cuda.version}"
            yield Objection(Weight.REFUSED, text)
        elif not versions.matches(cuda.version, line.cuda_listed):
            text = f"NVIDIA lists {name} for CUDA {versions.describe(line.cuda_listed)}, not {cuda.version}"
            yield Objection(Weight.NOTE if candidate.choice.origin == "host" else Weight.FIXABLE, text)
        for arch in context.archs:
            if not versions.matches(arch, line.archs):
                text = f"{name} runs on compute capability {versions.describe(line.archs)}, not {arch}"
                yield Objection(Weight.REFUSED, text)
    yield from _built_for(context, candidate, cuda)


def _built_for(context: ReleaseContext, library: Candidate, cuda: Choice) -> Iterator[Objection]:
    """Object to an installed library that was built, or probably built, for another major CUDA."""
    if library.choice.origin != "host":
        return
    name, ours = f"this {label(library.choice)}", versions.major(cuda.version)
    beside = {versions.major(tool.version) for tool in context.host.tools("cuda")}
    if library.cuda and versions.major(library.cuda) != ours:
        yield Objection(Weight.REFUSED, f"{name} was built for CUDA {library.cuda}, not {cuda.version}")
    elif not library.cuda and beside and ours not in beside:
        yield Objection(Weight.DOUBT, f"{name} probably belongs to the installed CUDA, not to {cuda.version}")


def choose_nccl(context: ReleaseContext, cuda: Choice) -> tuple[Candidate | None, str]:
    """Take NCCL where it is asked for, there are several GPUs, or the rules look for it; and say why."""
    request = context.request
    if request.nccl == "none" or "nccl" in request.without_features:
        return None, "Left out, as asked."
    chosen = pick(_nccl_candidates(context, cuda), lambda candidate: _built_for(context, candidate, cuda))
    if request.nccl or "nccl" in request.with_features:
        return chosen, "Asked for."
    if len(context.target.gpus) > 1:
        return chosen, f"The machine has {len(context.target.gpus)} GPUs."
    if context.release.cuda_downloads and cuda.origin != "hermetic" and not chosen.score:
        return chosen, "Beside a local toolkit this release's rules look for it; --nccl none leaves it out."
    return None, "Left out, as it serves only machines with several GPUs; --with nccl adds it."


def _nccl_candidates(context: ReleaseContext, cuda: Choice) -> Iterator[Candidate]:
    pin = context.request.nccl
    if pin and isabs(pin):
        yield candidates.at_path(context, pin, "nccl")
        return
    why = "the copy that the tree pins; it is downloaded by Bazel"
    bundled = Candidate(Choice("nccl", context.release.nccl, "hermetic", why))
    # Where the rules download CUDA, the NCCL they download is tied to it.
    can_bundle = versions.matches(context.release.nccl, pin or "") and (
        cuda.origin == "hermetic" or not context.release.cuda_downloads
    )
    if can_bundle and cuda.origin == "hermetic":
        yield bundled
    yield from candidates.installed(context, "nccl", pin)
    provided = list(candidates.provided(context, "nccl", "2", pin, cuda.version))
    if can_bundle and (context.request.sources != "distro" or not provided):
        yield replace(
            bundled,
            objections=tuple(context.objections({"nccl": ["bundled"], "cuda": [cuda.version]}, "nccl")),
        )
    yield from provided
    yield candidates.missing("nccl", pin or "2")
