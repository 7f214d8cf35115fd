"""Fetch and unpack GCC's source."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import archive, store, versions
from .debian_packages import PackageSet
from .errors import UnreachableError, UsageError
from .files import remove
from .session import Session

# Most of the archive is tests and other languages. The build itself runs the self-tests.
_UNUSED = re.compile(r"gcc/testsuite/(?!selftests)|(gcc/po|libgo|libphobos|libjava)/")


def unpack_source(
    ctx: Session,
    folder: str,
    version: str,
    path: str | None,
    package: Mapping[str, Any] | None,
    urls: Sequence[str],
    sha256: str,
) -> None:
    """Fill `folder/source` from the user's archive at `path`, else Debian's `package`, else the first of `urls`."""
    work = Path(folder)
    if package:
        deb = PackageSet.from_json(package).fetch(ctx)[0].path
        archive.extract(deb, work / "package", keep=lambda name: ".tar." in name)
        file = next(work.glob("package/usr/src/gcc-*/gcc-*.tar.*"))
    else:
        file = Path(path) if path else _download(ctx, version, urls, sha256)
    ctx.activity(f"Unpack GCC {version}")
    archive.extract(file, work / "source", strip=1, keep=lambda name: not _UNUSED.match(name))
    remove(work / "package")
    found = source_version(work / "source")
    if not versions.matches(found, version):
        holds = f"GCC {found}, not {version}" if found else "no GCC source"
        raise UsageError(f"{file} holds {holds}.", "Give the release archive of the version that you name.")


def source_version(tree: Path) -> str:
    """The release that an unpacked tree is; empty if it is not GCC's."""
    file = tree / "gcc/BASE-VER"
    return file.read_text(errors="replace").strip() if file.is_file() else ""


def _download(ctx: Session, version: str, urls: Sequence[str], sha256: str) -> Path:
    *preferred, last = urls
    for url in preferred:
        try:
            return store.fetch(ctx, url, sha256, name="gcc-source", version=version).path
        except UnreachableError as error:
            ctx.log(error.message)
    return store.fetch(ctx, last, sha256, name="gcc-source", version=version).path
