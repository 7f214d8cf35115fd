"""Deliver an artifact that failed a check. It took hours, and the fault may lie with the check's machine."""

import shlex
from pathlib import Path

from tensorsmith.plan.choices import Choices
from tensorsmith.standalone.errors import Finding, StepError
from tensorsmith.standalone.files import write_file

FOLDER = "unverified"
_NOTE_SUFFIX = ".UNVERIFIED.txt"


def note_of(artifact: Path) -> Path:
    """The file that marks an artifact as unverified."""
    return artifact.with_name(artifact.name + _NOTE_SUFFIX)


def place_for(name: str, out: Path) -> Path:
    """In `out`, unless that would replace a file which is not known to be unverified."""
    taken = (out / name).exists() and not note_of(out / name).exists()
    return out / FOLDER / name if taken else out / name


def recheck_command(failure: StepError, artifact: Path, choices: Choices) -> str:
    """The command that repeats the failed check on the file alone."""
    board = ["--board", choices.board.board.name] if choices.board else []
    if failure.step == "audit":
        system = ["--target-os", choices.board.system.name] if choices.board else []
        return shlex.join(["tensorsmith", "audit", str(artifact), *board, *system])
    gpu = ["--gpu"] if choices.cuda and choices.target.gpus and choices.artifact == "wheel" else []
    partial = ["--partial"] if choices.request.ops_from else []
    return shlex.join(["tensorsmith", "verify", str(artifact), *board, *gpu, *partial])


def findings_of(failure: StepError) -> list[Finding]:
    """What went wrong, even where no cause was recognised."""
    return list(failure.findings) or [Finding("check-failed", "error", failure.message, failure.fix)]


def write_note(failure: StepError, artifact: Path, recheck: str) -> None:
    """Say beside the artifact what is wrong with it."""
    found = (f"- {each.message} {each.fix}".rstrip() for each in findings_of(failure))
    lines = [
        f"{artifact.name} was built, but is unverified: the {failure.step} step failed.",
        "",
        *found,
        "",
        f"Log: {failure.log}",
        f"Check it again with: {recheck}",
        "Or run the same build command again: it compiles nothing, and removes this file if the checks pass.",
    ]
    write_file(note_of(artifact), "\n".join(lines) + "\n")
