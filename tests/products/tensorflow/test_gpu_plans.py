"""Six releases on six machines, none of which can be compiled here: no plan may hold a known reason to stop."""

from dataclasses import replace

import pytest
from packaging.requirements import Requirement

from tensorsmith.catalog import nvidia
from tensorsmith.plan.model import make_plan
from tensorsmith.products.tensorflow.cuda import FinishCudaWheel
from tensorsmith.products.tensorflow.settings import settings_for
from tensorsmith.resolve.resolver import Refusal, resolve
from tensorsmith.sources import facts
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import NoPlanError
from tensorsmith.standalone.files import write_file
from tensorsmith.system.template import show
from tensorsmith.toolchain.python import PythonEnvironment
from tests.support.planning import machine, plan, saved_host, warned

UBUNTU_22 = {"gcc": "11.4.0", "python": "3.10.12", "glibc": "2.35", "glibcxx": "3.4.30"}
HOSTS = {
    "westmere": machine(cpu="westmere", gcc="12.2.0", python="3.11.2"),
    "rtx5090": saved_host("ubuntu24"),
    "a100": machine("8.0", driver="550.54", cpu="zen2", **UBUNTU_22),
    "gh200": machine("9.0", arch="aarch64", driver="570.124", cpu="neoverse_v2", **UBUNTU_22),
    "orin": machine("8.7", arch="aarch64", platform="jetson", cuda="12.6.68", cudnn="9.3.0", **UBUNTU_22),
    "spark": machine(
        "12.1", arch="aarch64", driver="580.95.05", cuda="13.0.88", gcc="13.3.0", python="3.12.3"
    ),
}
RELEASES = ("2.17", "2.18", "2.19", "2.20", "2.21", "2.22")
REFUSED = {  # with the nearest release that works
    ("rtx5090", "2.17"): "2.19.1",
    ("rtx5090", "2.18"): "2.19.1",
    ("orin", "2.17"): "2.18.1",
    ("spark", "2.17"): "2.19.1",
    ("spark", "2.18"): "2.19.1",
}
STOPS = ("no source for it", "reported not to build", "nvcc cannot compile", "too old to run")


def actions(made, step, kind):
    return [each for s in made.steps if s.name == step for each in s.actions if isinstance(each, kind)]


def assert_free_of_known_stops(choices):
    made = make_plan(choices)
    assert [stop for stop in STOPS if warned(choices, stop)] == []
    (environment,) = actions(made, "verify", PythonEnvironment)
    assert environment.requirements[1:] == made.runtime_packages
    if not choices.cuda:
        return
    (gpu,) = choices.gpu_archs
    answers = settings_for(choices).answers
    (asked,) = (show(value) for name, value in answers.items() if name.endswith("COMPUTE_CAPABILITIES"))
    assert asked == "sm_{0},compute_{0}".format(gpu.replace(".", ""))

    (finish,) = actions(made, "package", FinishCudaWheel)
    assert finish.requirements == tuple(each for each in made.runtime_packages if each.startswith("nvidia-"))
    ranges = {each.name: each.specifier for each in map(Requirement, finish.requirements)}
    local = dict(finish.libraries.local)
    assert not finish.libraries.left_to_system
    assert "cuda" in local or {"nvidia-cusolver-cu12", "nvidia-cuda-nvcc-cu12"} <= set(ranges)
    if "cudnn" not in local:
        assert choices.cudnn.version in ranges["nvidia-cudnn-cu12"]
    if "cuda" not in local:
        admitted = [s for s in nvidia.cuda_series() if f"{s}.1" in ranges["nvidia-cuda-nvcc-cu12"]]
        assert admitted and all(nvidia.cuda(series).targets(gpu) for series in admitted)
        assert all(nvidia.driver_reaches(choices.target.driver, nvidia.cuda(s).driver) for s in admitted[1:])


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("host", HOSTS)
def test_a_plan_is_free_of_known_stops_or_refused_with_one_that_is(host, release):
    if (host, release) not in REFUSED:
        assert_free_of_known_stops(plan(release, HOSTS[host]))
        return
    with pytest.raises(Refusal) as refusal:
        plan(release, HOSTS[host])
    nearest = refusal.value.alternatives[0]
    assert nearest.version == REFUSED[host, release]
    assert_free_of_known_stops(resolve(nearest, HOSTS[host]))


def tree_with_old_list(folder, rules):
    """A stand-in for 2.22's tree: its copy of the version list ends before its own default."""
    files = {
        "WORKSPACE": f'load("{rules}:cuda_json_init_repository.bzl", "cuda_json_init_repository")',
        "configure.py": "",
        ".bazelrc": "common:cuda --repo_env=HERMETIC_CUDA_VERSION=12.5.1\n"
        "common:cuda --repo_env=HERMETIC_CUDNN_VERSION=9.10.0\n",
        "third_party/xla/third_party/gpus/cuda/hermetic/cuda_redist_versions.bzl": (
            'CUDA_REDIST_JSON_DICT = {\n"12.5.1": [],\n"12.8.1": [],\n}\n'
            'CUDNN_REDIST_JSON_DICT = {\n"9.3.0": [],\n"9.8.0": [],\n}\n'
        ),
    }
    for name, text in files.items():
        write_file(folder / name, text)
    return replace(facts.read(folder), version="2.22.0", configs=frozenset())


@pytest.mark.parametrize("host", ["rtx5090", "a100", "gh200", "spark"])
def test_a_version_list_that_the_workspace_no_longer_reads_is_ignored(tmp_path, host):
    tree = tree_with_old_list(tmp_path, "@rules_ml_toolchain//gpu/cuda")
    choices = plan("2.22", HOSTS[host], tree=tree)
    assert (choices.cuda.origin, choices.cudnn.version) == ("hermetic", "9.10.0")
    assert_free_of_known_stops(choices)


def test_a_trees_own_default_is_never_refused(tmp_path):
    choices = plan(
        "2.22", HOSTS["a100"], tree=tree_with_old_list(tmp_path, "//third_party/gpus/cuda/hermetic")
    )
    assert choices.tree.cudnn_downloads == ("9.3.0", "9.8.0")
    assert make_plan(choices).choices.cudnn.version == "9.10.0"
    with pytest.raises(NoPlanError, match=r"cannot download cudnn 9\.9\.0"):
        make_plan(replace(choices, cudnn=replace(choices.cudnn, version="9.9.0")))


@pytest.mark.parametrize(
    ("release", "listed"), [("2.3", "7.0,7.5"), ("2.14", "sm_70,compute_70,sm_75,compute_75")]
)
def test_older_releases_get_machine_code_for_each_gpu_in_the_spelling_that_they_take(release, listed):
    host = machine("7.0 7.5", cuda="10.1 11.8", cudnn="7.6.5 8.7.0")
    assert settings_for(plan(release, host)).answers["TF_CUDA_COMPUTE_CAPABILITIES"] == listed


@pytest.mark.parametrize("release", ["2.20", "2.21", "2.22"])
def test_a_jetson_leaves_nvshmem_to_the_rules(release):
    """They take the Arm server's archive where there is none for Tegra; a local folder would lack the headers."""
    made = make_plan(plan(release, HOSTS["orin"]))
    assert "NVSHMEM" not in str(made.to_json()).upper()


def test_a_driver_without_its_last_number_is_not_called_older():
    assert not warned(plan("2.19", HOSTS["a100"], cuda="12.4"), "older than")
    assert warned(plan("2.19", HOSTS["a100"], cuda="12.5"), "older than")


def test_2_21_is_planned_with_the_bazel_that_it_was_built_with():
    assert versions.series(plan("2.21").bazel.version) == "7.7"
