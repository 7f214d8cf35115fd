"""Names the operator that keeps a Lite runtime from loading a model, and a runtime that has it."""

import re

from tensorsmith.catalog import lite_operators
from tensorsmith.standalone.errors import Finding

_UNKNOWN_VERSION = re.compile(r"Didn't find op for builtin opcode '(\w+)' version '(\d{1,9})'")
_UNKNOWN_CODE = re.compile(r"builtin_code out of range: (\d{1,9})")


def missing_operator(check: str, error: str) -> Finding | None:
    """The finding for a check that failed with `error`, if that is about a missing operator."""
    if found := _UNKNOWN_VERSION.search(error):
        needed, runtimes = (
            f"{found[1]} version {found[2]}",
            lite_operators.runtimes_with(found[1], int(found[2])),
        )
    elif found := _UNKNOWN_CODE.search(error):
        name = lite_operators.operator_name(int(found[1]))
        needed, runtimes = name or f"operator {found[1]}", lite_operators.runtimes_with(name or "")
    else:
        return None
    fix = "No runtime that tensorsmith knows has it. Try the newest ai-edge-litert, or an older converter."
    if runtimes:
        fix = f"It is in {' and in '.join(runtimes)}."
    return Finding(
        "model-operator-missing", "error", f"{check} needs {needed}, which this runtime lacks.", fix
    )
