"""Machines on which builds by hand went wrong, and kinds of machine that are easy to forget."""

from dataclasses import replace

import pytest

from tensorsmith.host import cpu
from tensorsmith.host.model import Host, Tool
from tensorsmith.resolve.resolver import Refusal
from tensorsmith.standalone.errors import Finding
from tests.support.planning import host_path, machine, numbers, plan, saved_host, warned


def picked(choice):
    return choice.name, choice.version, choice.origin


def test_fedora_33_gets_a_second_gcc():
    found = plan("v2.4.0-rc2", saved_host("fedora33"))
    assert found.version == "2.4.0rc2"
    assert picked(found.compiler) == ("gcc", "9.5.0", "conda")
    assert "GCC 10.2.1 is passed over" in found.compiler.why
    assert [picked(found.cuda), picked(found.cudnn)] == [("cuda", "11.1", "host"), ("cudnn", "8.0.5", "host")]
    assert (found.bazel.version, found.gpu_archs, found.nccl) == ("3.1.0", ("6.1",), None)


def test_fedora_36_gets_a_newer_bazel_packaging_and_a_runtime_that_loads():
    found = plan("2.9.0rc2", saved_host("fedora36"))
    assert picked(found.bazel) == ("bazel", "5.0.0", "download")
    assert "Bazel 4.2.1 is passed over" in found.bazel.why
    assert "packaging" in found.python_packages
    # A GCC built from source would put its own, older libstdc++ on the run path.
    assert picked(found.compiler) == ("gcc", "11.4.0", "conda")
    assert (found.glibcxx, found.static_libstdcxx, found.cpu, found.jobs) == ("3.4.30", False, "zen", 12)


def test_centos_7_keeps_cuda_10_1_and_gets_an_older_bazel():
    found = plan("1.13.1", saved_host("centos7"))
    assert picked(found.bazel) == ("bazel", "0.19.2", "download")
    assert picked(found.cuda) == ("cuda", "10.1", "host")
    assert warned(found, "CUDA 10.1", "cuBLAS")
    assert picked(found.python) == ("python", "3.6.0", "host")


def test_debian_9_gets_bazel_0_15_and_python_3():
    found = plan("1.12.0", saved_host("debian9"))
    assert (found.bazel.version, found.python.version, found.cuda.path) == ("0.15.0", "3.5.3", "/usr")
    assert "rc file" in found.bazel.why
    assert found.gpu_archs == ("3.5", "7.0")
    assert found.nccl is not None


def test_six_gib_without_avx_gets_few_jobs_and_no_avx():
    found = plan("1.10.1", saved_host("ubuntu16"))
    assert (found.jobs, found.nccl, found.cpu_flags) == (2, None, ("-march=nehalem", "-mtune=nehalem"))
    assert "avx" not in found.cpu_features
    assert found.bazel.origin == "host"


@pytest.mark.parametrize("sources", ["auto", "distro"])
@pytest.mark.parametrize("version", [None, "2.19", "2.20", "2.21"])
def test_rtx_5090_gets_tools_that_know_sm_120(version, sources):
    found = plan(version, saved_host("ubuntu24"), sources=sources)
    assert found.gpu_archs == ("12.0",)
    assert numbers(found.cuda.version) >= (12, 8)
    assert numbers(found.cudnn.version) >= (9, 7)
    assert (found.compiler.name, numbers(found.compiler.version, 1), found.cuda_compiler) == (
        "clang",
        (20,),
        "clang",
    )
    assert "CUDA 12.0 is passed over" in found.cuda.why
    fixes = {"2.20": ("shared-alignment", "upb-offsetof-c23")}
    fixes["2.19"] = ("cub-volatile", *fixes["2.20"])
    assert found.fixes == fixes.get(version, ())
    assert all("untested" in w or "is applied" in w or "Debian's" in w for w in found.warnings)


@pytest.mark.parametrize(
    ("name", "version"),
    [("ubuntu24", "2.22.0"), ("fedora36", "2.14.1"), ("centos7", "2.5.3"), ("ubuntu16", "1.12.3")],
)
def test_with_no_version_the_newest_release_that_the_driver_runs_is_taken(name, version):
    found = plan(None, saved_host(name))
    assert found.version == version
    assert not warned(found, "too old")
    assert ("passed over" in found.version_why) == (version != "2.22.0")


def test_an_old_driver_is_a_warning_because_building_needs_none():
    assert warned(plan("2.19", saved_host("centos7")), "Driver 418.43 is too old", "525.60.13")


def test_the_command_line_prints_the_plan_and_the_refusal(cli):
    shown = cli("plan", "tensorflow", "2.9.0rc2", "--host", host_path("fedora36"), "--json").json
    assert (shown["proof"], shown["gpu_archs"], shown["cuda"]["origin"]) == ("documented", ["6.1"], "host")
    refused = cli("plan", "tensorflow", "2.14", "--host", host_path("ubuntu24"), "--json")
    assert refused.code == 3
    assert "RTX 5090" in refused.json["error"]["message"]
    assert "tensorsmith plan tensorflow 2.19.1" in refused.json["error"]["fix"]


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
@pytest.mark.parametrize("product", ["tensorflow", "lite"])
def test_a_host_that_states_only_its_arch(arch, product):
    found = plan(None, Host(arch), product)
    version = "2.14.1" if product == "lite" else "2.22.0"
    assert (found.version, found.cpu, found.cuda, found.python.origin) == (version, arch, None, "conda")
    assert "assumed" in dict(found.reasons)["jobs"]


def test_a_32_bit_board_is_pointed_to_lite():
    board = machine(arch="armv7l", gcc="12.2.0", python="3.11.2", memory_gib=1)
    with pytest.raises(Refusal, match="armv7l") as refusal:
        plan("2.14.1", board)
    assert refusal.value.alternatives[0].product == "lite"
    found = plan("2.14.1", board, "lite")
    assert found.jobs == 1
    assert warned(found, "swap")


def test_a_jetson_keeps_its_own_cuda():
    orin = machine("8.7", arch="aarch64", platform="jetson", cuda="12.6", cudnn="9.3.0", gcc="11.4.0")
    found = plan("2.19", orin)
    assert (found.cuda.origin, found.cudnn.origin) == ("host", "host")
    assert warned(found, "aarch64")
    nano = machine("5.3", arch="aarch64", platform="jetson", cuda="10.2", cudnn="8.2.1", gcc="7.5.0")
    assert plan(None, nano).version == "2.7.4"


def test_mixed_gpus_get_one_cuda_or_a_refusal_that_drops_one():
    found = plan(None, machine("12.0 6.1"))
    assert (found.gpu_archs, numbers(found.cuda.version, 2)) == (("6.1", "12.0"), (12, 8))
    with pytest.raises(Refusal) as refusal:
        plan(None, machine("3.5 12.0"))
    assert refusal.value.alternatives[0].gpu == "12.0"


def test_a_compiler_newer_than_the_targets_libstdcxx_is_avoided_or_linked_in():
    jammy = machine(glibc="2.35", glibcxx="3.4.30")
    assert plan("2.17", jammy).compiler.version == "12.4.0"
    pinned = plan("2.17", jammy, compiler="gcc@13")
    assert pinned.static_libstdcxx
    assert warned(pinned, "GLIBCXX_3.4.32", "3.4.30")


def test_the_libstdcxx_of_a_conda_python_counts():
    host = machine(gcc="12.2.0", python=[Tool("3.11.4", "/opt/conda/bin/python", glibcxx="3.4.29")])
    found = plan("2.14.1", host)
    assert (found.compiler.version, found.static_libstdcxx) == ("11.4.0", False)
    assert "GLIBCXX_3.4.30" in found.compiler.why


def test_an_older_target_is_not_built_for_with_the_hosts_glibc():
    found = plan("2.14.1", machine(gcc="12.2.0"), "lite", target=Host("x86_64", glibc="2.17"))
    assert (found.compiler.origin, found.static_libstdcxx) == ("conda", True)


@pytest.mark.parametrize(
    ("kind", "field", "version", "problem"),
    [
        ("python", "python", "3.11.2", "Python.h is missing"),
        ("gcc", "compiler", "11.3.0", "it has no g++"),
        ("cuda", "cuda", "11.8", "cuBLAS is missing"),
    ],
)
def test_a_broken_installation_is_passed_over_with_its_reason(kind, field, version, problem):
    broken = Tool(version, "/opt/x", problems=(Finding("incomplete", "error", f"{problem}."),))
    host = machine("7.5", **{kind: [broken]})
    choice = getattr(plan("2.14.1", host), field)
    assert choice.origin != "host"
    assert problem in choice.why
    with pytest.raises(Refusal, match=problem[3:6]):
        plan("2.14.1", host, **{field: "/opt/x"})


def test_cudnn_is_one_that_nvidia_lists_for_the_cuda():
    assert plan("2.9", machine("7.5", cuda="11.2")).cudnn.version == "8.1.0"
    assert plan("2.9", machine("7.5", cuda="11.8")).cudnn.version == "8.9.7"


def test_debians_cuda_is_not_offered_where_there_is_no_apt():
    assert plan("2.14", machine("7.5", os="ubuntu 22.04")).cuda.version == "11.8"
    assert plan("2.14", machine("7.5", os="fedora 40")).cuda.origin == "conda"


def test_a_cudnn_for_another_cuda_is_passed_over():
    found = plan("2.14.1", machine("7.5", cudnn=[Tool("8.9.7", cuda="12")]))
    assert found.cudnn.origin == "conda"
    assert "built for CUDA 12" in found.cudnn.why


@pytest.mark.parametrize(
    ("facts", "choices", "jobs"),
    [
        ({"cores": 64, "memory_gib": 16}, {}, 6),
        ({"cores": 4, "memory_gib": 256}, {}, 4),
        ({"memory_gib": 0.5}, {}, 1),
        ({}, {"memory": "6G"}, 3),
        ({"memory_gib": 4}, {"memory": "64G"}, 2),
        ({"memory_gib": 4}, {"jobs": 8}, 8),
    ],
)
def test_jobs_follow_cores_and_memory(facts, choices, jobs):
    found = plan("2.14.1", machine(**facts), **choices)
    assert found.jobs == jobs
    assert warned(found, "2 GiB a job") == (jobs * 2 > facts.get("memory_gib", 32))


def test_estimates_grow_with_gpu_architectures_and_shrink_with_jobs():
    one, two = (plan("2.19", gpu=gpu).estimate for gpu in ("8.6", "8.6,9.0"))
    assert one.minutes[0] < two.minutes[0] < two.minutes[1]
    assert plan("2.19", gpu="8.6", jobs=2).estimate.minutes[0] == 4 * one.minutes[0]
    assert "not measured" in one.basis
    assert warned(plan("2.19", machine(disk_free_gib=10)), "10 GiB free")


@pytest.mark.parametrize(
    ("model", "hidden", "seen_as", "flags"),
    [
        ("zen3", {"rdseed", "pku"}, "x86_64_v3", ("-march=x86-64-v3", "-mtune=znver3")),
        ("cascadelake", {"mpx"}, "x86_64_v4", ("-march=x86-64-v4", "-mtune=cascadelake")),
        ("zen3", {"avx2"}, "x86_64_v2", ("-march=x86-64-v2", "-mtune=generic")),
    ],
)
def test_a_virtual_machine_gets_its_processors_tuning_but_only_the_instructions_it_shows(
    model, hidden, seen_as, flags
):
    shown = cpu.features(model) - hidden
    host = replace(machine(cpu=seen_as), cpu_features=shown)
    assert plan("2.14.1", host, product="lite", compiler="gcc@12").cpu_flags == flags
    assert (
        plan("2.14.1", host, product="lite", compiler="gcc@12", cpu=seen_as).cpu_flags[1] == "-mtune=generic"
    )
