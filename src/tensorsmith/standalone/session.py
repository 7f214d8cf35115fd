"""What a standalone program has at hand: the cache, the log, and the settings that decide where files come from."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Dict

from . import process
from .cache import CacheFolder
from .credentials import without_credentials

Records = Dict[str, Dict[str, Any]]


class Reporter:
    """Hears how a build is going. This one ignores it all; the command line's draws it."""

    def step_started(self, name: str) -> None:
        """A step begins."""

    def step_finished(self, name: str, seconds: float, *, skipped: bool) -> None:
        """A step ended well, or was `skipped` because an earlier run finished it."""

    def step_failed(self, name: str) -> None:
        """A step failed or was interrupted."""

    def activity(self, description: str) -> None:
        """What the running step is doing now."""

    def progress(self, done: float, total: float) -> None:
        """How far the current activity is, in any unit that is about proportional to time."""

    def notice(self, message: str) -> None:
        """Something the user should see even when all goes well."""


class Session:
    """A build's `Session` is one; an exported script has a plain one."""

    cache: CacheFolder
    reporter: Reporter
    write_log: Callable[[str], None] | None = None
    offline: bool = False
    sources: str = "auto"  # "auto", "upstream" or "distro"
    mirror: str | None = None
    records: Records  # goes into the lock file
    locked: Records  # the records of the lock file being repeated
    secrets: tuple[str, ...] = ()  # masked in logs and notices
    replaced_files: dict[Path, tuple[str, int]]  # the hash and time of each file that this run replaced

    def __init__(self, cache: CacheFolder, reporter: Reporter) -> None:
        self.cache, self.reporter = cache, reporter
        self.records, self.locked, self.replaced_files = {}, {}, {}

    def record(self, section: str, key: str, value: Any) -> None:
        """Put JSON data in the lock file. Sections: inputs, patches, toolchains, packages, checks."""
        self.records.setdefault(section, {})[key] = value

    def recorded(self, section: str, key: str) -> Any:
        """What the lock file being repeated holds there; None without one."""
        return self.locked.get(section, {}).get(key)

    def mask(self, text: str) -> str:
        """The text with every credential taken out."""
        for secret in filter(None, self.secrets):
            text = text.replace(secret, "***")
        return without_credentials(text)

    def log(self, line: str) -> None:
        """Add a line to the running step's log."""
        if self.write_log:
            self.write_log(self.mask(line))
        elif os.environ.get("TENSORSMITH_DEBUG"):  # a command that keeps no log
            print(self.mask(line), file=sys.stderr)

    def notice(self, message: str) -> None:
        """Tell the user, and the log."""
        self.log(message)
        self.reporter.notice(self.mask(message))

    def activity(self, description: str) -> None:
        """Say what is happening now."""
        self.log(f"# {description}")
        self.reporter.activity(self.mask(description))

    def progress(self, done: float, total: float) -> None:
        """Say how far the current activity is."""
        self.reporter.progress(done, total)

    def run(
        self,
        argv: Sequence[Any],
        *,
        cwd: Any = None,
        env: Mapping[str, Any] | None = None,
        on_line: Callable[[str], None] | None = None,
        **options: Any,
    ) -> process.Result:
        """`process.run` with its output logged, and `env` added to a clean environment."""
        words = [self._value(word) for word in argv]
        extra = {name: self._value(value) for name, value in (env or {}).items()}
        self.log(f"$ {shlex.join(words)}")

        def hear(line: str) -> None:
            self.log(line)
            if on_line:
                on_line(line)

        folder = None if cwd is None else self._value(cwd)
        return process.run(words, cwd=folder, env=process.clean_env(extra), on_line=hear, **options)

    def _value(self, word: Any) -> str:
        return str(word)
