import shlex

import pytest

from tensorsmith.checks.doctor import assess
from tensorsmith.cli.choices import request_from
from tensorsmith.host.model import Host
from tensorsmith.resolve.resolver import resolve
from tests.support.planning import choices_parser, machine, saved_host


def causes(verdict):
    return [reason.cause for reason in verdict.reasons]


def test_a_current_machine_is_told_to_use_pip():
    verdict = assess(machine("8.6", python="3.12.3", cpu="zen3", driver="580.95"), "tensorflow")
    assert (verdict.works, verdict.reasons) == (True, ())
    assert verdict.command == "python3 -m pip install 'tensorflow[and-cuda]==2.22.0'"
    assert assess(Host("aarch64"), "tensorflow").command == "python3 -m pip install tensorflow==2.22.0"


@pytest.mark.parametrize(
    ("host", "cause"),
    [
        (machine("9.0", python="3.12.3", driver="535.104"), "driver-too-old"),
        (saved_host("ubuntu16"), "cpu-instruction-unsupported"),
        (saved_host("debian9"), "glibc-too-old"),
        (machine("8.7", arch="aarch64", platform="jetson", cuda="12.6"), "gpu-arch-missing-from-wheel"),
        (machine(arch="armv7l", python="3.11.2", gcc="12.2.0"), "wheel-platform-mismatch"),
    ],
)
def test_where_no_wheel_works_the_command_given_plans(host, cause):
    verdict = assess(host, "tensorflow")
    assert not verdict.works
    assert cause in causes(verdict)
    program, verb, *words = shlex.split(verdict.command)
    assert (program, verb) == ("tensorsmith", "build")
    assert bool(resolve(request_from(choices_parser().parse_args(words)), host).cuda) == bool(host.gpus)


@pytest.mark.parametrize(
    ("host", "wheel", "cause"),
    [
        (machine(glibc="2.17", python="3.11.2"), "tensorflow 2.20.0", "glibc-too-old"),
        (saved_host("fedora36"), "tensorflow 2.14.1", "driver-too-old"),
        (machine("9.0", python="3.12.3", driver="550.54"), "tensorflow 2.18.1", "driver-too-old"),
        (machine("5.2", python="3.11.2"), "tensorflow 2.14.1", "gpu-arch-missing-from-wheel"),
    ],
)
def test_an_older_wheel_is_offered_with_what_rules_out_the_newest(host, wheel, cause):
    verdict = assess(host, "tensorflow")
    assert (verdict.works, verdict.wheel, causes(verdict)) == (True, wheel, [cause])


def test_a_python_that_is_too_new_is_no_reason_to_build():
    verdict = assess(machine(python="3.15.0"), "tensorflow")
    assert not verdict.works
    assert verdict.command.startswith("uv venv")
    assert assess(machine(python="3.15.0 3.12.1"), "tensorflow").command.startswith("python3.12 -m pip")


def test_lite_on_a_32_bit_board_needs_numpy_1():
    verdict = assess(machine(arch="armv7l", glibc="2.36", python="3.11.2"), "lite")
    assert verdict.command.endswith("tflite-runtime==2.14.0 'numpy<2'")


def test_an_rtx_50_is_offered_the_official_wheel_with_a_word_on_the_first_start():
    verdict = assess(saved_host("ubuntu24"), "tensorflow")
    assert (verdict.works, verdict.wheel) == (True, "tensorflow 2.22.0")
    assert "'nvidia-cuda-nvcc-cu12>=12.8,<13'" in verdict.command
    (reason,) = verdict.reasons
    assert "first start is slow" in reason.message and "tensorsmith build tensorflow" in reason.fix


def test_the_ptx_of_releases_before_2_21_serves_no_rtx_50():
    verdict = assess(machine("12.0", python="3.11.2", glibc="2.26", driver="575.57"), "tensorflow")
    assert not verdict.works
