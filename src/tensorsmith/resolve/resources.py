"""Size the build: jobs from cores and memory, and what it should take."""

from typing import NamedTuple

from tensorsmith.catalog import products
from tensorsmith.catalog.products import Cost
from tensorsmith.plan.choices import Estimate
from tensorsmith.resolve.context import ReleaseContext
from tensorsmith.standalone.files import GIB

GIB_A_JOB = 2
_ASSUMED_CORES, _ASSUMED_GIB = 4, 8


class Resources(NamedTuple):
    """How hard the build may work the machine."""

    jobs: int
    memory: int  # bytes
    why: str
    estimate: Estimate
    warnings: tuple[str, ...]


def choose_resources(context: ReleaseContext, gpu_archs: int) -> Resources:
    """Allow one job a core, as far as each gets its memory."""
    request, host = context.request, context.host
    cores = host.cores or _ASSUMED_CORES
    share = (host.memory_gib or _ASSUMED_GIB) * context.engine.memory_share
    memory = request.memory or int(share * 1024) << 20
    usable = min(memory / GIB, host.memory_gib or memory / GIB)
    cost = products.cost(request.product, context.engine.name, context.version, plain=request.plain)
    fitting = max(1, min(cores, cost.most_jobs or cores, int(usable // GIB_A_JOB)))
    jobs = request.jobs or fitting
    why = (
        f"{_count(cores, 'core')}{'' if host.cores else ' (assumed)'} and {round(usable, 1):g} GiB for the "
        f"build{'' if host.memory_gib or request.memory else ' (assumed)'}, at {GIB_A_JOB} GiB a job."
    )
    if jobs == cost.most_jobs:
        why = "As many as this build can use."
    estimate = _estimate(cost, min(jobs, cores), jobs, gpu_archs)
    warnings = _warnings(context, jobs, usable, estimate)
    if usable < (needed := cost.base_gib + cost.largest_job_gib) and cost.largest_job_gib > GIB_A_JOB:
        warnings.append(
            f"The largest file takes {cost.largest_job_gib:g} GiB to compile, so even one job needs {needed:g} GiB, "
            f"and the build has {usable:.3g}: add swap, or build on a larger machine."
        )
    return Resources(jobs, memory, "Asked for." if request.jobs else why, estimate, tuple(warnings))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _estimate(cost: Cost, busy: int, jobs: int, gpu_archs: int) -> Estimate:
    work = [cost.cpu_minutes[end] + gpu_archs * cost.per_arch[end] for end in (0, 1)]
    disk = [cost.disk_gib[end] + (cost.cuda_disk_gib[end] if gpu_archs else 0) for end in (0, 1)]
    low, high = (cost.base_gib + jobs * each for each in cost.job_gib)
    high += max(0, cost.largest_job_gib - cost.job_gib[1])
    return Estimate(
        minutes=(max(1, round(work[0] / busy)), max(2, round(work[1] / busy))),
        memory_gib=(round(low, 1), round(high, 1)),
        disk_gib=(disk[0], disk[1]),
        basis=f"{work[0]:.0f} to {work[1]:.0f} CPU minutes over {_count(busy, 'job')}: {cost.source}.",
    )


def _warnings(context: ReleaseContext, jobs: int, usable: float, estimate: Estimate) -> list[str]:
    request, host = context.request, context.host
    found = []
    if request.memory and host.memory_gib and request.memory / GIB > host.memory_gib:
        found.append(f"--memory is more than the {round(host.memory_gib, 1):g} GiB that this machine allows.")
    if jobs * GIB_A_JOB > usable and not request.remote_executor:
        advice = "lower --jobs" if jobs > 1 else "add swap, or build on a larger machine"
        found.append(
            f"{round(usable, 1):g} GiB of memory for {_count(jobs, 'job')} is less than {GIB_A_JOB} GiB a job, "
            f"so the build may run out of memory: {advice}."
        )
    if host.disk_free_gib is not None and host.disk_free_gib < sum(estimate.disk_gib) / 2:
        low, high = estimate.disk_gib
        found.append(
            f"The cache has {round(host.disk_free_gib, 1):g} GiB free, and the build takes {low:g} to {high:g}: "
            "free some, or set TENSORSMITH_CACHE to another folder."
        )
    return found
