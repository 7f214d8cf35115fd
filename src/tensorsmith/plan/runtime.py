"""What a wheel needs beside it from PyPI, as pip requirements.

NVIDIA's libraries work with a program built for an older release of the same major version. So each range starts
at what the wheel was built with, or at the first release that knows the GPUs. It ends before a release that
drops one of the GPUs, or that is newer than the driver.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tensorsmith.catalog import nvidia
from tensorsmith.catalog.releases import OfficialWheel
from tensorsmith.catalog.wheels import limits_for
from tensorsmith.host.model import Host
from tensorsmith.plan.choices import Choices
from tensorsmith.standalone import versions
from tensorsmith.standalone.names import fill_names


@dataclass(frozen=True)
class CudaBuild:
    """What a wheel was built with, and the compute capabilities that it is to run on."""

    version: str  # TensorFlow's
    cuda: str
    cudnn: str
    nccl: bool
    gpus: tuple[str, ...]


def for_build(choices: Choices) -> tuple[str, ...]:
    """The list for the wheel that these choices build."""
    if choices.artifact != "wheel":
        return ()
    from_nvidia = (each for group in nvidia_for_build(choices).values() for each in group)
    return (*from_nvidia, *limits_for(choices.product, choices.version))


def nvidia_for_build(choices: Choices) -> dict[str, list[str]]:
    """NVIDIA's part of that list, as `nvidia_packages` gives it."""
    if choices.cuda is None or choices.cudnn is None:
        return {}
    cuda, cudnn = choices.cuda.version, choices.cudnn.version
    build = CudaBuild(choices.version, cuda, cudnn, choices.nccl is not None, choices.gpu_archs)
    return nvidia_packages(build, choices.target)


def for_official(wheel: OfficialWheel, host: Host) -> list[str]:
    """All that pip is given for an official wheel on a host, starting with the wheel itself."""
    beside = dict.fromkeys([*wheel.beside, *limits_for(wheel.package, wheel.version)])
    extra = f"[{wheel.extra}]" if wheel.extra and host.gpus else ""
    return [f"{wheel.package}{extra}=={wheel.version}", *bounds_on_extra(wheel, host), *beside]


def bounds_on_extra(wheel: OfficialWheel, host: Host) -> list[str]:
    """The ranges that a host's GPUs and driver narrow among the packages of an official wheel's extra."""
    if not (host.gpus and wheel.extra and wheel.cuda and wheel.cudnn):
        return []
    build = CudaBuild(wheel.version, wheel.cuda, wheel.cudnn, nccl=False, gpus=())
    anywhere = nvidia_packages(build, Host(host.arch))
    here = nvidia_packages(replace(build, gpus=tuple(gpu.capability for gpu in host.gpus)), host)
    return [each for kind, group in here.items() for each in group if each not in anywhere.get(kind, ())]


def nvidia_packages(build: CudaBuild, host: Host) -> dict[str, list[str]]:
    """The requirements for `cuda`, `cudnn` and `nccl`. One that PyPI lacks for this host is left out."""
    major = versions.major(build.cuda)
    toolkit = [] if host.platform == "jetson" else _toolkit(build, host)  # PyPI's Arm builds are for servers
    if not toolkit:
        return {}
    table, found = nvidia.runtime(), {"cuda": toolkit}
    if versions.matches(build.cudnn, table.cudnn.published.get(host.arch, "<0")):
        found["cudnn"] = [_requirement(_package("cudnn", major), *_cudnn_range(build))]
    if build.nccl:
        found["nccl"] = [
            _requirement(_package(name, major), least, _next_major(least))
            for name, library in (("nccl", table.nccl), ("nvshmem", table.nvshmem))
            for releases, least in library.least.items()
            if versions.matches(build.version, releases)
        ]
    return found


def _toolkit(build: CudaBuild, host: Host) -> list[str]:
    major, table = versions.major(build.cuda), nvidia.runtime()
    published = {
        series: row
        for row in table.release
        for series in nvidia.cuda_series()
        if versions.major(series) == major and versions.matches(series, row.cuda) and host.arch in row.arch
    }
    # Before CUDA 12 the libraries' file names changed within a major version.
    wanted = f">={versions.series(build.cuda)}" if int(major) >= 12 else versions.series(build.cuda)
    later = [series for series in published if versions.matches(series, wanted)]
    if not later or major not in table.toolkit:
        return []
    low = next((series for series in later if _knows(series, build.gpus)), later[0])
    after_low = later[later.index(low) + 1 :]
    limit = next((s for s in after_low if not (_knows(s, build.gpus) and _driver_has(s, host))), None)
    followers = [_requirement(name, low, limit or _next_major(low)) for name in table.toolkit[major].follows]
    others = [
        _requirement(
            _package(name, major), first, published[limit].first[name] if limit else _next_major(first)
        )
        for name, first in published[low].first.items()
    ]
    return sorted([*followers, *others])


def _knows(series: str, gpus: Sequence[str]) -> bool:
    toolkit = nvidia.cuda(series)
    return toolkit is not None and all(map(toolkit.targets, gpus))


def _driver_has(series: str, host: Host) -> bool:
    """Whether the driver is as new as that CUDA, so that it can load what ptxas and NVRTC make at run time."""
    toolkit = nvidia.cuda(series)
    return toolkit is not None and (not host.driver or nvidia.driver_reaches(host.driver, toolkit.driver))


def _cudnn_range(build: CudaBuild) -> tuple[str, str]:
    """TensorFlow accepts a cuDNN of its own major version, and of its own minor version or a later one."""
    major, minor = (*versions.key(build.cudnn), 0)[:2]
    starts = [
        bound
        for line in nvidia.cudnn_lines().line
        for clause in versions.clauses(line.versions)
        for _, bound in clause
        if len(bound) == 2 and bound[0] == major and bound[1] > minor
    ]
    lines = [f"{major}.{each}" for each in sorted({minor, *(bound[1] for bound in starts)})]
    serving = [version for version in lines if _cudnn_serves(version, build)]
    low = serving[0] if serving else lines[0]
    dropped = (version for version in lines[lines.index(low) + 1 :] if version not in serving)
    return low, next(dropped, _next_major(low))


def _cudnn_serves(version: str, build: CudaBuild) -> bool:
    line = nvidia.cudnn(version)
    if line is None:
        return True
    return versions.matches(build.cuda, line.cuda) and all(
        versions.matches(g, line.archs) for g in build.gpus
    )


def _package(library: str, major: str) -> str:
    return fill_names(nvidia.packaging().pypi.name, kind=library, major=major)


def _next_major(version: str) -> str:
    return str(versions.key(version)[0] + 1)


def _requirement(name: str, low: str, limit: str) -> str:
    return f"{name}>={low},<{limit}"
