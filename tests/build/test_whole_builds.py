"""The real Lite build as its users and their machines treat it. A warm compiler cache keeps these quick."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tensorsmith.standalone import process
from tests.support.real_builds import BUILD, TENSORSMITH, assert_verified, compiler_cache, finished

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
STEPS = ["source", "provision", "configure", "compile", "package", "audit", "verify"]


def test_a_bundle_builds_with_no_network_and_an_empty_cache(tmp_path, real_cache):
    bundle = finished([*TENSORSMITH, "cache", "bundle", *BUILD[1:], "--out", tmp_path])["path"]
    env = os.environ | {"TENSORSMITH_CACHE": str(tmp_path / "cache")}
    isolated = ["unshare", "--net", "--map-current-user", *TENSORSMITH]
    build = [*isolated, *BUILD, "--offline", "--out", tmp_path, "--ccache-dir", compiler_cache(real_cache)]
    refused = subprocess.run(build, env=env, capture_output=True, text=True)
    assert refused.returncode == 1 and "tensorflow" in refused.stderr and "cmake" in refused.stderr
    finished([*isolated, "cache", "import", bundle], env=env)
    assert_verified(finished(build, env=env))


class Kills:
    """One build in a cache of its own, which is killed inside a chosen step and then run again."""

    def __init__(self, folder, store):
        self.argv = [*TENSORSMITH, *BUILD, "--out", str(folder), "--ccache-dir", store]
        self.env = os.environ | {"TENSORSMITH_CACHE": str(folder / "cache")}
        result = finished(self.argv, env=self.env)
        self.work, self.wheel = Path(result["work"]), Path(result["wheel"])
        self.seconds = {step["name"]: step["seconds"] for step in result["steps"]}

    def kill_in(self, step, delay, number):
        """Redo `step` and signal the build `delay` seconds into it. False if the step was over by then."""
        (self.work / "journal" / f"{step}.json").unlink()
        self.wheel.unlink()
        for leftover in {"provision": "../../envs", "compile": "cmake/fast"}.get(step, "").split():
            shutil.rmtree(self.work / leftover, ignore_errors=True)
        with subprocess.Popen(
            self.argv, env=self.env, stderr=subprocess.PIPE, text=True, preexec_fn=_interruptible
        ) as build:
            next(line for line in build.stderr if line.startswith(f"[{step}] ") and "up to date" not in line)
            time.sleep(delay)
            family = process.descendants(build.pid)
            build.send_signal(number)
            said = build.stderr.read()
        if number != signal.SIGKILL and build.returncode not in (0, -number):
            assert build.returncode == 130 and "Traceback" not in said
            assert not any(map(process.is_running, family))
        return not (self.work / "journal" / f"{step}.json").exists()

    def rerun(self):
        """Finish the build, and check that nothing finished was redone."""
        done = {path.stem for path in (self.work / "journal").glob("*.json")}
        kept = STEPS[: next((index for index, step in enumerate(STEPS) if step not in done), 0)]
        result = finished(self.argv, env=self.env)
        assert_verified(result)
        assert all(step["skipped"] for step in result["steps"] if step["name"] in kept)


def _interruptible():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_random_kills_each_end_in_a_verified_wheel(tmp_path, real_cache):
    """KILLS says how many and KILL_SEED when; each step gets its share, by SIGKILL, SIGINT and SIGTERM in turn."""
    chance = random.Random(os.environ.get("KILL_SEED", 9))
    build, landed = Kills(tmp_path, compiler_cache(real_cache)), 0
    signals = (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM)
    while landed < int(os.environ.get("KILLS", "50")):
        step, number = STEPS[::-1][landed % len(STEPS)], signals[landed % len(signals)]
        delay = chance.uniform(0, build.seconds[step])
        inside = build.kill_in(step, delay, number)
        build.rerun()
        print(f"{number.name} {delay:.1f} s into {step}: {'verified' if inside else 'too late'}", flush=True)
        landed += inside
        if not inside:
            build.seconds[step] = delay


@pytest.mark.parametrize("origin", ["package", "git"])
def test_installed_elsewhere_for_a_user_who_is_not_root(origin, real_cache):
    if os.geteuid() != 0:
        pytest.skip("needs root, to become nobody")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        shutil.copytree(compiler_cache(real_cache), home / "ccache")
        subprocess.run(["git", "clone", "-q", "--bare", ROOT, home / "tensorsmith.git"], check=True)
        what = f"git+file://{home}/tensorsmith.git"
        if origin == "package":
            subprocess.run([sys.executable, "-m", "uv", "-q", "build", "--out-dir", home, ROOT], check=True)
            (what,) = home.glob("*.whl")
        subprocess.run(["chown", "-R", "nobody", home], check=True)
        env = process.clean_env(
            {"HOME": name, "PATH": f"{home}/venv/bin:/usr/bin:/bin", "TENSORSMITH_SOURCES": "distro"}
        )
        nobody = {
            "env": env | {"VIRTUAL_ENV": f"{home}/venv"},
            "cwd": home,
            "user": "nobody",
            "group": "nogroup",
            "extra_groups": [],
        }
        subprocess.run(["/usr/bin/python3", "-m", "venv", "venv"], check=True, **nobody)
        subprocess.run(["pip", "install", "-q", what], check=True, **nobody)
        result = finished(["tensorsmith", *BUILD, "--install", "--ccache-dir", "ccache"], **nobody)
        assert_verified(result)
        assert result["installed_into"] == f"{home}/venv/bin/python"
        installed = finished(["tensorsmith", "verify"], **nobody)
        assert "2.14.1" in json.dumps(installed)
        again = finished(
            ["tensorsmith", "build", "--lock", result["lock"], "--out", "again", "--ccache-dir", "ccache"],
            **nobody,
        )
        assert Path(again["wheel"]).read_bytes() == Path(result["wheel"]).read_bytes()
