"""Show a build as it runs: a live list of steps on a terminal, plain lines anywhere else. All on stderr."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from tensorsmith.cli.output import Output, is_terminal
from tensorsmith.standalone.session import Reporter

_PLAIN_SECONDS = 30  # between progress lines in a log


def duration(seconds: float) -> str:
    """`8 s`, `3 min 05 s` or `2 h 10 min`."""
    minutes, seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"


class Pace:
    """Estimates the time left from the later half of the run, since a resumed build starts with a burst."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._started = clock()
        self._samples: deque[tuple[float, float]] = deque()
        self.done = self.total = 0.0

    def update(self, done: float, total: float) -> None:
        """Note how far the work is."""
        now = self._clock()
        if done < self.done:
            self._samples.clear()
        self.done, self.total = done, total
        if not self._samples or now - self._samples[-1][0] >= 1:
            self._samples.append((now, done))
        while len(self._samples) > 2 and self._samples[1][0] < (self._started + now) / 2:
            self._samples.popleft()

    def seconds_left(self) -> float | None:
        """None until there is enough to go by."""
        if not self._samples:
            return None
        then, done_then = self._samples[0]
        elapsed, gained = self._clock() - then, self.done - done_then
        return max(self.total - self.done, 0) * elapsed / gained if gained > 0 and elapsed >= 3 else None

    def summary(self) -> str:
        """`42%, about 3 min 05 s left`."""
        left = self.seconds_left()
        share = f"{min(self.done / self.total, 1):.0%}" if self.total else ""
        return share if left is None else f"{share}, about {duration(left)} left"


class PlainReporter(Reporter):
    """One line for each event."""

    def __init__(self) -> None:
        self._say = Output().note
        self._step = ""
        self._pace = Pace()
        self._started = time.monotonic()

    def step_started(self, name: str) -> None:
        self._step, self._started = f"[{name}] ", time.monotonic()

    def step_finished(self, name: str, seconds: float, *, skipped: bool) -> None:
        self._step = ""
        self._say(f"[{name}] " + ("up to date" if skipped else f"done in {duration(seconds)}"))

    def activity(self, description: str) -> None:
        self._pace = Pace()
        self._say(self._step + description)

    def progress(self, done: float, total: float) -> None:
        self._pace.update(done, total)

    def report_until(self, stopped: threading.Event) -> None:
        """Say at intervals how far the running step is, even while its tools are silent."""
        while not stopped.wait(_PLAIN_SECONDS):
            elapsed = duration(time.monotonic() - self._started)
            self._say(self._step + (self._pace.summary() or f"running for {elapsed}"))

    def notice(self, message: str) -> None:
        self._say(message)


class LiveReporter(Reporter):
    """A row for each step, with a bar under the running one."""

    def __init__(self, steps: Sequence[str], console: Console) -> None:
        self._console = console
        self._rows: dict[str, tuple[str, str, str]] = dict.fromkeys(steps, ("·", "dim", ""))
        self._running: str | None = None
        self._started = 0.0
        self._activity = ""
        self._pace = Pace()

    def step_started(self, name: str) -> None:
        self._rows.setdefault(name, ("·", "dim", ""))
        self._running, self._started, self._activity = name, time.monotonic(), ""

    def step_finished(self, name: str, seconds: float, *, skipped: bool) -> None:
        self._rows[name] = ("✓", "green", "up to date" if skipped else duration(seconds))
        self._running = None

    def step_failed(self, name: str) -> None:
        self._rows[name] = ("✗", "red", f"stopped after {duration(time.monotonic() - self._started)}")
        self._running = None

    def activity(self, description: str) -> None:
        self._activity, self._pace = description, Pace()

    def progress(self, done: float, total: float) -> None:
        self._pace.update(done, total)

    def notice(self, message: str) -> None:
        self._console.print(message, markup=False, highlight=False, emoji=False)

    def __rich__(self) -> RenderableType:

        table = Table.grid(padding=(0, 1))
        table.width = self._console.width - len(" ^C")  # an echoed ^C that wraps would leave a stale line
        table.add_column(width=3, justify="right")
        table.add_column(width=10)
        table.add_column(ratio=1, no_wrap=True, overflow="ellipsis")
        for name, (mark, style, detail) in list(self._rows.items()):
            if name != self._running:
                table.add_row(Text(mark, style), Text(name, "" if detail else "dim"), Text(detail, "dim"))
                continue
            spinner = Spinner("dots", style="cyan")
            spinner.start_time = self._started
            elapsed = (f"{duration(time.monotonic() - self._started)}  ", "dim")
            table.add_row(spinner, Text(name, "bold"), Text.assemble(elapsed, self._activity))
            pace, bar = self._pace, Table.grid(padding=(0, 1))  # with no total yet, the bar pulses
            bar.add_row(ProgressBar(pace.total or None, pace.done, width=30), Text(pace.summary()))
            table.add_row("", "", bar)
        return table


@contextmanager
def reporting(steps: Sequence[str]) -> Iterator[Reporter]:
    """The reporter that suits stderr, for the length of a `with` block."""
    if not is_terminal(sys.stderr):
        plain, stopped = PlainReporter(), threading.Event()
        threading.Thread(target=plain.report_until, args=(stopped,), daemon=True).start()
        try:
            yield plain
        finally:
            stopped.set()
        return

    console = Console(stderr=True, get_time=time.monotonic)
    reporter = LiveReporter(steps, console)
    with Live(reporter, console=console, refresh_per_second=4, redirect_stdout=False):
        yield reporter
