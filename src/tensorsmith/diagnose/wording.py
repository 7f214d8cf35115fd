"""Write a match up as a finding: what failed, how sure that is, and what to do."""

import shlex
from collections.abc import Mapping
from typing import Literal

from tensorsmith.diagnose import combination, owners
from tensorsmith.diagnose.rules import RANKS, Rule
from tensorsmith.standalone.errors import Finding, Line
from tensorsmith.standalone.names import fill_names

Certainty = Literal["cause", "symptom", "unknown"]
_OTHER_PLATFORMS = {"windows": "Windows", "macos": "macOS"}
_SYMPTOM_ONLY = "The log shows the symptom; it does not prove one cause."


def diagnosis(rule: Rule, values: Mapping[str, str], lines: tuple[Line, ...] = ()) -> Finding:
    """A rule's finding, with the values from a log."""
    values = dict(values)
    if "symbol" in values:
        values["symbol"] = owners.demangled(values["symbol"])
    manual = rule.manual
    if rule.lookup and (owner := owners.owner_for(rule.lookup, values)):
        values["owner"] = owner.name
        manual = owners.advice(owner, rule.lookup) or manual

    certainty = _certainty(rule)
    sentences = [fill_names(rule.message, **values)]
    if certainty == "symptom":
        sentences.append(_SYMPTOM_ONLY)
    platform = _OTHER_PLATFORMS.get(values.get("platform", ""))
    if platform and RANKS[rule.rank] == "error":
        sentences.append(f"This log is from {platform}; tensorsmith itself builds only on Linux.")

    steps = [fill_names(manual, **values)]
    if certainty != "cause":
        steps += combination.known_about(values)
    if rule.command and not platform:
        command = fill_names(rule.command, **{name: shlex.quote(value) for name, value in values.items()})
        steps.append(f"With tensorsmith: `{command}`.")
    return Finding(rule.cause, RANKS[rule.rank], " ".join(sentences), "\n".join(steps), lines, certainty)


def _certainty(rule: Rule) -> Certainty:
    if rule.rank == "unknown":
        return "unknown"
    return "symptom" if rule.rank == "symptom" or rule.symptom_only else "cause"
