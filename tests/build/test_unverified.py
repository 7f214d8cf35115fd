"""What becomes of a build whose checks fail, and of the rehearsal that should have foreseen it."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from tensorsmith import api
from tensorsmith.plan.model import REHEARSE, Step
from tensorsmith.products.lite import recipe as lite
from tensorsmith.standalone.errors import Finding, TensorsmithError
from tests.support.fake_recipe import WHEEL_NAME, Note

WRONG = Finding("wrong-result", "error", "matmul is off by 3.", "Try another compiler.")


@pytest.fixture
def build(cli, recipe):
    def build(*words, failing=None):
        recipe.ran.clear()
        if failing:
            recipe.faults[failing] = TensorsmithError(WRONG.message, WRONG.fix, [WRONG])
        return cli("build", "lite", "2.14.1", *words, "--json")

    return build


def test_a_wheel_that_fails_a_check_is_kept_and_marked(build):
    ran = build("--out", "my dist", failing="verify")
    wheel = Path("my dist", WHEEL_NAME).absolute()
    assert (ran.code, ran.json["error"]["step"], ran.json["verified"]) == (1, "verify", False)
    assert ran.json["wheel"] == str(wheel) and wheel.exists() and "unverified" in ran.err
    assert shlex.split(ran.json["recheck"]) == ["tensorsmith", "verify", str(wheel)]
    note = Path(f"{wheel}.UNVERIFIED.txt").read_text()
    assert WRONG.message in note and ran.json["recheck"] in note
    lock = json.loads(Path(ran.json["lock"]).read_text())
    assert (lock["verified"], lock["checks"]["failed"]["findings"]) == (False, [WRONG.to_json()])
    assert api.plan_from_lock(ran.json["lock"]).choices.version == "2.14.1"


def test_the_mark_goes_once_the_checks_pass(build, recipe):
    build(failing="verify")
    ran = build()
    assert (ran.code, recipe.ran, ran.json["verified"]) == (0, ["verify"], True)
    assert sorted(file.name for file in Path("dist").iterdir()) == [WHEEL_NAME, "tensorsmith.lock"]
    assert json.loads(Path(ran.json["lock"]).read_text())["verified"]


def test_a_verified_wheel_is_not_replaced_by_an_unverified_one(build):
    good = Path(build().json["wheel"])
    before = good.read_bytes(), good.with_name("tensorsmith.lock").read_bytes()
    kept = Path(build("--cpu", "nehalem", failing="verify").json["wheel"])
    assert (good.read_bytes(), good.with_name("tensorsmith.lock").read_bytes()) == before
    assert (kept.parent.name, kept.read_text()) == ("unverified", "nehalem")


@pytest.mark.parametrize("step", ["compile", "package"])
def test_nothing_is_delivered_before_there_is_a_wheel(build, step):
    ran = build(failing=step)
    assert ran.code == 1 and "wheel" not in ran.json and not Path("dist").exists()


def test_too_little_room_in_out_is_found_before_anything_runs(build, recipe, monkeypatch):
    usage = shutil.disk_usage
    Path("full").mkdir()
    monkeypatch.setattr(
        shutil,
        "disk_usage",
        lambda path: usage(path)._replace(free=1000) if path.name == "full" else usage(path),
    )
    ran = build("--out", "full")
    assert (ran.code, recipe.ran, ran.json["findings"][0]["cause"]) == (1, [], "disk-full")


@pytest.fixture
def rehearsed(recipe, monkeypatch):
    def steps(choices):
        source, provision, *rest = recipe.steps(choices)
        return (source, provision, Step(REHEARSE, (Note(REHEARSE, recipe),)), *rest)

    monkeypatch.setattr(lite, "steps", steps)


def test_a_failed_rehearsal_stops_the_build_before_the_compile(build, recipe, rehearsed):
    assert build(failing=REHEARSE).json["error"]["step"] == REHEARSE
    assert recipe.ran == ["source", "provision", REHEARSE]
    assert build().code == 0 and recipe.ran == [REHEARSE, "compile", "package", "verify"]


def test_a_rehearsal_neither_bars_nor_repeats_a_compile_that_was_asked_for_alone(build, recipe, rehearsed):
    assert build("--until", "compile").code == 0 and recipe.ran == ["source", "provision", "compile"]
    assert build("--until", REHEARSE).code == 0 and recipe.ran == [REHEARSE]
    assert build().code == 0 and recipe.ran == ["package", "verify"]
