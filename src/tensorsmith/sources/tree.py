"""Put a private, writable TensorFlow tree in the work folder: a release, a git ref or the user's own."""

import os
from abc import abstractmethod
from pathlib import Path

from tensorsmith.catalog import distro, load, versions
from tensorsmith.catalog.distro import SourcePackage
from tensorsmith.resolve.choices import Choices
from tensorsmith.sources import apt, debian, facts, git, local, origin, shell, store
from tensorsmith.sources.actions import Patch, users_file_hash
from tensorsmith.sources.remake import remaking, unpack
from tensorsmith.system import archive
from tensorsmith.system.actions import Action, Bind, frozen_action
from tensorsmith.system.context import Context, without_credentials
from tensorsmith.system.errors import UsageError
from tensorsmith.system.refs import ORIGIN, SOURCE, WORK
from tensorsmith.system.text import sh

INPUT = "tensorflow"  # the tree's name among the lock file's inputs


def tree_actions(choices: Choices) -> tuple[Action, ...]:
    """The actions that bind SOURCE to the tree, with the user's patches applied, and ORIGIN to its origin."""
    request = choices.request
    upstream = load.table("upstream")["tensorflow"]
    tree: Action
    if request.source:
        tree = UsersTree(request.source)
    elif request.ref:
        tree = GitTree(request.repository or upstream["repository"], request.ref)
    else:
        url = upstream["archive"].replace("{tag}", versions.tag(choices.version))
        sha256 = upstream["sha256"].get(choices.version)
        tree = ReleaseTree(
            choices.version, origin.planned(choices), url, sha256, distro.tree(choices.version)
        )
    patches = (Patch(patch) for patch in request.patches)
    return debian.bind_archives(request.sources), Bind(SOURCE, WORK / "tensorflow"), tree, *patches


@frozen_action
class _Tree(Action):
    @abstractmethod
    def _fill(self, ctx: Context, folder: Path) -> str:
        """Put the tree in an empty folder, and return its origin."""

    def run(self, ctx: Context) -> None:
        with remaking(ctx, ctx.path(SOURCE)) as staged:
            ctx.bind(ORIGIN, self._fill(ctx, staged))


def _unpack_tree(ctx: Context, source: Path, folder: Path, title: str) -> None:
    ctx.activity(f"Unpack {title}")
    unpack(source, folder)
    _require_tensorflow(folder, title)


def _require_tensorflow(folder: Path, title: str) -> None:
    if not ((folder / "tensorflow").is_dir() and (folder / "configure.py").is_file()):
        raise UsageError(
            f"{title} is not a TensorFlow tree: it lacks configure.py or the tensorflow folder.",
            "Name the top folder of a checkout, or an archive of one.",
        )


@frozen_action
class ReleaseTree(_Tree):
    """A release: upstream's archive at `url`, or Debian's source package."""

    version: str
    sources: str  # "upstream" or "distro"
    url: str
    sha256: str | None
    debian: SourcePackage | None

    @property
    def _title(self) -> str:
        return f"TensorFlow {self.version}"

    def describe(self) -> str:
        where = "Debian's archive" if self.sources == "distro" else "upstream"
        return f"Fetch {self._title} from {where}"

    def _fill(self, ctx: Context, folder: Path) -> str:
        sources = origin.held_to(ctx, INPUT, self.sources)
        if sources != "distro":
            file = store.fetch(ctx, self.url, self.sha256, name=INPUT, version=self.version).path
        elif self.debian:
            file = apt.source_tarball(ctx, self.debian, INPUT)
        else:
            raise origin.not_in_distro(self._title)
        with store.on_trial(ctx, file):
            _unpack_tree(ctx, file, folder, self._title)
        return sources

    def shell(self) -> list[str]:
        if self.sources != "distro":
            fetch = f"ts_download {sh(without_credentials(self.url), self.sha256 or '')}"
        elif self.debian:
            fetch = apt.shell_source(self.debian)
        else:
            return [origin.shell_refusal(self._title)]
        unpacking = f'ts_unpack "$archive" {sh(SOURCE)}'
        return shell.with_functions([f"archive=$({fetch})", unpacking, f"TS_ORIGIN={self.sources}"])


@frozen_action
class GitTree(_Tree):
    """A branch, tag or commit. A branch that has moved is fetched again."""

    repository: str
    ref: str

    def describe(self) -> str:
        return f"Fetch {self.ref} from {without_credentials(self.repository)}"

    def inputs(self, ctx: Context) -> list[str]:
        return [git.commit_of(ctx, self.repository, self.ref, name=INPUT, refresh=True)]

    def _fill(self, ctx: Context, folder: Path) -> str:
        _unpack_tree(ctx, git.fetch(ctx, self.repository, self.ref, name=INPUT), folder, self.ref)
        return "upstream"

    def shell(self) -> list[str]:
        fetch = f"archive=$(ts_git_archive {sh(without_credentials(self.repository), self.ref)})"
        return shell.with_functions([fetch, f'ts_unpack "$archive" {sh(SOURCE)}', "TS_ORIGIN=upstream"])


@frozen_action
class UsersTree(_Tree):
    """A copy of the user's folder or archive, made again whenever that changes."""

    path: str

    def describe(self) -> str:
        return f"Copy the source from {self.path}"

    def inputs(self, ctx: Context) -> list[str]:
        if self._is_folder():
            return [local.fingerprint(Path(self.path), ctx.cache.root)]
        return users_file_hash(self.path)

    def _is_folder(self) -> bool:
        path = Path(self.path)
        if path.is_dir():
            _require_tensorflow(path, self.path)
        elif not (path.is_file() and archive.is_archive(path)):
            problem = "is neither a folder nor a tar or zip archive" if path.exists() else "does not exist"
            raise UsageError(f"The source {self.path} {problem}.", "Check --source.")
        return path.is_dir()

    def _fill(self, ctx: Context, folder: Path) -> str:
        if os.path.realpath(self.path) == os.path.realpath(ctx.path(SOURCE)):
            raise UsageError(
                f"{self.path} is this build's own copy of the source.", "Copy it elsewhere first."
            )
        if self._is_folder():
            sha256 = local.copy(Path(self.path), folder, ctx.cache.root)
        else:
            (sha256,) = users_file_hash(self.path)
            try:
                _unpack_tree(ctx, Path(self.path), folder, self.path)
            except archive.ArchiveError as error:
                raise UsageError(error.message, error.fix) from error
        version = facts.version(folder) or ""
        store.record(ctx, INPUT, origin="local", path=self.path, version=version, sha256=sha256)
        return "upstream"

    def shell(self) -> list[str]:
        return shell.with_functions([f"ts_copy_tree {sh(self.path, SOURCE)}", "TS_ORIGIN=upstream"])
