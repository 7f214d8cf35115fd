"""Make a CUDA wheel ask for the NVIDIA packages that suit it, and find them by itself."""

from __future__ import annotations

import ast
import base64
import copy
import hashlib
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import TensorsmithError
from ..session import Session
from ..verification import cuda_libraries

LOADER = "_cuda_libraries"
EXTRA = "and-cuda"
_CHUNK = 1 << 20


def loader_arguments(
    session: Session,
    libraries: Sequence[Sequence[str]] = (),
    pip_toolkit: str = "",
    cuda: str = "",
    cudnn: str = "",
    nccl: str = "",
) -> dict[str, Any]:
    """The arguments of `cuda_libraries.prepare`.

    Each of `libraries` is a kind and a file name. Where that kind has a folder among the other arguments, the
    name is a pattern to look for there. Paths are resolved, since that folder is made of links.
    """
    folders, found = {"cuda": cuda, "cudnn": cudnn, "nccl": nccl}, []
    for kind, name in libraries:
        if not folders[kind]:
            found.append([name, ""])
            continue
        places = (Path(folders[kind], place) for place in ("lib64", "extras/CUPTI/lib64"))
        files = sorted(
            (file for place in places for file in place.glob(name)), key=lambda file: len(file.name)
        )
        found += [[file.name, os.path.realpath(file)] for file in files[:1]]
    return {"libraries": found, "pip_toolkit": pip_toolkit, "local_toolkit": cuda and _real_toolkit(cuda)}


def _real_toolkit(assembled: str) -> str:
    """The installed toolkit behind the links, which outlives the cache, if it has the layout that XLA expects."""
    real = Path(assembled, "bin/ptxas").resolve().parent.parent
    return str(real) if (real / "nvvm/libdevice").is_dir() else assembled


def finish(session: Session, wheel: str, requirements: Sequence[str] = (), **where: Any) -> None:
    """Give the wheel `requirements` as its extra, and the loader with the `loader_arguments` of `where`."""
    arguments = loader_arguments(session, **where)
    kept = [path for _, path in arguments["libraries"]] + [arguments["local_toolkit"]]
    if any(path.startswith(os.path.realpath(session.cache.root) + os.sep) for path in kept):
        session.notice(
            "PyPI lacks some of this build's NVIDIA libraries, so the wheel loads them from tensorsmith's "
            "cache. Without that cache, it needs them installed on the system."
        )
    with zipfile.ZipFile(wheel) as archive:
        package = _member(archive, r"([^/]+\.data/\w+/)?tensorflow/__init__\.py")
        metadata = _member(archive, r"[^/]+\.dist-info/METADATA")
        record = _member(archive, r"[^/]+\.dist-info/RECORD")
        changed = {
            package: _with_loader(archive.read(package).decode(), arguments).encode(),
            package.replace("__init__", LOADER): Path(cuda_libraries.__file__).read_bytes(),
            metadata: _with_extra(archive.read(metadata).decode(), requirements).encode(),
        }
        changed[record] = _with_hashes(archive.read(record).decode(), changed).encode()
        _write_changed(archive, changed, Path(wheel + ".new"), like=archive.getinfo(package))
    os.replace(wheel + ".new", wheel)


def _member(archive: zipfile.ZipFile, pattern: str) -> str:
    for name in archive.namelist():
        if re.fullmatch(pattern, name):
            return name
    message = f"{archive.filename} is not laid out like a TensorFlow wheel."
    raise TensorsmithError(message, "Install it as it is, with NVIDIA's libraries on LD_LIBRARY_PATH.")


def _with_loader(source: str, arguments: Mapping[str, Any]) -> str:
    """Call the loader after the docstring and the `__future__` imports, which have to come first."""
    lines, start = source.splitlines(keepends=True), 0
    for node in ast.parse(source).body:
        if not (isinstance(node, ast.Expr) and start == 0) and getattr(node, "module", "") != "__future__":
            break
        start = node.end_lineno or 0
    call = f"\nfrom . import {LOADER}  # added by tensorsmith\n{LOADER}.prepare(**{dict(arguments)!a})\n"
    return "".join([*lines[:start], call, *lines[start:]])


def _with_extra(metadata: str, requirements: Sequence[str]) -> str:
    headers, gap, description = metadata.partition("\n\n")
    old = re.compile(r"(Provides-Extra: |Requires-Dist: .*extra *== *['\"])and[-_]cuda\b")
    lines = [line for line in headers.splitlines() if not old.match(line)]
    lines += [f"Provides-Extra: {EXTRA}", *(f'Requires-Dist: {r}; extra == "{EXTRA}"' for r in requirements)]
    return "\n".join(lines) + (gap or "\n") + description


def _with_hashes(record: str, changed: Mapping[str, bytes]) -> str:
    lines = [line for line in record.splitlines() if line.rsplit(",", 2)[0] not in changed]
    for name, data in changed.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        lines.append(f"{name},sha256={digest},{len(data)}")
    return "\n".join(lines) + "\n"


def _write_changed(
    archive: zipfile.ZipFile, changed: Mapping[str, bytes], path: Path, like: zipfile.ZipInfo
) -> None:
    """Copy an archive with some members replaced. The others stay compressed: they are over a gigabyte."""
    members = sorted(archive.infolist(), key=lambda member: member.header_offset)
    ends = [*(member.header_offset for member in members[1:]), archive.start_dir]
    with open(str(archive.filename), "rb") as source, path.open("wb") as target:
        copied = []
        for member, end in zip(members, ends):
            if member.filename not in changed:
                copied.append(copy.copy(member))
                copied[-1].header_offset = target.tell()
                source.seek(member.header_offset)
                while source.tell() < end:
                    target.write(source.read(min(_CHUNK, end - source.tell())))
        with zipfile.ZipFile(target, "w") as result:
            result.filelist += copied
            for name, data in changed.items():
                member = zipfile.ZipInfo(name, like.date_time)
                member.external_attr = like.external_attr
                result.writestr(member, data, zipfile.ZIP_DEFLATED)
