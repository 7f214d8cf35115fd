"""Choosing the release, following the tree, and refusing."""

import pytest

from tensorsmith.host.model import Tool
from tensorsmith.plan.choices import TreeFacts
from tensorsmith.request import options
from tensorsmith.resolve.resolver import Refusal
from tensorsmith.standalone.errors import UsageError
from tensorsmith.toolchain import gcc_source
from tests.support.planning import machine, plan, warned

FUTURE = TreeFacts("2.24.0", "8.7.0", pythons=("3.12", "3.13", "3.14", "3.15"), cuda="13.2.0", cudnn="9.20.0")


@pytest.mark.parametrize(
    ("asked", "version"),
    [("2.19", "2.19.1"), ("2.19.0", "2.19.0"), ("2.1", "2.1.4"), ("1", "1.15.5"), ("2.4rc2", "2.4.0rc2")],
)
def test_a_series_means_its_newest_release(asked, version):
    assert plan(asked).version == version


def test_with_no_version_pins_narrow_the_release():
    assert plan(None).version == "2.22.0"
    assert plan(None, python="3.8").version == "2.13.1"
    assert plan(None, bazel="6.5.0").version == "2.19.1"


def test_under_distro_lite_takes_the_release_that_can_be_had():
    assert plan(None, product="lite", sources="distro").version == "2.14.1"
    assert warned(plan("2.19", product="lite", sources="distro"), "2.14.1, not 2.19.1")


def test_under_distro_bazel_comes_from_a_registry_where_one_serves():
    found = plan("2.14.1", sources="distro")
    assert (found.bazel.version, found.bazel.origin) == ("6.6.0", "conda")
    assert warned(found, "names Bazel 6.1.0")
    assert plan("2.14.1", sources="distro", bazel="6.1.0").bazel.version == "6.1.0"
    assert warned(plan("2.4", sources="distro"), "No package registry serves Bazel 3.1.0")


def test_an_installed_bazel_of_the_same_major_serves_only_when_the_exact_one_cannot_be_had():
    assert plan("2.14.1", machine(bazel="6.4.0")).bazel.version == "6.1.0"
    assert plan("2.14.1", machine(bazel="6.4.0"), sources="distro").bazel.origin == "host"


@pytest.mark.parametrize(
    ("product", "version", "choices", "proof"),
    [
        ("lite", "2.14.1", {}, "built"),
        ("lite", "2.14.0", {}, "documented"),
        ("lite", None, {"source": "/src/tf", "sources": "distro"}, "documented"),
        ("tensorflow", "2.14.1", {}, "toolchain"),
        ("tensorflow", "2.19", {}, "documented"),
    ],
)
def test_proof(product, version, choices, proof):
    assert plan(version, product=product, **choices).proof == proof


def test_recent_releases_let_bazel_download_cuda_and_the_compiler():
    found = plan("2.21", machine("8.6", cuda="12.4", gcc="13.3.0"))
    assert [(c.version, c.origin) for c in (found.cuda, found.cudnn, found.compiler)] == [
        ("12.5.1", "hermetic"),
        ("9.3.0", "hermetic"),
        ("18.1.8", "hermetic"),
    ]
    local = plan("2.21", machine("8.6 8.6", cuda="12.4"), cuda_mode="local")
    assert (local.cuda.origin, local.nccl.origin) == ("host", "conda")


def test_a_release_newer_than_the_catalog_plans_and_then_follows_its_tree():
    assert warned(plan("2.24", python="3.15"), "2.24.0 is not in the catalog", "2.22")
    found = plan("2.24", machine("12.0", python="3.10.4"), tree=FUTURE)
    chosen = [tool.version for tool in (found.python, found.bazel, found.cuda, found.cudnn)]
    assert chosen == ["3.15", "8.7.0", "13.2.0", "9.20.0"]
    with pytest.raises(Refusal, match=r"3\.12 to 3\.15"):
        plan("2.24", python="3.11", tree=FUTURE)


def test_the_tree_outranks_the_catalog():
    assert plan("2.21", tree=TreeFacts("2.21.0", "7.7.0")).bazel.version == "7.7.0"
    narrow = TreeFacts("2.4.4", bazel_min="3.7.2", bazel_max="3.99.0")
    assert plan("2.4", machine(bazel="3.1.0"), tree=narrow).bazel.version == "3.7.2"


def test_a_ref_or_a_folder_is_a_guess_until_its_tree_is_read():
    assert plan("r2.14").version == "2.14.1"
    assert warned(plan(None, source="/src/tf", python="3.8"), "plans again")
    found = plan(None, ref="master", tree=FUTURE)
    assert (found.version, warned(found, "plans again")) == ("2.24.0", False)
    with pytest.raises(UsageError, match=r"the tree is 2\.24\.0"):
        plan("2.14", source="/src/tf", tree=FUTURE)


def test_tools_are_taken_by_path():
    host = machine(gcc=[Tool("11.3.0", "/opt/x/cc", cxx="/opt/x/c++")])
    archive = "/dl/cudnn-linux-x86_64-8.9.7.29_cuda11-archive.tar.xz"
    found = plan("2.14", host, compiler="/opt/x/c++", cuda="/usr/local/cuda-11.8", cudnn=archive)
    assert (found.compiler.path, found.cuda.version, found.cudnn.version) == ("/opt/x/cc", "11.8", "8.9.7.29")
    assert (
        plan("1.13", cuda="10.1", cudnn="/dl/cudnn-10.1-linux-x64-v7.5.0.56.tgz").cudnn.version == "7.5.0.56"
    )
    with pytest.raises(UsageError, match="/opt/mystery"):
        plan("2.14", python="/opt/mystery")


def test_cuda_with_no_gpu_in_sight_builds_for_common_ones():
    assert plan("2.14", cuda="11.8").gpu_archs == ("6.0", "7.0", "7.5", "8.0", "9.0")
    assert plan("2.14", machine("8.6"), gpu="none").cuda is None


def test_a_pinned_cpu_is_honoured_with_a_warning_where_it_cannot_run():
    found = plan("2.14", machine(cpu="nehalem"), cpu="x86-64-v3")
    assert (found.cpu, found.cpu_flags[0]) == ("x86_64_v3", "-march=x86-64-v3")
    assert warned(found, "avx", "nehalem")


@pytest.mark.parametrize(
    ("product", "version", "choices", "clash", "nearest"),
    [
        (
            "tensorflow",
            "2.19",
            {"gpu": "12.0", "cuda": "12.5"},
            ["CUDA 12.5", "12.0"],
            "tensorflow 2.19 --gpu 12.0 --cuda 12.8",
        ),
        (
            "tensorflow",
            "2.14",
            {"cuda": "11.8", "compiler": "gcc@12"},
            ["11.8", "GCC 12"],
            "tensorflow 2.14 --compiler gcc@11 --cuda 11.8",
        ),
        ("tensorflow", "2.14", {"python": "3.12"}, ["2.14.1", "3.12"], "tensorflow 2.14 --python 3.11"),
        ("tensorflow", "2.14", {"cudnn": "7.6"}, ["2.14.1", "7.6"], "tensorflow 2.14 --cudnn 8.9"),
        (
            "tensorflow",
            "2.19",
            {"gpu": "12.0", "cudnn": "9.3"},
            ["cuDNN 9.3", "12.0"],
            "tensorflow 2.19 --gpu 12.0 --cudnn 9.10",
        ),
        ("tensorflow", "1.15", {"gpu": "8.6"}, ["1.15.5", "8.6"], "tensorflow 2.4.4 --gpu 8.6"),
        ("tensorflow", "2.14", {"gpu": "9.1"}, ["no cuda", "9.1"], "tensorflow 2.14 --gpu none"),
        ("tensorflow", "1.4", {}, ["1.4", "1.10"], "tensorflow 1.10.1"),
        ("lite", "2.3.1", {}, ["2.3.1", "make"], "lite 2.8.4"),
        ("lite", "2.14", {"cuda": "11.8"}, ["--cuda", "Lite"], "lite 2.14"),
    ],
)
def test_a_refusal_names_both_sides_and_the_nearest_request(product, version, choices, clash, nearest):
    with pytest.raises(Refusal) as refusal:
        plan(version, product=product, **choices)
    assert all(word.lower() in refusal.value.message.lower() for word in clash), refusal.value.message
    assert " ".join(options.arguments(refusal.value.alternatives[0])) == nearest


def test_a_suggestion_quotes_text_and_keeps_secrets():
    with pytest.raises(Refusal) as refusal:
        plan("2.14", python="3.12", copt="-DX='a b'", remote_cache="https://me:secret@cache.invalid")
    assert "secret" not in refusal.value.fix
    assert """'--copt=-DX='"'"'a b'"'"''""" in refusal.value.fix


@pytest.mark.parametrize("sources", ["auto", "distro"])
def test_gcc_is_planned_from_source_only_where_the_build_knows_an_archive(sources):
    host = machine(arch="ppc64le")  # which conda-forge's offers do not serve
    for pin in ("9", "10", "11", "12", "12.4.0", "13", "14", "15"):
        found = plan("2.14.1", host, "lite", compiler=f"gcc@{pin}", sources=sources)
        if not warned(found, "GCC", "no source for it is known"):
            assert gcc_source.candidates(found.compiler.version, sources)
    assert warned(plan("1.13.1", compiler="gcc@4.8", sources=sources), "GCC 4.8", "no source for it is known")


def test_1_12_shows_the_nccl_that_it_downloads():
    assert plan("1.12.0", machine("6.1 6.1", cuda="9.0", cudnn="7.1.4")).nccl.version == "1.3"
