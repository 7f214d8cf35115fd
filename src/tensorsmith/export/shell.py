"""A plan as one Bash script that needs no tensorsmith: settings, then steps, then an appendix."""

import textwrap
from collections.abc import Sequence

from tensorsmith import __version__
from tensorsmith.plan.actions import Action, BuildOnlyCheck, resource
from tensorsmith.plan.choices import summary_rows
from tensorsmith.plan.model import Plan, Step
from tensorsmith.standalone import process
from tensorsmith.standalone.credentials import without_credentials
from tensorsmith.standalone.files import digest
from tensorsmith.system.template import sh

SIGNATURE = "Written by tensorsmith"
_SHEBANG = "#!/usr/bin/env bash"
_LINTER = (
    "# Text in single quotes is literal on purpose, and not every step reads every variable.\n"
    "# shellcheck disable=SC2016,SC2034"
)
_USAGE = """\
Run it with bash. After a failure or an interruption, run it again: finished steps are skipped.
--until STEP stops early. --from STEP redoes a step, as is needed after you change a patch or your own tree."""


def script(
    plan: Plan, *, directives: Sequence[str] = (), prologue: str = "", ending: str = 'main "$@"'
) -> str:
    """The script. `directives` follow its first line, `prologue` precedes its settings, and `ending` starts it."""
    actions = [action for step in plan.steps for action in step.actions]
    steps = list(map(_step, plan.steps))
    parts = [
        "\n".join([_SHEBANG, *directives, header(plan), "#", comment(_USAGE), "#", _LINTER]),
        "set -euo pipefail",
        prologue,
        _settings(plan),
        *steps,
        _main(plan, steps),
        "# ---- Appendix: the functions that the steps use, and the files that they write. ----",
        appendix(actions),
        ending,
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def appendix(actions: Sequence[Action]) -> str:
    """The functions that some actions' commands need."""
    kept = f"ts_kept_variables=({' '.join(process.KEPT_VARIABLES)})"
    definitions = dict.fromkeys(text for action in actions for text in action.definitions())
    return "\n\n".join([kept, resource(__package__, "runtime.sh").rstrip(), *definitions])


def comment(text: str) -> str:
    """Any text as comment lines, which nothing in it can break out of."""
    lines = without_credentials(text).splitlines()
    pieces = [piece for line in lines for piece in textwrap.wrap(line, 108, subsequent_indent="    ") or [""]]
    return "\n".join(f"# {piece}".rstrip("\\ ") for piece in pieces)


def header(plan: Plan) -> str:
    """What is built, with which tools, and why."""
    choices = plan.choices
    lines = [
        f"Builds {choices.product} {choices.version} for {choices.target.arch}. {SIGNATURE} {__version__}.",
        "",
    ]
    for kind, value, origin, why in summary_rows(choices):
        lines.append(f"{kind} {value}{f' ({origin})' if origin else ''}: {why}")
    lines += [f"proof: {choices.proof}", *(f"warning: {warning}" for warning in choices.warnings)]
    checks = (action for step in plan.steps for action in step.actions if isinstance(action, BuildOnlyCheck))
    lines += [f"only `tensorsmith build` does this: {check.describe()}" for check in checks]
    return comment("\n".join(lines))


def _settings(plan: Plan) -> str:
    request = plan.choices.request
    return "\n".join(
        [
            "# Settings, which the environment overrides. Everything but the result stays under TS_CACHE.",
            'TS_CACHE=$(realpath -m "${TS_CACHE:-tensorsmith-build}")',
            "TS_OUT=${TS_OUT:-dist}",
            f"TS_JOBS=${{TS_JOBS:-{plan.choices.jobs}}}",
            f"TS_MEMORY_MB=${{TS_MEMORY_MB:-{plan.choices.memory >> 20}}}",
            f"TS_WORK=$TS_CACHE/exported/{plan.folder_name}",
            "TS_HOST_PATH=$PATH",
            f"TS_ARTIFACT_KIND={plan.choices.artifact}",
            f"ts_runtime_packages=({sh(*plan.runtime_packages)})",
            f"TS_SOURCES={request.sources}",
            f"TS_OFFLINE=${{TS_OFFLINE-{'yes' if request.offline else ''}}}",
            f"TS_MIRROR=${{TENSORSMITH_MIRROR:-{sh(request.mirror or '')}}}",
        ]
    )


def _step(step: Step) -> str:
    lines = []
    for action in step.actions:
        commands = action.shell()
        if commands and not action.minor:
            lines += comment(action.describe()).split("\n")
        lines += commands
    if all(line.startswith("#") for line in lines):
        lines.append(":")
    return "\n".join([f"step_{step.name}() {{", *map(_indented, lines), "}"])


def _indented(command: str) -> str:
    """A line break may lie inside a quotation or a here-document, where an indent would change the text."""
    return f"  {command}" if "'" in command or "<<" in command else textwrap.indent(command, "  ")


def _main(plan: Plan, texts: list[str]) -> str:
    names = [step.name for step in plan.steps]
    calls = [
        f"  ts_step {name} {digest(texts[index], length=12)} {index}" for index, name in enumerate(names)
    ]
    return "\n".join(
        [f"steps=({' '.join(names)})", "", "main() {", '  ts_start "$@"', *calls, "  ts_finish", "}"]
    )
