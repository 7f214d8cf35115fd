"""Make the choices for one release, or find what clashes."""

from collections.abc import Iterable
from typing import NamedTuple

from tensorsmith.catalog import nvidia, versions
from tensorsmith.catalog.faults import Facts, Fault, faults
from tensorsmith.catalog.load import table
from tensorsmith.host.model import Host
from tensorsmith.resolve import release
from tensorsmith.resolve.bazel import choose_bazel
from tensorsmith.resolve.board import choose_crossing
from tensorsmith.resolve.case import Case, weight_of
from tensorsmith.resolve.choices import Choice, Choices
from tensorsmith.resolve.compiler import choose_compiler, cuda_compiler, outgrows, system_glibcxx
from tensorsmith.resolve.cpu import choose_cpu
from tensorsmith.resolve.cuda import choose_cuda
from tensorsmith.resolve.features import check_features
from tensorsmith.resolve.libraries import choose_cudnn, choose_nccl
from tensorsmith.resolve.normalise import gpu_choices
from tensorsmith.resolve.options import OPTIONS
from tensorsmith.resolve.proof import proof_of
from tensorsmith.resolve.python import choose_python
from tensorsmith.resolve.request import Request
from tensorsmith.resolve.resources import size_build
from tensorsmith.resolve.tree import TreeFacts
from tensorsmith.resolve.weighing import Candidate, Clash, Objection, Weight, sentence

_UNSET = (None, (), "none", "auto")
_BAZEL_HOSTS = ("x86_64", "aarch64")


class Attempt(NamedTuple):
    """Choices, and the objections that remain against them."""

    choices: Choices
    worst: Objection
    unrepaired: tuple[Weight, ...]  # heaviest first; the lower tuple is the better one


class _Gpu(NamedTuple):
    why: str
    cuda: Candidate | None = None
    cudnn: Candidate | None = None
    nccl: Candidate | None = None
    nccl_why: str = ""
    archs: tuple[str, ...] = ()


def attempt(request: Request, host: Host, target: Host, version: str, tree: TreeFacts | None) -> Attempt:
    """Choose everything for one release; raise Clash where that cannot work."""
    case = _case(request, host, target, version, tree)
    _refuse(fault for fault in case.faults if fault.holds(case.facts) and "gpu" not in fault.when)
    crossing = choose_crossing(case, request.board) if request.board else None
    python = crossing.python if crossing else choose_python(case)
    loaded = [system_glibcxx(target), crossing.glibcxx if crossing else python.glibcxx]
    glibcxx = min(filter(None, loaded), key=versions.key, default=None)
    bazel = choose_bazel(case) if case.engine == "bazel" else None
    gpu = _choose_gpu(case, glibcxx)
    cuda = gpu.cuda.choice.version if gpu.cuda else None
    check_features(case, cuda=bool(cuda))
    compiler = crossing.compiler if crossing else choose_compiler(case, cuda, glibcxx)
    device_compiler, device_why = cuda_compiler(case, compiler.choice, cuda) if cuda else (None, "")
    tuning = crossing.tuning if crossing else choose_cpu(case, compiler.choice)
    sizing = size_build(case, len(gpu.archs))

    chosen = [c for c in (python, compiler, bazel, gpu.cuda, gpu.cudnn, gpu.nccl) if c]
    found = _faults_left(case, [c.choice for c in chosen], device_compiler, tuning.features)
    objections = [*(o for c in chosen for o in c.objections), *tuning.objections, *map(_objection, found)]
    objections.sort(key=lambda objection: -objection.weight)
    said = [sentence(objection.text) for objection in objections if objection.warns]
    reasons = {"gpu": gpu.why, "cuda_compiler": device_why, "nccl": gpu.nccl_why}
    proof, proof_why = proof_of(case, compiler.choice, crossing.choice if crossing else None)
    reasons |= {"cpu": tuning.why, "jobs": sizing.why, "proof": proof_why}
    cautions = [*release.cautions(request, version, case.release, tree), *_machine_faults(case)]
    choices = Choices(
        product=request.product,
        version=version,
        request=request,
        build_host=host,
        target=target,
        python=python.choice,
        compiler=compiler.choice,
        proof=proof,
        engine=case.engine,
        bazel=bazel.choice if bazel else None,
        cuda=gpu.cuda.choice if gpu.cuda else None,
        cudnn=gpu.cudnn.choice if gpu.cudnn else None,
        nccl=gpu.nccl.choice if gpu.nccl else None,
        cuda_compiler=device_compiler,
        gpu_archs=gpu.archs,
        cpu=tuning.name,
        cpu_flags=tuning.flags,
        cpu_features=tuning.features,
        static_libstdcxx=bool(outgrows(case, compiler, glibcxx)),
        glibcxx=glibcxx,
        jobs=sizing.jobs,
        memory=sizing.memory,
        python_packages=case.release.packages if request.product == "tensorflow" else (),
        fixes=tuple(dict.fromkeys(fault.fix for fault in found if fault.fix)),
        warnings=tuple(dict.fromkeys([*cautions, *said, *sizing.warnings])),
        reasons=tuple((name, why) for name, why in reasons.items() if why),
        estimate=sizing.estimate,
        tree=tree,
        board=crossing.choice if crossing else None,
    )
    unrepaired = tuple(o.weight for o in objections if o.weight > Weight.FIXABLE)
    return Attempt(choices, objections[0] if objections else Objection(Weight.NOTE, ""), unrepaired)


def wanted_archs(request: Request, target: Host) -> tuple[str, ...]:
    """Return the compute capabilities that were asked for, else those of the target's GPUs."""
    if request.product != "tensorflow" or request.gpu == "none":
        return ()
    if request.gpu and request.gpu != "auto":
        return tuple(request.gpu.split(","))
    return tuple(sorted({gpu.capability for gpu in target.gpus}, key=versions.key))


def _case(request: Request, host: Host, target: Host, version: str, tree: TreeFacts | None) -> Case:
    product = table("products")[request.product]
    engine = request.engine or product["engines"][0]
    _check_product(request, host, version, engine)
    archs = wanted_archs(request, target)
    facts: Facts = {
        "tf": [version],
        "gpu": archs,
        "arch": [target.arch],
        "glibc": [host.glibc] if host.glibc else [],
        "os": (host.os or "").lower().split(),
        "platform": [target.platform or ""],
        "feature": request.with_features,
        "without": request.without_features,
        "copt": [flag.partition("=")[0] for flag in request.copts],
    }
    known = [f for f in faults(version) if request.product == "tensorflow" or (f.lite and engine == "bazel")]
    rules = release.facts_for(request, version, engine, tree)
    subject = f"{product['title']} {version}"
    return Case(request, host, target, version, rules, subject, engine, archs, tuple(known), facts, tree)


def _check_product(request: Request, host: Host, version: str, engine: str) -> None:
    product = table("products")[request.product]
    title = product["title"]
    if not versions.matches(version, product["releases"]):
        span, because = versions.describe(product["releases"]), product.get("too_old")
        raise Clash(
            f"{title} {version} is too old: tensorsmith builds {span}" + f" ({because})" * bool(because)
        )
    if engine not in product["engines"]:
        raise Clash(f"{title} has no {engine} build, which --engine asks for")
    for option in OPTIONS:
        if option.only not in (None, request.product) and getattr(request, option.field) not in _UNSET:
            raise Clash(f"--{option.name} applies only to {option.only}, not to {title}")
    if request.bazel and engine != "bazel":
        raise Clash(f"--bazel pins a tool that {title}'s {engine} build does not use")
    if engine == "bazel" and request.board:
        raise Clash(f"--board needs {title}'s CMake build, not --engine bazel")
    if engine == "bazel" and host.arch not in _BAZEL_HOSTS:
        raise Clash(f"{title} is built by Bazel, which does not run on {host.arch}")


def _machine_faults(case: Case) -> list[str]:
    """Repeat what `doctor` says of the machines: a GPU that went unseen would else give a CPU build in silence."""
    for_gpu = case.request.product == "tensorflow" and case.request.gpu != "none"
    return [
        f"{problem.message} {problem.fix}".strip()
        for problem in (*case.host.problems, *case.target.problems)
        if for_gpu or not problem.cause.startswith(("gpu-", "driver-"))
    ]


def _choose_gpu(case: Case, glibcxx: str | None) -> _Gpu:
    request = case.request
    if request.product != "tensorflow":
        return _Gpu("")
    if not case.archs and not gpu_choices(request):
        return _Gpu("None, as asked." if request.gpu == "none" else "None: no NVIDIA GPU was seen.")
    cuda = choose_cuda(case, glibcxx)
    cudnn = choose_cudnn(case, cuda.choice)
    nccl, nccl_why = choose_nccl(case, cuda.choice)
    archs = case.archs or _common_archs(cuda.choice, cudnn.choice)
    if not case.archs:
        why = "No GPU was named or seen, so the common ones that this CUDA knows; --gpu narrows them"
    else:
        why = "Those of the target's GPUs" if request.gpu in (None, "auto") else "Asked for"
    return _Gpu(
        f"{why}. PTX for {archs[-1]} lets later GPUs run the wheel.", cuda, cudnn, nccl, nccl_why, archs
    )


def _common_archs(cuda: Choice, cudnn: Choice) -> tuple[str, ...]:
    toolkit, line = nvidia.cuda(cuda.version), nvidia.cudnn(cudnn.version)
    able = [arch for arch in nvidia.common_archs() if toolkit and toolkit.targets(arch)]
    return tuple([arch for arch in able if not line or versions.matches(arch, line.archs)] or able)


def _faults_left(
    case: Case, chosen: list[Choice], device_compiler: str | None, cpu_features: frozenset[str]
) -> list[Fault]:
    facts = {**case.facts, **{choice.name: [choice.version] for choice in chosen}}
    facts["nccl"] = ["bundled" for choice in chosen if (choice.name, choice.origin) == ("nccl", "hermetic")]
    facts |= {"cuda_compiler": [device_compiler or ""], "cpu_feature": cpu_features}
    found = [fault for fault in case.faults if fault.holds(facts)]
    _refuse(found)
    return found


def _refuse(found: Iterable[Fault]) -> None:
    for fault in found:
        if fault.level == "refuse":
            raise Clash(fault.reason)


def _objection(fault: Fault) -> Objection:
    fixed = f"; the fix `{fault.fix}` is applied" if fault.fix else ""
    return Objection(weight_of(fault), fault.reason + fixed)
