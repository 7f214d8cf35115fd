"""Actions: the values that steps are made of. Each can describe itself, run, and be written as shell."""

import importlib.resources
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from tensorsmith.plan.placeholders import PYTHON, WORK
from tensorsmith.standalone import files, process
from tensorsmith.system.context import Context
from tensorsmith.system.template import Template, Text, cat, sh, show, variable

STANDALONE = "tensorsmith.standalone"


@dataclass(frozen=True)
class Action(ABC):
    """One thing to do. Running it again, after a kill at any moment, must be safe.

    Its fields are its identity in the journal: a step is redone when one changes, so hold only what matters
    (not a whole Choices). Fields declared with `compare=False` are left out of that identity.
    """

    minor: ClassVar[bool] = False  # housekeeping: in the log and the JSON, but not on the screen
    kind: ClassVar[str] = ""  # its name in JSON, if that is not the name of its class

    @abstractmethod
    def describe(self) -> str:
        """A short line for people."""

    @abstractmethod
    def run(self, ctx: Context) -> None:
        """Do it, or raise a TensorsmithError."""

    @abstractmethod
    def shell(self) -> list[str]:
        """Bash commands that do the same under `set -euo pipefail`. Quote with `template.sh`."""

    def definitions(self) -> list[str]:
        """The Bash functions that those commands need, which a script holds once, in its appendix."""
        return []

    def prefetch(self, ctx: Context) -> None:  # noqa: B027 - most actions fetch nothing
        """Bring into the cache what `run` would download, before the compile has made anything."""

    def inputs(self, ctx: Context) -> list[str]:
        """Fingerprints of what the action reads from outside the plan, such as a user's file."""
        return []

    def commands(self) -> list[str]:
        """The commands worth showing in a plan."""
        return []


@dataclass(frozen=True)
class Composite(Action):
    """An action that is made of others."""

    @abstractmethod
    def parts(self) -> Sequence[Action]:
        """The actions, in order."""

    def run(self, ctx: Context) -> None:
        for part in self.parts():
            part.run(ctx)

    def shell(self) -> list[str]:
        return [line for part in self.parts() for line in part.shell()]

    def definitions(self) -> list[str]:
        return [text for part in self.parts() for text in part.definitions()]

    def commands(self) -> list[str]:
        return [command for part in self.parts() for command in part.commands()]


@dataclass(frozen=True)
class BuildOnlyCheck(Action):
    """A check that needs tensorsmith's own libraries. A script says that it lacks it."""

    def shell(self) -> list[str]:
        return [f"echo {sh(f'Only `tensorsmith build` does this: {self.describe()}.')} >&2"]


@dataclass(frozen=True)
class Run(Action):
    """Run a program in a clean environment plus `env`.

    `progress` is a regular expression whose two groups are the work done and the total. With `bind`, the last
    line of output becomes that placeholder's value.
    """

    argv: tuple[Text, ...]
    title: str = field(default="", compare=False)
    cwd: Text | None = None
    env: Mapping[str, Text] = field(default_factory=dict)
    close_stdin: bool = False
    progress: str | None = field(default=None, compare=False)
    bind: Template | None = None
    user_settings: str | None = None  # the kind of the user's variables to pass on as well

    def describe(self) -> str:
        return self.title or f"Run {os.path.basename(show(self.argv[0]))}"

    def run(self, ctx: Context) -> None:
        def follow(line: str) -> None:
            if self.progress and (match := re.match(self.progress, line)):
                ctx.progress(*(float(number.replace(",", "")) for number in match.group(1, 2)))

        result = ctx.run(
            self.argv,
            cwd=self.cwd,
            env={**(process.user_settings(self.user_settings) if self.user_settings else {}), **self.env},
            on_line=follow,
            close_stdin=self.close_stdin,
            split=self.bind is not None,
        )
        if self.bind:
            ctx.bind(self.bind, result.output.rstrip("\n").rpartition("\n")[2])

    def shell(self) -> list[str]:
        inherited = [f"+{start}" for start in process.USER_SETTINGS.get(self.user_settings or "", ())]
        settings = [cat(name, "=", value) for name, value in self.env.items()]
        command = self._placed(f"ts_run {sh(*inherited, *settings, '--', *self.argv)}")
        return [f'{variable(self.bind)}="$( {command} | tail -n 1)"' if self.bind else command]

    def commands(self) -> list[str]:
        return [
            self._placed(
                " ".join([*(f"{name}={sh(value)}" for name, value in self.env.items()), sh(*self.argv)])
            )
        ]

    def _placed(self, command: str) -> str:
        command += " <&-" if self.close_stdin else ""
        return command if self.cwd is None else f"(cd {sh(self.cwd)} && {command})"


@dataclass(frozen=True)
class WriteFile(Action):
    """Write a text file, making its folder. An unchanged file keeps its modification time."""

    minor = True
    path: Text
    content: Text
    executable: bool = False

    def describe(self) -> str:
        return f"Write {show(self.path)}"

    def run(self, ctx: Context) -> None:
        files.write_file(ctx.path(self.path), ctx.text(self.content), executable=self.executable)

    def shell(self) -> list[str]:
        source = self._function or f"printf %s {sh(self.content)}"
        lines = [f"{source} | ts_write {sh(self.path)}"]
        return [*lines, f"chmod +x {sh(self.path)}"] if self.executable else lines

    def definitions(self) -> list[str]:
        return (
            [f"{self._function}() {{\n  cat {here_document(show(self.content))}\n}}"]
            if self._function
            else []
        )

    @property
    def _function(self) -> str | None:
        """For whole lines of plain text, the Bash function that prints them. Its name changes with them."""
        if not (isinstance(self.content, str) and self.content.endswith("\n")):
            return None
        label = re.sub(r"\W+", "_", os.path.basename(show(self.path)), flags=re.ASCII)
        return f"ts_file_{label}_{files.digest(self.content, length=8)}"


@dataclass(frozen=True)
class Link(Action):
    """Make `path` a symbolic link to `target`."""

    minor = True
    path: Text
    target: Text

    def describe(self) -> str:
        return f"Link {show(self.path)} to {show(self.target)}"

    def run(self, ctx: Context) -> None:
        with files.replacing(ctx.path(self.path)) as temporary:
            temporary.symlink_to(ctx.text(self.target))

    def shell(self) -> list[str]:
        return [f'mkdir -p "$(dirname {sh(self.path)})"', f"ln -sfn -- {sh(self.target, self.path)}"]


@dataclass(frozen=True)
class MakeDir(Action):
    """Make a folder and its parents."""

    minor = True
    path: Text

    def describe(self) -> str:
        return f"Make {show(self.path)}"

    def run(self, ctx: Context) -> None:
        ctx.path(self.path).mkdir(parents=True, exist_ok=True)

    def shell(self) -> list[str]:
        return [f"mkdir -p -- {sh(self.path)}"]


@dataclass(frozen=True)
class Remove(Action):
    """Delete a file or folder of the build's own, if it is there."""

    minor = True
    path: Template

    def describe(self) -> str:
        return f"Remove {show(self.path)}"

    def run(self, ctx: Context) -> None:
        files.remove(ctx.path(self.path))

    def shell(self) -> list[str]:
        return ["rm -rf -- " + sh(self.path).replace('}"', ':?}"', 1)]


@dataclass(frozen=True)
class Bind(Action):
    """Give a placeholder a value that the plan already knows."""

    minor = True
    placeholder: Template
    value: Text

    def describe(self) -> str:
        return f"Use {show(self.value)} as {show(self.placeholder)}"

    def run(self, ctx: Context) -> None:
        ctx.bind(self.placeholder, ctx.text(self.value))

    def shell(self) -> list[str]:
        return [f"{variable(self.placeholder)}={sh(self.value)}"]


def here_document(content: str) -> str:
    """A shell redirection that gives a command exactly `content`, which ends with a line break."""
    end = "END_OF_FILE"
    while end in content:
        end += "_"
    return f"<<'{end}'\n{content}{end}"


def resource(package: str, name: str) -> str:
    """The text of a file that ships inside one of tensorsmith's packages."""
    return importlib.resources.files(package).joinpath(name).read_text(encoding="utf-8")


def script(
    name: str,
    *arguments: Text,
    title: str,
    python: Text = PYTHON,
    cwd: Text | None = None,
    env: Mapping[str, Text] | None = None,
    progress: str | None = None,
    bind: Template | None = None,
) -> tuple[WriteFile, Run]:
    """Copy a self-contained program of `standalone` to the work folder, and run it there."""
    path = WORK / "scripts" / os.path.basename(name)
    command = Run((python, path, *arguments), title, cwd, env or {}, progress=progress, bind=bind)
    return WriteFile(path, resource(STANDALONE, name)), command
