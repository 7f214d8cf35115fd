"""Tells the parent process what is happening, a line at a time, so that a crash loses nothing."""

import json
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable  # noqa: F401

MARK = "@tensorsmith "


class Outcome(Exception):
    """Ends a check as ``failed``, ``warning``, ``skipped`` or ``unchecked``, with the reason."""

    def __init__(self, status, detail, cause=""):
        # type: (str, str, str) -> None
        Exception.__init__(self, detail)
        self.status, self.detail, self.cause = status, detail, cause


def emit(event, **fields):
    # type: (str, **Any) -> None
    """Write one event."""
    sys.stdout.write(MARK + json.dumps(dict(fields, event=event), default=str) + "\n")
    sys.stdout.flush()


class Checks:
    """Runs checks one by one and remembers whether any failed. ``skip`` names those that crashed before.

    Their variants, which differ only in the bracket, are passed over with them.
    """

    def __init__(self, skip):
        # type: (list[str]) -> None
        self.skip = [name.partition(" (")[0] for name in skip]
        self.failed = False

    def run(self, name, check, *arguments):
        # type: (str, Callable[..., Any], *Any) -> bool
        """Call ``check``, report how it went, and say whether it passed."""
        if name.partition(" (")[0] in self.skip:
            return False
        emit("start", check=name)
        result = {"status": "passed"}
        try:
            check(*arguments)
        except Outcome as outcome:
            result = {"status": outcome.status, "detail": outcome.detail, "cause": outcome.cause}
        except Exception:
            traceback.print_exc()
            detail = "".join(traceback.format_exception_only(*sys.exc_info()[:2])).strip()
            result = {"status": "failed", "detail": detail}
        emit("result", check=name, **result)
        self.failed = self.failed or result["status"] == "failed"
        return result["status"] == "passed"
