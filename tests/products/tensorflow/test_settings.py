"""What is emitted for each era and choice."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

import pytest

from tensorsmith.catalog import eras
from tensorsmith.catalog.faults import fix_named, fixes
from tensorsmith.host.model import Host, Tool
from tensorsmith.plan.choices import Choice, TreeFacts
from tensorsmith.products.tensorflow import recipe
from tensorsmith.products.tensorflow.settings import settings_for
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import NoPlanError, UsageError
from tensorsmith.system.template import show
from tests.support.tensorflow import HOST, choices, options

RELEASES = [f"1.{minor}.0" for minor in range(10, 16)] + [f"2.{minor}.0" for minor in range(24)]

# Each question of upstream's configure.py on Linux: the releases that ask it, and of which builds.
QUESTIONS = [
    (
        "PYTHON_BIN_PATH USE_DEFAULT_PYTHON_LIB_PATH CC_OPT_FLAGS TF_SET_ANDROID_WORKSPACE TF_NEED_CUDA",
        "",
        "",
    ),
    (
        "TF_NEED_JEMALLOC TF_NEED_GCP TF_NEED_HDFS TF_NEED_AWS TF_NEED_KAFKA TF_NEED_GDR TF_NEED_VERBS",
        "<=1.11",
        "",
    ),
    ("TF_NEED_NGRAPH", "1.11", ""),
    ("TF_NEED_IGNITE", "1.12", ""),
    ("TF_NEED_ROCM", ">=1.12", ""),
    ("TF_ENABLE_XLA TF_NEED_MPI", "<=2.0", ""),
    ("TF_NEED_OPENCL_SYCL", "<=2.3", ""),
    ("TF_DOWNLOAD_CLANG", "<=2.13", ""),
    ("TF_NEED_CLANG", ">=2.13", "cpu"),
    ("TF_CUDA_CLANG", "", "cuda"),
    ("TF_NEED_TENSORRT TF_CUDA_COMPUTE_CAPABILITIES TF_CUDA_VERSION TF_CUDNN_VERSION", "<=2.17", "cuda"),
    ("CUDA_TOOLKIT_PATH CUDNN_INSTALL_PATH TF_NCCL_VERSION NCCL_INSTALL_PATH", "<=1.13", "cuda"),
    ("TF_CUDA_PATHS", ">=1.14,<=2.17", "cuda"),
    ("HERMETIC_CUDA_VERSION HERMETIC_CUDNN_VERSION HERMETIC_CUDA_COMPUTE_CAPABILITIES", ">=2.18", "cuda"),
    ("LOCAL_CUDA_PATH LOCAL_CUDNN_PATH LOCAL_NCCL_PATH", ">=2.18", "cuda"),
]


def answers(choices):
    return {name: show(value) for name, value in settings_for(choices).answers.items()}


@pytest.mark.parametrize("release", RELEASES)
def test_every_question_of_every_release_is_answered(release):
    for kind, compiler in itertools.product(("cpu", "cuda"), ("gcc", "clang")):
        given = answers(choices(release, cuda="host" if kind == "cuda" else None, compiler=compiler))
        for names, releases, asked_of in QUESTIONS:
            if versions.matches(release, releases) and asked_of in ("", kind):
                assert set(names.split()) <= set(given)
        assert all(given.values()), "configure takes an empty answer as none"
        if kind == "cuda":
            assert (
                given["CLANG_CUDA_COMPILER_PATH" if compiler == "clang" else "GCC_HOST_COMPILER_PATH"]
                == "<cc>"
            )


@pytest.mark.parametrize("release", ["1.10.1", "2.4.0rc2", "2.16.2", "2.17.0", "2.22.0"])
def test_steps_and_target(release):
    steps = recipe.steps(choices(release))
    assert [step.name for step in steps] == [
        "source",
        "provision",
        "configure",
        "canary",
        "rehearse",
        "compile",
        "package",
        "audit",
        "verify",
    ]
    target = "wheel" if release in ("2.17.0", "2.22.0") else "build_pip_package"
    assert steps[5].actions[0].targets == (f"//tensorflow/tools/pip_package:{target}",)


def test_questions_left_empty_are_those_about_what_bazel_downloads():
    downloaded = choices("2.20.0", cuda="hermetic")
    assert settings_for(downloaded).blank == ("local CUDA path", "local CUDNN path", "local NCCL path")
    assert not [name for name in answers(downloaded) if name.startswith("LOCAL_")]
    assert settings_for(choices("1.13.1", cuda="host", nccl=None)).blank == (
        "locally installed NCCL version",
    )
    assert answers(choices("1.10.1", cuda="host", nccl=None))["TF_NCCL_VERSION"] == "1"


def test_no_nccl_is_downloaded_for_a_local_toolkit_without_it():
    assert answers(choices("2.19.1", cuda="conda", nccl=None))["LOCAL_NCCL_PATH"] == "<cuda>"


def test_hermetic_rules_are_told_of_gcc_and_nvcc():
    assert {"--repo_env=CC=<cc>", "--repo_env=CUDA_NVCC=1"} <= set(options(choices("2.19.1", cuda="conda")))


def test_gpu_list_and_wheel_config_come_after_the_configs_that_would_undo_them():
    given = options(choices("2.20.0", cuda="hermetic", compiler="clang", cuda_compiler="nvcc"))
    wanted = [
        "--config=cuda_clang",
        "--config=nvcc_clang",
        "--config=cuda_wheel",
        "--repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_89,compute_89,sm_120,compute_120",
    ]
    assert [option for option in given if option in wanted] == wanted


@pytest.mark.parametrize("release", ["2.15.1", "2.17.1"])
def test_cuda_clang_does_not_bring_upstreams_gpus_and_tensorrt(release):
    given = options(choices(release, cuda="conda", compiler="clang", cuda_compiler="clang"))
    later = given[given.index("--config=cuda_clang") :]
    assert {
        "--repo_env=TF_CUDA_COMPUTE_CAPABILITIES=sm_89,compute_89,sm_120,compute_120",
        "--repo_env=TF_NEED_TENSORRT=0",
    } <= set(later)


def test_downloaded_compiler_is_turned_off_only_for_ones_own():
    crosstool = "--crosstool_top=@local_config_cuda//crosstool:toolchain"
    assert {"--config=clang_local", crosstool} <= set(
        options(choices("2.21.0", cuda="conda", compiler="clang"))
    )
    assert "--config=clang_local" in options(choices("2.21.0"))
    assert "--config=clang_local" not in options(choices("2.20.0"))
    downloaded = choices("2.22.0", cuda="hermetic", compiler="hermetic")
    assert not re.search("clang_local|crosstool|<cc>", str([options(downloaded), answers(downloaded)]))


def test_the_tree_outranks_the_catalog():
    tree = TreeFacts(configs=frozenset({"clang_local"}), wheel_targets=frozenset({"wheel"}))
    given = choices("2.16.0", tree=tree)
    assert {"--config=clang_local", "--repo_env=WHEEL_NAME=tensorflow"} <= set(options(given))
    assert recipe.steps(given)[5].actions[0].targets[0].endswith(":wheel")


@pytest.mark.parametrize(
    ("facts", "lacking"),
    [
        ({"configs": frozenset({"cuda"})}, "no config cuda_wheel"),
        ({"configure_variables": frozenset({"TF_NEED_CUDA"})}, "HERMETIC_CUDA_VERSION"),
        ({"wheel_targets": frozenset({"licenses"})}, "no target wheel"),
        ({"cuda_downloads": ("12.5.1",)}, "cannot download cuda 12.8.1"),
    ],
)
def test_a_plan_that_the_tree_cannot_follow_is_refused(facts, lacking):
    with pytest.raises(NoPlanError, match=lacking):
        recipe.steps(choices("2.19.1", cuda="hermetic", tree=TreeFacts(**facts)))


def test_no_avx_is_asked_for_on_a_cpu_without_it():
    given = choices("1.10.1", cpu="nehalem", cpu_flags=("-march=nehalem",))
    assert "--copt=-march=nehalem" in options(given)
    assert not re.search("avx|native", str([options(given), answers(given)]))


def test_helper_programs_share_the_configuration_only_if_this_machine_can_run_them():
    flag = "--distinct_host_configuration=false"
    old = choices("2.8.4", bazel=Choice("bazel", "4.2.1", "download"))
    assert flag in options(old)
    assert flag not in options(replace(old, cpu="zen4", cpu_features=frozenset({"avx512f"})))
    assert flag not in options(replace(old, bazel=Choice("bazel", "6.1.0", "download")))


def test_pic_is_forced_only_where_the_analysis_showed_it_to_be_safe():
    assert "--force_pic" in options(choices("2.14.1"))
    assert "--force_pic" not in options(choices("2.15.1"))
    cuda = {"cuda": Choice("cuda", "11.8", "download"), "cudnn": Choice("cudnn", "8.9.7", "conda")}
    assert "--force_pic" not in options(choices("2.14.1", **cuda, cuda_compiler="nvcc", gpu_archs=("7.5",)))


def test_mcpu_is_kept_from_xnnpack():
    arm = choices("2.19.1", target=Host("aarch64"), cpu_flags=("-mcpu=neoverse-n1",))
    assert [option for option in options(arm) if "mcpu" in option] == [
        "--per_file_copt=-.*XNNPACK/.*@-mcpu=neoverse-n1"
    ]


def test_the_users_flags_come_last_and_stay_as_typed():
    request = {"copts": ("-march=znver3", "-DX={cc} $y"), "cxx_abi": "0", "cxx_std": "gnu++14"}
    given = options(choices("2.9.0", request=request, fixes=("eigen-avx512fp16",)))
    assert given[-2:] == ["--copt=-march=znver3", "--copt=-DX={cc} $y"]
    assert {"--cxxopt=-D_GLIBCXX_USE_CXX11_ABI=0", "--host_cxxopt=-std=gnu++14"} <= set(given)


@pytest.mark.parametrize(
    ("release", "feature", "answer", "option"),
    [
        ("1.10.1", "aws", "TF_NEED_AWS", None),
        ("2.4.0", "aws", None, "--config=noaws"),
        ("2.20.0", "aws", None, None),
    ],
)
def test_without_is_spelled_as_the_release_spells_it(release, feature, answer, option):
    plain, without = choices(release), choices(release, request={"without_features": (feature,)})
    assert set(options(without)) - set(options(plain)) == ({option} if option else set())
    assert answers(without) == answers(plain) | ({answer: "0"} if answer else {})


def test_a_system_library_is_one_word():
    with pytest.raises(UsageError, match="from the system"):
        recipe.steps(choices("2.14.1", request={"system_libs": ("a b",)}))


def test_tensorrt_is_taken_from_the_host():
    host = replace(HOST, installed={"tensorrt": (Tool("8.6.1", "/opt/trt"),)})
    given = answers(choices("2.14.1", cuda="host", build_host=host, request={"with_features": ("tensorrt",)}))
    assert (given["TF_NEED_TENSORRT"], given["TENSORRT_INSTALL_PATH"]) == ("1", "/opt/trt")


def test_name_and_version_of_a_wheel_rule():
    given = options(choices("2.20.0rc1", request={"name": "My-TF.cuda"}))
    assert {"--repo_env=WHEEL_NAME=my_tf_cuda", "--repo_env=ML_WHEEL_VERSION_SUFFIX=-rc1"} <= set(given)


def test_system_libs_take_the_trees_names():
    tree = TreeFacts(system_libs=frozenset({"protobuf_archive", "zlib_archive", "icu"}))
    given = choices("1.12.0", tree=tree, request={"system_libs": ("zlib", "protobuf", "icu")})
    assert answers(given)["TF_SYSTEM_LIBS"] == "icu,protobuf_archive,zlib_archive"
    with pytest.raises(UsageError, match="cannot take 'curl'"):
        answers(choices("1.12.0", tree=tree, request={"system_libs": ("curl",)}))


def test_the_data_is_whole():
    for row in eras.table().setting:
        assert set(row.written) <= set(row.answers)
        assert set(row.fixes) <= set(fixes().by_name)
    for fix in map(fix_named, fixes().by_name):
        assert fix.source
        assert fix.options or fix.edits or fix.pins or fix.upstream


def test_the_manuals_example_of_a_users_row_works(monkeypatch, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/tensorflow.md").read_text()
    (tmp_path / "catalog.toml").write_text(manual.split("```toml")[1].split("```")[0])
    monkeypatch.setenv("TENSORSMITH_CATALOG", str(tmp_path / "catalog.toml"))
    assert answers(choices("2.23.0"))["TF_NEED_SYCL"] == "0"
    assert all(
        f"`{name}`" in manual for name in [*fixes().by_name, *eras.features("1.11"), *eras.features("2.0")]
    )
