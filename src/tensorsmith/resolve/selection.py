"""Make the choices for one release, or find what conflicts."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tensorsmith.catalog import nvidia, products
from tensorsmith.catalog.faults import Fault, faults_of
from tensorsmith.catalog.rows import Facts
from tensorsmith.host.model import Host
from tensorsmith.plan.choices import Choice, Choices, TreeFacts
from tensorsmith.request.model import Request
from tensorsmith.request.normalise import gpu_choices
from tensorsmith.resolve import release
from tensorsmith.resolve.bazel import choose_bazel
from tensorsmith.resolve.board import choose_cross_toolchain
from tensorsmith.resolve.compiler import (
    choose_compiler,
    companions,
    cuda_compiler,
    newer_glibcxx_needed,
    system_glibcxx,
)
from tensorsmith.resolve.context import ReleaseContext, weight_of
from tensorsmith.resolve.cpu import choose_cpu
from tensorsmith.resolve.cuda import choose_cuda
from tensorsmith.resolve.cudnn_nccl import choose_cudnn, choose_nccl
from tensorsmith.resolve.product import check_features, checked_engine, conda_build, unused_options
from tensorsmith.resolve.proof import proof_of, takes_debians
from tensorsmith.resolve.python import choose_python
from tensorsmith.resolve.resources import choose_resources
from tensorsmith.resolve.scoring import Candidate, Conflict, Objection, Weight, sentence
from tensorsmith.standalone import versions


class Selection(NamedTuple):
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


def select(request: Request, host: Host, target: Host, version: str, tree: TreeFacts | None) -> Selection:
    """Choose everything for one release; raise Conflict where that cannot work."""
    context = _context(request, host, target, version, tree)
    _refuse(fault for fault in context.faults if fault.when.holds(context.facts) and "gpu" not in fault.when)
    cross = choose_cross_toolchain(context, request.board) if request.board else None
    python = cross.python if cross else choose_python(context)
    loaded = [system_glibcxx(target), cross.glibcxx if cross else python.glibcxx]
    glibcxx = min(filter(None, loaded), key=versions.key, default=None)
    bazel = choose_bazel(context) if "bazel" in context.engine.tools else None
    gpu = _choose_gpu(context, glibcxx)
    cuda = gpu.cuda.choice.version if gpu.cuda else None
    check_features(context, cuda=bool(cuda))
    compiler = cross.compiler if cross else choose_compiler(context, cuda, glibcxx)
    device_compiler, device_why = cuda_compiler(context, compiler.choice, cuda) if cuda else (None, "")
    tuning = cross.tuning if cross else choose_cpu(context, compiler.choice)
    resources = choose_resources(context, len(gpu.archs))

    chosen = [c for c in (python, compiler, bazel, gpu.cuda, gpu.cudnn, gpu.nccl) if c]
    found = _faults_left(context, [c.choice for c in chosen], device_compiler, tuning.features)
    objections = [*(o for c in chosen for o in c.objections), *tuning.objections, *map(_objection, found)]
    objections.sort(key=lambda objection: -objection.weight)
    warnings = [sentence(objection.text) for objection in objections if objection.warns]
    reasons = {"gpu": gpu.why, "cuda_compiler": device_why, "nccl": gpu.nccl_why}
    proof, proof_why = proof_of(context, compiler.choice, cross.choice if cross else None)
    reasons |= {"cpu": sentence(tuning.why), "jobs": resources.why, "proof": proof_why}
    cautions = [
        *release.cautions(request, version, context.release, tree),
        *_machine_faults(context),
        *unused_options(context),
    ]
    choices = Choices(
        product=request.product,
        version=version,
        request=request,
        build_host=host,
        target=target,
        python=python.choice,
        compiler=compiler.choice,
        proof=proof,
        engine=context.engine.variant_of or context.engine.name,
        variant=context.engine.name if context.engine.variant_of else "",
        bazel=bazel.choice if bazel else None,
        cuda=gpu.cuda.choice if gpu.cuda else None,
        cudnn=gpu.cudnn.choice if gpu.cudnn else None,
        nccl=gpu.nccl.choice if gpu.nccl else None,
        cuda_compiler=device_compiler,
        gpu_archs=gpu.archs,
        cpu=tuning.name,
        cpu_flags=tuning.flags,
        cpu_features=tuning.features,
        static_libstdcxx=bool(newer_glibcxx_needed(context, compiler, glibcxx)),
        glibcxx=glibcxx,
        jobs=resources.jobs,
        memory=resources.memory,
        python_packages=context.release.packages if context.engine.release_packages else (),
        fixes=tuple(dict.fromkeys(fault.fix for fault in found if fault.fix)),
        warnings=tuple(dict.fromkeys([*cautions, *warnings, *resources.warnings])),
        reasons=tuple((name, why) for name, why in reasons.items() if why),
        estimate=resources.estimate,
        tree=tree,
        board=cross.choice if cross else None,
        prebuilt=conda_build(context),
        debian_by_default=takes_debians(context, cross.choice if cross else None),
        extra_cpu_features=tuning.extra_features,
    )
    unrepaired = tuple(o.weight for o in objections if o.weight > Weight.FIXABLE)
    return Selection(choices, objections[0] if objections else Objection(Weight.NOTE, ""), unrepaired)


def wanted_archs(request: Request, target: Host) -> tuple[str, ...]:
    """Return the compute capabilities that were asked for, else those of the target's GPUs."""
    if not products.get(request.product).takes("gpu") or request.gpu == "none":
        return ()
    if request.gpu and request.gpu != "auto":
        return tuple(request.gpu.split(","))
    return tuple(sorted({gpu.capability for gpu in target.gpus}, key=versions.key))


def _context(
    request: Request, host: Host, target: Host, version: str, tree: TreeFacts | None
) -> ReleaseContext:
    product, engine = products.get(request.product), checked_engine(request, host, version)
    archs = wanted_archs(request, target)
    facts: Facts = {
        "tf": [version],
        "gpu": archs,
        "arch": [target.arch],
        "glibc": [host.glibc] if host.glibc else [],
        "os": (host.os or "").lower().split(),
        "system": [name for machine in (host, target) if (name := _system_name(machine))],
        "platform": [target.platform or ""],
        "feature": request.with_features,
        "without": request.without_features,
        "system_lib": request.system_libs,
        "copt": [flag.partition("=")[0] for flag in request.copts],
    }
    known = faults_of(version, engine.compiles)
    rules = release.facts_for(request, version, engine.name, tree)
    subject = f"{product.title} {version}"
    return ReleaseContext(
        request, host, target, version, rules, subject, engine, archs, tuple(known), facts, tree
    )


def _system_name(machine: Host) -> str | None:
    """The first word of a machine's `os`, such as `ubuntu` or `windows`. WSL is Linux, whatever it is called."""
    described = (machine.os or "").lower()
    word = re.search(r"[a-z]+", described)
    return word[0] if word and machine.platform != "wsl" and "wsl" not in described else None


def _machine_faults(context: ReleaseContext) -> list[str]:
    """Repeat what `doctor` says of the machines: an unseen GPU would otherwise silently give a CPU build."""
    for_gpu = "cuda" in context.engine.tools and context.request.gpu != "none"
    return [
        f"{problem.message} {problem.fix}".strip()
        for problem in (*context.host.problems, *context.target.problems)
        if for_gpu or not problem.cause.startswith(("gpu-", "driver-"))
    ]


def _choose_gpu(context: ReleaseContext, glibcxx: str | None) -> _Gpu:
    request = context.request
    if "cuda" not in context.engine.tools:
        return _Gpu("")
    if not context.archs and not gpu_choices(request):
        return _Gpu("None, as asked." if request.gpu == "none" else "None: no NVIDIA GPU was seen.")
    cuda = choose_cuda(context, glibcxx)
    cudnn = choose_cudnn(context, cuda.choice)
    nccl, nccl_why = choose_nccl(context, cuda.choice)
    archs = context.archs or _common_archs(cuda.choice, cudnn.choice)
    if not context.archs:
        why = "No GPU was named or seen, so the common ones that this CUDA knows; --gpu narrows them"
    else:
        why = "Those of the target's GPUs" if request.gpu in (None, "auto") else "Asked for"
    return _Gpu(f"{why}. Each gets machine code.", cuda, cudnn, nccl, nccl_why, archs)


def _common_archs(cuda: Choice, cudnn: Choice) -> tuple[str, ...]:
    toolkit, line = nvidia.cuda(cuda.version), nvidia.cudnn(cudnn.version)
    able = [arch for arch in nvidia.common_archs() if toolkit and toolkit.targets(arch)]
    return tuple([arch for arch in able if not line or versions.matches(arch, line.archs)] or able)


def _faults_left(
    context: ReleaseContext, chosen: list[Choice], device_compiler: str | None, cpu_features: frozenset[str]
) -> list[Fault]:
    facts = {**context.facts, **{choice.name: [choice.version] for choice in chosen}}
    facts["nccl"] = ["bundled" for choice in chosen if (choice.name, choice.origin) == ("nccl", "hermetic")]
    facts |= {"cuda_compiler": [device_compiler or ""], "cpu_feature": cpu_features}
    compiler = next(choice for choice in chosen if choice.name in ("gcc", "clang"))
    facts |= companions(context.host, compiler)
    found = [fault for fault in context.faults if fault.when.holds(facts)]
    _refuse(found)
    return found


def _refuse(found: Iterable[Fault]) -> None:
    for fault in found:
        if fault.level == "refuse":
            raise Conflict(fault.reason)


def _objection(fault: Fault) -> Objection:
    fixed = f"; the fix `{fault.fix}` is applied" if fault.fix else ""
    return Objection(weight_of(fault), fault.reason + fixed)
