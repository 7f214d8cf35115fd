"""Mending under CMake, with plain Ninja and through the fast build, with the real tools."""

import ctypes
import json
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

from tensorsmith.engines.mending.mender import last_try
from tensorsmith.engines.ninja import NinjaBuild
from tensorsmith.plan import placeholders
from tensorsmith.standalone import fastbuild
from tensorsmith.standalone.errors import CommandError
from tests.support import faults
from tests.support.bazel import Notices

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("cmake", "ninja", "g++"))), reason="needs cmake, ninja and g++"
)

PROJECT = """cmake_minimum_required(VERSION 3.16)
set(CMAKE_CXX_COMPILER_WORKS ON)
project(toy CXX)
file(GLOB sources *.cc)
add_library(toy SHARED ${sources})
"""
COUNTING = '#!/bin/sh\nfor last; do :; done\necho "${last##*/}" >>compiled\nexec "$@"\n'


class Toy:
    def __init__(self, ctx, tmp_path, fast, sources, flags=(), compiler="g++"):
        self.ctx, self.fast = ctx, fast
        self.source, self.build = tmp_path / "ソース dir", tmp_path / "build dir"
        self.source.mkdir()
        properties = "".join(
            f'set_source_files_properties({name} PROPERTIES COMPILE_OPTIONS "{";".join(words)}")\n'
            for name, words in dict(flags).items()
        )
        for name, text in {**sources, "CMakeLists.txt": PROJECT + properties}.items():
            (self.source / name).write_text(text)
        self.launcher = tmp_path / "counting"
        self.launcher.write_text(COUNTING)
        self.launcher.chmod(0o755)
        launcher = [] if fast else [f"-DCMAKE_CXX_COMPILER_LAUNCHER={self.launcher}"]
        ctx.run(
            [
                "cmake",
                "-S",
                self.source,
                "-B",
                self.build,
                "-GNinja",
                f"-DCMAKE_CXX_COMPILER={compiler}",
                *launcher,
            ]
        )
        rules = {"families": [{"name": "parts", "files": ["*/part*"]}], "deferred": [], "flags": []}
        (self.build / "rules.json").write_text(json.dumps(rules | {"link_flags": []}))
        ctx.bind(placeholders.SOURCE, self.source)
        ctx.reporter = Notices()

    def compile(self, **fields):
        command = ["ninja", "toy"]
        if self.fast:
            command = [sys.executable, "-m", "fastbuild", "toy", "--rules", "rules.json", "--jobs", "2"]
            command += ["--folder", "source", str(self.source), "--launcher", str(self.launcher)]
        env = {"PYTHONPATH": str(Path(fastbuild.__file__).parent.parent)}
        self.ctx.records = {}
        NinjaBuild(tuple(command), cwd=str(self.build), env=env, fast=self.fast, **fields).run(self.ctx)

    def compiled(self):
        """How often each file was compiled since the last call."""
        log = self.build / "compiled"
        counts = Counter(log.read_text().split() if log.exists() else ())
        log.unlink(missing_ok=True)
        return counts


@pytest.fixture(params=[False, True], ids=["plain", "fast"])
def toy(request, ctx, tmp_path):
    return lambda *arguments: Toy(ctx, tmp_path, request.param, *arguments)


def test_each_kind_is_mended_in_its_file_alone_and_repeated_from_the_lock(toy, ctx, tmp_path):
    project = toy(faults.SOURCES, faults.flags_by_file(tmp_path))
    project.compile()

    assert ctypes.CDLL(str(project.build / "libtoy.so")).total() == faults.TOTAL
    assert faults.recorded(ctx) == faults.MENDS
    two_cures = dict.fromkeys(["flag.cc", "crash.cc", "memory.cc"], 3)
    assert project.compiled() == {"fine.cc": 1, "header.cc": 2, "warning.cc": 2, **two_cures}
    assert any("flag.cc without -mavx99" in notice and "slower" in notice for notice in ctx.reporter)

    ctx.locked, ctx.mend = ctx.records, False
    for made in [*project.build.rglob("*.o"), project.build / "mends-found.json"]:
        made.unlink()
    project.compile()
    assert set(project.compiled().values()) == {1}
    assert ctx.records == ctx.locked


def test_an_unknown_fault_lists_every_file_and_loses_nothing(toy, ctx, tmp_path):
    good = {name: faults.SOURCES[name] for name in ("sizes.h", "header.cc")} | {"z.cc": "int z;\n"}
    project = toy({**good, "a.cc": "int a = frobnicate();\n", "b.cc": "}\n"})
    with pytest.raises(CommandError, match=r"2 files do not compile.*\n  a\.cc: unknown\n  b\.cc: unknown$"):
        project.compile()
    (log := tmp_path / "log").write_text("\n".join(ctx.lines))
    explained = last_try(log).read().decode()
    assert "frobnicate" in explained
    assert "uint32_t" not in explained
    assert explained.count("\n") == log.read_text().count("\n")

    project.compiled()
    (project.source / "a.cc").write_text("int a;\n")
    (project.source / "b.cc").write_text("int b;\n")
    project.compile()
    assert project.compiled() == {"a.cc": 1, "b.cc": 1}
    assert {file for _, file, _, _ in faults.recorded(ctx)} == {"header.cc"}

    (project.source / "sizes.h").write_text("inline int one() { return 1; }\n")
    project.compile()
    assert faults.recorded(ctx) == set(), "a mend goes with the fault"


def test_mending_can_be_turned_off(toy, ctx):
    project = toy({name: faults.SOURCES[name] for name in ("sizes.h", "header.cc")})
    project.compile()
    ctx.mend = False
    with pytest.raises(CommandError, match=r"header\.cc: missing-std-header") as raised:
        project.compile()
    assert "--no-mend" in raised.value.fix


def test_tries_end_and_the_users_own_flag_stays(toy, tmp_path):
    crashing = ["-wrapper", faults.flags_by_file(tmp_path)["crash.cc"][1].replace("-O1", "never")]
    project = toy({"a.cc": "int a;\n", "b.cc": "int b;\n"}, {"a.cc": crashing, "b.cc": ["-mavx99"]})
    with pytest.raises(CommandError, match=r"a\.cc: compiler-crash \(tried .*-O0\)\n  b\.cc: compiler-flag"):
        project.compile(user_flags=("-mavx99",))
    assert project.compiled()["a.cc"] == 4


def test_a_fault_in_one_group_leaves_the_other_groups_alone(ctx, tmp_path):
    parts = {f"part{n}.cc": f"int part{n};\n" for n in range(8)} | {"part1.cc": "uint8_t part1;\n"}
    project = Toy(ctx, tmp_path, True, parts)
    project.compile()

    compiled = project.compiled()
    assert compiled.pop("part1.cc") == 2
    assert list(compiled.values()) == [1, 1, 1], "two groups, and then the first without its culprit"


@pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")
def test_clangs_faults_are_mended(ctx, tmp_path):
    crash = "#ifdef __OPTIMIZE__\n#pragma clang __debug crash\n#endif\n" + faults.SOURCES["crash.cc"]
    flags = {
        "warning.cc": ["-Wall", "-Werror", "-Wno-such-warning"],
        "flag.cc": ["-mavx99", "-fno-such-pass"],
        "crash.cc": ["-O2", "-fno-crash-diagnostics"],
    }
    project = Toy(ctx, tmp_path, False, faults.SOURCES | {"crash.cc": crash}, flags, "clang++")
    project.compile()

    assert ctypes.CDLL(str(project.build / "libtoy.so")).total() == faults.TOTAL
    assert {(cause, file) for cause, file, _, _ in faults.recorded(ctx)} == {
        ("missing-std-header", "header.cc"),
        ("warning-as-error", "warning.cc"),
        ("compiler-flag-unsupported", "warning.cc"),
        ("compiler-flag-unsupported", "flag.cc"),
        ("compiler-crash", "crash.cc"),
    }
