"""Hand a layer to kas, or to the BitBake environment that the user has set up."""

import os
import re
import shlex
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from tensorsmith import diagnose
from tensorsmith.products.lite.yocto.render import FRAGMENT, IMAGE, KAS_FILE
from tensorsmith.standalone import process
from tensorsmith.standalone.credentials import without_credentials
from tensorsmith.standalone.errors import CommandError, StepError, TensorsmithError, UsageError
from tensorsmith.standalone.session import Reporter

STEP = "bake"
_TASK = re.compile(r"Running (?:noexec )?task (\d+) of (\d+)")
_UNUSABLE = re.compile(r"""[\s@+$"'\\#&;|()*?\[\]]""")


@dataclass(frozen=True)
class Baker:
    """The commands that build the image, and where."""

    tool: str
    commands: tuple[tuple[str, ...], ...]
    folder: Path
    build: Path


def find_baker(folder: Path) -> Baker:
    """BitBake if this shell has its environment, else kas."""
    if unusable := _UNUSABLE.search(str(folder)):
        raise UsageError(
            f"BitBake cannot work under a path that holds {unusable[0]!r}: {folder}",
            "Name another folder with --out.",
        )
    build = os.environ.get("BUILDDIR", "")
    if build and os.path.isfile(f"{build}/conf/bblayers.conf") and shutil.which("bitbake"):
        add = ("bitbake-layers", "add-layer", str(folder))
        return Baker(
            "BitBake", (add, ("bitbake", "--read", str(folder / FRAGMENT), IMAGE)), folder, Path(build)
        )
    if shutil.which("kas"):
        build_folder = folder / os.environ.get("KAS_BUILD_DIR", "build")
        return Baker("kas", (("kas", "build", KAS_FILE),), folder, build_folder)
    raise TensorsmithError(
        "--run found neither kas nor a BitBake environment.",
        "Install kas (`uv tool install kas`), or source oe-init-build-env in this shell; then run it again.",
    )


def bake(baker: Baker, reporter: Reporter) -> Path:
    """Build the image and return the log. A failure carries what `explain` finds in the log."""
    log, started = baker.folder / "tensorsmith-bake.log", time.monotonic()
    reporter.step_started(STEP)
    try:
        _run(baker, log, reporter)
    except BaseException as error:
        reporter.step_failed(STEP)
        if isinstance(error, CommandError):
            cause = TensorsmithError(error.message, error.fix)
            raise StepError(STEP, str(log), cause, diagnose.explain_file(log, "lite")) from None
        raise
    reporter.step_finished(STEP, time.monotonic() - started, skipped=False)
    return log


def _run(baker: Baker, log: Path, reporter: Reporter) -> None:
    # Both tools read many of the user's variables. kas.yml finds the layer in kas's work folder.
    env = {**os.environ, "KAS_WORK_DIR": str(baker.folder)}
    cwd = baker.folder if baker.tool == "kas" else baker.build
    with open(log, "w", encoding="utf-8", errors="replace", buffering=1) as stream:

        def hear(line: str) -> None:
            stream.write(without_credentials(line) + "\n")
            if task := _TASK.search(line):
                reporter.progress(int(task[1]), int(task[2]))

        for command in baker.commands:
            reporter.activity(shlex.join(command))
            hear(f"$ {shlex.join(command)}")
            process.run(command, cwd=cwd, env=env, on_line=hear)
