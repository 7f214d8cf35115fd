"""Fetch TensorFlow Lite's third-party sources before CMake runs, so that the compile needs no network."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import files, git, patching, store, versions
from ..debian import Archive
from ..debian_packages import PackageSet, SourceTarball, source_tarball
from ..errors import TensorsmithError
from ..session import Session
from ..tensorflow.tree import not_in_debian, tree_version
from ..trees import remaking, unpack
from . import pins

_FIRST_SETTINGS = r"""set(FETCHCONTENT_FULLY_DISCONNECTED ON CACHE BOOL "" FORCE)
# The tree wants a web address for each licence, and can make one only for the git hosts that it knows.
set(OVERRIDABLE_FETCH_CONTENT_GIT_FILE_TRANSFORMS ANY_GIT_HOST CACHE STRING "" FORCE)
set(ANY_GIT_HOST_MATCH "^(.+)$" CACHE STRING "" FORCE)
set(ANY_GIT_HOST_REPLACE "\\1/GIT_COMMIT/FILE_PATH" CACHE STRING "" FORCE)"""
_NO_SOURCE = "CMake asks for this folder and a licence file in it. Nothing is compiled from it."
# Debian's ruy libraries call C23's strtol, which needs glibc 2.38. The older one reads the same decimal numbers.
# They also throw bad_array_new_length through a function of GCC 11; its base class is bad_alloc.
# Padding keeps every offset in the symbol table, so no binutils for the target are needed.
_OLDER_SYMBOLS = {
    "__isoc23_strtol": "strtol",
    "_ZSt28__throw_bad_array_new_lengthv": "_ZSt17__throw_bad_allocv",
}
_RUY_RENAMES = {f"{new}\0": old.ljust(len(new) + 1, "\0") for new, old in _OLDER_SYMBOLS.items()}
_RUY_CMAKE = """\
# Debian's prebuilt static libraries, in place of ruy's source.
include("${{CMAKE_CURRENT_LIST_DIR}}/usr/lib/{triplet}/cmake/ruy/ruyTargets.cmake")
get_property(ruy_targets DIRECTORY PROPERTY IMPORTED_TARGETS)
set_target_properties(${{ruy_targets}} PROPERTIES IMPORTED_GLOBAL TRUE)
"""


def fetch_dependencies(
    ctx: Session, tree: str, folder: str, origin: str, upstream: Mapping[str, Any], debian: Mapping[str, Any]
) -> str:
    """Fill `folder` with each dependency and `sources.cmake`; return where they came from."""
    # Every release depends on XNNPACK, so a lock file's entry for it tells the origin of them all.
    origin = store.origin_of(ctx, "xnnpack", origin)
    with remaking(ctx, Path(folder)) as staged:
        if origin == "distro":
            by_variable = _from_debian(ctx, staged, tree_version(Path(tree)) or "", **debian)
        else:
            by_variable = _from_upstream(ctx, staged, Path(tree), **upstream)
        files.write_file(staged / "sources.cmake", _settings(by_variable))
    return origin


def _from_upstream(
    ctx: Session, deps: Path, tree: Path, pin_files: list[str], nested: Mapping[str, str], unused: list[str]
) -> dict[str, bool]:
    """Fetch what the tree pins. Return, for each name, whether CMake takes it as <NAME>_SOURCE_DIR."""
    groups = [(tree, pin_files), *((deps / name, [pattern]) for name, pattern in nested.items())]
    by_variable: dict[str, bool] = {}

    def fetch(pin: pins.Pin) -> None:
        if pin.name not in by_variable and pin.name not in unused:
            by_variable[pin.name] = pin.by_variable
            file = _fetch_pin(ctx, pin)
            with store.evicted_if_unusable(ctx, file):
                unpack(file, deps / pin.name)

    # Lazily: a dependency's own pins can be read only once it is there.
    store.gather((pin for top, patterns in groups for pin in _read_pins(top, patterns)), fetch)
    if not by_variable:
        raise TensorsmithError(
            "This tree's CMake files pin no dependencies, so TensorFlow Lite cannot be built with CMake.",
            "Build a later release, or use --engine bazel.",
        )
    return by_variable


def _from_debian(
    ctx: Session,
    deps: Path,
    version: str,
    archive: Sequence[Any],
    sets: Mapping[str, Any],
    ruy: Mapping[str, Any] | None,
    machine: str,
) -> dict[str, bool]:
    """Fetch the set of Debian's packages that serves the tree's version. Returns as `_from_upstream` does."""
    chosen = next((each for span, each in sets.items() if versions.matches(version, span)), None)
    if not (chosen and ruy):
        raise not_in_debian(f"the dependencies of TensorFlow Lite {version} for {machine}", list(sets))
    sources = chosen["sources"]

    def fill(name: str) -> None:
        if name in sources:
            unpack(source_tarball(ctx, Archive(*archive), SourceTarball(*sources[name]), name), deps / name)
        elif name == "ruy":
            _prebuilt_ruy(
                ctx, deps / name, PackageSet.from_json(ruy["packages"]), ruy["triplet"], ruy["neon"]
            )
        else:
            files.write_file(deps / name / "LICENSE", f"{_NO_SOURCE}\n")

    names = dict.fromkeys([*sources, "ruy", *chosen["empty"]])
    store.gather(names, fill)
    return {name: name in chosen["by_variable"] for name in names}


def _prebuilt_ruy(ctx: Session, folder: Path, packages: PackageSet, triplet: str, neon: bool) -> None:
    """Lay Debian's static libraries out as a CMake project. Not all of Debian's mirrors serve ruy's source."""
    packages.unpack(ctx, folder)
    for library in (folder / "usr/lib" / triplet).glob("*.a"):
        data = library.read_bytes()
        for new, old in _RUY_RENAMES.items():
            data = data.replace(new.encode(), old.encode())
        library.write_bytes(data)
    if not neon:  # The package was compiled without NEON, so its headers must not call NEON kernels.
        ctx.notice("Debian's prebuilt ruy has no NEON kernels here; --sources upstream compiles them.")
        header, macro = str(folder / "usr/include/ruy/platform.h"), "#define RUY_PLATFORM_NEON"
        patching.edit(ctx, [header], "Turn NEON off in ruy", old=f"{macro} 1", new=f"{macro} 0", times=1)
    files.copy_file(folder / f"usr/share/doc/{packages.names[0]}/copyright", folder / "LICENSE")
    files.write_file(folder / "CMakeLists.txt", _RUY_CMAKE.format(triplet=triplet))
    for path in folder.rglob("*"):  # The package's own dates could hide a change of architecture.
        if not path.is_symlink():
            path.touch()


def _read_pins(top: Path, patterns: Iterable[str]) -> list[pins.Pin]:
    """Sorted without the suffix, DownloadKleidiAI comes before DownloadKleidiAI-QMX, which pins a fork."""
    found = [file for pattern in patterns for file in sorted(top.glob(pattern), key=lambda file: file.stem)]
    return [pin for file in found for pin in pins.read(file)]


def _fetch_pin(ctx: Session, pin: pins.Pin) -> Path:
    if "${" in pin.url + pin.ref + pin.sha256:
        raise TensorsmithError(
            f"The tree pins {pin.name} through a CMake variable that is set elsewhere: {pin.url} {pin.ref}",
            "Write the value into the declaration with --patch.",
        )
    if pin.ref:
        return git.fetch(ctx, pin.url, pin.ref, name=pin.name)
    version = re.sub(r"\.(zip|tar\.gz)$", "", store.file_name(pin.url))
    return store.fetch(ctx, pin.url, pin.sha256 or None, name=pin.name, version=version).path


def _settings(folders: dict[str, bool]) -> str:
    lines = [_FIRST_SETTINGS]
    for name, by_variable in folders.items():
        setting = f"{name.upper()}_SOURCE_DIR" if by_variable else f"FETCHCONTENT_SOURCE_DIR_{name.upper()}"
        lines.append(f'set({setting} "${{CMAKE_CURRENT_LIST_DIR}}/{name}" CACHE PATH "" FORCE)')
    return "\n".join(lines) + "\n"
