"""Write the Bazel workspace of the portable runtime.

It holds links to the sources of the tree and its dependencies, and the units that include them. A file is
written only if it changes, so that Bazel redoes no more than it must.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import files, store
from ..debian import Archive
from ..debian_packages import SourceTarball, source_tarball
from ..session import Session
from ..trees import remaking, unpack
from . import kernels
from .units import Unit, chosen_units, listed_units, unit_text

_TREE_FOLDERS = (
    *("tensorflow/c", "tensorflow/cc/saved_model", "tensorflow/compiler/jit", "tensorflow/core"),
    *("tensorflow/tools/proto_text", "tensorflow/tsl", "third_party/eigen3", "third_party/fft2d"),
)
_DEPENDENCY_FOLDERS = (
    *("abseil/absl", "double-conversion/double-conversion", "eigen/Eigen", "eigen/unsupported/Eigen"),
    *("farmhash/src", "fft2d", "gemmlowp", "highwayhash/highwayhash"),
    *("nsync", "protobuf/src/google", "re2/re2", "re2/util"),
)
_FLOAT8 = "ml_dtypes/include/float8.h"
_RE2_TABLES = ("perl_groups.cc", "unicode_casefold.cc", "unicode_groups.cc")
_SOURCE_SUFFIXES = (".h", ".cc", ".c", ".inc", ".proto", "")  # Eigen's headers have none
_PLACEHOLDER = "tensorflow/tools/proto_text/placeholder.txt"  # the text generator insists on it
_REGISTRATION_OPTIONS = "tensorflow/core/framework/registration/options.h"


def fetch_dependencies(ctx: Session, folder: str, archive: Sequence[Any], sources: Mapping[str, Any]) -> None:
    """Fill `folder` with Debian's source of each dependency."""
    with remaking(ctx, Path(folder)) as staged:

        def fetch(name: str) -> None:
            unpack(source_tarball(ctx, Archive(*archive), SourceTarball(*sources[name]), name), staged / name)

        store.gather(sources, fetch)


def prepare(
    ctx: Session,
    workspace: str,
    tree: str,
    dependencies: str,
    site_packages: str,
    models: Sequence[str],
    soname: str,
    plain: bool,
    runs_target: bool,
) -> None:
    """Complete a workspace that holds kernels.ini and sources.ini. `runs_target`: the library runs here."""
    root, source = Path(workspace), Path(tree)
    used = kernels.with_implied_types(source, kernels.operators_for(root / "kernels.ini", models))
    listed = list(listed_units(root / "sources.ini"))
    definitions = (file for unit in listed if unit.part == "definitions" for file in unit.sources)
    chosen = kernels.definition_files(source, definitions, used)
    chosen.update(kernels.kernel_files(root / "kernels.ini", used))
    units = chosen_units(listed, chosen, plain=plain)

    _link_sources(root, source, Path(dependencies), Path(site_packages))
    files.write_file(root / _REGISTRATION_OPTIONS, "#define TF_OPTION_REGISTRATION_V2() 0\n")
    for old in set(root.glob("units/*/*.cc")) - {root / unit.path for unit in units}:
        old.unlink()
    for unit in units:
        files.write_file(root / unit.path, unit_text(unit, chosen, used, plain=plain))
    files.write_file(root / "units.bzl", _settings(units, soname, share=runs_target and not plain))

    held = {name: sorted(used[name]) for name in sorted(used) if not name.startswith("_")}
    ctx.record("checks", "operators", held)
    files.write_file(
        root / "operators.txt", "".join(f"{name} {' '.join(types)}\n" for name, types in held.items())
    )
    ctx.log(f"{sum(len(unit.sources) for unit in units)} sources in {len(units)} compiles")


def _settings(units: Sequence[Unit], soname: str, *, share: bool) -> str:
    """The text of units.bzl, which BUILD reads."""
    sources = "\n".join(file for unit in units for file in unit.sources)
    parts = sorted({unit.part for unit in units})
    settings = {
        "UNITS": {part: sorted(unit.path for unit in units if unit.part == part) for part in parts},
        "MESSAGES": re.findall(r"^(tensorflow/.*)\.pb\.cc$", sources, re.MULTILINE),
        "TEXT_MESSAGES": re.findall(r"^(.*)\.pb_text\.cc$", sources, re.MULTILINE),
        "SHARE_WITH_GENERATORS": share,
        "SONAME": soname,
    }
    return "\n".join(f"{name} = {value!r}\n" for name, value in settings.items())


def _link_sources(workspace: Path, tree: Path, dependencies: Path, site_packages: Path) -> None:
    """Link file by file: a linked folder would bring its BUILD files, and with them Bazel's downloads."""
    links = {name: tree / name for name in (*_source_files(tree, _TREE_FOLDERS), _PLACEHOLDER)}
    for name in _source_files(dependencies, _DEPENDENCY_FOLDERS):
        links[f"deps/{name}"] = dependencies / name
    links.update((f"re2-tables/{name}", dependencies / "re2-tables/re2" / name) for name in _RE2_TABLES)
    links[f"deps/ml_dtypes/{_FLOAT8}"] = site_packages / _FLOAT8
    for name in list(_source_files(workspace, ("tensorflow", "third_party", "deps"))):
        if name not in links and (workspace / name).is_symlink():
            (workspace / name).unlink()
    for name, target in links.items():
        link = workspace / name
        if not link.is_symlink() or os.readlink(link) != str(target):
            files.remove(link)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)


def _source_files(root: Path, folders: Iterable[str]) -> Iterator[str]:
    """The headers and sources under some folders of `root`, without their tests."""
    for folder in folders:
        for parent, _, names in os.walk(root / folder):
            for name in names:
                is_source = Path(name).suffix in _SOURCE_SUFFIXES and name not in ("BUILD", "WORKSPACE")
                if is_source and not name.endswith("test.cc") and not name.startswith("."):
                    yield os.path.relpath(os.path.join(parent, name), root)
