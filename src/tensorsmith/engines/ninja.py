"""The action that compiles a folder that CMake configured, and mends the files that fail."""

import json
import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from tensorsmith.engines.mending import mender as mending
from tensorsmith.engines.mending.failures import FailedCompile, FailureReader
from tensorsmith.engines.mending.mender import Mender
from tensorsmith.plan.actions import Run
from tensorsmith.plan.placeholders import SOURCE, WORK
from tensorsmith.standalone.errors import CommandError
from tensorsmith.standalone.fastbuild import mends as driver_mends
from tensorsmith.standalone.files import digest, write_file
from tensorsmith.standalone.process import describe_exit
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text

_PROGRESS = re.compile(r"\[(\d+)/(\d+)\]")
_MENDED_FILE = "mended.ninja"
_COMPILE_EDGE = re.compile(
    r"(?P<head>^build .*: \w+_COMPILER\S* (?P<source>(?:\$.|[^ \n$])+).*\n(?:  .*\n)*?  FLAGS = )(?P<flags>.*)",
    re.MULTILINE,
)
_COMPILER_FILES = "CMakeFiles/*/CMakeC*Compiler.cmake"


@dataclass(frozen=True)
class NinjaBuild(Run):
    """Run Ninja in `cwd`, or with `fast` the fast build's driver. An exported script runs it without mending."""

    kind: ClassVar[str] = "Run"
    fast: bool = False
    user_flags: tuple[str, ...] = field(default=(), compare=False)  # never removed by a mend

    def inputs(self, ctx: Context) -> list[str]:
        return mending.inputs(ctx)

    def run(self, ctx: Context) -> None:
        folder = ctx.path(self.cwd or WORK)
        mender = Mender(ctx, folder / "mends-found.json", _identity(folder), folder.joinpath, self.user_flags)
        while True:
            reader = FailureReader()

            def follow(line: str, reader: FailureReader = reader) -> None:
                reader.read_line(line)
                if found := _PROGRESS.match(line):
                    ctx.progress(int(found[1]), int(found[2]))

            command = self._prepared(ctx, folder, mender)
            result = ctx.run(command, cwd=folder, env=self.env, on_line=follow, check=False)
            if result.returncode == 0:
                return mender.record()
            failures: dict[str, FailedCompile] = {_name(ctx, folder / f.source): f for f in reader.failures()}
            if not failures:
                message = f"{os.path.basename(ctx.text(self.argv[0]))} {describe_exit(result.returncode)}."
                raise CommandError(message, "", result.returncode, result.output)
            if not mender.mend(failures):
                raise mender.failure(failures, result.returncode, result.output)

    def _prepared(self, ctx: Context, folder: Path, mender: Mender) -> list[Text]:
        """Write the mends where the build tool reads them, and return its command line."""
        mends = {
            _path(ctx, file): driver_mends.Mend(
                mender.flags(file), mender.removed(file), mender.is_large(file)
            )
            for file in mender.changes
        }
        if self.fast:
            write_file(folder / "mends.json", json.dumps(mends))
            return [*self.argv, "--mends", "mends.json"]
        if not mends:
            return [*self.argv, "-k", "0"]
        original = os.fsdecode((folder / "build.ninja").read_bytes())
        write_file(folder / _MENDED_FILE, os.fsencode(_mended(original, folder, mends)))
        return [*self.argv, "-k", "0", "-f", _MENDED_FILE]


def _mended(text: str, folder: Path, mends: dict[str, driver_mends.Mend]) -> str:
    """CMake's Ninja file with other flags for some files. Ninja redoes only the commands that differ."""

    def edit(edge: re.Match[str]) -> str:
        mend = mends.get(os.path.realpath(folder / re.sub(r"\$(.)", r"\1", edge["source"])))
        if mend is None:
            return edge[0]
        flags = shlex.join(mend.applied(shlex.split(edge["flags"].replace("$$", "$")))).replace("$", "$$")
        return edge["head"] + flags + (f"\n  pool = {driver_mends.POOL}" if mend.large else "")

    return f"pool {driver_mends.POOL}\n  depth = 1\n{_COMPILE_EDGE.sub(edit, text)}"


def _identity(folder: Path) -> str:
    """The compilers, and the flags that the project and the user give."""
    compilers = [path.read_text(errors="replace") for path in sorted(folder.glob(_COMPILER_FILES))]
    flags = re.findall(r"(?m)^  FLAGS = .*", (folder / "build.ninja").read_text(errors="replace"))
    return digest(compilers, sorted(set(flags)))


def _name(ctx: Context, path: Path) -> str:
    """A file's name in any work folder: its path in the tree, or else from the tree."""
    return os.path.relpath(os.path.realpath(path), os.path.realpath(ctx.path(SOURCE)))


def _path(ctx: Context, name: str) -> str:
    return os.path.normpath(os.path.join(os.path.realpath(ctx.path(SOURCE)), name))
