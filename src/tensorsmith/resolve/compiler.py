"""Choose the C++ compiler, and with it what compiles GPU code and how libstdc++ is linked."""

from collections.abc import Iterator
from dataclasses import replace
from os.path import isabs

from tensorsmith.catalog import compilers, eras, nvidia
from tensorsmith.catalog.rows import Facts
from tensorsmith.catalog.toolchains import offers
from tensorsmith.host.model import Host, Tool
from tensorsmith.plan.choices import Choice
from tensorsmith.resolve import candidates
from tensorsmith.resolve.context import ReleaseContext
from tensorsmith.resolve.proof import outside_proven_range
from tensorsmith.resolve.scoring import Candidate, Objection, Weight, label, pick
from tensorsmith.standalone import versions

_NAMES = ("gcc", "clang")


def choose_compiler(context: ReleaseContext, cuda: str | None, glibcxx: str | None) -> Candidate:
    """Take a compiler that suits the release, that CUDA version, and a libstdc++ up to `glibcxx`."""

    def judge(candidate: Candidate) -> Iterator[Objection]:
        choice = candidate.choice
        facts = {choice.name: [choice.version], **companions(context.host, choice)}
        yield from _with_release(context, choice)
        yield from outside_proven_range(context, choice)
        if cuda:
            yield from _with_cuda(context, choice, cuda)
            facts |= {"cuda": [cuda], "cuda_compiler": [cuda_compiler(context, choice, cuda)[0]]}
        yield from context.objections(facts, choice.name, "cuda_compiler")
        yield from _with_target(context, candidate, glibcxx)

    return pick(_candidates(context), judge)


def companions(host: Host, compiler: Choice) -> Facts:
    """Name the assembler, linker and C++ library that an installed compiler takes from its machine.

    A compiler that is provided brings its own, so faults with these conditions do not hold for it.
    """
    if compiler.origin != "host":
        return {}
    same = (t for t in host.tools(compiler.name) if (t.version, t.path) == (compiler.version, compiler.path))
    tool = next(same, Tool(compiler.version))
    if compiler.name == "gcc":
        binutils = tool.binutils or (host.glibc and compilers.system_binutils(host.glibc))
        return {"binutils": [binutils] if binutils else []}
    glibcxx = tool.glibcxx or system_glibcxx(host)
    lld = "unknown" if tool.lld is None else "missing" if tool.lld == "none" else "found"
    return {"libstdcxx": [compilers.gcc_with(glibcxx)] if glibcxx else [], "lld": [lld]}


def cuda_compiler(context: ReleaseContext, compiler: Choice, cuda: str) -> tuple[str, str]:
    """Say what compiles GPU code, and why: Clang itself where it can, as upstream's builds do, else nvcc."""
    if context.request.cuda_compiler:
        return context.request.cuda_compiler, "Asked for."
    if compiler.name != "clang":
        return "nvcc", f"{label(compiler)} compiles no GPU code, and serves as nvcc's host compiler."
    if limit := next(_clang_limits(context, compiler, cuda), None):
        return "nvcc", f"{limit.text}, so it serves as nvcc's host compiler."
    return "clang", f"{label(compiler)} knows this CUDA and these GPUs, and upstream builds this way."


def system_glibcxx(host: Host) -> str | None:
    """Return the newest GLIBCXX version of a host's libstdc++: as probed, or going by its GCC or glibc."""
    if host.glibcxx:
        return host.glibcxx
    gccs = [tool.version for tool in host.tools("gcc") if (tool.path or "/usr/bin/").startswith("/usr/bin/")]
    gcc = versions.newest(gccs) if gccs else host.glibc and compilers.system_gcc(host.glibc)
    return compilers.glibcxx_of(gcc) if gcc else None


def newer_glibcxx_needed(context: ReleaseContext, compiler: Candidate, glibcxx: str | None) -> str | None:
    """Return the GLIBCXX version that a compiler's programs may need, if it is newer than `glibcxx`."""
    choice = compiler.choice
    if compiler.glibcxx:
        needed: str | None = compiler.glibcxx
    elif choice.name == "gcc":
        needed = compilers.glibcxx_of(choice.version)
    elif choice.origin == "host":
        needed = system_glibcxx(context.host)
    else:  # a provided Clang uses the oldest libstdc++ that is new enough
        needed = compilers.glibcxx_of(compilers.oldest_for("gcc", context.release.cxx))
    return needed if needed and glibcxx and versions.key(needed) > versions.key(glibcxx) else None


def _candidates(context: ReleaseContext) -> Iterator[Candidate]:
    pin = context.request.compiler or ""
    if isabs(pin):
        yield candidates.at_path(context, pin, *_NAMES)
        return
    name, _, version = pin.partition("@")
    names = [name] if name else list(_NAMES)
    if "clang" in names:
        yield from _own_compiler(context, version)
    for name in names:
        yield from candidates.installed(context, name, version)
    seen = set()
    if "bazel" in context.engine.tools and "gcc" not in context.release.shipped:
        names = sorted(
            names, key=lambda name: not context.release.compiler.startswith(name)
        )  # the tested one first
    provided = (
        c for name in names for c in candidates.provided(context, name, _best(context, name), version)
    )
    for candidate in provided:
        kind = candidate.choice.name, versions.major(candidate.choice.version)
        if kind not in seen:  # only the best of each major version is tried
            seen.add(kind)
            yield candidate
    if not seen:
        yield _unlisted(context, names[0], version or _best(context, names[0]))


def _own_compiler(context: ReleaseContext, pin: str) -> Iterator[Candidate]:
    configs = context.tree.configs if context.tree else frozenset()
    if "bazel" in context.engine.tools and eras.downloads_compiler(context.version, configs):
        for offer in candidates.usable_offers(context, "clang"):
            if offer.origin == "hermetic" and versions.matches(offer.versions[-1], pin):
                why = "this release brings its own compiler, which Bazel downloads"
                yield Candidate(Choice("clang", offer.versions[-1], "hermetic", why))


def _unlisted(context: ReleaseContext, name: str, version: str) -> Candidate:
    newest = versions.newest(v for offer in offers(name) for v in offer.versions)
    candidate = candidates.missing(name, version, "source" if name == "gcc" else "conda")
    if versions.matches(version, f"<={versions.major(newest)}"):
        return candidate
    text = f"{label(candidate.choice)} is not installed, and the newest known is {newest}"
    return replace(candidate, objections=(Objection(Weight.REFUSED, text),))


def _best(context: ReleaseContext, name: str) -> str:
    tested, _, version = context.release.compiler.partition(" ")
    return versions.major(version) if name == tested == "clang" else context.release.gcc


def _with_release(context: ReleaseContext, choice: Choice) -> Iterator[Objection]:
    release, name, version = context.release, choice.name, choice.version
    oldest = compilers.oldest_for(name, release.cxx)
    if not versions.matches(version, f">={oldest}"):
        text = f"{context.subject} is written in C++{release.cxx}, which {label(choice)} cannot compile"
        yield Objection(Weight.REFUSED, text)
    tested, _, tested_version = release.compiler.partition(" ")
    untested = context.untested(name, version, label(Choice(tested, tested_version, "host")))
    fit = release.gcc_fit if name == "gcc" else release.clang_fit
    if not fit:
        yield Objection(Weight.DOUBT, untested.text)
    elif not versions.matches(version, fit):
        yield from context.outside(name, version, fit, Weight.DOUBT)
    elif "bazel" in context.engine.tools and (name, versions.major(version)) != (
        tested,
        versions.major(tested_version),
    ):
        yield untested
    if choice.origin == "source":
        text = f"{label(choice)} is compiled first, which takes a working compiler and about an hour of CPU"
        yield Objection(Weight.NOTE if context.request.compiler else Weight.DOUBT, text)


def _with_cuda(context: ReleaseContext, choice: Choice, cuda: str) -> Iterator[Objection]:
    if cuda_compiler(context, choice, cuda)[0] == "clang":
        if choice.name != "clang":
            yield Objection(
                Weight.REFUSED, f"--cuda-compiler clang needs Clang as the compiler, not {label(choice)}"
            )
        else:
            yield from _clang_limits(context, choice, cuda)
    elif facts := nvidia.cuda(cuda):
        newest = replace(choice, version=facts.gcc if choice.name == "gcc" else facts.clang)
        if not versions.matches(choice.version, f"<={newest.version}"):
            text = f"CUDA {facts.series}'s nvcc accepts up to {label(newest)}, not {label(choice)}"
            yield Objection(Weight.REFUSED, text)


def _clang_limits(context: ReleaseContext, clang: Choice, cuda: str) -> Iterator[Objection]:
    newest_arch, newest_cuda = compilers.clang_cuda(clang.version)
    if unknown := [arch for arch in context.archs if not versions.matches(arch, f"<={newest_arch}")]:
        yield Objection(Weight.REFUSED, f"{label(clang)} cannot compile for compute capability {unknown[-1]}")
    if not versions.matches(cuda, f"<={newest_cuda}"):
        yield Objection(Weight.DOUBT, f"{label(clang)} knows CUDA up to {newest_cuda}, not {cuda}")


def _with_target(context: ReleaseContext, candidate: Candidate, glibcxx: str | None) -> Iterator[Objection]:
    name = label(candidate.choice)
    if needed := newer_glibcxx_needed(context, candidate, glibcxx):
        text = (
            f"{name} can need GLIBCXX_{needed}, and the libstdc++ that Python loads ends at {glibcxx}, "
            "so the wheel imports only with libstdc++ linked into it"
        )
        yield Objection(Weight.FIXABLE, text)
    ours, theirs = context.host.glibc, context.target.glibc
    if (
        candidate.choice.origin in ("host", "source")
        and ours
        and theirs
        and versions.matches(ours, f">{theirs}")
    ):
        yield Objection(Weight.CANNOT_RUN, f"{name} links against glibc {ours}, and the target has {theirs}")
