"""Whether the dynamic loader will accept a wheel's binaries: versions, libraries, run paths, symbols."""

import ctypes
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from tensorsmith.catalog import compilers, wheels
from tensorsmith.checks.contents import Contents
from tensorsmith.checks.elf import Binary
from tensorsmith.host.model import Host
from tensorsmith.standalone import process, versions
from tensorsmith.standalone.errors import CommandError, Finding, Severity

REBUILD = "Build one for that machine with `tensorsmith build`"
_SYSTEM_FOLDERS = re.compile(r"/(usr/)?(local/)?(lib|cuda|nvidia)")
_BUILD_FOLDERS = re.compile(r"^/(var/)?tmp/|/(_?build|bazel-[^/]*|_bazel_[^/]*|execroot|\.cache)(/|$)")
_NVIDIA = re.compile(r"lib(cu(da|blas|dnn|fft|rand|solver|sparse|pti)|nccl|nv)")
# Python's own symbols, and the C++ runtime's, which a target's libstdc++ may have where ours does not.
_PROVIDED = re.compile(rb"_?Py|_Z(T[VIST])?N?K?(S[tsaiod]|9__gnu_cxx|10__cxxabiv1)|__(aeabi|cxa|gnu)_")


def listed(names: Sequence[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def system_glibcxx(host: Host) -> str | None:
    """The newest GLIBCXX version on a machine: as stated, else that of its default GCC."""
    if host.glibcxx:
        return host.glibcxx
    return next((compilers.glibcxx_of(gcc.version) for gcc in host.tools("gcc")), None)


def version_findings(binaries: Sequence[Binary], host: Host) -> Iterator[Finding]:
    """Where binaries need a newer glibc or libstdc++ than `host` has."""
    if host.glibc and (worst := _neediest(binaries, "GLIBC")) and _newer(worst[0], host.glibc):
        message = f"{worst[1]} needs glibc {worst[0]}; the machine has {host.glibc}."
        yield Finding("glibc-too-old", "error", message, f"{REBUILD}, on it or in a container of its system.")
    has = system_glibcxx(host)
    if not has:
        return
    lacking = []
    for family in ("GLIBCXX", "CXXABI"):
        if worst := _neediest(binaries, family):
            since = worst[0] if family == "GLIBCXX" else _glibcxx_with_abi(worst[0])
            if since and _newer(since, has):
                lacking.append((f"{family}_{worst[0]}", worst[1]))
    if lacking:
        message = f"{lacking[0][1]} needs {' and '.join(name for name, _ in lacking)}"
        fix = f"{REBUILD}, or put a newer libstdc++.so.6 first on LD_LIBRARY_PATH (in conda: libstdcxx-ng)."
        yield Finding(
            "libstdcxx-mismatch", "error", f"{message}; the machine's libstdc++ ends at GLIBCXX_{has}.", fix
        )


def _glibcxx_with_abi(abi: str) -> str | None:
    known = wheels.table().cxxabi.glibcxx
    return max((known[each] for each in known if not _newer(each, abi)), key=versions.key, default=None)


def _newer(version: str, other: str) -> bool:
    return versions.key(version) > versions.key(other)


def _neediest(binaries: Sequence[Binary], family: str) -> tuple[str, str] | None:
    pairs = ((each.needs[family], posixpath.basename(each.name)) for each in binaries if family in each.needs)
    return max(pairs, key=lambda pair: versions.key(pair[0]), default=None)


def outside_libraries(contents: Contents) -> dict[str, list[Binary]]:
    """Libraries that are neither in the wheel nor on every Linux, with the binaries that need each."""
    needed: dict[str, list[Binary]] = {}
    for binary in contents.binaries:
        for library in binary.libraries:
            if library not in wheels.table().system.libraries and not contents.provider(library):
                needed.setdefault(library, []).append(binary)
    return needed


def library_findings(contents: Contents, *, here: bool, from_pip: bool) -> Iterator[Finding]:
    """Missing libraries. Only `here`, on the machine itself, can they be looked for.

    With `from_pip`, the wheel has requirements that may bring libraries of their own.
    """
    needed = outside_libraries(contents)
    known = _loader_cache() if here and needed else set()
    groups: dict[tuple[str, Severity, str], list[str]] = {}
    for library, users in sorted(needed.items()):
        if library in contents.beside or (here and (library in known or _on_path(library, users))):
            continue
        severity: Severity = "warning"
        if not any(user is each for user in users for each in contents.essential):
            severity, remark = "harmless", "Only optional parts need"
        elif from_pip and any(map(_looks_beside_wheel, users)):
            remark = "Other Python packages or the machine must provide"
        elif here:
            severity, remark = "error", f"Neither the {contents.noun} nor this machine has"
        else:
            remark = "The machine must have"
        cause = "cuda-library-missing" if _NVIDIA.match(library) else "library-missing"
        groups.setdefault((cause, severity, remark), []).append(library)
    for (cause, severity, remark), names in groups.items():
        message = f"{remark} {listed(names, 8)}, for {posixpath.basename(needed[names[0]][0].name)}."
        fix = "Install what is missing, or add its folder to LD_LIBRARY_PATH."
        yield Finding(cause, severity, message, "" if severity == "harmless" else fix)


def _looks_beside_wheel(binary: Binary) -> bool:
    """Whether a run path leads out of the binary's own package, into another."""
    folder, package = posixpath.dirname(binary.name), binary.name.partition("/")[0]
    paths = (re.sub(r"^\$\{?ORIGIN\}?", folder, path) for path in binary.run_paths if path.startswith("$"))
    tops = (posixpath.normpath(path).partition("/")[0] for path in paths if "_solib_" not in path)
    return any(top not in (package, "..") for top in tops)


def _loader_cache() -> set[str]:
    for ldconfig in ("/sbin/ldconfig", "ldconfig"):
        with suppress(CommandError):
            return set(re.findall(r"^\s+(\S+) \(", process.run([ldconfig, "-p"], timeout=20).output, re.M))
    return set()


def _on_path(library: str, users: list[Binary]) -> bool:
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), "/usr/lib", "/usr/lib64"]
    folders += (path for user in users for path in user.run_paths)
    return any(os.path.exists(os.path.join(each, library)) for each in folders if each.startswith("/"))


def run_path_findings(contents: Contents, build_folder: str = "") -> Iterator[Finding]:
    """Run paths that point outside the wheel. `build_folder` is where it was built, if known."""
    paths = {path: each for each in contents.essential for path in each.run_paths if not path.startswith("$")}
    foreign = sorted(path for path in paths if not _SYSTEM_FOLDERS.match(path))
    temporary = [
        path
        for path in foreign
        if _BUILD_FOLDERS.search(path) or not path.startswith("/") or (build_folder and build_folder in path)
    ]
    for group, where in ((temporary, "a build folder"), (sorted({*foreign} - {*temporary}), "a fixed place")):
        if group:
            name = posixpath.basename(paths[group[0]].name)
            yield Finding(
                "run-path-outside-wheel",
                "warning",
                f"{name} looks for libraries in {where}: {listed(group)}. What it finds there is lost "
                "when that folder goes, and on other machines.",
                "Keep the folder, or bundle the libraries"
                + (" with `auditwheel repair`." if contents.noun == "wheel" else "."),
            )


def symbol_findings(contents: Contents) -> Iterator[Finding]:
    """Symbols that nothing defines. A binary that links to a library we cannot see is passed over."""
    unseen = {id(user) for users in outside_libraries(contents).values() for user in users}
    for binary in contents.essential:
        if _reaches(contents, binary, unseen, set()):
            continue
        wanted = {name for name in binary.undefined if not _PROVIDED.match(name)}
        for other in contents.binaries:
            wanted = wanted - other.defined
        missing = sorted(name.decode(errors="replace") for name in wanted if not _in_system(name))
        if missing:
            yield Finding(
                "undefined-symbol",
                "error",
                f"{posixpath.basename(binary.name)} uses {listed(missing)}, which nothing defines.",
                "A library was left out of the link, or built with other settings than its headers. Rebuild.",
            )


def _reaches(contents: Contents, binary: Binary, targets: set[int], seen: set[int]) -> bool:
    seen.add(id(binary))
    linked = (each for each in map(contents.provider, binary.libraries) if each and id(each) not in seen)
    return id(binary) in targets or any(_reaches(contents, each, targets, seen) for each in linked)


def _in_system(symbol: bytes) -> bool:
    """Whether the standard libraries define it. This machine's stand in for the target's."""
    for library in wheels.table().system.libraries:
        with suppress(OSError, AttributeError):
            return bool(library.startswith("lib") and ctypes.CDLL(library)[symbol.decode(errors="replace")])
    return False
