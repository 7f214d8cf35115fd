"""Packs a library's archive, with package files that work wherever it is unpacked.

The same inputs give the same bytes.
"""

from __future__ import annotations

import gzip
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .errors import TensorsmithError
from .files import replacing, write_file
from .lite.pack import licence_files
from .session import Session

_DATE = 315532800  # 1980, as in a wheel
# A static library holds whole groups of source files, of which a program needs only parts.
_STATIC_LINK = ("-Wl,--gc-sections", "-lstdc++", "-lm", "-ldl", "-pthread")

_PKG_CONFIG = """\
prefix=${{pcfiledir}}/../..
libdir=${{prefix}}/lib
includedir=${{prefix}}/include

Name: {name}
Description: {description}
Version: {version}
Cflags: {cflags}
Libs: {libs}
Libs.private: {private}
"""
_CMAKE_CONFIG = """\
get_filename_component(_prefix "${{CMAKE_CURRENT_LIST_DIR}}" REALPATH)
get_filename_component(_prefix "${{_prefix}}/../../.." ABSOLUTE)
{targets}unset(_prefix)
"""
_CMAKE_TARGET = """\
if(NOT TARGET {target})
  add_library({target} {kind} IMPORTED)
  set_target_properties({target} PROPERTIES
{properties}  )
endif()
"""
_CMAKE_VERSION = """\
set(PACKAGE_VERSION "{version}")
if(PACKAGE_FIND_VERSION_MAJOR EQUAL {major} AND NOT PACKAGE_FIND_VERSION VERSION_GREATER PACKAGE_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"""


class Package(NamedTuple):
    """One library, as its users' build systems see it."""

    name: str
    soname: str
    description: str = ""
    language: str = "c"
    names: Sequence[str] = ()  # for pkg-config and find_package; none for a library that only others use
    links: Sequence[str] = ()
    cflags: Sequence[str] = ()


def pack_library(
    ctx: Session,
    stage: str,
    archive: str,
    product: str,
    version: str,
    packages: Sequence[Mapping[str, Any]],
    tree: str,
    dependencies: Sequence[str] = (),
    run_path: bool = False,
) -> str:
    """Complete the folder `stage`, which holds include/ and lib/lib<name>.so.<version>, and pack it.

    Each of `dependencies` is a folder of third-party source folders, whose licences the archive carries. With
    `run_path`, a program linked through pkg-config finds the library where it was at that time.
    """
    folder = Path(stage)
    describe(folder, version, [Package(**each) for each in packages], run_path=run_path)
    for name, text in licence_files(Path(tree), [Path(each) for each in dependencies], ()).items():
        write_file(folder / "share/licenses" / product / name, text)
    _write_archive(folder, Path(archive))
    return archive


def describe(folder: Path, version: str, packages: Sequence[Package], *, run_path: bool = False) -> None:
    """Add the soname links, and the files for pkg-config and CMake, of the libraries that `folder` holds."""
    lib = folder / "lib"
    present = {each.name: each for each in packages if (lib / f"lib{each.name}.so.{version}").is_file()}
    if not present:
        raise TensorsmithError(
            f"There is no lib{packages[0].name}.so.{version} in {lib} to pack.", "Run the build again."
        )
    for name, package in present.items():
        _link(lib / package.soname, f"lib{name}.so.{version}")
        _link(lib / f"lib{name}.so", package.soname)
        linked = package._replace(links=[other for other in package.links if other in present])
        static = (lib / f"lib{name}.a").exists()
        for known_as in package.names:
            files = {
                **_pkg_config_files(linked, known_as, version, static=static, run_path=run_path),
                **_cmake_files(linked, known_as, version, static=static),
            }
            for path, text in files.items():
                write_file(lib / path, text)


def _link(path: Path, target: str) -> None:
    if path.name != target:
        with replacing(path) as temporary:
            temporary.symlink_to(target)


def _pkg_config_files(
    package: Package, known_as: str, version: str, *, static: bool, run_path: bool
) -> dict[str, str]:
    shared = ["-L${libdir}", *(["-Wl,-rpath,${libdir}"] if run_path else [])]
    shared += [f"-l{name}" for name in (package.name, *package.links)]
    variants = {known_as: (shared, _STATIC_LINK if static else ())}
    if static:  # `pkg-config --static` cannot make the linker prefer the static library to the shared one
        variants[f"{known_as}-static"] = (["-L${libdir}", f"-l:lib{package.name}.a", *_STATIC_LINK], ())
    return {
        f"pkgconfig/{name}.pc": _PKG_CONFIG.format(
            name=name,
            description=package.description,
            version=version,
            cflags=" ".join(["-I${includedir}", *package.cflags]),
            libs=" ".join(libs),
            private=" ".join(private),
        )
        for name, (libs, private) in variants.items()
    }


def _cmake_files(package: Package, known_as: str, version: str, *, static: bool) -> dict[str, str]:
    def target(name: str, kind: str, **own: str) -> str:
        properties = {
            **own,
            "INTERFACE_INCLUDE_DIRECTORIES": "${_prefix}/include",
            "INTERFACE_COMPILE_OPTIONS": ";".join(package.cflags),
            "INTERFACE_COMPILE_FEATURES": "cxx_std_17" if package.language == "c++" else "",
        }
        lines = "".join(f'    {key} "{value}"\n' for key, value in properties.items() if value)
        return _CMAKE_TARGET.format(target=f"{known_as}::{name}", kind=kind, properties=lines)

    file = f"${{_prefix}}/lib/lib{package.name}"
    targets = target(
        known_as,
        "SHARED",
        IMPORTED_LOCATION=f"{file}.so.{version}",
        IMPORTED_SONAME=package.soname,
        INTERFACE_LINK_LIBRARIES=";".join(f"${{_prefix}}/lib/lib{name}.so" for name in package.links),
    )
    if static:
        links = ";".join(_STATIC_LINK)
        targets += target("static", "STATIC", IMPORTED_LOCATION=f"{file}.a", INTERFACE_LINK_LIBRARIES=links)
    stem = f"cmake/{known_as}/{known_as}-config"
    return {
        f"{stem}.cmake": _CMAKE_CONFIG.format(targets=targets),
        f"{stem}-version.cmake": _CMAKE_VERSION.format(version=version, major=version.partition(".")[0]),
    }


def _write_archive(folder: Path, path: Path) -> None:
    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        entry.mtime = _DATE
        entry.mode = 0o755 if entry.mode & 0o100 else 0o644
        return entry

    with replacing(path) as temporary, temporary.open("wb") as file:
        compressed = gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0)
        with compressed, tarfile.open(fileobj=compressed, mode="w") as archive:
            for top in sorted(folder.iterdir()):
                archive.add(top, top.name, filter=anonymous)
