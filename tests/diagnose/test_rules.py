import re
import shlex
import textwrap

import pytest

from scripts import troubleshooting
from tensorsmith.catalog import faults
from tensorsmith.catalog.owners import all_owners
from tensorsmith.cli.main import COMMANDS, make_parser
from tensorsmith.diagnose import explain_text, rules
from tensorsmith.standalone.names import fill_names

RULES = rules.load()
MATCHES = [(rule, text) for rule in RULES for text in rule.matches]
FROM_CONTEXT = {clue.name for clue in faults.failures().clue} | {"owner", "caller"}


def slots(template):
    return set(re.findall(r"\{(\w+)\|", template))


def causes(text):
    return [finding.cause for finding in explain_text(text)]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.cause)
def test_examples(rule):
    assert rule.matches and rule.ignores
    for text in rule.matches:
        first = explain_text(text)[0]
        assert (first.cause, first.severity) == (rule.cause, rules.RANKS[rule.rank]), text
    for text in rule.ignores:
        assert rule.cause not in causes(text), text


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.cause)
def test_rule_is_well_formed(rule):
    known = {each.cause for each in RULES}
    assert set(rule.beats) <= known - {rule.cause}
    for pattern in (*rule.patterns, *rule.unless, *rule.unless_near, *rule.values):
        assert not pattern.regex.search("zzz"), pattern.source
    for pattern in rule.patterns:
        assert pattern.keywords, f"{pattern.source} has no keyword"
    if rules.RANKS[rule.rank] == "error":
        assert rule.manual


def test_every_slot_can_be_filled_by_some_rule_of_its_cause():
    for rule in RULES:
        kin = [each for each in RULES if each.cause == rule.cause]
        names = {name for each in kin for p in (*each.patterns, *each.values) for name in p.regex.groupindex}
        assert slots(rule.message + rule.command + rule.manual) <= names | FROM_CONTEXT, rule.cause


def test_every_piece_of_advice_is_for_a_look_up_that_can_supply_its_values():
    for owner in all_owners():
        for lookup, advice in owner.advice.items():
            patterns = [pattern for rule in RULES if rule.lookup == lookup for pattern in rule.patterns]
            names = {name for pattern in patterns for name in pattern.regex.groupindex}
            assert patterns and slots(advice) <= names | FROM_CONTEXT, (owner.name, lookup)


def hard_wrap(text, width):
    return "\n".join(line[at : at + width] for line in text.split("\n") for at in range(0, len(line), width))


DISGUISES = {
    "hard-wrapped": lambda text: hard_wrap(text, 50),
    "soft-wrapped": lambda text: "\n".join(textwrap.fill(line, 60) for line in text.split("\n")),
    "docker": lambda text: textwrap.indent(text, "#12 301.4 "),
    "actions": lambda text: textwrap.indent(text, "2025-03-01T10:11:12.1234567Z "),
    "coloured": lambda text: re.sub(r"(\w+)", "\x1b[01;31m\x1b[K\\1\x1b[m\x1b[K", text),
    "fenced": lambda text: "```console\r\n" + textwrap.indent(text, "> ").replace("\n", "\r\n") + "\r\n```",
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_causes_survive(disguise):
    firsts = {rule.cause: text for rule, text in reversed(MATCHES) if rule.cause != "unknown"}
    missed = [text for cause, text in firsts.items() if causes(DISGUISES[disguise](text))[:1] != [cause]]
    assert missed == []


def test_the_troubleshooting_page_is_current():
    assert troubleshooting.PAGE.read_text(encoding="utf-8") == troubleshooting.render(), (
        "run scripts/troubleshooting.py"
    )


def test_every_suggested_command_parses():
    parser = make_parser(COMMANDS)
    for rule in RULES:
        command = fill_names(rule.command).partition("tensorsmith ")[2]
        if command and command.split()[0] in COMMANDS:
            assert parser.parse_known_args(shlex.split(command))[1] == [], command
