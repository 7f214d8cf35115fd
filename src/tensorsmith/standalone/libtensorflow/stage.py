"""Lay the built libraries and their headers out for packing."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from .. import files
from ..errors import TensorsmithError
from ..session import Session

_OWN_INCLUDE = re.compile(r'^#include "(tensorflow/.*?)"', re.MULTILINE)
# Where :install_headers leaves some dependencies' headers, although they are included from the top.
_NESTED_ROOTS = ("src", "_virtual_includes/*")


def stage_portable(
    ctx: Session, stage: str, workspace: str, site_packages: str, version: str, headers: Sequence[str]
) -> None:
    """Stage the portable runtime, with `headers` and those that they include, and its list of operators."""
    folder, root = Path(stage), Path(workspace)
    files.remove(folder)
    _copy(root / "bazel-bin/libtensorflow.so", folder / f"lib/libtensorflow.so.{version}")
    _copy(root / "operators.txt", folder / "share/libtensorflow/operators.txt")
    for licence in Path(site_packages).glob("ml_dtypes-*.dist-info/LICENSE"):
        _copy(licence, folder / "share/licenses/libtensorflow/ml_dtypes/LICENSE")
    waiting = list(headers)
    while waiting:
        name = waiting.pop()
        if not (folder / "include" / name).exists():
            _copy(root / name, folder / "include" / name)
            waiting += _OWN_INCLUDE.findall((root / name).read_text(encoding="utf-8"))


def stage_full(ctx: Session, stage: str, built: str, version: str, libraries: Sequence[str]) -> None:
    """Stage upstream's libraries and headers from the folder `built`, which is bazel-bin/tensorflow."""
    folder, include = Path(stage), Path(built, "include")
    files.remove(folder)
    for name in libraries:
        _copy(Path(built, f"lib{name}.so"), folder / f"lib/lib{name}.so.{version}")
    if not (include / "tensorflow/c/c_api.h").is_file():
        raise _not_built(include / "tensorflow/c/c_api.h")
    nested = [root for pattern in _NESTED_ROOTS for root in include.glob(pattern)]
    for header in (path for path in include.rglob("*") if path.is_file()):
        root = next((root for root in nested if root in header.parents), include)
        _copy(header, folder / "include" / header.relative_to(root))


def _copy(source: Path, destination: Path) -> None:
    """Copy the content alone: Bazel's outputs are links to read-only files."""
    if not source.is_file():
        raise _not_built(source)
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)
    if ".so." in destination.name:
        destination.chmod(0o755)


def _not_built(path: Path) -> TensorsmithError:
    return TensorsmithError(f"The build left no {path}.", "Check --bazel-arg and --patch, then build again.")
