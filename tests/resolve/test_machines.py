"""Machines and requests away from the usual ones, planned from a host file through the command line."""

import pytest

from tensorsmith import api
from tensorsmith.checks.doctor import assess
from tensorsmith.host.model import Host
from tensorsmith.products.tensorflow.recipe import build_options
from tensorsmith.resolve.resolver import Refusal
from tensorsmith.standalone.errors import Finding, UsageError
from tests.support.planning import host_path, machine, plan, warned


@pytest.fixture
def planned(cli, tmp_path):
    def run(host_text, *words):
        (tmp_path / "host.toml").write_text(host_text)
        return cli("plan", "tensorflow", *words, "--host", tmp_path / "host.toml", "--json").json

    return run


@pytest.mark.parametrize(
    ("gpu", "cuda", "cudnn"),
    [
        ("Jetson Nano", "10.2", "8.2.1"),
        ("Jetson Xavier NX", "11.4", "8.6.0"),
        ("Jetson Orin", "12.6", "9.3.0"),
    ],
)
def test_a_jetson_is_known_by_its_gpu_and_keeps_its_own_cuda(planned, gpu, cuda, cudnn):
    text = f'arch = "aarch64"\ngpus = ["{gpu}"]\n[installed]\ncuda = "{cuda}"\ncudnn = "{cudnn}"\n'
    found = planned(text, "--sources", "auto")
    assert (found["cuda"]["version"], found["cuda"]["origin"], found["nccl"]) == (cuda, "host", None)


def test_gpus_may_be_counted_and_listed_in_one_text(planned):
    assert planned('arch = "x86_64"\ngpus = "RTX 3090, RTX 2080"', "2.14")["gpu_archs"] == ["7.5", "8.6"]
    assert planned('arch = "x86_64"\ngpus = ["4x A100"]', "2.14")["why"]["nccl"] == "The machine has 4 GPUs."


@pytest.mark.parametrize("product", ["tensorflow", "lite"])
def test_a_target_of_another_architecture_is_bad_usage(product):
    with pytest.raises(UsageError, match="target is aarch64"):
        plan("2.14", product=product, target=machine(arch="aarch64"))


def test_where_no_packager_used_gcc_the_provided_compiler_is_upstreams():
    assert plan("2.22", sources="distro").compiler.name == "clang"
    assert plan("2.14", sources="distro").compiler.name == "gcc"


def test_a_jetsons_gpu_in_an_x86_wheel_is_remarked_on():
    assert warned(plan("2.19", gpu="Jetson Orin"), "only in Jetson")
    assert not warned(plan("2.19", gpu="8.6"), "Jetson")


def test_a_gpu_that_went_unseen_is_not_left_out_in_silence():
    host = machine(problems=(Finding("driver-missing", "warning", "No driver.", "Name the GPU."),))
    assert "No driver. Name the GPU." in plan("2.19", host).warnings
    assert not warned(plan("2.19", host, gpu="none"), "No driver")
    assert not warned(plan("2.14", host, "lite"), "No driver")


def test_of_releases_that_all_lack_something_the_one_with_no_other_doubt_is_taken():
    found = plan(None, machine("3.7", os="centos 7", glibc="2.17", driver="470.82"))
    assert (found.version, found.cuda.version) == ("2.14.1", "11.8")


@pytest.mark.parametrize(
    ("version", "choices", "said"),
    [
        (None, {"gpu": "3.5,12.0"}, "^No one CUDA serves both GPUs: .* 3.5 needs .* 12.0 needs CUDA 12.8 or"),
        ("2.14", {"gpu": "8.8", "cuda": "11.8"}, "capability 8.8, which needs CUDA 13.0 or later"),
        ("2.14", {"with_features": "tensorrt"}, "needs a CUDA build"),
        ("2.14", {"with_features": "tensorrt", "gpu": "8.6"}, "not installed"),
        ("2.18", {"with_features": "tensorrt", "gpu": "8.6"}, "ended with 2.17"),
        ("2.18", {"with_features": "aws"}, "cannot be built with aws"),
        ("2.14", {"with_features": "ngraph"}, "no feature 'ngraph'"),
        ("2.0", {"without_features": "gcp"}, "cannot be built without gcp"),
    ],
)
def test_a_refusal_names_the_clash_and_what_it_offers_plans(version, choices, said):
    with pytest.raises(Refusal, match=said) as refused:
        plan(version, Host("x86_64"), **choices)
    assert refused.value.alternatives
    for request in refused.value.alternatives:
        assert api.plan(request, host=Host("x86_64")).steps


def test_a_feature_chooses_the_release_and_a_misspelt_one_is_bad_usage():
    assert plan(None, with_features="aws").version == "2.6.5"
    for name, fix in (("mlk", "mkl"), ("cuda", "--gpu")):
        with pytest.raises(UsageError) as error:
            plan("2.14", with_features=name)
        assert fix in error.value.fix


def test_one_gpu_needs_no_nccl_where_bazel_downloads_cuda():
    assert plan("2.21", machine("12.0")).nccl is None
    assert plan("2.21", machine("12.0 12.0")).nccl.origin == "hermetic"
    assert plan("2.21", machine("12.0"), cuda_mode="local").nccl.origin == "conda"


@pytest.mark.parametrize(
    ("gpu", "flag"), [("8.6", "-Wno-gnu-offsetof-extensions"), ("12.0", "-Wno-c23-extensions")]
)
def test_clang_is_told_to_pass_over_upbs_offsetof_in_its_own_words(gpu, flag):
    assert f"--copt={flag}" in build_options(plan("2.19", machine(gpu)))


def test_the_wheel_is_for_a_python_that_the_target_has():
    here, node = machine(python="3.11.2"), machine(python="3.6.8 3.9.18")
    assert plan("2.14", here, target=node).python.version == "3.9"
    assert warned(plan("2.22", here, target=node), "target has Python 3.6, 3.9, not 3.11")


def test_a_warning_claims_no_more_than_packagers_are_known_to_have_used():
    assert warned(plan("2.4", compiler="gcc@9.5.0"), "shipped TensorFlow 2.4 with GCC 9, but")


def test_a_pinned_major_of_bazel_takes_one_that_can_be_had():
    assert plan("2.14", bazel="6", sources="distro").bazel.origin == "conda"
    assert plan("2.14", bazel="6").bazel.version == "6.1.0"


def test_a_generic_cpu_is_the_architectures_baseline():
    assert plan("2.14", machine(cpu="zen3"), cpu="generic").cpu == "x86_64"


@pytest.mark.parametrize("command", [("plan", "-v"), ("export", "shell", "--out", "-")])
def test_a_plan_and_its_export_show_the_gpu_compiler_and_nccl(cli, command):
    words = (*command[:2], "tensorflow", "2.14", *command[2:], "--host", host_path("fedora36"))
    shown = " ".join(cli(*words, "--nccl", "2.22").out.split())
    assert "gpu compiler nvcc" in shown and "nccl 2.22" in shown and "nccl none" not in shown
    assert "-march=znver1" in shown.partition("proof")[0]


def test_a_bare_version_is_taken_as_written_and_remarked_on(planned, tmp_path):
    (tmp_path / "c.toml").write_text("python = 3.10\nmemory = 6.50\n")
    from_config = planned('arch = "x86_64"', "2.14", "--config", tmp_path / "c.toml")
    from_host = planned('arch = "x86_64"\n[installed]\npython = [3.10]', "2.14")
    for found in (from_config, from_host):
        (remark,) = [warning for warning in found["warnings"] if "bare number" in warning]
        assert found["python"]["version"] == "3.10" and "reads as 3.1;" in remark


def test_an_older_official_wheel_with_another_python_saves_a_build():
    verdict = assess(machine("3.7", glibc="2.17", driver="470.82", python="3.6.8"), "tensorflow")
    assert verdict.command.startswith("uv venv") and verdict.wheel == "tensorflow 2.14.1"


def test_no_official_wheel_works_without_glibc():
    assert not assess(
        Host("x86_64", problems=(Finding("no-glibc", "error", "None.", ""),)), "tensorflow"
    ).works
