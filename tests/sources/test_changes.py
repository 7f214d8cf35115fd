"""Fetching, Patch and Edit do the same when run and when exported."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from tensorsmith.plan.placeholders import SOURCE, WORK
from tensorsmith.sources.changes import Edit, Patch, PatchFromUrl
from tensorsmith.sources.tree import ReleaseTree
from tensorsmith.standalone.errors import TensorsmithError, UsageError
from tensorsmith.standalone.trees import remaking, unpack
from tensorsmith.system.context import Context
from tensorsmith.system.template import Template
from tests.support.archives import commit, content, git, tar, write

needs_patch = pytest.mark.skipif(not shutil.which("patch"), reason="needs patch")
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")
FILES = {"a.cc": "1\n2\n3\n", "b.cc": "x\n"}
FITS = "--- a/a.cc\n+++ b/a.cc\n@@ -1,3 +1,3 @@\n 1\n-2\n+two\n 3\n"
MISFITS = "--- a/b.cc\n+++ b/b.cc\n@@ -1 +1 @@\n-y\n+z\n"


@pytest.fixture
def tree(ctx):
    ctx.bind(SOURCE, write(ctx.path(WORK / "tree"), FILES))
    return ctx.path(SOURCE)


@dataclass(frozen=True)
class Unpack:
    archive: str
    folder: Template

    def inputs(self, ctx):
        return []

    def run(self, ctx):
        with remaking(ctx, ctx.path(self.folder)) as staged:
            unpack(Path(self.archive), staged)


def patch_file(tmp_path, text):
    return str(write(tmp_path, {"my $fix's.patch": text}) / "my $fix's.patch")


@pytest.mark.parametrize("top", ["", "top-1.0/"])
def test_fetch_and_unpack_replace_a_folder(ctx, server, tree, either, top):
    entries = {".hidden": "h", "tensorflow/run.sh": "r", "configure.py": ""}
    url, sha256 = server.put("a.tar.gz", tar({top + name: text for name, text in entries.items()}))
    either(ReleaseTree("1", "upstream", url, sha256, None))
    assert content(tree) == {
        ".hidden": (b"h", False),
        "tensorflow/run.sh": (b"r", True),
        "configure.py": (b"", False),
    }
    with pytest.raises(TensorsmithError, match="sha256"):
        either(ReleaseTree("1", "upstream", url, "0" * 64, None))


@needs_patch
def test_a_patch_applies_once(tmp_path, tree, either):
    patch = Patch(patch_file(tmp_path, FITS))
    either(patch, patch)
    shutil.rmtree(tree / ".tensorsmith-patches")
    either(patch)  # as in a release that has the fix
    assert (tree / "a.cc").read_text() == "1\ntwo\n3\n"


@needs_patch
@pytest.mark.parametrize(
    ("text", "message"),
    [(FITS + MISFITS, r"b\.cc"), (FITS.replace("a.cc", "absent.cc"), r"absent\.cc"), ("", "not a patch")],
)
def test_a_patch_that_does_not_apply_changes_nothing(tmp_path, tree, either, text, message):
    before = content(tree)
    with pytest.raises(TensorsmithError, match=message):
        either(Patch(patch_file(tmp_path, text)))
    assert content(tree) == before


@needs_git
def test_git_stands_in_for_patch_even_inside_a_repository(tmp_path, tree, run, monkeypatch):
    git(tmp_path, "init", "-q")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    run(Patch(patch_file(tmp_path, "diff --git a/a.cc b/a.cc\n" + FITS)))
    assert (tree / "a.cc").read_text() == "1\ntwo\n3\n"


@needs_patch
def test_a_users_patch_is_fingerprinted_and_held_to_the_lock_file(ctx, tmp_path, tree, run):
    patch = Patch(patch_file(tmp_path, FITS))
    run(patch)
    before, ctx.locked = patch.inputs(ctx), ctx.records
    patch_file(tmp_path, FITS.replace("two", "zwei"))
    assert patch.inputs(ctx) != before
    with pytest.raises(TensorsmithError, match="the lock file holds"):
        run(patch)
    with pytest.raises(UsageError, match="no file"):
        run(Patch(str(tmp_path / "absent")))


@needs_git
@needs_patch
def test_an_upstream_commit_is_fetched_by_its_id(tmp_path, server, tree, either):
    commit(tmp_path / "upstream", FILES)
    fix = commit(tmp_path / "upstream", {"b.cc": "fixed\n", "new/c.h": "c\n"})
    text = git(tmp_path / "upstream", "format-patch", "-1", "--stdout", "--full-index")
    server.put(f"project/commit/{fix}.patch", text.encode() + b"\n")
    either(PatchFromUrl(f"{server.url}/project/commit/{fix}.patch"))
    assert [(tree / name).read_text() for name in ("b.cc", "new/c.h")] == ["fixed\n", "c\n"]


def test_edits_are_literal_and_can_be_repeated(tree, either):
    literal = Edit(SOURCE / "a.cc", "1\n2", "1\n2 '$x' \\1 & 日本", count=1)
    pattern = Edit((SOURCE / "absent", SOURCE / "b.cc"), r"^(x)$", r"\1 // \1", regex=True, done="//")
    either(literal, pattern, literal, pattern, Edit(SOURCE / "absent", "a", "b", optional=True))
    assert [(tree / name).read_text() for name in FILES] == ["1\n2 '$x' \\1 & 日本\n3\n", "x // x\n"]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (Edit(SOURCE / "a.cc", "9", "nine"), "lacks '9'"),
        (Edit(SOURCE / "a.cc", "\n", ";", count=2), "3 times, not 2"),
        (Edit(SOURCE / "absent", "1", "one"), "is missing"),
    ],
)
def test_an_edit_that_does_not_match_is_an_error(tree, either, edit, message):
    with pytest.raises(TensorsmithError, match=message):
        either(edit)
    assert (tree / "a.cc").read_text() == FILES["a.cc"]


@needs_patch
def test_only_files_whose_content_changed_get_a_new_time(ctx, tmp_path, tree):
    def remake(entries, *actions):
        """Make the tree in a new run, and return the files that look newer than the last build."""
        (tmp_path / "tree.tar").write_bytes(tar(entries))
        fresh = Context(ctx.cache, ctx.bindings)
        for action in (Unpack(str(tmp_path / "tree.tar"), SOURCE), *actions):
            action.run(fresh)
        newer = {path.name for path in tree.glob("*.cc") if path.stat().st_mtime > 1_500_000_000}
        for path in tree.glob("*.cc"):
            os.utime(path, (1_500_000_000, 1_500_000_000))
        return newer

    changes = Patch(patch_file(tmp_path, FITS)), Edit(SOURCE / "b.cc", "x", "y")
    remake({**FILES, "c.cc": "c"}, *changes)
    assert remake({**FILES, "c.cc": "c"}, *changes) == set()
    assert remake({**FILES, "c.cc": "C"}, *changes) == {"c.cc"}  # the same size, and an old date
    assert remake(FILES, changes[0]) == {"b.cc"}
    assert remake(FILES, *changes) == {"b.cc"}
    assert not (tree / "c.cc").exists()


def test_a_failed_unpack_leaves_the_old_tree(tmp_path, tree, run):
    (tmp_path / "cut.tar").write_bytes(tar({"a.cc": "new", "z": "z" * 5000}, "")[:3000])
    with pytest.raises(TensorsmithError, match="damaged"):
        run(Unpack(str(tmp_path / "cut.tar"), SOURCE))
    assert (os.listdir(tree.parent), (tree / "a.cc").read_text()) == (["tree"], FILES["a.cc"])
