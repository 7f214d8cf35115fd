"""What a BazelBuild does about each way that Bazel can end. A script plays Bazel's part."""

import json
import os
import sys

import pytest

from tensorsmith.engines.bazel import bazel_build
from tensorsmith.engines.bazel.run import Transcript
from tensorsmith.plan import placeholders
from tensorsmith.standalone.errors import CommandError, UsageError
from tests.support.bazel import choices_for, workspace

FAKE_BAZEL = """#!{python} -S
import json, os, sys
with open("calls", "a+") as calls:
    calls.write(json.dumps([sys.argv[1:], dict(os.environ)]) + "\\n")
    calls.seek(0)
    text, code = {answers!r}[len(calls.readlines()) - 1]
print(text)
sys.exit(code)
"""
FINE = ("INFO: 3 processes: 1 internal, 2 local.", 0)
KILLED = ("gcc: fatal error: Killed signal terminated program cc1plus", 1)
NO_HEAP = ("FATAL: bazel ran out of memory and crashed.", 33)
BROKE_OFF = ("ERROR: no such package '@x//': Error downloading [https://a/b] to /c: Read timed out", 1)


@pytest.fixture
def play(ctx):
    """Run a build against scripted answers; `play.calls()` gives each call's arguments and environment."""
    root = workspace(ctx, {})
    ctx.bind(placeholders.BAZEL, root / "bazel")
    ctx.sources, ctx.offline = "upstream", True

    def run(*answers, version="6.1.0", **request):
        (root / "bazel").write_text(FAKE_BAZEL.format(python=sys.executable, answers=answers))
        (root / "bazel").chmod(0o755)
        bazel_build(choices_for(version, **request), ["//:x"]).run(ctx)

    run.calls = lambda: [json.loads(line) for line in (root / "calls").read_text().splitlines()]
    run.values = lambda flag: [w.removeprefix(flag) for c in run.calls() for w in c[0] if w.startswith(flag)]
    return run


def test_jobs_are_halved_after_each_kill_and_restored_for_later_steps(ctx, play):
    ctx.bind(placeholders.JOBS, "8")
    play(KILLED, ("", 137), FINE)

    assert play.values("--jobs=") == ["8", "4", "2"]
    assert ctx.text(placeholders.JOBS) == "8"
    assert [mend["cause"] for mend in ctx.records["mends"].values()] == ["out-of-memory"]
    assert ctx.records["checks"]["bazel //:x"]["actions"] == {"internal": 1, "local": 2}


def test_one_job_that_does_not_fit_is_an_error_that_says_so(play):
    with pytest.raises(CommandError, match="out of memory with --jobs 1"):
        play(KILLED, KILLED)


def test_the_heap_grows_when_bazel_itself_runs_out(play):
    with pytest.raises(CommandError, match="out of memory"):
        play(NO_HEAP, NO_HEAP, NO_HEAP)

    assert play.values("--host_jvm_args=-Xmx") == ["2730m", "5460m", "6144m"]


def test_a_compile_error_is_not_retried(play):
    with pytest.raises(CommandError, match="status 1") as raised:
        play(("a.cc:1: error: 'Killed' was not declared", 1))

    assert "not declared" in raised.value.output


def test_fetching_comes_first_and_a_broken_download_is_tried_again(ctx, play, monkeypatch):
    monkeypatch.setattr("tensorsmith.engines.bazel.run.FETCH_PAUSES", (0,))
    ctx.offline = False
    play(BROKE_OFF, FINE, FINE)

    assert ["--nobuild" in words for words, _ in play.calls()] == [True, True, False]


def test_offline_names_what_is_missing(play):
    line = "java.io.IOException: Failed to download repository @@rules_python: download is disabled."
    with pytest.raises(CommandError, match="needs rules_python, and its downloads are off"):
        play((f"{line}\n{line}", 1))

    ((words, env),) = play.calls()
    assert "--experimental_repository_disable_download" in words
    assert env["PIP_NO_INDEX"] == "1"


def test_wheels_that_pip_fetched_are_kept_for_an_offline_build(ctx, play):
    play(FINE, FINE, FINE)
    wheel = ctx.path(placeholders.WORK / "bazel/main/external/pypi_numpy/numpy-1.26.4-py3-none-any.whl")
    wheel.parent.mkdir(parents=True)
    wheel.write_text("wheel")
    bazel_build(choices_for("6.1.0"), ["//:x"]).prefetch(ctx)

    words, env = play.calls()[-1]
    assert "--nobuild" in words
    assert os.listdir(env["PIP_FIND_LINKS"]) == [wheel.name]
    assert env["RULES_PYTHON_PIP_ISOLATED"] == "0"


def test_unrelated_folders_on_path_do_not_change_the_actions_keys(ctx, play, tmp_path):
    play(FINE)
    ctx.bind(placeholders.HOST_PATH, f"{tmp_path}:{os.environ['PATH']}:/elsewhere")
    play(FINE, FINE)
    (tmp_path / "ld").touch(0o755)
    play(FINE, FINE, FINE)

    first, second, third = (env["PATH"] for _, env in play.calls())
    assert first == second
    assert third.startswith(f"{tmp_path}:")


def test_an_override_is_checked_and_an_edit_to_it_is_noticed(ctx, tmp_path):
    folder = tmp_path / "repo"
    action = bazel_build(choices_for("6.1.0", override_repos=(f"x={folder}",)), ["//:x"])
    with pytest.raises(UsageError, match="is not a folder"):
        action.inputs(ctx)
    folder.mkdir()
    with pytest.raises(UsageError, match="no WORKSPACE"):
        action.inputs(ctx)
    (folder / "WORKSPACE").touch()
    before = action.inputs(ctx)
    (folder / "WORKSPACE").write_text("#")

    assert action.inputs(ctx) != before


def test_native_left_by_configure_is_not_sent_away(ctx, play):
    ctx.path(placeholders.SOURCE / ".tf_configure.bazelrc").write_text("build:opt --copt=-march=native\n")
    with pytest.raises(UsageError, match="another CPU"):
        play(FINE, remote_cache="http://cache.invalid")


@pytest.mark.parametrize(
    ("line", "actions"),
    [
        ("INFO: 0 processes.", {}),
        ("INFO: 1 process: 1 internal.", {"internal": 1}),
        ("INFO: 12 processes: 7 remote cache hit, 5 remote.", {"remote cache hit": 7, "remote": 5}),
        ("INFO: 9 processes: 4 action cache hit, 5 local.", {"action cache hit": 4, "local": 5}),
    ],
)
def test_the_summary_is_read(line, actions):
    said = Transcript()
    said.read_line(line)
    assert said.actions == actions


def test_progress_is_passed_on():
    seen = []
    said = Transcript(lambda *pair: seen.append(pair))
    for line in (
        "[0 / 1] checking cached actions",
        "[1,231 / 21,232] Compiling a.cc; 3s local",
        "[1 / x] no",
    ):
        said.read_line(line)
    assert seen == [(1231, 21232)]
