"""Where commands write: a report or one JSON document on stdout, and everything else on stderr."""

import io
import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from tensorsmith.standalone.credentials import public_data, without_credentials
from tensorsmith.standalone.errors import CommandError, Finding, StepError, TensorsmithError, UnverifiedError
from tensorsmith.standalone.session import Reporter

_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "33", "cyan": "36"}
_SEVERITY_STYLES = {"error": "red", "warning": "yellow", "harmless": "dim"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_TAIL_LINES = 12


def _printable(text: str) -> str:
    """Text without credentials or control characters."""
    return _CONTROL.sub("?", without_credentials(text))


def _wrapped(line: str, room: int) -> list[str]:
    """Break a line, but not inside a `command`, which has to stay whole to be pasted."""
    protected = re.sub(r"`[^`]*`", lambda command: command[0].replace(" ", "\0"), line)
    pieces = textwrap.wrap(protected, room, break_long_words=False, break_on_hyphens=False)
    return [piece.replace("\0", " ") for piece in pieces] or [""]


def _print(text: str, stream: TextIO) -> None:
    """Print a line. A result that cannot be written is an error; a remark that cannot is dropped."""
    try:
        print(text, file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python would try again at exit
        if stream is not sys.stderr:
            raise OutputError(error) from None


class OutputError(TensorsmithError):
    """Standard output takes no more."""

    def __init__(self, error: OSError) -> None:
        super().__init__(
            f"Cannot write to standard output: {error.strerror}.", "Send the output somewhere else."
        )
        self.reader_left = isinstance(error, BrokenPipeError)


def is_terminal(stream: TextIO) -> bool:
    """Whether a stream can be drawn on."""
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class Output:
    """With `json` set, `line` and the like go to stderr, so that stdout holds only the `document`."""

    def __init__(self, *, json: bool = False) -> None:
        self.json = json
        self.width: int | None = None  # wrap at this column even where the output is no terminal

    @classmethod
    def on_stderr(cls) -> "Output":
        """An output for remarks that go beside the command's result."""
        return cls(json=True)

    @property
    def stream(self) -> TextIO:
        """Where text for people goes."""
        return sys.stderr if self.json else sys.stdout

    def document(self, data: Any) -> None:
        """Print the command's JSON document."""
        _print(json.dumps(public_data(data), indent=2), sys.stdout)

    def file(self, text: str) -> None:
        """Print a file's content, with file names and arguments in the bytes in which they were given."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding=sys.getfilesystemencoding(), errors="surrogateescape")
        _print(text.removesuffix("\n"), sys.stdout)

    def style(self, text: str, style: str | None) -> str:
        """Colour text on a terminal: bold, dim, red, green, yellow or cyan."""
        if style and is_terminal(self.stream) and not os.environ.get("NO_COLOR"):
            return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
        return text

    def line(self, text: str = "", style: str | None = None) -> None:
        """Print a line as it is, less any control characters."""
        self._write(self.style(_printable(text), style))

    def note(self, text: str) -> None:
        """Print a remark on stderr."""
        _print(_printable(text), sys.stderr)

    def labelled(self, label: str, text: str, style: str | None = None) -> None:
        """Print a label, and beside it text that wraps on a terminal."""
        columns = shutil.get_terminal_size().columns if is_terminal(self.stream) else self.width
        lines = _printable(text).split("\n")
        if columns:
            lines = [piece for line in lines for piece in _wrapped(line, max(columns - len(label) - 1, 30))]
        self._write(self.style(label, style) + ("\n" + " " * len(label)).join(lines))

    def table(self, rows: Sequence[Sequence[str]], indent: str = "  ") -> None:
        """Print aligned columns; the last one wraps."""
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for *cells, last in rows:
            label = "".join(f"{cell:<{width}}  " for cell, width in zip(cells, widths, strict=False))
            self.labelled(indent + (label if last else label.rstrip()), last)

    def findings(self, findings: Iterable[Finding]) -> None:
        """Print each finding with its evidence and its fix."""
        for finding in findings:
            style = _SEVERITY_STYLES[finding.severity]
            self.labelled(f"{finding.severity}: ", f"{finding.message} [{finding.cause}]", style)
            for line in finding.lines:
                self.line(f"  {line.number:>6} | {line.text}", "dim")
            if finding.fix:
                self.labelled("  fix: ", finding.fix, "green")

    def _write(self, text: str) -> None:
        _print(text, self.stream)


class Notes(Reporter):
    """Says on stderr what a command that has no steps is doing."""

    def __init__(self, out: Output) -> None:
        self._out = out

    def activity(self, description: str) -> None:
        self._out.note(description)

    def notice(self, message: str) -> None:
        self._out.note(message)


def report(error: TensorsmithError, out: Output, *, beside: Mapping[str, Any] | None = None) -> None:
    """Show an error on stderr and, under `--json`, as the document too, `beside` what was finished."""
    message = error.message
    fix = error.fix or next((finding.fix for finding in error.findings if finding.fix), "")
    screen = Output.on_stderr()  # errors go to stderr in either mode
    screen.labelled("error: ", message, "red")
    if isinstance(error, CommandError):
        for line in without_credentials(error.output).splitlines()[-_TAIL_LINES:]:
            screen.line(f"  | {line[:300]}", "dim")
    shown = [finding for finding in error.findings if finding.severity != "harmless"]
    shown = [finding for finding in shown if finding.lines or finding.message not in message]
    screen.findings(shown)
    if fix and fix not in (finding.fix for finding in shown):
        screen.labelled("  fix: ", fix, "green")
    details: dict[str, Any] = {"message": message, "fix": fix}
    if isinstance(error, StepError):
        screen.labelled("  log: ", error.log)
        details |= {"step": error.step, "log": error.log}
    document: dict[str, Any] = {**(beside or {}), "error": details}
    if isinstance(error, UnverifiedError):
        screen.line(f"Kept, but unverified: {error.artifact}", "yellow")
        screen.line(f"Check it again with: {error.recheck}")
        document |= {error.key: str(error.artifact), "lock": str(error.lock)}
        document |= {"verified": False, "recheck": error.recheck}
    if out.json:
        if error.findings or isinstance(error, StepError):
            document["findings"] = [finding.to_json() for finding in error.findings]
        out.document(document)
