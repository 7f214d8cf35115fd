"""Choose the CUDA toolkit, looking ahead to the compiler and cuDNN that each candidate would need."""

from collections.abc import Iterator
from itertools import combinations
from os.path import isabs

from tensorsmith.catalog import nvidia
from tensorsmith.plan.choices import Choice
from tensorsmith.resolve import candidates
from tensorsmith.resolve.compiler import choose_compiler
from tensorsmith.resolve.context import ReleaseContext
from tensorsmith.resolve.cudnn_nccl import choose_cudnn, downloadable
from tensorsmith.resolve.scoring import Candidate, Conflict, Objection, Weight, pick
from tensorsmith.standalone import versions


def choose_cuda(context: ReleaseContext, glibcxx: str | None) -> Candidate:
    """Take a CUDA that the release builds with, that targets the GPUs, and that the driver runs."""
    if context.request.cuda:
        known = list(_candidates(context))
    else:
        fitting = _fitting(context)
        known = [
            c
            for c in _candidates(context)
            if c.choice.origin == "host" or versions.series(c.choice.version) in fitting
        ]
    if not known:
        raise Conflict(f"none of the CUDA versions that {context.subject} can download suits these GPUs")
    return pick(known, lambda candidate: _judge(context, candidate.choice, glibcxx))


def _name_gpu(context: ReleaseContext, arch: str) -> str:
    """Name a compute capability, with the target's GPU that has it."""
    names = [gpu.name for gpu in context.target.gpus if gpu.capability == arch and gpu.name]
    return f"compute capability {arch}" + (f" ({names[0]})" if names else "")


def _cudas_needed(arch: str) -> str:
    """Put the CUDA releases that compile for a compute capability into words."""
    able = nvidia.cudas_for(arch)
    if not able:
        raise Conflict(f"no CUDA release in the catalog compiles for compute capability {arch}")
    open_ended = able[-1] == nvidia.cuda_series()[-1]
    return "CUDA " + versions.describe(f">={able[0]}" if open_ended else f">={able[0]},<={able[-1]}")


def _fitting(context: ReleaseContext) -> set[str]:
    """Return the CUDA releases that suit both the release and the GPUs; raise Conflict if there is none."""
    able = {arch: set(nvidia.cudas_for(arch)) for arch in context.archs}
    needs = {arch: f"{_name_gpu(context, arch)} needs {_cudas_needed(arch)}" for arch in context.archs}
    for older, newer in combinations(context.archs, 2):
        if not able[older] & able[newer]:
            raise Conflict(f"no one CUDA serves both GPUs: {needs[older]}, and {needs[newer]}")
    fitting = {
        series for series in nvidia.cuda_series() if versions.matches(series, context.release.cuda_fit)
    }
    span = f"{context.subject} builds with CUDA {versions.describe(context.release.cuda_fit)}"
    for arch in context.archs:
        if not fitting & able[arch]:
            raise Conflict(f"{span}, but {needs[arch]}")
    return fitting.intersection(*able.values())


def _candidates(context: ReleaseContext) -> Iterator[Candidate]:
    pin, best, mode = context.request.cuda, context.release.cuda, context.request.cuda_mode
    hermetic = [] if mode == "local" or isabs(pin or "") else downloadable(context, "cuda", best, pin)
    if mode == "hermetic":
        if not hermetic:
            raise Conflict(_why_not_hermetic(context))
        yield from hermetic
        return
    if pin and isabs(pin):
        yield candidates.at_path(context, pin, "cuda")
        return
    installed = candidates.installed(context, "cuda", pin)
    # A Jetson's driver belongs to the toolkit that came with it.
    yield from [*installed, *hermetic] if context.host.platform == "jetson" else [*hermetic, *installed]
    yield from candidates.provided(context, "cuda", best, pin)
    known = [s for s in nvidia.cuda_series() if not pin or s == pin or versions.major(s) == pin]
    for version in sorted(known, key=lambda series: candidates.nearness(series, best)) or [pin or best]:
        yield candidates.missing("cuda", version)


def _why_not_hermetic(context: ReleaseContext) -> str:
    if not context.release.cuda_downloads:
        return f"--cuda-mode hermetic needs rules that download CUDA, which {context.subject} lacks"
    if context.request.sources == "distro":
        return "--cuda-mode hermetic downloads from NVIDIA, which --sources distro rules out"
    return f"--cuda-mode hermetic needs a CUDA that {context.subject} lists for download, not {context.request.cuda}"


def _judge(context: ReleaseContext, choice: Choice, glibcxx: str | None) -> Iterator[Objection]:
    facts = nvidia.cuda(choice.version)
    if facts is None:
        yield Objection(
            Weight.REFUSED, f"the catalog knows no CUDA {choice.version} for {context.subject} to use"
        )
        return
    yield from _with_gpus(context, facts)
    yield from _with_driver(context, facts)
    yield from _with_release(context, choice.version)
    yield from _effect_on_other_choices(context, choice, glibcxx)


def _with_gpus(context: ReleaseContext, cuda: nvidia.Cuda) -> Iterator[Objection]:
    for arch in context.archs:
        if not cuda.targets(arch):
            gpu = _name_gpu(context, arch)
            text = f"CUDA {cuda.series} cannot compile for {gpu}, which needs {_cudas_needed(arch)}"
            yield Objection(Weight.REFUSED, text)


def _with_release(context: ReleaseContext, version: str) -> Iterator[Objection]:
    release = context.release
    yield from context.outside("cuda", version, release.cuda_limit, Weight.REFUSED)
    if not versions.matches(version, release.cuda_fit):
        weight = Weight.DOUBT if context.request.cuda else Weight.REFUSED
        yield from context.outside("cuda", version, release.cuda_fit, weight)
    elif versions.series(version) != versions.series(release.cuda):
        untested = context.untested("cuda", version, f"CUDA {release.cuda}")
        near = versions.major(version) == versions.major(release.cuda) or release.shipped_as("cuda", version)
        yield untested if near else untested._replace(weight=Weight.DOUBT)
    yield from context.objections({"cuda": [version]}, "cuda")


def _with_driver(context: ReleaseContext, cuda: nvidia.Cuda) -> Iterator[Objection]:
    driver = context.target.driver
    if context.target.platform == "jetson":
        own = [tool.version for tool in context.target.tools("cuda")]
        if own and versions.major(cuda.series) not in map(versions.major, own):
            text = f"this Jetson's driver is made for its own CUDA {own[0]}, not for {cuda.series}"
            yield Objection(Weight.CANNOT_RUN, text)
        return
    if not driver or not versions.key(driver):
        return
    if not nvidia.driver_reaches(driver, cuda.oldest_driver):
        text = (
            f"driver {driver} is too old to run a wheel built with CUDA {cuda.series}, which needs "
            f"{cuda.oldest_driver} or later (the build itself needs no driver)"
        )
        yield Objection(Weight.CANNOT_RUN, text)
    elif not nvidia.driver_reaches(driver, cuda.driver):
        text = (
            f"driver {driver} is older than CUDA {cuda.series}'s own ({cuda.driver}): compiled kernels "
            "run, but the driver cannot compile the wheel's PTX"
        )
        yield Objection(Weight.NOTE, text)


def _effect_on_other_choices(
    context: ReleaseContext, cuda: Choice, glibcxx: str | None
) -> Iterator[Objection]:
    """Object to a CUDA that would force a poor cuDNN, or for which no compiler fits."""
    try:
        against = choose_cudnn(context, cuda).objections
        yield from (o._replace(warns=False) for o in against if o.weight >= Weight.DOUBT)
        if context.request.compiler or context.request.cuda_compiler:  # otherwise some compiler always serves
            choose_compiler(context, cuda.version, glibcxx)
    except Conflict as conflict:
        yield Objection(Weight.REFUSED, str(conflict))
