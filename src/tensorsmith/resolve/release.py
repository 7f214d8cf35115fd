"""Which releases to try for a request, and what holds for each once its tree is known."""

import re

from tensorsmith.catalog import distro, products, releases
from tensorsmith.catalog.releases import Release
from tensorsmith.plan.choices import TreeFacts
from tensorsmith.request.model import LATEST, Request
from tensorsmith.request.options import engine_for
from tensorsmith.resolve.proof import built_releases
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError


def known_versions(product: str) -> list[str]:
    """List the latest release of each series that a product can be built from, newest first."""
    span = products.get(product).releases
    return [releases.release(s).latest for s in releases.all_series()[::-1] if versions.matches(s, span)]


def default_releases(request: Request) -> list[str]:
    """List the releases that have been built, newest first, if the product prefers those and none is named."""
    left_open = not (request.version or request.source or request.ref)
    return (
        built_releases(request)
        if left_open and products.get(request.product).default_release == "built"
        else []
    )


def newer_releases(product: str, version: str, sources: str = "auto") -> str:
    """Say that a product has releases after the default one, and how to ask for them; empty if there are none."""
    newest = known_versions(product)[0]
    if versions.key(version) >= versions.key(newest):
        return ""
    how = f"`{product} latest --sources upstream`" if sources == "distro" else f"`{product} latest`"
    return f"Newer releases exist, up to {newest}, but none has been built; {how} takes the newest."


def versions_to_try(request: Request, tree: TreeFacts | None) -> tuple[list[str], str]:
    """Return the releases that a request allows, the preferred first, and why the one taken is taken."""
    asked = None if request.version == LATEST else request.version
    own_tree = request.source or request.ref
    if tree and tree.version and (own_tree or not asked or len(versions.key(asked)) < 2):
        if asked and not versions.matches(tree.version, versions.series(asked)):
            raise UsageError(
                f"Version {asked} was asked for, but the tree is {tree.version}.",
                "Leave the version out: the tree decides.",
            )
        return [tree.version], "the version that the tree states"
    asked = asked or names_release(request.ref or "")
    if asked and len(versions.key(asked)) > 1:
        return _named(asked)
    known = [v for v in known_versions(request.product) if versions.matches(v, asked or "")]
    if not known:
        return [f"{asked}.0.0"], "asked for"
    if engine := engine_for(request):
        known = [version for version in known if versions.matches(version, engine.releases)] or known
    if own_tree:
        return known, "a guess, until the tree is read"
    if request.sources == "distro" and products.get(request.product).default_release == "built":
        served = [
            v
            for v in distro.releases()
            if distro.table().releases[v].lite and versions.matches(v, asked or "")
        ]
        if served:
            return [versions.newest(served)], "the newest release that Debian's source packages hold"
    return known, "the newest release that fits this machine"


def names_release(ref: str) -> str | None:
    """The release or series that a git ref's name gives away: `2.19` for `r2.19`."""
    found = re.fullmatch(r"[rv]?([0-9]+\.[0-9]+.*)", ref)
    return versions.parse(found[1]) if found and versions.is_release(found[1]) else None


def _named(asked: str) -> tuple[list[str], str]:
    series = versions.series(asked)
    if len(versions.key(asked)) > 2:
        return [asked], "asked for"
    if asked != series:  # 2.4rc2
        return [asked.replace(series, f"{series}.0", 1)], "asked for"
    return [releases.release(asked).latest], f"the newest {asked}.x"


def facts_for(request: Request, version: str, engine: str, tree: TreeFacts | None) -> Release:
    """Return the catalog's facts about a release, corrected by the product's and by the tree's."""
    release = releases.release(version)
    if release.like and not tree:
        # Nothing is known yet, so nothing newer than the last known release is ruled out.
        limits = ("python_limit", "bazel_limit", "cuda_limit", "cudnn_limit")
        release = release.changed({name: _open_ended(getattr(release, name)) for name in limits})
    if tree:
        release = release.changed(_from_tree(release, tree))
    return release.changed(products.get(request.product).changes_for(engine))


def _open_ended(spec: str) -> str:
    return spec.partition(",<")[0] if spec.startswith(">") else f">={spec}" if spec[:1].isdigit() else spec


def _from_tree(release: Release, tree: TreeFacts) -> dict[str, str]:
    changes: dict[str, str] = {}
    if tree.pythons:
        changes["python"] = changes["python_limit"] = _span(tree.pythons)
    if tree.bazel and versions.key(tree.bazel):
        changes["bazel"] = tree.bazel
        if not versions.matches(tree.bazel, release.bazel_fit):
            major = versions.key(tree.bazel)[0]
            changes |= {"bazel_fit": str(major), "bazel_limit": f">={max(0, major - 1)},<={major + 1}"}
    if tree.bazel_min and tree.bazel_max:
        changes["bazel_fit"] = changes["bazel_limit"] = f">={tree.bazel_min},<={tree.bazel_max}"
        if not versions.matches(changes.get("bazel", release.bazel), changes["bazel_fit"]):
            changes["bazel"] = tree.bazel_min
    for kind, default in (("cuda", tree.cuda), ("cudnn", tree.cudnn)):
        if default and versions.key(default):
            changes[kind] = default
            for name in (f"{kind}_fit", f"{kind}_limit"):
                if not versions.matches(default, getattr(release, name)):
                    changes[name] = f"{getattr(release, name)}|{versions.major(default)}"
    return changes


def _span(pythons: tuple[str, ...]) -> str:
    ordered = sorted(pythons, key=versions.key)
    minors = [versions.key(version)[-1] for version in ordered]
    unbroken = minors == list(range(minors[0], minors[-1] + 1))
    return f">={ordered[0]},<={ordered[-1]}" if unbroken else "|".join(ordered)


def cautions(request: Request, version: str, release: Release, tree: TreeFacts | None) -> list[str]:
    """Say where a plan goes beyond what the catalog knows."""
    if tree is None and (request.source or request.ref):
        return [f"This plan takes the tree for {version}; the build reads the tree and plans again."]
    if release.like:
        rest = "the tree's own facts and, for the rest, " if tree else ""
        again = "" if tree else " The build reads the tree and plans again."
        basis = f"{rest}the facts of {release.like}"
        return [f"{version} is not in the catalog: this untested plan uses {basis}.{again}"]
    if tree is None and versions.key(version) > versions.key(release.latest):
        return [f"The newest {release.series}.x in the catalog is {release.latest}; {version} may not exist."]
    if tree is None and request.sources == "distro" and not distro.tree(version):
        have = ", ".join(distro.releases())
        return [
            f"Debian's source packages hold {have}, not {version}: build with --sources auto or --source."
        ]
    return []
