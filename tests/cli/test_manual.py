"""The docs' commands and links, and what is generated from the parser."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from scripts import commands
from tensorsmith.cli.main import COMMANDS, make_parser

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_command_reference_is_current():
    assert commands.PAGE.read_text(encoding="utf-8") == commands.render(), "run scripts/commands.py"


def test_every_example_command_parses():
    parser, seen = make_parser(list(COMMANDS)), 0
    for page in PAGES:
        blocks = "\n".join(re.findall(r"(?s)```(?:sh|bash|console)\n(.*?)```", page.read_text())).replace(
            "\\\n", " "
        )
        for line in re.findall(r"(?m)^(?:\$ )?(?:tensorsmith|\./run) ((?!test|lint)[^|>&\n]*)", blocks):
            words = [word for word in shlex.split(line, comments=True) if word != "--json"]
            assert parser.parse_known_args(words)[1] == [], f"{page.name}: {line}"
            seen += 1
    assert seen > 30


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_the_readme_lists_the_page(page):
    for target in re.findall(r"\]\((?!\w+://|#)([^)#\s]+)", page.read_text()):
        assert (page.parent / target).exists(), target
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("bu", ["build"]),
        ("plan lit", ["lite"]),
        ("build lite --board rpi4", ["rpi4", "rpi4-64"]),
        ("cache im", ["import"]),
    ],
)
def test_bash_completes(cli, typed, offered):
    script = cli("completion", "bash").out
    ask = f"COMP_WORDS=(tensorsmith {typed}); COMP_CWORD={len(typed.split())}"
    ask += "; _shtab_tensorsmith; echo ${COMPREPLY[@]}"
    done = subprocess.run(["bash"], input=f"{script}\n{ask}", capture_output=True, text=True)
    assert sorted(done.stdout.split()) == offered
