"""The actions that put a TensorFlow tree in the work folder: a release, a git ref or the user's own."""

from dataclasses import dataclass
from pathlib import Path

from tensorsmith.catalog import distro, releases
from tensorsmith.catalog.distro import SourcePackage
from tensorsmith.plan.actions import Action, Bind
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.placeholders import ORIGIN, SOURCE, WORK
from tensorsmith.sources.changes import Patch
from tensorsmith.standalone import git
from tensorsmith.standalone.credentials import without_credentials
from tensorsmith.standalone.files import users_file_hash
from tensorsmith.standalone.tensorflow import checkout, tree
from tensorsmith.store import debian
from tensorsmith.system.context import Context


def tree_actions(choices: Choices) -> tuple[Action, ...]:
    """The actions that bind SOURCE to the tree, with the user's patches applied, and ORIGIN to its origin."""
    request, upstream, version = choices.request, releases.upstream(), choices.version
    fetch: Action
    if request.source:
        fetch = UsersTree(request.source)
    elif request.ref:
        fetch = GitTree(request.repository or upstream.repository, request.ref)
    else:
        url, sha256 = upstream.archive_url(version), upstream.sha256.get(version)
        fetch = ReleaseTree(version, choices.origin, url, sha256, distro.tree(version))
    return Bind(SOURCE, WORK / "tensorflow"), fetch, *(Patch(patch) for patch in request.patches)


@dataclass(frozen=True)
class ReleaseTree(Call):
    """A release: upstream's archive at `url`, or Debian's source package."""

    version: str
    sources: str  # "upstream" or "distro"
    url: str
    sha256: str | None
    debian: SourcePackage | None

    def describe(self) -> str:
        where = "Debian's archive" if self.sources == "distro" else "upstream"
        return f"Fetch TensorFlow {self.version} from {where}"

    def invocation(self) -> Invocation:
        source = self.debian and debian.source_of(self.debian)
        return Invocation(
            tree.fetch_release,
            bind=ORIGIN,
            tree=SOURCE,
            version=self.version,
            origin=self.sources,
            url=self.url,
            sha256=self.sha256,
            debian={"archive": debian.archive(), "source": source, "releases": distro.releases()},
        )


@dataclass(frozen=True)
class GitTree(Call):
    """A branch, tag or commit. A branch that has moved is fetched again."""

    repository: str
    ref: str

    def describe(self) -> str:
        return f"Fetch {self.ref} from {without_credentials(self.repository)}"

    def inputs(self, ctx: Context) -> list[str]:
        return [git.commit_of(ctx, self.repository, self.ref, name=tree.INPUT, refresh=True)]

    def invocation(self) -> Invocation:
        return Invocation(tree.fetch_ref, bind=ORIGIN, tree=SOURCE, repository=self.repository, ref=self.ref)


@dataclass(frozen=True)
class UsersTree(Call):
    """A copy of the user's folder or archive, made again whenever that changes."""

    path: str

    def describe(self) -> str:
        return f"Copy the source from {self.path}"

    def inputs(self, ctx: Context) -> list[str]:
        if tree.is_folder(self.path):
            return [checkout.fingerprint(Path(self.path), ctx.cache.root)]
        return [users_file_hash(self.path)]

    def invocation(self) -> Invocation:
        return Invocation(tree.copy_users_tree, bind=ORIGIN, tree=SOURCE, path=self.path)
