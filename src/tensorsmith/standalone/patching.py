"""Change a tree's files: by a unified diff, applied whole or not at all, or by replacing text."""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from . import files, store
from .credentials import without_credentials
from .errors import TensorsmithError, UsageError
from .files import users_file_hash
from .session import Session
from .trees import restore_times

APPLIED = ".tensorsmith-patches"
_CHANGE = re.compile(rb"^(@@ -\d|diff --git |\*{15})", re.MULTILINE)
_COMPLAINT = re.compile(r"FAILED|can't find|No file|error:|\*\*\*\*|not supported|already exists|Invalid")


def apply(ctx: Session, patch: Path, folder: Path, *, title: str, strip: int = 1, fuzz: int = 0) -> None:
    """Apply `patch` unless `folder` already has its changes. `fuzz` is how many context lines may differ."""
    if not _CHANGE.search(patch.read_bytes()):
        raise UsageError(
            f"{title} is not a patch: it changes nothing.", "Make it with `git diff` or `diff -u`."
        )
    marker = folder / APPLIED / files.sha256_file(patch)
    if marker.exists():
        return
    # Keeps git from taking the folder for part of a repository above it, and skipping the patch's files.
    env = {"GIT_CEILING_DIRECTORIES": str(folder.resolve().parent)}

    def attempt(command: list[str]) -> tuple[bool, str]:
        result = ctx.run(command, cwd=folder, env=env, check=False)
        return result.returncode == 0, result.output

    command, dry_run, reverse = _commands(patch.absolute(), strip, fuzz)
    fits, output = attempt(command + dry_run)
    if fits:
        fits, output = attempt(command)
    elif attempt(command + dry_run + reverse)[0]:
        ctx.notice(f"The source already has the changes of {title}.")
        fits = True
    if not fits:
        raise TensorsmithError(
            f"The patch {title} does not apply: {_complaints(output)}",
            f"Make it against this release, with paths from the top of the tree (as for `patch -p{strip}`).",
        )
    files.write_file(marker, "")
    restore_times(ctx)


def _commands(patch: Path, strip: int, fuzz: int) -> tuple[list[str], list[str], list[str]]:
    """The command, and the options that make it only check, and go backwards."""
    if shutil.which("patch"):
        options = [f"-p{strip}", f"--fuzz={fuzz}", "--force", "--no-backup-if-mismatch"]
        return ["patch", *options, f"--input={patch}"], ["--dry-run"], ["--reverse", "--fuzz=0"]
    if shutil.which("git"):
        return ["git", "apply", f"-p{strip}", str(patch)], ["--check"], ["--reverse"]
    raise TensorsmithError("Applying a patch needs `patch` or `git`.", "Install either one.")


def _complaints(output: str) -> str:
    """The lines that say what went wrong, each after the name of its file."""
    found, file = [], ""
    for line in output.splitlines():
        if line.startswith(("checking file ", "patching file ")):
            file = f"{line.split(' ', 2)[2]}: "
        elif line.startswith("|+++ "):
            file = f"{line[5:].split(chr(9))[0]}: "
        elif line.startswith("can't find"):
            continue  # The file's name follows, and then "No file to patch".
        elif _COMPLAINT.search(line):
            found.append(file + line)
    return " ".join(found[:3]) or output.strip()[-300:]


def apply_file(ctx: Session, patch: str, folder: str, name: str, strip: int, fuzz: int) -> None:
    """Apply a patch file, and record it under `name`."""
    store.record(ctx, name, section="patches", sha256=users_file_hash(patch))
    apply(ctx, Path(patch), Path(folder), title=name, strip=strip, fuzz=fuzz)


def apply_url(ctx: Session, url: str, sha256: str | None, folder: str, strip: int, fuzz: int) -> None:
    """Download a patch and apply it."""
    public = without_credentials(url)
    patch = store.fetch(ctx, url, sha256, name=public)
    store.record(ctx, public, section="patches", sha256=patch.sha256)
    with store.evicted_if_unusable(ctx, patch.path):
        apply(ctx, patch.path, Path(folder), title=public, strip=strip, fuzz=fuzz)


class Change(NamedTuple):
    """The fields of the Edit action. `times` is its `count`, where 0 allows any."""

    old: str
    new: str
    times: int = 0
    regex: bool = False
    done: str = ""
    optional: bool = False

    def is_in(self, text: str) -> bool:
        """Whether `text` has had this change."""
        if self.done or self.regex or not self.new:
            return bool(self.done) and self.done in text
        rest = text.replace(self.new, "") if self.old in self.new else text
        return self.new in text and self.old not in rest

    def applied(self, text: str) -> tuple[str, int]:
        """The changed text, and the number of replacements."""
        if self.regex:
            return re.subn(self.old, self.new, text, flags=re.MULTILINE)
        return text.replace(self.old, self.new), text.count(self.old)


def edit(ctx: Session, paths: Sequence[str], title: str, **fields: Any) -> None:
    """Make a Change in those of `paths` that exist and need it."""
    change = Change(**fields)

    def mismatch(problem: str) -> TensorsmithError:
        return TensorsmithError(
            f"{title}: {problem}",
            "This tree differs from the releases that tensorsmith knows. Leave out any --patch that "
            "changes this file, or build a release.",
        )

    existing = [path for path in map(Path, paths) if path.is_file()]
    satisfied = change.optional
    for path in existing:
        text = path.read_bytes().decode(errors="surrogateescape")
        if change.is_in(text):
            satisfied = True
            continue
        text, found = change.applied(text)
        if found and change.times not in (0, found):
            raise mismatch(f"{path} has {change.old!r} {found} times, not {change.times}.")
        if found:
            temporary = path.with_name(path.name + ".edited")
            temporary.write_bytes(text.encode(errors="surrogateescape"))
            temporary.chmod(path.stat().st_mode)
            temporary.replace(path)
            satisfied = True
    if not satisfied:
        raise mismatch(f"{existing[0]} lacks {change.old!r}." if existing else f"{paths[0]} is missing.")
    restore_times(ctx)
