"""Choose how to build for a board: its system, the cross compiler, and the Python that verifies the wheel.

Debian's packages are the board's own, so they come first on any distribution. conda-forge serves where they
do not fit, but only for 64-bit boards.
"""

from dataclasses import replace
from os.path import isabs
from typing import NamedTuple

from tensorsmith.catalog import boards, compilers, distro, products
from tensorsmith.catalog.boards import Architecture, Board, System
from tensorsmith.host.model import Host, Tool
from tensorsmith.plan.choices import BoardChoice, Choice
from tensorsmith.request.model import Request
from tensorsmith.resolve import candidates
from tensorsmith.resolve.context import ReleaseContext
from tensorsmith.resolve.cpu import CpuTuning
from tensorsmith.resolve.python import choose_python
from tensorsmith.resolve.scoring import Candidate, Objection, Weight, pick, sentence
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import NoPlanError, UsageError


class CrossToolchain(NamedTuple):
    """What a board decides in place of the machine that builds."""

    python: Candidate
    compiler: Candidate
    tuning: CpuTuning
    choice: BoardChoice
    glibcxx: str | None  # of the system that verifies the wheel, which may be older than the board's


def board_host(board: Board, system: System | None = None) -> Host:
    """Describe a board as a machine."""
    host = Host(board.arch, cpu=board.cpu, cpu_features=frozenset(board.features))
    if system is None:
        return host
    python = {"python": (Tool(system.python),)}
    return replace(host, os=system.os, glibc=system.glibc, glibcxx=system.glibcxx, installed=python)


def target_of(request: Request, target: Host | None) -> Host | None:
    """Return the machine that the wheel is for: the board's, if the request names one."""
    if not products.get(request.product).takes("board"):
        return target
    if not request.board:
        if request.target_os:
            raise UsageError("--target-os names a board's system, and no board is named.", "Add --board.")
        return target
    if target is not None:
        raise UsageError("--board and --target both say what the wheel is for.", "Give one of them.")
    if request.cpu:
        raise UsageError(
            "--board decides the CPU, so it cannot go with --cpu.",
            "Leave --cpu out. For another core, take --board aarch64 or armv7 and add --copt=-mtune=CORE.",
        )
    return board_host(boards.board(request.board), boards.system(request.target_os))


def choose_cross_toolchain(context: ReleaseContext, name: str) -> CrossToolchain:
    """Choose everything that depends on the board. Raises NoPlanError where no working wheel can be built."""
    board, system = boards.board(name), boards.system(context.request.target_os)
    arch = boards.architecture(board.arch)
    check_host(context.host)
    _check_served(context.request, board, arch)
    python = _python(context, system)
    runtime = python_source(arch, versions.series(python.choice.version))
    compiler, suite = _compiler(context, arch, system, runtime)
    notes = [*_ruy_notes(context, suite), *_notes(arch, system, python.choice)]
    why = board.title
    tuning = CpuTuning(
        board.cpu,
        board.flags,
        frozenset(board.features),
        sentence(why),
        tuple(notes),
        frozenset(context.request.cpu_features),
    )
    choice = BoardChoice(board, system, suite, runtime)
    return CrossToolchain(python, compiler, tuning, choice, runtime.glibcxx if runtime else None)


def check_host(host: Host) -> None:
    """Refuse a machine for which no cross compiler or emulator can be provided."""
    if host.arch not in boards.table().tools.hosts:
        raise NoPlanError(
            f"A board's tools are provided on x86-64 and 64-bit Arm, and this machine is {host.arch}.",
            "On the board itself, leave --board out. Otherwise use a 64-bit machine.",
        )


def _check_served(request: Request, board: Board, arch: Architecture) -> None:
    if arch.packages_need and (not isabs(request.compiler or "") or request.sources == "distro"):
        raise NoPlanError(
            f"A wheel for {board.name} ({arch.processor}) cannot be made from Debian's packages: their "
            f"start-up code, libgcc and ruy need {arch.packages_need}, so it would stop there with an "
            "illegal instruction.",
            f"Give a compiler made for {arch.processor} with `--compiler PATH --sources upstream`, or let "
            f"Yocto make one: `tensorsmith export yocto lite --board {board.name} --out DIR`.",
        )


def _python(context: ReleaseContext, system: System) -> Candidate:
    """The build's own scripts run under the same version as the board's, so that packages match it."""
    if context.request.python:
        return choose_python(context)
    chosen = choose_python(context._replace(request=replace(context.request, python=system.python)))
    return replace(chosen, choice=replace(chosen.choice, why=f"{system.title} has Python {system.python}."))


def _debian_systems() -> list[System]:
    """Debian's releases, the newest first."""
    found = [system for system in boards.all_systems() if system.suite and system.gcc]
    return sorted(found, key=lambda system: versions.key(system.glibc), reverse=True)


def python_source(arch: Architecture, series: str) -> System | None:
    """Return the Debian release that has this Python for the board; None to take it from conda-forge."""
    systems = _debian_systems()
    found = next((system for system in systems if system.python == series), None)
    if found is None and not arch.conda:
        offered = ", ".join(f"{system.python} (--target-os {system.name})" for system in systems)
        raise NoPlanError(
            f"Python {series} is not available for {arch.name}: only Debian serves that architecture.",
            f"Choose from {offered}, or put a 64-bit system on the board.",
        )
    return found


def _compiler(
    context: ReleaseContext, arch: Architecture, system: System, runtime: System | None
) -> tuple[Candidate, System | None]:
    """The compiler, and the Debian release that it comes from, if any."""
    pin = context.request.compiler or "gcc"
    if isabs(pin):
        return pick([candidates.at_path(context, pin, "gcc", "clang")], lambda _: ()), None
    name, _, version = pin.partition("@")
    if name != "gcc":
        raise NoPlanError(
            f"The cross compiler that tensorsmith provides is GCC, not {name}.",
            "Leave --compiler out, or give the path of a compiler that builds for the board by default.",
        )
    # Debian's compiler has to run here, and its output on the board and under the Python that verifies it.
    limits = [system.glibc, runtime.glibc if runtime else None, context.host.glibc]
    fitting = [
        each
        for each in _debian_systems()
        if all(versions.matches(limit, f">={each.glibc}") for limit in limits if limit)
    ]
    suite = next((each for each in fitting if not version or versions.major(version) == each.gcc), None)
    if suite and runtime and context.host.arch != arch.name:
        why = f"Debian {suite.name}'s cross compiler for {arch.triplet}, with glibc {suite.glibc}."
        return Candidate(Choice("gcc", str(suite.gcc), "download", why)), suite
    if arch.conda:
        return _from_conda(context, arch, version), None
    if fitting:
        offered = " or ".join(f"gcc@{each.gcc}" for each in fitting)
        raise NoPlanError(
            f"Debian has no GCC {version} for {arch.name} that suits {system.name} and this machine.",
            f"Leave --compiler out, or take {offered}.",
        )
    raise NoPlanError(
        f"Debian's cross compilers for {arch.name} need a newer glibc than this machine's {context.host.glibc}.",
        "Build in a container, with `tensorsmith export dockerfile`, or give --compiler PATH.",
    )


def _from_conda(context: ReleaseContext, arch: Architecture, pin: str) -> Candidate:
    tools = boards.table().tools
    version = pin or tools.conda_gcc
    if not versions.matches(version, tools.conda_gcc_range):
        raise NoPlanError(
            f"conda-forge has no GCC {version} for {arch.name} that compiles {context.subject}.",
            f"Leave --compiler out, or take GCC {versions.describe(tools.conda_gcc_range)}.",
        )
    why = f"conda-forge's compiler for {arch.name}, with glibc {tools.conda_glibc}."
    return Candidate(Choice("gcc", version, "conda", why), glibcxx=compilers.glibcxx_of(version))


def _ruy_notes(context: ReleaseContext, suite: System | None) -> list[Objection]:
    """What Debian's prebuilt ruy costs this board, where Debian's sources would be used."""
    request, arch = context.request, context.target.arch
    ruy = distro.prebuilt_ruy(arch)
    by_default = not (request.source or request.ref) and distro.builds_lite(context.version, arch, None)
    if request.sources == "upstream" or (request.sources == "auto" and not by_default):
        return []
    glibc, needed = suite.glibc if suite else context.target.glibc, (ruy and ruy.glibc) or "0"
    if glibc and not versions.matches(glibc, f">={needed}"):
        text = f"Debian's prebuilt ruy for {arch} needs glibc {needed}, not {glibc}"
        if request.sources == "distro":
            raise NoPlanError(sentence(text), "Use --sources upstream, which compiles ruy.")
        return [Objection(Weight.NOTE, f"{text}, so upstream's sources are used, which have not been built")]
    if ruy is None or ruy.neon:
        return []
    text = (
        f"Debian's prebuilt ruy is used, which has no NEON kernels for {arch}: results "
        "are right, but matrix products that XNNPACK does not take are slow. --sources upstream compiles "
        "ruy with NEON, and a 64-bit system has it either way"
    )
    return [Objection(Weight.NOTE, text)]


def _notes(arch: Architecture, system: System, python: Choice) -> list[Objection]:
    notes = []
    if (series := versions.series(python.version)) != system.python:
        notes.append(f"{system.title} has Python {system.python}; this wheel needs Python {series} there")
    if arch.packages_need:
        notes.append(
            f"no Python for {arch.processor} is at hand, so the wheel is run on an emulated "
            f"{arch.packages_need}; the audit checks that it was compiled for {arch.processor}"
        )
    return [Objection(Weight.NOTE, text) for text in notes]
