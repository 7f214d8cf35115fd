"""Choose the CPU to tune for, and spell it for the compiler."""

from typing import NamedTuple

from tensorsmith.host import cpu
from tensorsmith.plan.choices import Choice
from tensorsmith.resolve.context import ReleaseContext
from tensorsmith.resolve.scoring import Objection, Weight, label, sentence
from tensorsmith.standalone import versions


class CpuTuning(NamedTuple):
    """A CPU, with the flags that select it."""

    name: str
    flags: tuple[str, ...]
    features: frozenset[str]
    why: str
    objections: tuple[Objection, ...]
    extra_features: frozenset[str] = frozenset()  # beyond `features`, for kernels that are chosen at run time


def choose_cpu(context: ReleaseContext, compiler: Choice) -> CpuTuning:
    """Take the pinned CPU, else the target's own, stepping down from features that break this release."""
    target, pin = context.target, context.request.cpu
    name = target.cpu or target.arch
    why = "the target's own CPU" if target.cpu else "the target's CPU is not known, so any will run the wheel"
    if pin and pin != "native":
        name, why = cpu.canonical(pin, target.arch), "asked for"
    elif not pin and (fault := _fault(context, name, compiler)):
        lower = next((other for other in _lineage(name) if not _fault(context, other, compiler)), target.arch)
        name, why = lower, f"the best CPU below the target's {name}: {fault}"
    spelled, flags = _flags(name, compiler)
    if pin in (None, "native") and name == target.cpu:
        model = cpu.likely_model(name, target.cpu_features)
        if model != name and (tune := [f for f in _flags(model, compiler)[1] if f.startswith("-mtune=")]):
            flags = (*(flag for flag in flags if not flag.startswith("-mtune=")), *tune)
            why += f", tuned as a {model} of which some features are hidden"
    objections = list(_cannot_run(context, name)) if pin and pin != "native" else []
    if spelled not in (name, None):
        text = f"{label(compiler)} does not know the {name} CPU, so the code is tuned for {spelled}"
        objections.append(Objection(Weight.NOTE, text))
    extra = frozenset(context.request.cpu_features)
    if pin in (None, "native"):  # a processor can be newer than the name that it was given
        extra |= target.cpu_features
    return CpuTuning(
        name, flags, cpu.features(name), sentence(why), tuple(objections), extra - cpu.features(name)
    )


def _fault(context: ReleaseContext, name: str, compiler: Choice) -> str | None:
    facts = {"cpu_feature": cpu.features(name), compiler.name: frozenset([compiler.version])}
    return next((o.text for o in context.objections(facts, "cpu_feature") if o.weight), None)


def _cannot_run(context: ReleaseContext, name: str) -> list[Objection]:
    host = context.target
    if not host.cpu or name in cpu.ancestors(host.cpu):
        return []
    lacking = sorted(cpu.features(name) - host.cpu_features - cpu.features(host.cpu))
    text = (
        f"code for {name} can use {', '.join(lacking[:4])}, which this {host.cpu} CPU lacks: "
        "the build's own tools and the checks may stop with an illegal instruction here"
    )
    return [Objection(Weight.NOTE, text)] if lacking else []


def _lineage(name: str) -> list[str]:
    """List a CPU and those whose code it runs, the most capable first."""
    return sorted(cpu.ancestors(name), key=lambda other: (-len(cpu.ancestors(other)), other))


def _flags(name: str, compiler: Choice) -> tuple[str | None, tuple[str, ...]]:
    """Return the most capable CPU, up to `name`, that a compiler knows, and its flags."""
    numbers = versions.key(compiler.version)
    version = compiler.version if len(numbers) > 1 else f"{numbers[0]}.1"  # a series' first release
    for known in _lineage(name):
        for entry in cpu.table().get(known, {}).get("compilers", {}).get(compiler.name, ()):
            low, _, high = entry["versions"].partition(":")
            if versions.matches(version, f">={low or 0},<={high or 999}"):
                return known, tuple(entry["flags"].format(name=entry.get("name", known)).split())
    return None, ()
