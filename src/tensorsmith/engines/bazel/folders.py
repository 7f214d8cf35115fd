"""Where Bazel writes: a folder that is local and large enough, and temporary space that is too."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tensorsmith.plan.placeholders import WORK
from tensorsmith.standalone.errors import TensorsmithError, UsageError
from tensorsmith.standalone.files import GIB, nearest_existing, remove
from tensorsmith.system.context import Context
from tensorsmith.system.userinput import user_path
from tensorsmith.toolchain.bazel import require_plain_path

ROOT = WORK / "bazel"  # a folder, or a link to one on another disk
SCRATCH_VARIABLE = "TENSORSMITH_SCRATCH"
_SCRATCH_FOLDERS = ("$SLURM_TMPDIR", "$TMPDIR", "/scratch", "/local", "/var/tmp", "/tmp")
_NETWORK = ("nfs", "lustre", "gpfs", "beegfs", "cifs", "smb", "ceph", "panfs", "afs", "9p", "drvfs", "fuse.")
_IN_MEMORY = ("tmpfs", "ramfs")
TEMP_NEEDED = 2 * GIB


@dataclass(frozen=True)
class Disk:
    """What the plan knows of the cache's disk. `free` is within any quota."""

    needed: int = 0
    free: int | None = None
    filesystem: str | None = None


def filesystem(path: Path) -> str:
    """The type of the filesystem that holds a path, such as `ext4`."""
    place = Path(os.path.realpath(path))
    kind, depth = "", 0
    for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
        _, mount, name, *_ = line.split()
        point = Path(mount.replace("\\040", " "))
        if place.is_relative_to(point) and len(point.parts) >= depth:
            kind, depth = name, len(point.parts)
    return kind


def free_bytes(path: Path) -> int:
    """The space left on a path's filesystem."""
    return shutil.disk_usage(nearest_existing(path)).free


def output_root(ctx: Context, disk: Disk) -> Path:
    """The folder for this build's output bases. Once chosen it is kept, so that a rerun continues there."""
    root = ctx.path(ROOT)
    if root.is_symlink() and root.exists():
        _require_private(root.resolve().parent)
    if root.exists():
        return root.resolve()
    remove(root)  # a link whose scratch folder was wiped
    chosen = os.environ.get(SCRATCH_VARIABLE)
    problem = _objection(root.parent, disk)
    scratch = user_path(chosen) if chosen else None
    if problem and not scratch:
        scratch = max(_scratch_folders(disk.needed), key=free_bytes, default=None)
        if not scratch:
            ctx.notice(f"The cache {problem}, and no local disk has room. Set {SCRATCH_VARIABLE} to one.")
    if not scratch:
        root.mkdir(parents=True)
        return root
    moved = _own_folder(scratch) / hashlib.sha256(bytes(root)).hexdigest()[:16]
    moved.mkdir(exist_ok=True)
    root.symlink_to(moved)
    ctx.notice(f"Bazel's output goes to {moved}" + (f", because the cache {problem}." if problem else "."))
    return moved


def can_move(work: Path, needed: int) -> bool:
    """Whether a build's Bazel output is, or will go, on another disk if the cache lacks `needed` bytes."""
    if (root := work / "bazel").exists():
        return root.is_symlink()
    return bool(os.environ.get(SCRATCH_VARIABLE) or next(_scratch_folders(needed), None))


def _objection(folder: Path, disk: Disk) -> str | None:
    kind = disk.filesystem or filesystem(folder)
    if kind.startswith(_NETWORK):
        return f"is on a network filesystem ({kind})"
    free = free_bytes(folder) if disk.free is None else min(disk.free, free_bytes(folder))
    return f"has {free / GIB:.0f} GiB free of {disk.needed / GIB:.0f} needed" if free < disk.needed else None


def _scratch_folders(needed: int) -> Iterator[Path]:
    for name in _SCRATCH_FOLDERS:
        folder = Path(os.path.expandvars(name))
        if not (folder.is_absolute() and folder.is_dir() and os.access(folder, os.W_OK)):
            continue
        runs_programs = not os.statvfs(folder).f_flag & os.ST_NOEXEC
        if runs_programs and not filesystem(folder).startswith(_NETWORK + _IN_MEMORY):
            try:
                require_plain_path(folder.resolve())
            except UsageError:
                continue
            if free_bytes(folder) >= needed:
                yield folder


def _own_folder(scratch: Path) -> Path:
    folder = scratch.resolve() / f"tensorsmith-{os.getuid()}"
    require_plain_path(folder, "the scratch folder", f"Set {SCRATCH_VARIABLE} to a folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    _require_private(folder)
    return folder


def _require_private(folder: Path) -> None:
    if folder.is_symlink() or folder.stat().st_uid != os.getuid():
        raise UsageError(f"{folder} belongs to someone else.", f"Set {SCRATCH_VARIABLE} to another folder.")


def temp_folder(root: Path) -> Path:
    """An empty temporary folder beside the output. /tmp is often small, or is itself memory."""
    folder = root / "tmp"
    remove(folder)
    folder.mkdir()
    if (free := free_bytes(folder)) < TEMP_NEEDED:
        raise TensorsmithError(
            f"No space left on device for Bazel: {root} has {free / GIB:.1f} GiB free, "
            f"and temporary files alone take up to {TEMP_NEEDED // GIB} GiB.",
            f"Free some space (`tensorsmith cache clean`), or delete {root} and set {SCRATCH_VARIABLE} "
            "to a folder on a larger disk.",
        )
    return folder
