"""The fast build, on a small real CMake project."""

import ctypes
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tensorsmith.products.lite.cmake import NATIVE, cmake_arguments
from tensorsmith.standalone import fastbuild
from tensorsmith.standalone.fastbuild import graph, groups
from tensorsmith.system.template import show
from tests.support.planning import machine, plan

needs_tools = pytest.mark.skipif(
    not all(map(shutil.which, ("cmake", "ninja", "gcc"))), reason="needs cmake, ninja and gcc"
)

PROJECT = """cmake_minimum_required(VERSION 3.16)
project(toy C)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
file(GLOB parts parts/*.c)
add_custom_command(OUTPUT made.c COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/made.in made.c)
add_library(parts STATIC ${parts} made.c)
add_library(toy SHARED main.c)
target_link_libraries(toy parts m)
add_executable(tool EXCLUDE_FROM_ALL tool.c plugin.c parts/c.c)
target_link_libraries(tool parts)
add_executable(forgetful EXCLUDE_FROM_ALL forgetful.c)
"""
FILES = {
    "CMakeLists.txt": PROJECT,
    "made.in": "int made(void) { return 10000; }\n",
    "main.c": "int a(void), b(void), c(void), late(void), made(void), Py_Later(void);\n"
    "__attribute__((weak)) int Py_Later(void);\n"
    "int total(void) { return a() + b() + c() + late() + made(); }\n",
    "tool.c": "int c(void), late(void);\nint main(void) { return c() + late() != 1100; }\n",
    "forgetful.c": "int plugin(void);\nint main(void) { return plugin(); }\n",
    "plugin.c": "int plugin(void) { return 0; }\n",
    "parts/a.c": "#define OWN 1\nstatic int same(void) { return OWN; }\nint a(void) { return same(); }\n",
    "parts/b.c": "#ifdef OWN\nint b(void) { return -1; }\n#else\nint b(void) { return TEN; }\n#endif\n",
    "parts/c.c": "static int same(void) { return 100; }\nint c(void) { return same(); }\n",
    "parts/late.c": "int late(void) { return 1000; }\n",
    "parts/never.c": "#error this file is not needed\n",
}
RULES = {
    "families": [{"name": "parts", "files": ["*/parts/*"]}],
    "deferred": ["*/late.c", "*/never.c"],
    "flags": [{"files": ["in/source/parts/*"], "flags": ["-DTEN=10"]}],
    "link_flags": [],
}


class Toy:
    def __init__(self, folder, *options):
        self.source, self.build = folder / "ソース dir", folder / "build dir"
        for name, text in FILES.items():
            (self.source / name).parent.mkdir(parents=True, exist_ok=True)
            (self.source / name).write_text(text)
        subprocess.run(["cmake", "-S", self.source, "-B", self.build, "-G", "Ninja", *options], check=True)
        (self.build / "rules.json").write_text(json.dumps(RULES))

    def run(self, *options, module="fastbuild"):
        command = [sys.executable, "-m", module, "toy", "--rules", "rules.json"]
        command += ["--folder", "source", self.source, "--launcher", "", *options]
        env = os.environ | {"PYTHONPATH": str(Path(fastbuild.__file__).parent.parent)}
        return subprocess.run(command, cwd=self.build, env=env, capture_output=True, text=True)


@needs_tools
def test_it_recovers_from_a_clash_and_from_a_wrongly_deferred_file(tmp_path):
    toy = Toy(tmp_path)
    first = toy.run()
    assert first.returncode == 0, first.stdout + first.stderr
    assert ctypes.CDLL(str(toy.build / "libtoy.so")).total() == 11111
    assert "1 of 3 parts files will compile singly" in first.stdout
    assert "late is needed after all; compiling 1 deferred files" in first.stdout
    assert "error" not in first.stdout, "a failure that was recovered from must not mislead the reader"
    assert str(tmp_path) not in (toy.build / "fast/build.ninja").read_text()

    again = toy.run().stdout
    assert "singly" not in again
    assert "Compiled fast/parts" not in again


@needs_tools
def test_a_static_library_and_a_program_are_made_of_the_modules_objects(tmp_path):
    toy = Toy(tmp_path)
    assert toy.run().returncode == 0
    no_gpu = {"files": [], "flags": []}
    library = {"folder": "out", "archive": "libtoy.a", "added": [], "gpu": no_gpu}
    library |= {"programs": ["tool", "forgetful"], "for_every_program": ["*/plugin.c"]}
    (toy.build / "rules.json").write_text(json.dumps(RULES | {"library": library}))
    ran = toy.run(module="fastbuild.static")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "Compiled fast/tool" in ran.stdout and "Compiled fast/parts" not in ran.stdout
    subprocess.run([toy.build / "out/bin/tool"], check=True)
    subprocess.run([toy.build / "out/bin/forgetful"], check=True)
    symbols = subprocess.getoutput(f"nm '{toy.build}/out/libtoy.a'")
    assert {line.split()[-1] for line in symbols.splitlines() if " T " in line} == {
        "a",
        "b",
        "c",
        "late",
        "made",
    }


@needs_tools
def test_commands_that_cmake_moved_to_response_files_are_read(tmp_path):
    toy = Toy(tmp_path, "-DCMAKE_NINJA_FORCE_RESPONSE_FILE=ON")
    assert "@CMakeFiles/parts.rsp" in subprocess.getoutput(f"ninja -C '{toy.build}' -t commands toy")
    ran = toy.run()
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert ctypes.CDLL(str(toy.build / "libtoy.so")).total() == 11111


@needs_tools
def test_only_compiles_the_files_named_and_links_nothing(tmp_path):
    toy = Toy(tmp_path)
    assert "compiled 2 of 7 files" in toy.run("--only", "*/parts/[ab].c").stdout
    assert not (toy.build / "libtoy.so").exists()
    assert "this file is not needed" in toy.run("--only", "*/never.c").stdout
    mistyped = toy.run("--only", "*/parts/a.c", "--only", "*/absent.c")
    assert (mistyped.returncode, mistyped.stderr) == (1, "error: no file of toy matches */absent.c\n")


@needs_tools
def test_a_known_clash_costs_no_failed_attempt(tmp_path):
    toy = Toy(tmp_path)
    (toy.build / "rules.json").write_text(json.dumps(RULES | {"alone": ["*/parts/c.c"]}))
    ran = toy.run()
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "singly" not in ran.stdout


@needs_tools
def test_real_errors_and_missing_symbols_fail_the_build(tmp_path):
    toy = Toy(tmp_path)
    (toy.source / "parts/b.c").write_text("int b(void) { return undeclared; }\n")
    broken = toy.run()
    assert broken.returncode == 1
    assert "parts/b.c:1:" in broken.stdout

    (toy.source / "parts/b.c").write_text(
        "int nowhere(void), PyFine(void);\nint b(void) { return nowhere() + PyFine(); }\n"
    )
    (toy.source / "parts/never.c").write_text("int never;\n")
    holed = toy.run()
    assert (holed.returncode, holed.stderr.strip()) == (1, "error: undefined reference to `nowhere'")
    assert not (toy.build / "libtoy.so").exists()


@pytest.fixture
def sources(tmp_path):
    def make(count, text=""):
        paths = [tmp_path / f"{len(text)}-{number:02}.cc" for number in range(count)]
        for path in paths:
            path.write_text(text)
        return [graph.Source(str(path), ("c++",)) for path in paths]

    return make


FAMILY = groups.Family("all", ["*"], base_mb=600, file_mb=20)


@pytest.mark.parametrize(
    ("jobs", "job_mb", "sizes"),
    [(1, 2000, [40]), (1, 1000, [20, 20]), (1, 900, [14, 13, 13]), (1, 500, [1] * 40), (8, 2000, [5] * 8)],
)
def test_groups_fit_the_memory_and_the_jobs(sources, jobs, job_mb, sizes):
    given = sources(40)
    units = groups.arrange(given, [FAMILY], set(), jobs, job_mb)
    assert [len(unit.paths) for unit in units] == sizes
    assert sorted(path for unit in units for path in unit.paths) == [source.path for source in given]


def test_a_file_that_configures_its_headers_is_read_first(sources):
    plain, leaders = sources(2), sources(2, '#define USE_THREADS\n#include "eigen.h"\n')
    units = groups.arrange(plain + leaders, [FAMILY], set(), 1, 2000)
    assert [unit.paths for unit in units] == [
        (leaders[0].path, plain[0].path, plain[1].path),
        (leaders[1].path,),
    ]


def test_files_with_different_flags_never_share_a_group(sources):
    first, second = sources(2)
    units = groups.arrange([first, second._replace(command=("c++", "-mavx2"))], [FAMILY], set(), 1, 2000)
    assert [len(unit.paths) for unit in units] == [1, 1]


def test_an_error_in_a_header_is_blamed_on_the_member_that_included_it():
    output = """In file included from in/x.h:3,
                 from fast/../in/b.cc:15,
                 from fast/group.cc:2:
in/y.h:9:1: error: redefinition of 'T'
In file included from fast/group.cc:1:
fast/../in/a.cc:4:1: note: previous definition
"""
    assert groups.blame(["in/a.cc", "in/b.cc", "in/c.cc"], output) == {"in/b.cc"}


@pytest.mark.parametrize(
    ("word", "short"),
    [
        ("-I/w/src/a", "-Iin/source/a"),
        ("/w/src", "in/source"),
        ("/w/src2/a", "/w/src2/a"),
        ("/x/w/src", "/x/w/src"),
    ],
)
def test_only_whole_leading_folders_are_shortened(word, short):
    assert graph.shorten(word, {"/w/src": "in/source"}) == short


@needs_tools
def test_a_users_flag_reaches_the_compiler_and_the_linker_as_typed(tmp_path):
    choices = plan("2.14.1", machine(), product="lite", copt=["-Wl,-rpath,$ORIGIN/lib", "-DMONEY='$1 $$'"])
    (setting,) = (
        word for word in cmake_arguments(choices, NATIVE, []) if "CMAKE_C_FLAGS_RELEASE" in str(word)
    )
    toy = Toy(tmp_path, "-DCMAKE_BUILD_TYPE=Release", show(setting))
    assert toy.run().returncode == 0
    assert b"$ORIGIN/lib\0" in (toy.build / "libtoy.so").read_bytes()
    commands = subprocess.check_output(["ninja", "-C", toy.build, "-t", "commands", "toy"], text=True)
    assert "-DMONEY='$1 $$'" in shlex.split(commands)
