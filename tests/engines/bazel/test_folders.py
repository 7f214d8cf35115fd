"""Where Bazel's output goes."""

import shutil

import pytest

from tensorsmith.engines.bazel import folders
from tensorsmith.engines.bazel.folders import Disk
from tensorsmith.standalone.errors import TensorsmithError, UsageError
from tensorsmith.standalone.files import GIB


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(folders, "_SCRATCH_FOLDERS", ("$UNSET_VARIABLE", "/no/such/folder", str(folder)))
    monkeypatch.setattr(folders, "filesystem", lambda _: "ext4")
    return folder


def test_a_local_cache_with_room_keeps_the_output(ctx, scratch):
    assert folders.output_root(ctx, Disk(1000, GIB, "xfs")) == ctx.path(folders.ROOT)


@pytest.mark.parametrize(
    ("disk", "why"), [(Disk(1000, None, "nfs4"), "network filesystem"), (Disk(1000, 999), "free of")]
)
def test_output_moves_off_a_network_or_full_home_and_stays_there(ctx, scratch, disk, why):
    root = folders.output_root(ctx, disk)

    assert root.is_relative_to(scratch)
    assert root.parent.stat().st_mode & 0o777 == 0o700
    assert why in ctx.lines[-1]
    assert folders.output_root(ctx, Disk()) == root


def test_wiped_scratch_is_made_again(ctx, scratch):
    root = folders.output_root(ctx, Disk(filesystem="lustre"))
    shutil.rmtree(root.parent)

    assert folders.output_root(ctx, Disk(filesystem="lustre")).is_dir()


def test_with_nowhere_better_the_user_is_told(ctx, scratch):
    assert folders.output_root(ctx, Disk(1 << 60)) == ctx.path(folders.ROOT)
    assert "TENSORSMITH_SCRATCH" in ctx.lines[-1]


def test_whether_output_can_move_is_known_beforehand(ctx, scratch):
    work = ctx.path(folders.ROOT).parent
    assert folders.can_move(work, 1000)
    assert not folders.can_move(work, 1 << 60)
    folders.output_root(ctx, Disk())
    assert not folders.can_move(work, 1000)


def test_the_user_can_name_the_place(ctx, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORSMITH_SCRATCH", str(tmp_path / "a b"))
    with pytest.raises(UsageError, match=r"scratch folder .* because of ' '"):
        folders.output_root(ctx, Disk())
    monkeypatch.setenv("TENSORSMITH_SCRATCH", str(tmp_path / "fast"))

    assert folders.output_root(ctx, Disk()).is_relative_to(tmp_path / "fast")


def test_too_little_temporary_space_stops_the_build_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "free_bytes", lambda _: GIB)
    with pytest.raises(TensorsmithError, match=r"1\.0 GiB free"):
        folders.temp_folder(tmp_path)


def test_the_filesystem_is_that_of_the_deepest_mount():
    assert folders.filesystem("/proc/self") == "proc"
