"""What `plan` and `build` show, and the commands that they suggest."""

import re
import shlex
import time
from pathlib import Path

import pytest

from tensorsmith.catalog import products
from tensorsmith.cli import progress
from tests.support.planning import host_path

HOSTS = sorted(Path(host_path("ubuntu24-rtx5090")).parent.glob("*.toml"))
RTX = ("--host", host_path("ubuntu24-rtx5090"))


@pytest.fixture(autouse=True)
def _no_terminal_size(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")


@pytest.mark.parametrize("host", HOSTS, ids=lambda path: path.stem)
@pytest.mark.parametrize("product", products.names())
def test_a_plan_fits_one_screen_in_plain_words(cli, product, host):
    ran = cli("plan", product, "--host", host, "--sources", "auto")
    lines = ran.out.splitlines()
    assert ran.code == 0 and len(lines) <= 30 and max(map(len, lines)) <= 100
    assert not re.search("hermetic|canary|documented", ran.out)
    assert lines[-1] == f"Next, on that machine: tensorsmith build {product} --sources auto"


def test_the_next_command_keeps_every_choice_as_typed(cli):
    words = ["lite", "--copt=-DA='b c'", "--no-plain", "--python", "auto"]
    command = cli("plan", "-v", *words).out.splitlines()[-1].removeprefix("Next: ")
    assert shlex.split(command) == ["tensorsmith", "build", *words]


@pytest.mark.parametrize(
    "words",
    [
        ["tensorflow", "2.19", "--sources", "upstream", "--cuda", "11.8", *RTX],
        ["lite", "--cpu", "neoverse_n1", "--compiler", "gcc@4.8", *RTX],
        ["lite", "2.14.1", "--cpu", "neoverse_n1", "--compiler", "gcc@4.8", "--sources", "distro", *RTX],
        ["lite", "2.14.1", "--compiler", "gcc@4.8", "--mirror", "https://mirror.invalid", *RTX],
    ],
)
def test_a_refusals_command_works_when_pasted_and_keeps_the_rest(cli, words, monkeypatch):
    refused = cli("plan", *words, "--json")
    suggested = shlex.split(re.search("`(.*?)`", refused.json["error"]["fix"])[1])
    assert refused.code == 3 and suggested[2] == words[0]
    assert {"--sources", "--mirror"} & set(words) <= set(suggested)
    assert cli(*suggested[1:]).code == 0


def test_nothing_is_said_twice(cli):
    assert cli("plan", "lite", "--board", "coral").err.count("rpi3-64") == 1
    choices = cli("plan", "lite", "--board", "rpi4-64", "-v").out.partition("Steps")[0]
    assert choices.count("-mtune=cortex-a72") == 1


def test_litert_is_pointed_to_its_wheel(cli):
    ran = cli("plan", "litert")
    assert ran.code == 2 and "pip install ai-edge-litert" in ran.err and "`lite`" in ran.err


def test_a_second_value_wins_with_a_warning(cli):
    plan = cli("plan", "lite", "--cpu", "haswell", "--cpu", "nehalem", *RTX, "--json").json
    assert plan["cpu"] == "nehalem" and "--cpu is given more than once" in plan["warnings"][0]


def test_a_large_machine_gets_the_jobs_that_the_build_can_use(cli, tmp_path):
    (tmp_path / "big.toml").write_text('arch = "x86_64"\ncores = 72\nmemory_gib = 65536')
    assert cli("plan", "lite", "--host", tmp_path / "big.toml", "--json").json["jobs"] == 16
    assert "49152 GiB" in cli("plan", "tensorflow", "--host", tmp_path / "big.toml").out


def test_a_build_opens_with_the_estimate_and_the_proof(cli, recipe):
    opening = cli("build", "lite", "2.14.1").err.partition("[source]")[0]
    assert "Estimate: " in opening and "Proof: " in opening


def test_a_silent_step_still_shows_that_it_runs(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_PLAIN_SECONDS", 0.01)
    with progress.reporting(["compile"]) as reporter:
        reporter.step_started("compile")
        deadline, said = time.monotonic() + 60, ""
        while "[compile] running for" not in said and time.monotonic() < deadline:
            said += capsys.readouterr().err
    assert "[compile] running for" in said


def test_the_readmes_sample_is_real_output(cli):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    sample = re.search(r"(?s)\$ \./run plan tensorflow\n(.*?)```", readme)[1].splitlines()
    shown = cli("plan", "tensorflow", *RTX, "--sources", "auto").out.splitlines()
    assert [line for line in shown if line in sample] == sample
