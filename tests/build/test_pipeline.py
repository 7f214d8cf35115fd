import errno
import hashlib
import json
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tensorsmith import api
from tensorsmith.plan import placeholders
from tensorsmith.plan.actions import Bind
from tensorsmith.plan.model import Step
from tensorsmith.products.lite import recipe as lite
from tensorsmith.standalone.errors import UnreachableError
from tensorsmith.standalone.files import FileLock
from tensorsmith.system.cache import default_root
from tests.released.surface import STORED
from tests.support.archives import write

STEPS = ["source", "provision", "compile", "package", "verify"]


@pytest.fixture
def build(cli, recipe):
    def build(*words):
        recipe.ran.clear()
        return cli("build", *(words if "--lock" in words else ("lite", "2.14.1", *words)), "--json")

    return build


def test_a_cache_that_vanishes_is_named_as_the_cause_and_the_rerun_finishes(build, recipe):
    recipe.faults["compile"] = f"rm -r {shlex.quote(str(default_root()))}; exit 127"
    assert "was removed while the build ran" in build().json["error"]["message"]
    assert (build().code, recipe.ran) == (0, STEPS)


def test_a_file_in_place_of_the_cache_is_refused(build):
    default_root().write_text("mine")
    ran = build()
    assert (ran.code, default_root().read_text()) == (2, "mine") and "it is not a folder" in ran.err


def test_a_build_delivers_the_wheel_and_its_lock(build, recipe):
    ran = build()
    wheel, lock = Path(ran.json["wheel"]), json.loads(Path(ran.json["lock"]).read_text())
    assert (ran.code, recipe.ran, wheel.parent) == (0, STEPS, Path("dist").absolute())
    assert lock["wheel"]["sha256"] == hashlib.sha256(wheel.read_bytes()).hexdigest()
    assert (lock["format"], lock["request"]["cpu"], lock["toolchains"]) == (
        1,
        "zen4",
        {"fake": {"sha256": "aa"}},
    )
    assert f"pip install {wheel}" in ran.err and "[compile] done in" in ran.err


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ((), []),
        (("--jobs", "1", "--memory", "5G", "--out", "elsewhere"), []),
        (("--copt=-O1",), STEPS[2:]),
        (("--cpu", "nehalem"), STEPS[2:]),
        (("--python", "3.9"), STEPS[1:]),
    ],
)
def test_a_changed_choice_redoes_only_what_it_affects(build, recipe, change, redone):
    build()
    ran = build(*change)
    assert recipe.ran == redone and Path(ran.json["wheel"]).exists()
    assert [step["name"] for step in ran.json["steps"] if not step["skipped"]] == redone
    assert "fake" in json.loads(Path(ran.json["lock"]).read_text())["toolchains"]


@pytest.mark.parametrize("step", STEPS)
def test_an_interrupted_build_continues(build, recipe, step):
    recipe.faults[step] = KeyboardInterrupt()
    assert build().code == 130 and not Path("dist").exists()
    assert build().code == 0 and recipe.ran == STEPS[STEPS.index(step) :]


@pytest.mark.parametrize(
    ("damage", "redone"),
    [
        (lambda work: next(work.glob("*.whl")).write_text("corrupt"), STEPS[3:]),
        (lambda work: (work / "journal" / "compile.json").write_text('{"entry": 3'), STEPS[2:]),
        (lambda work: shutil.rmtree(work / "tree"), ["source", *STEPS[2:]]),
        (lambda work: shutil.rmtree(default_root() / "toolchains"), STEPS[1:]),
        (lambda work: shutil.rmtree(default_root()), STEPS),
    ],
)
def test_nothing_damaged_passes_for_finished(build, recipe, damage, redone):
    damage(Path(build().json["work"]))
    assert Path(build().json["wheel"]).read_text() == "zen4" and recipe.ran == redone


def test_until(build, recipe):
    assert build("--until", "resolve").code == 0 and recipe.ran == []
    assert build("--until", "package").json["lock"] is None and not Path("dist").exists()
    assert build().code == 0 and recipe.ran == ["verify"]
    typo = build("--until", "compil")
    assert (typo.code, typo.json["error"]["fix"]) == (2, "Did you mean 'compile'?")


def test_a_failure_names_the_step_the_cause_and_the_log(build, recipe):
    recipe.faults["compile"] = (
        "echo one; printf 'g++: fatal error: Killed %s\\n' 'signal terminated program'; exit 1"
    )
    ran = build()
    error, finding = ran.json["error"], ran.json["findings"][0]
    assert (ran.code, error["step"], finding["cause"]) == (1, "compile", "out-of-memory")
    line = finding["lines"][0]
    assert Path(error["log"]).read_text().splitlines()[line["number"] - 1] == line["text"]
    assert error["fix"] and error["log"] in ran.err and "Traceback" not in ran.err


def test_the_default_release_is_debians_and_latest_never_gives_way_to_it(cli, recipe):
    recipe.faults["source"] = UnreachableError("no route")
    assert cli("build", "lite", "latest", "--sources", "auto").code == 1
    ran = cli("build", "lite", "--sources", "auto", "--json")
    assert ran.json["plan"]["version"] == "2.14.1" and "Newer releases exist" in ran.err


def test_a_full_disk_is_an_error_not_a_traceback(build, recipe):
    recipe.faults["package"] = OSError(errno.ENOSPC, "No space left on device", "/x")
    ran = build()
    assert (ran.code, ran.json["findings"][0]["cause"]) == (1, "disk-full")


def test_what_can_be_refused_is_refused_before_any_work(build, recipe, monkeypatch):
    Path("file").touch()
    assert build("--out", "file/below").code == 2
    assert "for another machine" in build("--install", "--board", "rpi4-64").json["error"]["message"]
    monkeypatch.setattr(shutil, "disk_usage", lambda path: shutil._ntuple_diskusage(1, 1, 1 << 20))
    assert build().json["findings"][0]["cause"] == "disk-full" and recipe.ran == []


def test_a_lock_repeats_the_build_and_holds_it_to_its_inputs(build, recipe):
    path = Path(build("--cpu", "haswell", "--copt=-DX='a b'").json["lock"])
    lock = json.loads(path.read_text())
    again = build("--lock", path, "--jobs", "1", "--out", "again")
    assert (
        recipe.ran == []
        and json.loads(Path(again.json["lock"]).read_text())["plan"]["steps"] == lock["plan"]["steps"]
    )
    path.write_text(json.dumps(lock | {"toolchains": {"fake": {"sha256": "bb"}}}))
    assert build("--lock", "dist").code == 0 and recipe.ran == STEPS[1:]
    assert "takes no --cpu" in build("--lock", path, "--cpu", "zen").json["error"]["message"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"format": 1}',
        '{"format": 9}',
        '{"format": 1, "request": {"product": "lite", "copts": [1]}}',
    ],
)
def test_bad_lock_files(build, text):
    Path("x.lock").write_text(text)
    ran = build("--lock", "x.lock")
    assert ran.code == 2 and "x.lock" in ran.json["error"]["message"]


def test_the_lock_of_another_wheel_is_kept(build, recipe):
    first = Path(build().json["wheel"])
    recipe.wheel_name = "other-1.0-py3-none-any.whl"
    build()
    assert json.loads(Path(f"{first}.lock").read_text())["wheel"]["file"] == first.name


def test_no_credential_reaches_the_lock(build):
    ran = build("--mirror", "http://me:s3cret@127.0.0.1:9/")
    assert "s3cret" not in Path(ran.json["lock"]).read_text() + ran.out + ran.err


def test_a_second_build_of_one_folder_waits(recipe):
    plan = api.plan(api.Request("lite", "2.14.1"))
    lock = FileLock(default_root() / "locks" / "builds" / f"{plan.folder_name}.run")
    lock.acquire()
    waiting = threading.Event()

    class Listener(api.Reporter):
        def notice(self, message):
            waiting.set()

    thread = threading.Thread(target=api.build, args=(plan,), kwargs={"reporter": Listener()})
    thread.start()
    assert waiting.wait(30) and recipe.ran == []
    lock.release()
    thread.join()
    assert recipe.ran == STEPS


def test_install_puts_the_wheel_in_the_active_environment(build, recipe, monkeypatch, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    wheel = str(STORED / "sample-1.0-py3-none-any.whl")
    package = Step("package", (Bind(placeholders.ARTIFACT, wheel),))
    monkeypatch.setattr(
        lite, "steps", lambda choices: [*recipe.steps(choices)[:2], package, Step("verify", ())]
    )
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    assert "the wheel is for Python 3.9" in build("--install", "--python", "3.9").err
    installed = build("--install", "--python", python, "--offline").json["installed_into"]
    assert subprocess.run([installed, "-c", "import sample"]).returncode == 0


def test_a_deleted_tree_is_fetched_again_by_the_real_recipe(cli, tmp_path):
    tree = write(tmp_path / "tree", {"configure.py": "", "tensorflow/BUILD": ""})
    words = (
        "build",
        "tensorflow",
        "2.14.1",
        "--gpu",
        "none",
        "--source",
        tree,
        "--until",
        "source",
        "--json",
    )
    copy = Path(cli(*words).json["work"], "tensorflow")
    shutil.rmtree(copy)
    assert not cli(*words).json["steps"][0]["skipped"] and (copy / "configure.py").exists()
