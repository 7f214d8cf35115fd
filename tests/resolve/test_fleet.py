"""One build for several machines, and one call for several Pythons."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from tensorsmith import api
from tensorsmith.host import cpu
from tensorsmith.host import file as host_file
from tensorsmith.resolve.fleet import common
from tests.support.planning import machine

A100 = machine("8.0", cpu="zen2", glibc="2.28", driver="550.54")
H100 = machine("9.0", cpu="sapphirerapids", glibc="2.35", driver="580.65")
REQUEST = api.Request("tensorflow", "2.19")


@pytest.mark.parametrize("order", [1, -1])
def test_one_wheel_serves_all(cli, tmp_path, order):
    words = []
    for name, host in [("a100", A100), ("h100", H100)][::order]:
        (tmp_path / name).write_text(host_file.to_toml(host))
        words += ["--target", tmp_path / name]
    plan = cli("plan", "tensorflow", "2.19", "--host", tmp_path / "h100", *words, "--json").json
    assert (plan["gpu_archs"], plan["cpu"]) == (["8.0", "9.0"], "x86_64_v3")


def test_the_oldest_libraries_and_driver_count():
    without_gpu = machine(glibc="2.31", driver="390.1")
    shared = common([H100, A100, without_gpu])
    assert (shared.glibc, shared.driver) == ("2.28", "550.54")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["icelake", "haswell"], "haswell"),
        (["zen4", "icelake"], "x86_64_v4"),
        (["zen3", "nehalem"], "x86_64_v2"),
    ],
)
def test_the_cpu_is_the_best_that_all_have(names, expected):
    shared = common([machine(cpu=name) for name in names])
    assert shared.cpu == expected and all(shared.cpu_features <= cpu.features(name) for name in names)


def test_an_unknown_cpu_leaves_the_baseline():
    assert common([H100, replace(A100, cpu=None, cpu_features=frozenset())]).cpu == "x86_64"


@pytest.mark.parametrize(
    ("fleet", "said"),
    [
        ([A100, H100, machine(arch="aarch64")], "both machine 1 and machine 3: they are x86_64 and aarch64"),
        ([A100, machine("3.5"), machine("12.0")], "both machine 2 and machine 3"),
    ],
)
def test_a_refusal_names_the_two_that_conflict(fleet, said):
    with pytest.raises(api.NoPlanError, match=said):
        api.plan(api.Request("tensorflow"), host=H100, target=fleet)


def test_a_machine_that_nothing_serves_is_named_alone():
    with pytest.raises(api.NoPlanError, match="For machine 2: "):
        api.plan(REQUEST, host=H100, target=[A100, machine("3.5")])


def test_several_pythons_share_a_work_folder_and_end_in_one_table(cli, recipe):
    ran = cli("build", "lite", "2.14.1", "--pythons", "3.10,3.11", "--json")
    builds = ran.json["builds"]
    assert [each["python"][:4] for each in builds] == ["3.10", "3.11"] and builds[0]["work"] == builds[1][
        "work"
    ]
    assert recipe.ran.count("source") == 1 and ran.err.splitlines()[-3].startswith("Python")


def test_each_pythons_lock_file_is_that_of_its_own_wheel(cli, recipe):
    recipe.wheel_name = "fake-{python}-py3-none-any.whl"
    for _ in range(2):  # the second time, the folder holds the first run's lock files
        builds = cli("build", "lite", "2.14.1", "--pythons", "3.10,3.11", "--json").json["builds"]
        locked = [json.loads(Path(each["lock"]).read_text())["wheel"]["file"] for each in builds]
        assert locked == [Path(each["wheel"]).name for each in builds] and len(set(locked)) == 2


def test_a_python_that_cannot_work_is_refused_before_any_is_built(cli, recipe):
    assert cli("build", "lite", "2.14.1", "--pythons", "3.11,2.7").code == 3 and recipe.ran == []


def test_one_failure_does_not_stop_the_other_pythons(cli, recipe):
    recipe.faults["compile"] = api.TensorsmithError("It broke.", "Mend it.")
    ran = cli("build", "lite", "2.14.1", "--pythons", "3.10 3.11", "--json")
    assert ran.code == 1 and ["error" in each for each in ran.json["builds"]] == [True, False]
