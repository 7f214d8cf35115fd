"""Which route `install` chooses. A dry run needs no network, which the default tier enforces."""

import shlex

import pytest

from tensorsmith import api
from tests.support.planning import host_path, machine

NO_AVX = machine(cpu="westmere", python="3.11.2", gcc="12.2.0", glibc="2.36")


def chosen(what, host, version=None, **options):
    return api.install(what, version, host=host, dry_run=True, prefix="/tmp/no/such/environment", **options)


@pytest.mark.parametrize(
    ("what", "version", "host", "route", "first"),
    [
        ("tensorflow", None, machine(python="3.12.3"), "official", "tensorflow==2.22.0"),
        ("tensorflow", "2.16", machine(python="3.12.3"), "official", "tensorflow==2.16.2"),
        ("tensorflow", "2.19.0", machine(python="3.12.3"), "official", "tensorflow==2.19.0"),
        ("tensorflow", None, machine(python="3.15.0"), "official", "tensorflow==2.22.0"),
        ("tflite", None, machine(python="3.9.2"), "official", "tflite-runtime==2.14.0"),
        ("lite", None, NO_AVX, "official", "ai-edge-litert==2.4.1"),
        ("tensorflow", None, NO_AVX, "conda", "tensorflow 2.19.1 cpu_*"),
        ("tensorflow", "2.18", NO_AVX, "conda", "tensorflow 2.18.0 cpu_*"),
    ],
)
def test_the_cheapest_route_is_chosen(what, version, host, route, first):
    result = chosen(what, host, version)
    assert (result.route, result.requirements[0]) == (route, first)


def test_it_says_what_rules_out_the_cheaper_routes():
    assert "needs AVX" in chosen("tensorflow", NO_AVX).why
    build = chosen("tensorflow", NO_AVX, "2.22")
    assert build.route == "build" and "should last" in build.why and build.command.endswith("--build")


def test_a_gpu_is_never_given_up_unasked():
    host = machine("8.6", cpu="westmere", python="3.11.2", gcc="12.2.0", driver="570.86")
    assert chosen("tensorflow", host).route == "build"
    forced = chosen("tensorflow", host, route="conda")
    assert forced.route == "conda" and "does not use the GPU" in forced.why


def test_an_old_gpu_gets_a_cudnn_that_still_serves_it():
    assert (
        "nvidia-cudnn-cu12>=9.10,<9.11"
        in chosen("tensorflow", machine("7.0", python="3.11.2", driver="570.86")).requirements
    )


def test_an_rtx_50_gets_the_official_wheel_and_doctor_ends_with_that_command(cli):
    host = host_path("ubuntu24")
    program, *words = shlex.split(cli("doctor", "--host", host).out.splitlines()[-1].removeprefix("  $ "))
    assert (program, *words[:2]) == ("tensorsmith", "install", "tensorflow")
    result = cli(*words, "--dry-run", "--json").json
    assert (result["route"], result["installed"]) == ("official", False)
    assert "first start is slow" in result["findings"][0]["message"]


def test_a_build_needs_consent(tmp_path):
    asked = []
    with pytest.raises(api.NoPlanError, match="should last") as raised:
        api.install("lite", route="build", prefix=tmp_path / "env", build=lambda why: bool(asked.append(why)))
    assert "--build" in raised.value.fix and asked == [raised.value.message]
    assert not (tmp_path / "env").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["tensorflwo"], "Did you mean"),
        (["absent.whl"], "does not exist"),
        (["lite", "banana"], "banana"),
        (["lite", "--python", "/no/python"], "no such program"),
        (["lite", "--prefix", "/usr/share"], "holds other files"),
    ],
)
def test_bad_input_is_named(cli, words, message):
    ran = cli("install", *words, "--dry-run")
    assert ran.code == 2 and message in ran.err
