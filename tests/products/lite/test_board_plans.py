"""What a board decides in a plan, on each kind of machine that builds."""

import subprocess
from dataclasses import replace

import pytest

from tensorsmith.catalog import boards
from tensorsmith.host.model import Host, Tool
from tensorsmith.plan.model import make_plan
from tensorsmith.products.lite.cmake import board_options
from tensorsmith.standalone.errors import NoPlanError, UsageError
from tests.support.planning import machine, plan, warned

BOOKWORM = machine(os="debian 12", glibc="2.36", glibcxx="3.4.30", python="3.11.2", gcc="12.2.0")
TRIXIE = machine(os="debian 13", glibc="2.41", python="3.13.5")
FEDORA = machine(os="fedora 41", glibc="2.40", python="3.13.1", gcc="14.2.1")
ROCKY = machine(os="rocky 8", glibc="2.28", python="3.11.2")
ARM_SERVER = replace(BOOKWORM, arch="aarch64", cpu_features=frozenset({"fp", "asimd", "crc32"}))
ARMV6_GCC = "/opt/armv6/bin/armv6-rpi-linux-gnueabihf-gcc"


def lite(board, host=BOOKWORM, version="2.14.1", **choices):
    return plan(version, host, "lite", board=board, **{"sources": "distro", **choices})


def commands(choices, name):
    (step,) = (step for step in make_plan(choices).steps if step.name == name)
    return "\n".join(line for action in step.actions for line in action.shell())


@pytest.mark.parametrize(
    ("board", "tag", "processor", "cpu"),
    [
        ("rpi2", "armv7l", "armv7", "cortex-a7"),
        ("rpi3", "armv7l", "armv7", "cortex-a7"),
        ("rpi4", "armv7l", "armv7", "cortex-a15"),
        ("armv7", "armv7l", "armv7", "cortex-a9"),
        ("rpi3-64", "aarch64", "aarch64", "cortex-a53"),
        ("rpi4-64", "aarch64", "aarch64", "cortex-a72"),
        ("rpi5", "aarch64", "aarch64", "cortex-a76"),
        ("aarch64", "aarch64", "aarch64", "cortex-a53"),
    ],
)
def test_each_board_is_built_for_and_emulated(board, tag, processor, cpu):
    choices = lite(board)
    assert f"-DCMAKE_SYSTEM_PROCESSOR={processor} " in commands(choices, "configure")
    assert f"cp311-cp311-linux_{tag}" in commands(choices, "package")
    assert f" -cpu {cpu} " in commands(choices, "verify")


def test_flags_ask_for_nothing_that_the_board_lacks():
    assert "crypto" not in " ".join(lite("rpi4-64").cpu_flags)
    assert "-mfpu=neon" in lite("armv7").cpu_flags
    assert not any(flag.startswith("-mcpu") for board in boards.all_boards() for flag in board.flags)


def test_numpy_2s_headers_precede_those_that_debian_puts_among_pythons():
    (step,) = (step for step in make_plan(lite("rpi4-64")).steps if step.name == "compile")
    rules = repr(step.actions)
    assert rules.index("-Iin/numpy") < rules.index("-Iin/python-3.11")


def test_the_shared_options_are_those_of_the_cross_build():
    choices = lite("rpi4-64")
    words = commands(choices, "configure").split()
    assert board_options(choices)["TFLITE_ENABLE_RUY"] == "ON"
    assert {f"-D{name}={value}" for name, value in board_options(choices).items()} <= set(words)


@pytest.mark.parametrize(
    ("host", "system", "python", "glibc", "compiler_from"),
    [
        (BOOKWORM, None, "3.11", "2.36", "bookworm"),
        (BOOKWORM, "trixie", "3.13", "2.41", "bookworm"),  # trixie's compiler would not run here
        (TRIXIE, "Debian 13", "3.13", "2.41", "trixie"),
        (TRIXIE, "bookworm", "3.11", "2.36", "bookworm"),
        (TRIXIE, "bullseye", "3.9", "2.31", "bullseye"),
    ],
)
def test_the_system_decides_python_and_glibc(host, system, python, glibc, compiler_from):
    choices = lite("rpi4-64", host, target_os=system)
    assert choices.python.version.startswith(python)
    assert (choices.target.glibc, choices.board.compiler_from.name) == (glibc, compiler_from)
    assert choices.board.python_from.python == python


@pytest.mark.parametrize(
    ("host", "choices"), [(FEDORA, {"python": "3.12"}), (BOOKWORM, {"target_os": "noble"})]
)
def test_conda_forge_serves_64_bit_boards_where_debian_does_not(host, choices):
    provision = commands(lite("rpi4-64", host, **choices), "provision")
    assert "gxx_impl_linux-aarch64" in provision
    assert "qemu-execve-aarch64" in provision
    assert "apt-get" not in provision


def test_a_compiler_newer_than_the_boards_libstdcxx_links_its_own():
    assert lite("rpi4-64", ROCKY).static_libstdcxx
    assert not lite("rpi4-64", ROCKY, target_os="trixie").static_libstdcxx


@pytest.mark.parametrize("board", ["rpi4", "rpi4-64"])
@pytest.mark.parametrize(("system", "gcc"), [("bookworm", "12"), ("trixie", "14")])
@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_another_distribution_takes_debians_pinned_tools(board, system, gcc, arch):
    host = machine(os="fedora 42", glibc="2.41", python="3.13.1", arch=arch)
    choices = lite(board, host, target_os=system)
    provision = commands(choices, "provision")
    assert choices.board.python_from.name == system
    assert f"/gcc-{gcc}-cross/" in provision or arch == choices.target.arch
    assert f"_{'amd64' if arch == 'x86_64' else 'arm64'}.deb" in provision
    assert '"pinned": {}' not in provision, "a set is not pinned: run scripts/pin_debian_packages.py"


def test_an_arm_machine_builds_for_both_widths():
    assert lite("rpi4", ARM_SERVER).board.compiler_from.name == "bookworm"
    assert lite("rpi4-64", ARM_SERVER).compiler.origin == "conda"
    assert "-cpu cortex-a76" in commands(lite("rpi5", ARM_SERVER), "verify")


def test_an_arm_machine_without_qemu_says_what_it_did_not_check():
    host = replace(ARM_SERVER, os="fedora 41")
    ran, beyond = (commands(lite(board, host, target_os="noble"), "verify") for board in ("rpi4-64", "rpi5"))
    assert "tensorsmith_probe" in ran
    assert "Not checked: running on cortex_a72" in ran
    assert "tensorsmith_probe" not in beyond
    assert "asimddp" in beyond


def test_ruy_without_neon_is_stated_only_where_it_applies():
    assert warned(lite("rpi4"), "ruy", "no NEON")
    assert warned(lite("rpi4", sources="auto"), "no NEON")
    assert warned(lite("rpi4", sources="auto", target_os="bullseye"), "upstream's sources are used")
    assert not warned(lite("rpi4", version="2.19", sources="auto"), "ruy")
    assert not lite("rpi4", sources="upstream").warnings
    assert not lite("rpi4-64").warnings


@pytest.mark.parametrize(
    ("board", "choices", "words"),
    [
        ("rpi0", {}, "illegal instruction"),
        ("rpi0", {"sources": "upstream"}, "illegal instruction"),
        ("rpi0", {"compiler": ARMV6_GCC}, "illegal instruction"),
        ("rpi4", {"target_os": "bullseye"}, "needs glibc 2.34"),
        ("rpi4", {"target_os": "noble"}, "Python 3.12 is not available"),
        ("rpi4", {"compiler": "gcc@14"}, "no GCC 14"),
        ("rpi4-64", {"compiler": "gcc@5"}, "no GCC 5"),
        ("rpi4-64", {"compiler": "clang"}, "is GCC"),
        ("rpi4-64", {"engine": "bazel"}, "cmake"),
        ("rpi4", {"host": machine(arch="armv7l")}, "this machine is armv7l"),
        ("rpi4", {"host": machine(glibc="2.17")}, "newer glibc"),
    ],
)
def test_what_cannot_work_is_refused(board, choices, words):
    with pytest.raises(NoPlanError, match=words):
        lite(board, **choices)


def test_armv6_takes_the_users_compiler_and_says_what_is_unchecked():
    host = replace(BOOKWORM, installed={"gcc": (Tool("12.3.0", ARMV6_GCC),)})
    choices = lite("rpi0", host, compiler=ARMV6_GCC, sources="upstream")
    assert warned(choices, "emulated armv7")
    assert "-DTFLITE_ENABLE_XNNPACK=OFF" in commands(choices, "configure")
    assert "Not checked: running on arm1176" in commands(choices, "verify")


def test_another_python_than_the_systems_is_pointed_out():
    choices = lite("rpi4", TRIXIE, python="3.13")
    assert warned(choices, "has Python 3.11", "needs Python 3.13")
    assert choices.board.compiler_from.name == "bookworm"


@pytest.mark.parametrize("host", [BOOKWORM, FEDORA])
def test_the_pins_of_a_lock_file_give_the_same_plan(host):
    first = lite("rpi4-64", host)
    again = lite("rpi4-64", host, python=first.python.version, compiler=f"gcc@{first.compiler.version}")
    assert make_plan(again).steps == make_plan(first).steps


def test_only_later_releases_get_a_flatc():
    assert "TFLITE_HOST_TOOLS_DIR" in commands(lite("rpi5", version="2.19", sources="upstream"), "configure")
    assert "flatc" not in commands(lite("rpi5"), "configure")


def test_only_what_was_run_counts_as_built():
    assert [lite(board).proof for board in ("rpi4-64", "rpi4")] == ["built", "built"]
    assert lite("rpi4-64", FEDORA).proof == "built"
    assert lite("rpi4-64", sources="upstream").proof == "documented"


def test_a_foreign_target_without_a_board_is_not_built_natively():
    with pytest.raises(UsageError, match="The target is aarch64"):
        make_plan(plan("2.14.1", BOOKWORM, "lite", target=Host("aarch64")))


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--board", "rpi46"], "rpi4-64"),
        (["--board", "rpi4", "--target-os", "bookwrom"], "bookworm"),
        (["--target-os", "trixie"], "--board"),
        (["--board", "rpi4", "--cpu", "cortex-a72"], "--cpu"),
    ],
)
def test_bad_usage_is_named(cli, words, said):
    ran = cli("plan", "lite", *words, "--json")
    assert ran.code == 2
    assert said in ran.json["error"]["fix"]


def test_a_yocto_machine_names_its_board():
    assert lite("RaspberryPi4-64").to_json()["board"] == "rpi4-64"


@pytest.mark.parametrize("host", [BOOKWORM, FEDORA])
def test_the_steps_render_as_bash(host):
    choices = lite("rpi4-64", host, version="2.19", sources="upstream")
    script = "\n".join(commands(choices, name) for name in ("provision", "configure", "verify"))
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)


def test_a_user_can_add_a_board_and_is_told_of_a_gap(tmp_path, monkeypatch):
    row = (
        '[boards.board.rock5]\ntitle = "ROCK 5"\narch = "aarch64"\ncpu = "cortex_a55"\nsource = "mine"\n'
        'flags = ["-march=armv8.2-a"]\nfeatures = ["asimd", "atomics"]\n'
    )
    (tmp_path / "whole.toml").write_text(row + 'qemu_cpu = "cortex-a55"\n')
    (tmp_path / "gap.toml").write_text(row)
    monkeypatch.setenv("TENSORSMITH_CATALOG", str(tmp_path / "whole.toml"))
    assert "-cpu cortex-a55" in commands(lite("rock5"), "verify")
    monkeypatch.setenv("TENSORSMITH_CATALOG", str(tmp_path / "gap.toml"))
    with pytest.raises(UsageError, match=r"rock5\.qemu_cpu is missing"):
        lite("rock5")
