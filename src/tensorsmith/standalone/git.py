"""Fetch the files of one commit from a git repository, as an archive in the cache."""

from __future__ import annotations

import hashlib
import re
import shutil
import tarfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from . import download, files, process, store
from .credentials import require_complete, with_credentials, without_credentials
from .errors import (
    CommandError,
    TensorsmithError,
    UnreachableError,
    UsageError,
    from_os_error,
)
from .session import Session

_COMMIT = re.compile(r"[0-9a-f]{40}")
_ABBREVIATED = re.compile(r"[0-9a-f]{7,39}")
_REF = re.compile(r"[^\s~^:?*\[\\+-][^\s~^:?*\[\\]*")
_BROKEN_OFF = re.compile(r"early EOF|RPC failed|hung up|reset by peer|error: (429|5\d\d)")
_NO_SUCH_COMMIT = re.compile(r"not our ref|unadvertised object|couldn't find remote ref|shallow capabilit")
_Result = TypeVar("_Result")


def fetch(ctx: Session, repository: str, ref: str, *, name: str) -> Path:
    """Return an archive of `ref`, with one top folder, and record it as the input `name`."""
    public = without_credentials(repository)
    commit = commit_of(ctx, repository, ref, name=name)

    def obtain(folder: Path) -> Path:
        return _ask(ctx, repository, lambda address: _archive(ctx, address, commit, folder))

    file = store.fetched(ctx, store.entry_name("git", commit), f"{public} at {ref}", obtain)
    commit = file.path.name.partition(".")[0]
    held = store.pinned(ctx, name)
    if held.get("commit") == commit and "content" not in held and held.get("sha256") != file.sha256:
        ctx.notice(f"The lock file has no hash of the files of {name}, so the cached copy is taken on trust.")
    with store.evicted_if_unusable(ctx, file.path):
        hashes = {"sha256": file.sha256, "content": _content_hash(file.path)}
    store.record(ctx, name, origin="upstream", url=public, version=ref, commit=commit, **hashes)
    return file.path


def _content_hash(archive: Path) -> str:
    """A hash of the names, kinds and contents of an archive's members."""
    members = []
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                stream = tar.extractfile(member) if member.isfile() else None
                content = hashlib.sha256(stream.read()).hexdigest() if stream else member.linkname
                members.append((member.name, member.type.decode(), bool(member.mode & 0o100), content))
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise UsageError(f"{archive} is damaged: {error}.", "Run the command again.") from None
    return files.digest(members, length=64)


def commit_of(ctx: Session, repository: str, ref: str, *, name: str, refresh: bool = False) -> str:
    """The commit that `ref` stands for: the lock file's, else the one last seen, else the server's.

    With `refresh` the server is asked first, and the one last seen serves only if it cannot be reached.
    """
    public = without_credentials(repository)
    if not _REF.fullmatch(ref) or repository.startswith("-"):
        raise UsageError(f"{ref!r} in {public!r} is not a git ref.", "Give a branch, a tag or a commit id.")
    held = store.pinned(ctx, name)
    if held.get("version") == ref and _COMMIT.fullmatch(str(held.get("commit"))):
        return str(held["commit"])
    if _COMMIT.fullmatch(ref):
        return ref
    known: str | None = store.recall(ctx, "git", public, ref)
    if known and (ctx.offline or not refresh):
        return known
    if ctx.offline:
        raise store.OfflineError([f"{public} at {ref}"])
    try:
        listing = _ask(ctx, repository, lambda at: _git(ctx, "ls-remote", "--", at, ref, f"{ref}^{{}}"))
    except UnreachableError:
        if not known:
            raise
        ctx.notice(f"Cannot reach {public}; taking {ref} to be {known[:12]}, as when last seen.")
        return known
    commit = find_ref(listing, ref) or (ref if _ABBREVIATED.fullmatch(ref) else None)
    if commit is None:
        raise UsageError(f"{public} has no branch or tag {ref!r}.", "Check the name, or give a commit id.")
    store.remember(ctx, commit, "git", public, ref)
    return commit


def find_ref(listing: str, ref: str) -> str | None:
    """The commit of `ref` in the output of `git ls-remote`. As in git, a tag goes before a branch."""
    rows = {row[1]: row[0] for line in listing.splitlines() if len(row := line.split()) == 2}
    names = [
        prefix + ref + peel for prefix in ("", "refs/", "refs/tags/", "refs/heads/") for peel in ("^{}", "")
    ]
    return next((rows[name] for name in names if _COMMIT.fullmatch(rows.get(name, ""))), None)


def _archive(ctx: Session, address: str, commit: str, folder: Path) -> Path:
    # A fetch has no time limit, and would wait minutes for a server behind a silent firewall.
    _git(ctx, "ls-remote", "--heads", "--", address, "HEAD")
    bare = folder / "git"
    files.remove(bare)
    _git(ctx, "init", "--quiet", "--bare", "--template=", str(bare))
    # Everything that a checkout has, even what the project leaves out of its own archives.
    files.write_file(bare / "info/attributes", "* -export-ignore -export-subst\n")
    here = f"--git-dir={bare}"
    try:
        _git(ctx, here, "fetch", "--quiet", "--depth=1", "--", address, commit)
    except CommandError as error:  # An abbreviated id, or a server that gives only branches and tags.
        if not _NO_SUCH_COMMIT.search(error.output):
            raise
        _git(ctx, here, "fetch", "--quiet", "--tags", "--", address, "+refs/heads/*:refs/heads/*")
    try:
        commit = _git(ctx, here, "rev-parse", "--verify", f"{commit}^{{commit}}").strip()
    except CommandError:
        raise UsageError(f"{without_credentials(address)} has no commit {commit}.", "Check the id.") from None
    archive = folder / f"{commit}.tar.gz"
    _git(
        ctx, here, "-c", "core.autocrlf=false", "archive", "-1", "--prefix=tree/", "-o", str(archive), commit
    )
    files.remove(bare)
    return archive


def _ask(ctx: Session, repository: str, question: Callable[[str], _Result]) -> _Result:
    """Call `question` with each mirror of the repository until one works. A broken transfer is retried."""
    store.require_upstream(ctx, repository)
    repository = with_credentials(repository)
    require_complete(repository)
    if not shutil.which("git"):
        raise UnreachableError(f"Fetching {without_credentials(repository)} needs git.", "Install git.")
    failures = []
    for address in download.mirrored(repository, ctx.mirror):
        for pause in (*download.BACKOFF, None):
            try:
                return question(address)
            except CommandError as error:
                if "No space left on device" in error.output:
                    raise _disk_full(ctx) from error
                if pause is None or not _BROKEN_OFF.search(error.output):
                    reason = next(
                        iter(re.findall(r"^fatal: (.*)", error.output, re.MULTILINE)), error.message
                    )
                    failures.append(f"{address}: {reason}")
                    break
                time.sleep(pause)
    raise UnreachableError(
        ctx.mask(f"Cannot fetch {'; '.join(failures)}"),
        "Check the address, the network and https_proxy, or name a --mirror, and run the command again.",
    )


def _disk_full(ctx: Session) -> TensorsmithError:
    return from_os_error(OSError(28, "No space left on device", str(ctx.cache.root)))


def _git(ctx: Session, *arguments: str) -> str:
    env = process.user_settings("git")
    env.update(GIT_TERMINAL_PROMPT="0", GIT_HTTP_LOW_SPEED_LIMIT="1", GIT_HTTP_LOW_SPEED_TIME="120")
    env["GIT_DEFAULT_HASH"] = "sha1"  # a repository made with another hash cannot fetch these commits
    timeout = download.TIMEOUT if arguments[0] == "ls-remote" else None
    return ctx.run(["git", *arguments], cwd="/", env=env, split=True, timeout=timeout).output
