"""Put a private, writable TensorFlow tree in a folder. Each function returns the tree's origin."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .. import archive, git, store, versions
from ..confined import ArchiveError
from ..debian import Archive
from ..debian_packages import SourceTarball, source_tarball
from ..errors import TensorsmithError, UsageError
from ..files import users_file_hash
from ..session import Session
from ..trees import remaking, unpack
from . import checkout

INPUT = "tensorflow"  # the tree's name among the lock file's inputs
_LARGEST_FILE = 4 << 20


def fetch_release(
    ctx: Session,
    tree: str,
    version: str,
    origin: str,
    url: str,
    sha256: str | None,
    debian: Mapping[str, Any],
) -> str:
    """A release: upstream's archive at `url`, or Debian's source package."""
    title, origin = f"TensorFlow {version}", store.origin_of(ctx, INPUT, origin)
    if origin != "distro":
        file = store.fetch(ctx, url, sha256, name=INPUT, version=version).path
    elif debian["source"]:
        file = source_tarball(ctx, Archive(*debian["archive"]), SourceTarball(*debian["source"]), INPUT)
    else:
        raise not_in_debian(title, debian["releases"])
    with remaking(ctx, Path(tree)) as staged, store.evicted_if_unusable(ctx, file):
        _unpack_tree(ctx, file, staged, title)
    return origin


def fetch_ref(ctx: Session, tree: str, repository: str, ref: str) -> str:
    """A branch, tag or commit."""
    with remaking(ctx, Path(tree)) as staged:
        _unpack_tree(ctx, git.fetch(ctx, repository, ref, name=INPUT), staged, ref)
    return "upstream"


def copy_users_tree(ctx: Session, tree: str, path: str) -> str:
    """A copy of the user's folder or archive."""
    if os.path.realpath(path) == os.path.realpath(tree):
        raise UsageError(f"{path} is this build's own copy of the source.", "Copy it elsewhere first.")
    with remaking(ctx, Path(tree)) as staged:
        if is_folder(path):
            sha256 = checkout.copy(Path(path), staged, ctx.cache.root)
        else:
            sha256 = users_file_hash(path)
            try:
                _unpack_tree(ctx, Path(path), staged, path)
            except ArchiveError as error:
                raise UsageError(error.message, error.fix) from error
        store.record(ctx, INPUT, origin="local", path=path, version=tree_version(staged) or "", sha256=sha256)
    return "upstream"


def is_folder(source: str) -> bool:
    """Whether --source names a tree's folder, as opposed to an archive. Anything else is refused."""
    path = Path(source)
    if path.is_dir():
        _require_tensorflow(path, source)
    elif not (path.is_file() and archive.is_archive(path)):
        problem = "is neither a folder nor a tar or zip archive" if path.exists() else "does not exist"
        raise UsageError(f"The source {source} {problem}.", "Check --source.")
    return path.is_dir()


def not_in_debian(what: str, releases: Sequence[str]) -> TensorsmithError:
    """The error for something that Debian's archive does not have."""
    return TensorsmithError(
        f"Debian's archive does not have {what}; it has only {', '.join(releases)}.",
        "Use --sources upstream, or build a release that it has.",
    )


def _unpack_tree(ctx: Session, source: Path, folder: Path, title: str) -> None:
    ctx.activity(f"Unpack {title}")
    unpack(source, folder)
    _require_tensorflow(folder, title)


def _require_tensorflow(folder: Path, title: str) -> None:
    if not ((folder / "tensorflow").is_dir() and (folder / "configure.py").is_file()):
        raise UsageError(
            f"{title} is not a TensorFlow tree: it lacks configure.py or the tensorflow folder.",
            "Name the top folder of a checkout, or an archive of one.",
        )


def tree_version(tree: Path) -> str | None:
    """The release that the tree is, or leads up to: `2.14.1`, `2.9.0rc2`."""
    setup = file_code(tree / "tensorflow/tools/pip_package/setup.py")
    header = file_text(tree / "tensorflow/core/public/version.h")
    numbers = [
        first_match(rf"^#define TF_{part}_VERSION (\d+)", header) for part in ("MAJOR", "MINOR", "PATCH")
    ]
    candidates = [
        first_match(r'^TF_VERSION = "([^"\n]+)"', file_code(tree / "tensorflow/tf_version.bzl")),
        first_match(r"""^_VERSION = ['"]([^'"\n]+)['"]""", setup),
        ".".join(map(str, numbers)) + (first_match(r'^#define TF_VERSION_SUFFIX "(.*)"', header) or ""),
    ]
    for candidate in filter(None, candidates):
        # A nightly's or a vendor's suffix names no release.
        if found := first_match(r"\A(\d{1,4}\.\d{1,4}\.\d{1,4}(?:-?rc\d{1,3})?)", candidate):
            return versions.parse(found)
    return None


def file_text(path: Path) -> str:
    """The start of a file; empty if there is none."""
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(_LARGEST_FILE)


def file_code(path: Path) -> str:
    """A file without its comments."""
    return re.sub(r"(?<!\S)#.*", "", file_text(path))


def first_match(pattern: str, text: str) -> str | None:
    """The first group of the first match."""
    match = re.search(pattern, text, re.MULTILINE | re.ASCII)
    return match[1] if match else None
