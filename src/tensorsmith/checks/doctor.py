"""Does an official wheel work on this host? If not, why not, and what to run instead."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tensorsmith.catalog import nvidia, products, releases
from tensorsmith.catalog.releases import OfficialWheel
from tensorsmith.checks.fatbin import GpuCode
from tensorsmith.host import cpu
from tensorsmith.host import file as host_file
from tensorsmith.host.model import KINDS, Gpu, Host, Tool
from tensorsmith.plan import runtime
from tensorsmith.request import options
from tensorsmith.request.model import Request
from tensorsmith.resolve.resolver import Refusal, resolve
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import Finding, by_importance, has_error


@dataclass(frozen=True)
class Verdict:
    """The answer for one product. `reasons` speak against the newest wheel, even where an older one works."""

    product: str
    works: bool
    wheel: str  # the one that `command` installs, else the newest: "tensorflow 2.22.0"
    summary: str
    command: str  # pip's where a wheel works, else tensorsmith's
    reasons: tuple[Finding, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        return vars(self) | {"reasons": [reason.to_json() for reason in self.reasons]}


@dataclass(frozen=True)
class Diagnosis:
    """What `doctor` says of a machine."""

    host: Host
    findings: tuple[Finding, ...]
    official: tuple[Verdict, ...]  # for each product that has official wheels

    @property
    def ok(self) -> bool:
        """Whether the machine has no fault that a build could not work around."""
        return not has_error(self.findings)

    def to_json(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        return {
            "findings": [finding.to_json() for finding in self.findings],
            "host": host_file.to_json(self.host),
            "official": {verdict.product: verdict.to_json() for verdict in self.official},
        }


def diagnose(host: Host) -> Diagnosis:
    """Judge a machine. A broken tool is only a warning, because a plan passes it over."""
    tools = (tool for kind in KINDS for tool in host.tools(kind))
    findings = [*host.problems, *(replace(p, severity="warning") for tool in tools for p in tool.problems)]
    published = dict.fromkeys(wheel.product for wheel in releases.official().wheel)
    verdicts = (assess(host, name) for name in products.names() if name in published)
    return Diagnosis(host, tuple(by_importance(findings)), tuple(verdicts))


def assess(host: Host, product: str) -> Verdict:
    """Find the newest official wheel that runs on a host and uses its GPUs, with its default Python first."""
    wheels = [wheel for wheel in releases.official().wheel if wheel.product == product]
    pythons = _pythons(host)
    reasons = tuple(against(wheels[0], host, pythons[0]))
    for python in pythons:
        for wheel in wheels:
            if not any(against(wheel, host, python)):
                older = "" if wheel is wheels[0] else f", though not the newest, {wheels[0]}"
                which = f" with Python {versions.series(python.version)}" if python else ""
                summary = f"The official {wheel} works here{which}{older}."
                reasons += tuple(slow_start(wheel, host))
                return Verdict(product, True, str(wheel), summary, _install(wheel, host, python), reasons)
    wheel = next((wheel for wheel in wheels if not any(against(wheel, host, None))), wheels[0])
    if not any(against(wheel, host, None)):
        summary = f"The official {wheel} works here only with Python {versions.describe(wheel.python)}."
        command = _install_with_python(wheel, host)
    else:
        summary = f"No official {products.get(product).title} wheel works fully here."
        command = _build(host, product)
    reasons = tuple(replace(reason, fix=reason.fix or command) for reason in reasons)
    return Verdict(product, False, str(wheel), summary, command, reasons)


def _pythons(host: Host) -> Sequence[Tool | None]:
    return [tool for tool in host.tools("python") if versions.matches(tool.version, ">=3")] or [None]


def against(wheel: OfficialWheel, host: Host, python: Tool | None) -> Iterator[Finding]:
    """What rules a wheel out on a host."""
    glibc = wheel.glibc.get(host.arch)
    if glibc is None:
        yield _reason("wheel-platform-mismatch", f"There is no {wheel} for {host.arch}.")
        return
    if python and not versions.matches(python.version, wheel.python):
        text = f"{wheel} is for Python {versions.describe(wheel.python)}, not {python.version}."
        yield _reason("python-version-unsupported", text)
    if host.glibc and not versions.matches(host.glibc, f">={glibc}"):
        yield _reason("glibc-too-old", f"{wheel} needs glibc {glibc}, and this system has {host.glibc}.")
    if any(problem.cause == "no-glibc" for problem in host.problems):
        yield _reason("wheel-platform-mismatch", f"{wheel} needs glibc, which this system lacks.")
    features = host.cpu_features or cpu.features(host.cpu or "")
    if wheel.avx and host.arch == "x86_64" and (features or host.cpu) and "avx" not in features:
        yield _reason("cpu-instruction-unsupported", f"{wheel} needs AVX, which this CPU lacks.")
    if wheel.cuda and host.gpus:
        yield from _against_gpus(wheel, wheel.cuda, host)


def _against_gpus(wheel: OfficialWheel, cuda: str, host: Host) -> Iterator[Finding]:
    if host.arch != "x86_64":
        yield _reason("gpu-arch-missing-from-wheel", f"{wheel} for {host.arch} holds no GPU code.")
        return
    code = GpuCode(frozenset(wheel.gpu_code), frozenset(wheel.ptx))
    facts, reads_ptx = nvidia.cuda(cuda), nvidia.cuda(wheel.ptx_cuda or cuda)
    for gpu in dict.fromkeys(host.gpus):
        if code.runs_on(gpu.capability):
            continue
        if not code.compiles_for(gpu.capability):
            text = f"{wheel} holds {', '.join(code.names())}, and no code for {_gpu_name(gpu)}."
            yield _reason("gpu-arch-missing-from-wheel", text)
        elif reads_ptx and host.driver and not nvidia.driver_reaches(host.driver, reads_ptx.driver):
            text = (
                f"Some kernels of {wheel} have only PTX for {_gpu_name(gpu)}, "
                f"which needs driver {reads_ptx.driver}, not {host.driver}."
            )
            yield _reason(
                "driver-too-old", text, "Update NVIDIA's driver, or build with machine code for it."
            )
    if facts and host.driver and not nvidia.driver_reaches(host.driver, facts.oldest_driver):
        text = f"{wheel} uses CUDA {cuda}, which needs driver {facts.oldest_driver}, not {host.driver}."
        yield _reason("driver-too-old", text, "Update NVIDIA's driver, or build with an older CUDA.")
    # From CUDA 11 the libraries of one major version stand in for each other.
    wanted = versions.major(cuda) if facts and facts.oldest_driver != facts.driver else cuda
    if not wheel.extra and not any(
        t.usable and versions.matches(t.version, wanted) for t in host.tools("cuda")
    ):
        yield _reason("cuda-library-missing", f"{wheel} needs an installed CUDA {wanted}.")


def _reason(cause: str, message: str, fix: str = "") -> Finding:
    return Finding(cause, "warning", message, fix)


def _gpu_name(gpu: Gpu) -> str:
    return f"sm_{gpu.capability.replace('.', '')}" + (f" ({gpu.name})" if gpu.name else "")


def slow_start(wheel: OfficialWheel, host: Host) -> list[Finding]:
    """A warning for each GPU that is newer than the wheel's CUDA, so that it runs on PTX alone."""
    toolkit = nvidia.cuda(wheel.cuda or "")
    newer = [gpu for gpu in dict.fromkeys(host.gpus) if toolkit and not toolkit.targets(gpu.capability)]
    return [
        _reason(
            "gpu-arch-missing-from-wheel",
            f"{wheel} has no machine code for {_gpu_name(gpu)}, so the first start is slow: the driver "
            "compiles its PTX, which can take many minutes.",
            f"Check it with `tensorsmith verify`. For machine code, run `{_build(host, wheel.product)}`.",
        )
        for gpu in newer
    ]


def _install(wheel: OfficialWheel, host: Host, python: Tool | None) -> str:
    program = "python3"  # for the default one, so that an active virtual environment gets the wheel
    if python and python is not _pythons(host)[0]:
        program = python.path or f"python{versions.series(python.version)}"
    return shlex.join([program, "-m", "pip", "install", *runtime.for_official(wheel, host)])


def _install_with_python(wheel: OfficialWheel, host: Host) -> str:
    install = shlex.join(["uv", "pip", "install", *runtime.for_official(wheel, host)])
    return f"uv venv --python {shlex.quote(wheel.python)} && {install}"


def _build(host: Host, product: str) -> str:
    """Return a build command that plans on this host."""
    request = Request(product)
    try:
        request = Request(product, resolve(request, host).version)
    except Refusal as refusal:
        request = next(iter(refusal.alternatives), request)
    return options.command("build", request)
