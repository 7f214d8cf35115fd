"""Fetching a commit, whatever git's own defaults are."""

import os
import shlex
import shutil
import tarfile

from tensorsmith.standalone import git
from tensorsmith.standalone.files import write_file
from tests.support.archives import commit


def test_a_commit_is_fetched_where_new_repositories_use_sha256(ctx, server, tmp_path, monkeypatch):
    """The script stands in for Git 3, or for `init.defaultObjectFormat = sha256`."""
    ctx.sources = "upstream"
    commit(server.root / "repository", {"a.c": "good"})
    real = shlex.quote(shutil.which("git"))
    script = f'#!/bin/sh\nGIT_DEFAULT_HASH=${{GIT_DEFAULT_HASH:-sha256}} exec {real} "$@"\n'
    write_file(tmp_path / "bin/git", script, executable=True)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    with tarfile.open(git.fetch(ctx, f"{server.url}/repository", "main", name="tree")) as archive:
        assert archive.extractfile("tree/a.c").read() == b"good"
