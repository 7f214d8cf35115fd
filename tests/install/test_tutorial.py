"""The tutorial's commands, run as they stand in a clone, with an empty home folder."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tensorsmith.standalone.verification.graph import Graph

ROOT = Path(__file__).parents[2]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
ANSWER = re.search(r"```text\n(.*)\n", TUTORIAL)[1]


def fahrenheit_model():
    g = Graph("float32")
    celsius, weight, bias = g.input(1, 1), g.constant(np.array([[1.8]])), g.constant(np.array([32.0]))
    return g.serialize([g.apply("FULLY_CONNECTED", [celsius, weight, bias], celsius.value * 1.8 + 32)])


def test_the_model_is_the_one_described():
    assert (ROOT / "docs/fahrenheit.tflite").read_bytes() == fahrenheit_model()


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        pytest.param(TUTORIAL.partition("## Build")[0], 1, marks=pytest.mark.real, id="up to the build"),
        pytest.param(TUTORIAL, 2, marks=pytest.mark.slow, id="whole"),
    ],
)
def test_the_commands_end_in_the_answer(tmp_path, text, answers):
    clone, home = tmp_path / "clone", tmp_path / "home"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "tests", "__pycache__", "dist"))
    home.mkdir()
    for settings in (".config", ".pip"):  # they may name this machine's package index
        (home / settings).symlink_to(Path.home() / settings)
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    env |= {"HOME": str(home), "PATH": f"{Path(sys.base_prefix, 'bin')}:{os.defpath}"}
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", text))
    done = subprocess.run(
        ["bash", "-ec", script], cwd=clone, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and done.stdout.count(ANSWER) == answers, done.stdout + done.stderr
