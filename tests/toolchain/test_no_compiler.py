"""A whole build on a machine that has no compiler."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.real_builds import BUILD, TENSORSMITH

HIDDEN = re.compile(
    r"(.*-)?(cc|c\+\+|c89|c99|cpp|gcc|g\+\+|clang(\+\+)?|as|ld|ar|ranlib|nm|strip|g?make)([-.].*)?"
)


@pytest.mark.slow
def test_build_lite_provides_a_compiler(tmp_path):
    (tools := tmp_path / "bin").mkdir()
    for program in Path("/usr/bin").iterdir():
        if not HIDDEN.fullmatch(program.name):
            (tools / program.name).symlink_to(program)
    argv = [*TENSORSMITH, *BUILD, "--out", tmp_path / "out", "--json"]
    ran = subprocess.run(argv, env=os.environ | {"PATH": str(tools)}, stdout=subprocess.PIPE, text=True)
    assert ran.returncode == 0, ran.stdout
    lock = json.loads((tmp_path / "out/tensorsmith.lock").read_text())
    assert lock["plan"]["compiler"]["origin"] == "conda"
    assert len(list((tmp_path / "out").glob("tflite_runtime-*.whl"))) == 1
