"""What compilers and their C++ runtimes can do."""

from collections.abc import Mapping
from dataclasses import dataclass

from tensorsmith.catalog.rows import Range, Row, Version
from tensorsmith.catalog.table import Table
from tensorsmith.standalone import versions

Steps = Mapping[str, Version]  # a value for each version from which it holds


@dataclass(frozen=True, kw_only=True)
class Standards(Row):
    """By C++ standard, the oldest compiler."""

    gcc: Steps
    clang: Steps


@dataclass(frozen=True, kw_only=True)
class Glibcxx(Row):
    """The newest GLIBCXX version in each GCC's libstdc++."""

    by_gcc: Steps


@dataclass(frozen=True, kw_only=True)
class SystemGcc(Row):
    """The GCC that distributions with each glibc have at least."""

    by_glibc: Steps


@dataclass(frozen=True, kw_only=True)
class SystemBinutils(Row):
    """The binutils that distributions with an old glibc have at most."""

    glibc: Range
    binutils: Version


@dataclass(frozen=True, kw_only=True)
class ClangCuda(Row):
    """The newest compute capability and CUDA that each Clang knows."""

    arch: Steps
    cuda: Steps


@dataclass(frozen=True, kw_only=True)
class GpuArchitectures(Row):
    """All compute capabilities, and the common ones."""

    archs: tuple[Version, ...]
    common: tuple[Version, ...]


@dataclass(frozen=True, kw_only=True)
class Compilers(Row):
    """The table `compilers`."""

    standard: Standards
    glibcxx: Glibcxx
    system_gcc: SystemGcc
    system_binutils: SystemBinutils
    clang_cuda: ClangCuda
    gpu: GpuArchitectures


table = Table("compilers", Compilers)


def oldest_for(name: str, standard: int) -> str:
    """Return the oldest `gcc` or `clang` that compiles a C++ standard."""
    return _at(table().standard.gcc if name == "gcc" else table().standard.clang, str(standard))


def glibcxx_of(gcc: str) -> str:
    """Return the newest GLIBCXX version in a GCC's libstdc++."""
    return _at(table().glibcxx.by_gcc, gcc)


def system_gcc(glibc: str) -> str:
    """Guess, on the low side, the GCC of a distribution from its glibc."""
    return _at(table().system_gcc.by_glibc, glibc)


def gcc_with(glibcxx: str) -> str:
    """Return the oldest GCC whose libstdc++ has a GLIBCXX version, or else the newest GCC."""
    by_gcc = table().glibcxx.by_gcc
    ordered = sorted(by_gcc, key=versions.key)
    return next((gcc for gcc in ordered if versions.key(by_gcc[gcc]) >= versions.key(glibcxx)), ordered[-1])


def system_binutils(glibc: str) -> str | None:
    """Guess the binutils of a distribution whose glibc shows that it is old."""
    old = table().system_binutils
    return old.binutils if versions.matches(glibc, old.glibc) else None


def clang_cuda(clang: str) -> tuple[str, str]:
    """Return the newest compute capability and CUDA that a Clang compiles GPU code for."""
    return _at(table().clang_cuda.arch, clang), _at(table().clang_cuda.cuda, clang)


def _at(steps: Mapping[str, str], version: str) -> str:
    """Return the value of the last step at or below a version, or else the first."""
    ordered = sorted(steps, key=versions.key)
    reached = [step for step in ordered if versions.matches(version, f">={step}")]
    return steps[reached[-1] if reached else ordered[0]]
