"""The sources of a recipe, each at a fixed revision and with its licence's checksum.

They come from the catalog where it has the release, and otherwise from the tree itself.
"""

import hashlib
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tensorsmith.catalog import releases
from tensorsmith.catalog.rows import first
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.placeholders import DEPS, SOURCE, WORK
from tensorsmith.products.lite.source import SETTINGS, dependency_actions
from tensorsmith.products.lite.yocto.tables import GitPin, yocto
from tensorsmith.sources.tree import tree_actions
from tensorsmith.standalone import archive, git, store, versions
from tensorsmith.standalone.credentials import without_credentials
from tensorsmith.standalone.errors import TensorsmithError, UnreachableError
from tensorsmith.standalone.lite import pins
from tensorsmith.standalone.tensorflow.tree import INPUT, tree_version
from tensorsmith.system.context import Context

_LICENCE_FILES = ("LICENSE", "LICENSE.md", "LICENSE.txt", "COPYING", "NOTICE")
_HOSTED_ARCHIVE = re.compile(
    r"https://(?:storage\.googleapis\.com/mirror\.tensorflow\.org/)?"
    r"(?P<repository>git(?:hub|lab)\.[\w.]+/[\w./-]+?)(?:/-)?/archive/(?:refs/tags/)?"
    r"(?P<ref>[\w.+-]+?)(?:/[\w.+-]+)?\.(?:zip|tar\.gz)"
)


@dataclass(frozen=True)
class Source:
    """A git repository at `revision`, or an archive with its `sha256`, whose files lie under `top`."""

    name: str
    url: str
    revision: str = ""
    sha256: str = ""
    top: str = ""
    checksums: Sequence[str] = ()  # as in LIC_FILES_CHKSUM: "LICENSE;md5=..."
    by_variable: bool = False


@dataclass(frozen=True)
class Sources:
    """All that a recipe fetches. `missing` says why the dependencies are not known, if they are not."""

    version: str
    tree: Source
    dependencies: Sequence[Source] = ()
    missing: str = ""


def find(ctx: Context, choices: Choices) -> Sources:
    """The sources of a release or ref. An upstream that is out of reach is not an error."""
    request, listed = choices.request, yocto().pins.get(choices.version)
    moves_pins = any(b"/cmake/" in Path(patch).read_bytes() for patch in request.patches)
    if listed and not request.ref and not moves_pins:
        dependencies = [_listed(name, row) for name, row in listed.items()]
        return Sources(choices.version, _unread_tree(choices), dependencies)
    try:
        return _read(ctx, replace(choices, request=replace(request, sources="upstream")))
    except UnreachableError as error:
        return Sources(choices.version, _unread_tree(choices), missing=error.message)


def pybind11(python: str) -> Source:
    """The release of pybind11 that serves a Python."""
    return _listed("pybind11", first(yocto().pybind11, {"python": [python]}))


def hosted_archive(url: str) -> tuple[str, str] | None:
    """The repository and ref behind an archive that a git host makes on demand, which Yocto distrusts."""
    found = _HOSTED_ARCHIVE.fullmatch(url)
    return (f"https://{found['repository']}", found["ref"]) if found else None


def _listed(name: str, row: GitPin) -> Source:
    return Source(name, row.url, row.commit, checksums=row.checksums, by_variable=row.by_variable)


def _unread_tree(choices: Choices) -> Source:
    request, upstream, known = choices.request, releases.upstream(), yocto().tree
    checksums = known.checksums if known.when.holds(choices.facts) else ()
    tag, sha256 = versions.tag(choices.version), upstream.sha256.get(choices.version)
    if sha256 and not request.ref:
        url, top = upstream.archive_url(choices.version), f"tensorflow-{tag.removeprefix('v')}"
        return Source(INPUT, url, sha256=sha256, top=top, checksums=checksums)
    url = without_credentials(request.repository or upstream.repository)
    return Source(INPUT, url, request.ref or tag, checksums=() if request.ref else checksums)


def _read(ctx: Context, choices: Choices) -> Sources:
    """Fetch what a build would, and note what came."""
    ctx.cache.prepare()
    with tempfile.TemporaryDirectory(dir=ctx.cache.root, prefix=".yocto-") as work:
        ctx.bind(WORK, work)
        for action in (*tree_actions(choices), *dependency_actions(choices)):
            action.run(ctx)
        inputs, tree = ctx.records["inputs"], ctx.path(SOURCE)
        settings = ctx.path(SETTINGS).read_text(encoding="utf-8")
        variables = {arguments[0] for _, arguments in pins.commands(settings)}
        dependencies = [
            replace(
                _fetched(ctx, folder.name, _as_git(ctx, folder.name, inputs[folder.name]), folder),
                by_variable=f"{folder.name.upper()}_SOURCE_DIR" in variables,
            )
            for folder in sorted(ctx.path(DEPS).iterdir())
            if folder.is_dir()
        ]
        version = tree_version(tree) if choices.request.ref else None
        return Sources(version or choices.version, _fetched(ctx, INPUT, inputs[INPUT], tree), dependencies)


def _as_git(ctx: Context, name: str, record: Mapping[str, str]) -> Mapping[str, str]:
    hosted = None if "commit" in record else hosted_archive(record["url"])
    return {"url": hosted[0], "commit": git.commit_of(ctx, *hosted, name=name)} if hosted else record


def _fetched(ctx: Context, name: str, record: Mapping[str, str], folder: Path) -> Source:
    checksums = _checksums(name, folder)
    if "commit" in record:
        return Source(name, record["url"], record["commit"], checksums=checksums)
    file = store.fetch(ctx, record["url"], record["sha256"], name=name).path
    return Source(name, record["url"], sha256=record["sha256"], top=_top(ctx, file), checksums=checksums)


def _top(ctx: Context, file: Path) -> str:
    """The one folder that holds all of an archive, or nothing."""
    with tempfile.TemporaryDirectory(dir=ctx.path(WORK)) as folder:
        archive.extract(file, Path(folder), strip=0)
        inside = list(Path(folder).iterdir())
        return inside[0].name if len(inside) == 1 and inside[0].is_dir() else ""


def _checksums(name: str, folder: Path) -> list[str]:
    for patterns in (yocto().licence_files.get(name, ()), _LICENCE_FILES):
        if files := [file for pattern in patterns for file in sorted(folder.glob(pattern)) if file.is_file()]:
            return [
                f"{file.relative_to(folder)};md5={hashlib.md5(file.read_bytes(), usedforsecurity=False).hexdigest()}"
                for file in files
            ]
    raise TensorsmithError(
        f"{name} has no licence file, and BitBake needs one.",
        f'Name it in your catalog: under [yocto.licence_files], {name} = ["FILE"].',
    )
