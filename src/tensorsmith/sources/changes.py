"""The actions that change a tree: patches, edits, known repairs, and dependencies pinned anew."""

import os
import re
from dataclasses import dataclass, field

from tensorsmith.catalog.faults import Fix
from tensorsmith.plan.actions import Action
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.placeholders import SOURCE, WORK
from tensorsmith.standalone import patching
from tensorsmith.standalone.credentials import without_credentials
from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.files import users_file_hash
from tensorsmith.standalone.tensorflow import repin
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text, show

# TensorFlow's download rule insists that a dependency's first address names one of its mirrors.
PINS = WORK / "pins" / "mirror.bazel.build"
_WORD = re.compile(r"\w[\w.+-]*", re.ASCII)


@dataclass(frozen=True)
class Patch(Call):
    """Apply a patch file. One that does not apply is an error; one that is already applied is skipped."""

    file: Text
    folder: Text = SOURCE
    strip: int = 1
    fuzz: int = 0

    def describe(self) -> str:
        return f"Apply {show(self.file)}"

    def inputs(self, ctx: Context) -> list[str]:
        # A path with a placeholder is an earlier action's work.
        return [users_file_hash(self.file)] if isinstance(self.file, str) else []

    def invocation(self) -> Invocation:
        name = self.file if isinstance(self.file, str) else os.path.basename(show(self.file))
        return Invocation(
            patching.apply_file,
            patch=self.file,
            folder=self.folder,
            name=name,
            strip=self.strip,
            fuzz=self.fuzz,
        )


@dataclass(frozen=True)
class PatchFromUrl(Call):
    """Download a patch and apply it. It was made for another release, so its context may differ a little."""

    url: str
    sha256: str | None = None
    folder: Text = SOURCE
    strip: int = 1
    fuzz: int = 2
    title: str = field(default="", compare=False)

    def describe(self) -> str:
        return self.title or f"Apply {without_credentials(self.url)}"

    def invocation(self) -> Invocation:
        return Invocation(
            patching.apply_url,
            url=self.url,
            sha256=self.sha256,
            folder=self.folder,
            strip=self.strip,
            fuzz=self.fuzz,
        )


@dataclass(frozen=True)
class Edit(Call):
    """Replace every `old` with `new` in a file, or in those of several candidates that exist.

    With `regex`, `old` is a Python pattern (`^` and `$` match at each line) and `new` may use its groups. A
    file counts as edited already if it holds `done`; without that, if it holds `new` and no `old` besides.
    It is an error if no file is or gets edited, unless `optional`; and if `old` does not occur `count` times.
    """

    path: Text | tuple[Text, ...]
    old: str
    new: str
    count: int | None = None
    regex: bool = False
    done: str = ""
    optional: bool = False
    title: str = field(default="", compare=False)

    @property
    def _paths(self) -> tuple[Text, ...]:
        return self.path if isinstance(self.path, tuple) else (self.path,)

    def describe(self) -> str:
        return self.title or f"Edit {show(self._paths[0])}"

    def invocation(self) -> Invocation:
        return Invocation(
            patching.edit,
            paths=self._paths,
            title=self.describe(),
            old=self.old,
            new=self.new,
            times=self.count or 0,
            regex=self.regex,
            done=self.done,
            optional=self.optional,
        )


def fix_actions(fix: Fix) -> list[Action]:
    """What a fix does to the tree. Its options are among the build's."""
    title = f"Fix {fix.id}: {fix.summary}"
    actions: list[Action] = [
        Edit(
            tuple(SOURCE / file for file in edit.files),
            edit.find,
            edit.replace,
            regex=True,
            done=edit.done,
            optional=edit.optional,
            title=title,
        )
        for edit in fix.edits
    ]
    if fix.upstream:
        actions.append(PatchFromUrl(fix.upstream.url, fix.upstream.sha256, title=title))
    return [*actions, *map(pin_action, fix.pins)]


def pin_action(pin: str) -> "PinDependency":
    """Read `NAME=VERSION`, `NAME=ARCHIVE` or `NAME=URL`."""
    name, _, wanted = pin.partition("=")
    if not _WORD.fullmatch(name) or not (_WORD.fullmatch(wanted) or "/" in wanted):
        message = f"--pin-dep {without_credentials(pin)!r} is not NAME=VERSION or NAME=ARCHIVE."
        raise UsageError(message, "For example: protobuf=3.6.1 or icu=./icu-57.tar.gz")
    return PinDependency(name, wanted)


@dataclass(frozen=True)
class PinDependency(Call):
    """Make the tree take another version of a dependency. `wanted` is a version, an address or a file."""

    name: str
    wanted: str

    def describe(self) -> str:
        return f"Pin {self.name} to {without_credentials(self.wanted)}"

    def inputs(self, ctx: Context) -> list[str]:
        return [users_file_hash(self.wanted)] if repin.is_file(self.wanted) else []

    def invocation(self) -> Invocation:
        return Invocation(repin.pin_dependency, tree=SOURCE, name=self.name, wanted=self.wanted, folder=PINS)
