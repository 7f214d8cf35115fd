"""Runs the checks under another Python and gathers what it reports, even if it crashes or hangs."""

import json
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tensorsmith.standalone import process, verification
from tensorsmith.standalone.errors import CommandError
from tensorsmith.standalone.files import write_file
from tensorsmith.standalone.verification.events import MARK
from tensorsmith.system.context import Context

ANY_GPU = "any"
MODULE = "tensorsmith_probe"
_LONGEST_EVENT = 1 << 28  # a fast model is timed many thousand times, and one line holds every sample
# TensorFlow's log says why it passed over a GPU, so the user's log level is overridden.
_SETTINGS = {"TF_CPP_MIN_LOG_LEVEL": "0", "PYTHONFAULTHANDLER": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Expected:
    """What the checks are told to expect. None leaves a matter open."""

    package: str | None = None
    version: str | None = None
    models: tuple[str, ...] = ()  # the user's .tflite files
    partial: bool = False  # only some operators were compiled in
    cuda: str | None = None  # "" for a build without
    cudnn: str | None = None
    gpus: tuple[str, ...] = ()  # the compute capabilities that must be seen, or ANY_GPU
    xla: bool | None = None
    client: bool = False  # the models go to a library's client, which TENSORSMITH_CLIENT names
    cuda_libraries: bool = False  # the wheel has our loader, which must find them all
    driverless: bool = False  # the machine has no NVIDIA driver, and is not the one the wheel is for


@dataclass(frozen=True)
class Python:
    """How to start an interpreter: `launcher` goes before it, such as qemu with its options.

    It gets a clean environment plus `env`, or with `as_user` everything that tensorsmith was given.
    """

    path: str
    launcher: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    as_user: bool = False

    def variables(self) -> dict[str, str]:
        """What is added to a clean environment."""
        if self.as_user:
            return {**os.environ, **_SETTINGS, **self.env}
        kept = process.user_settings("checks")
        added = dict(self.env)
        if "LD_LIBRARY_PATH" in added and kept.get("LD_LIBRARY_PATH") and not self.launcher:
            added["LD_LIBRARY_PATH"] += ":" + kept["LD_LIBRARY_PATH"]
        return {**kept, **_SETTINGS, "PYTHONNOUSERSITE": "1", **added}


@dataclass
class Report:
    """What one run of the checks reported. `running` is the check it was in when it ended, if any."""

    facts: dict[str, Any] = field(default_factory=dict)
    results: list[dict[str, Any]] = field(default_factory=list)
    output: list[str] = field(default_factory=list)  # every line that was not an event
    running: str = ""
    finished: bool = False
    returncode: int = 0

    def hear(self, line: str) -> dict[str, Any] | None:
        """Take in a line of output, and return its event if it holds one."""
        text, mark, data = line.partition(MARK)
        if text or not mark:
            self.output.append(text)
        try:
            event: dict[str, Any] = json.JSONDecoder().raw_decode(data)[0]
        except ValueError:
            return None
        fields = {name: value for name, value in event.items() if name != "event"}
        if event["event"] == "facts":
            self.facts |= fields
        elif event["event"] == "start":
            self.running = event["check"]
        elif event["event"] == "result":
            self.running = ""
            self.results.append(fields)
        self.finished |= event["event"] == "done"
        return event


def source_files() -> list[Path]:
    """The checks' files."""
    return sorted(Path(verification.__file__).parent.glob("*.py"))


def run(
    ctx: Context,
    python: Python,
    spec: Mapping[str, Any],
    *,
    timeout: float | None = None,
    on_event: Callable[[dict[str, Any]], None] | None = None,
) -> Report:
    """Run the checks from an empty folder, so that no source tree can stand in for what is installed."""
    session = Report()

    def hear(line: str) -> None:
        if (event := session.hear(line)) and on_event:
            on_event(event)

    with tempfile.TemporaryDirectory(prefix="tensorsmith-") as folder:
        for source in source_files():
            write_file(Path(folder, MODULE, source.name), source.read_bytes())
        argv = [*python.launcher, python.path, "-m", MODULE, json.dumps(spec)]
        options = {"check": False, "timeout": timeout, "split": True, "longest_line": _LONGEST_EVENT}
        try:
            result = ctx.run(argv, cwd=folder, env=python.variables(), on_line=hear, **options)
            session.returncode = result.returncode
        except CommandError as error:
            if error.returncode != process.TIMED_OUT:
                raise
            session.returncode = process.TIMED_OUT
    return session
