import io
from pathlib import Path

import pytest
from rich.console import Console

from tensorsmith.cli import progress
from tensorsmith.cli.main import COMMANDS

HOSTS = Path(__file__).parents[1] / "resolve" / "data" / "hosts"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((), "tensorsmith doctor"),
        (("biuld",), "Did you mean 'build'?"),
        (("plan", "lite", "--pyton", "3.10"), "Did you mean '--python'?"),
        (("plan", "lite", "--until", "x"), "See `tensorsmith plan --help`"),
        (("plan", "lite", "--jobs"), "expected one argument"),
        (("plan", "lite", "--host", "absent.toml"), "absent.toml"),
        (("doctor", "--save", "/dev/null/host.toml"), "Cannot write"),
    ],
)
def test_bad_usage_is_exit_2_with_a_next_step(cli, words, said):
    ran = cli(*words, "--json")
    assert ran.code == 2 and said in " ".join(ran.json["error"].values()) and said in ran.err


def test_the_version_may_follow_a_flag_and_a_copt_needs_no_equals_sign(cli):
    found = cli(
        "plan", "lite", "--host", HOSTS / "ubuntu24-rtx5090.toml", "2.15", "--copt", "-Ofast", "--json"
    )
    assert found.json["version"] == "2.15.1" and "-Ofast" in found.out


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_json(cli, capsys, command):
    with pytest.raises(SystemExit):
        cli(command, "--help")
    assert "--json" in capsys.readouterr().out


def test_a_fault_of_our_own_is_no_traceback(cli, monkeypatch):
    monkeypatch.setattr("tensorsmith.cli.doctor.probe", lambda machine: 1 / 0)
    ran = cli("doctor")
    assert ran.code == 1 and "ZeroDivisionError" in ran.err and "Traceback" not in ran.err


def test_a_saved_host_plans_as_the_machine_itself(cli, tmp_path):
    saved = cli("doctor", "--save", tmp_path / "me.toml", "--json").json
    assert cli("doctor", "--host", tmp_path / "me.toml", "--json").json == saved
    here, there = (
        cli("plan", "lite", *words, "--json").json for words in ((), ("--host", tmp_path / "me.toml"))
    )
    assert [here[key] for key in ("python", "compiler", "cpu")] == [
        there[key] for key in ("python", "compiler", "cpu")
    ]


def test_doctor_ends_with_the_command_to_run(cli):
    ran = cli("doctor", "--host", HOSTS / "ubuntu24-rtx5090.toml")
    verdict = ran.out.partition("Does an official wheel work here?")[2]
    assert ran.code == 0 and verdict.split()[0] == "yes" and "first start is slow" in verdict
    verdict = cli("doctor", "--host", HOSTS / "ubuntu16-6gb.toml").out.partition("work here?")[2]
    assert verdict.split()[0] == "no" and "$ tensorsmith build tensorflow" in verdict


def test_a_refusal_is_exit_3_and_its_suggestion_names_the_host(cli):
    ran = cli(
        "plan", "tensorflow", "2.14", "--cuda", "11.8", "--host", HOSTS / "ubuntu24-rtx5090.toml", "--json"
    )
    assert ran.code == 3 and "ubuntu24-rtx5090.toml" in ran.json["error"]["fix"]


def test_plan_shows_reasons_commands_and_an_estimate(cli):
    ran = cli("plan", "tensorflow", "2.9.0rc2", "-v", "--host", HOSTS / "fedora36-gtx1070.toml")
    assert all(
        text in ran.out
        for text in ("passed over", "./configure", "<bazel>", "Estimate: ", "Not built before")
    )


def test_time_left_forgets_the_burst_of_a_resumed_build():
    now = [0.0]
    pace = progress.Pace(lambda: now[0])
    pace.update(0, 1000)
    assert pace.seconds_left() is None
    for second in range(1, 101):
        now[0] = second
        pace.update(800 + second, 1000)
    assert pace.summary() == "90%, about 1 min 40 s left"


def test_the_terminal_display():
    console = Console(file=io.StringIO(), width=70)
    reporter = progress.LiveReporter(["source", "compile", "verify"], console)
    reporter.step_finished("source", 0, skipped=True)
    reporter.step_started("compile")
    reporter.activity("Compile [bold]")
    reporter.progress(1, 4)
    console.print(reporter)
    lines = [line.split() for line in console.file.getvalue().splitlines()]
    assert lines[0] == ["✓", "source", "up", "to", "date"] and lines[1][-2:] == ["Compile", "[bold]"]
    assert (lines[2][-1], lines[3]) == ("25%", ["·", "verify"])
