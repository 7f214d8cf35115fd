"""The entry point: picks the command, and turns errors and signals into messages and exit codes."""

import argparse
import importlib
import io
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from types import FrameType
from typing import NoReturn

from tensorsmith import __version__
from tensorsmith.cli.output import Output, OutputError, report
from tensorsmith.standalone.errors import TensorsmithError, UsageError, did_you_mean, from_os_error

# Each is a module of this package with `configure(parser)` and `run(args, out) -> int`.
COMMANDS = {
    "doctor": "inspect this machine, and say whether an official wheel works on it",
    "install": "get a working TensorFlow or Lite by the cheapest route, and verify it",
    "plan": "choose versions that work together, and show the steps",
    "build": "build a wheel or a library from source, and check it",
    "toolchain": "provide a compiler, Bazel, CUDA or cuDNN without root",
    "explain": "name the cause of a failure in a log",
    "audit": "say whether a wheel or a library will work on a machine, without installing it",
    "verify": "run checks on a wheel or a library, or on the TensorFlow already installed",
    "bench": "compare a wheel's inference speed with another's",
    "export": "write a plan out as a script, a job, a container recipe or a Yocto layer",
    "cache": "list or free what is kept on disk, or carry it to a machine with no network",
    "completion": "print a completion script for your shell",
}
INTERRUPTED = 130
_TAKE_FLAGS = ("--copt", "--bazel-arg")


class Parser(argparse.ArgumentParser):
    """Raises UsageError, so that bad usage is reported like every other error."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(message, f"See `{self.prog} --help`.")


def make_parser(commands: Sequence[str]) -> Parser:
    """The parser. Only the named commands get their options, since that means importing them."""
    parser = Parser(prog="tensorsmith", description="Build TensorFlow from source for your own machine.")
    parser.add_argument("--version", action="version", version=f"tensorsmith {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        subparser = subparsers.add_parser(name, help=summary, description=description, allow_abbrev=False)
        if name in commands:
            importlib.import_module(f"tensorsmith.cli.{name}").configure(subparser)
            subparser.add_argument("--json", action="store_true", help="print one JSON document on stdout")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line and return its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    out = Output(json="--json" in words)
    if sys.stderr is None:  # closed by the caller
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        return _report(UsageError("Standard output is closed.", "Send it to /dev/null instead."), Output())
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    stoppers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in stoppers:
        signal.signal(number, _interrupt)
    try:
        return _dispatch([word for word in words if word != "--json"], out)
    except KeyboardInterrupt:
        _report(TensorsmithError("Interrupted.", "Run the same command again to continue."), out)
        return INTERRUPTED
    except OutputError as error:
        return 1 if error.reader_left else _report(error, Output())
    except Exception as error:
        if os.environ.get("TENSORSMITH_DEBUG"):
            raise
        return _report(_for_users(error), out)
    finally:
        for number in stoppers:
            signal.signal(number, signal.SIG_DFL)


def _dispatch(words: list[str], out: Output) -> int:
    if words and not words[0].startswith("-") and words[0] not in COMMANDS:
        raise UsageError(f"There is no command '{words[0]}'.", did_you_mean(words[0], COMMANDS))
    parser = make_parser(words[:1])
    args, unknown = parser.parse_known_args(_attached(words))
    if unknown and not unknown[0].startswith("-") and getattr(args, "version", "") is None:
        args.version = unknown.pop(0)  # argparse loses an optional VERSION that follows a flag
    if unknown:
        raise _unknown_argument(parser, args.command, unknown[0])
    if args.command is None:
        parser.print_help(sys.stderr)
        raise UsageError("No command was given.", "Start with `tensorsmith doctor`.")
    args.json, args.words = out.json, words
    code: int = importlib.import_module(f"tensorsmith.cli.{args.command}").run(args, out)
    return code


def _attached(words: list[str]) -> list[str]:
    """Turn `--copt -O2` into `--copt=-O2`: argparse takes no value that starts with a dash."""
    joined: list[str] = []
    for word in words:
        if joined and joined[-1] in _TAKE_FLAGS:
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def subparsers_of(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    """A parser's subcommands by name."""
    groups = (action for action in parser._actions if isinstance(action, argparse._SubParsersAction))
    return {name: child for group in groups for name, child in group.choices.items()}


def _unknown_argument(parser: Parser, command: str | None, word: str) -> UsageError:
    chosen = subparsers_of(parser).get(command or "", parser)
    fix = f"See `{chosen.prog} --help`."
    if word.startswith("--"):
        parsers = (chosen, *subparsers_of(chosen).values())
        flags = {flag for each in parsers for action in each._actions for flag in action.option_strings}
        hint = did_you_mean(word[2:].partition("=")[0], (flag[2:] for flag in flags if flag[1] == "-"))
        fix = hint.replace("'", "'--", 1) if hint.endswith("?") else fix
    shown = re.sub(r"(=|://).*", r"\1…", word, flags=re.DOTALL)  # the rest may be a secret
    return UsageError(f"Unknown argument: {shown}", fix)


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    raise KeyboardInterrupt


def _for_users(error: Exception) -> TensorsmithError:
    if isinstance(error, TensorsmithError):
        return error
    if isinstance(error, OSError):
        return from_os_error(error)
    if isinstance(error, UnicodeEncodeError):
        message = f"This locale's encoding, {error.encoding}, has no {error.object[error.start]!r}."
        return UsageError(message, "Run tensorsmith in a UTF-8 locale, such as LC_ALL=C.UTF-8.")
    return TensorsmithError(
        f"Internal error in tensorsmith: {type(error).__name__}: {error}",
        "Please report it; TENSORSMITH_DEBUG=1 shows where it happened.",
    )


def _report(error: TensorsmithError, out: Output) -> int:
    with suppress(OutputError):  # the message itself is on stderr by then
        report(error, out)
    return error.exit_code
