"""What packagers shipped is never refused, and what is known to fail never passes in silence."""

import re

import pytest
from packaging.requirements import Requirement

from tensorsmith import api
from tensorsmith.request.normalise import make_request
from tensorsmith.resolve.resolver import Refusal
from tests.support.planning import machine, numbers, plan, rows, warned


def pins(row):
    """The row's versions as choices; of a range, its lower end."""
    found = {tool: re.search(r"\d+(\.\d+)*", row[tool]) for tool in ("compiler", "bazel", "cuda", "cudnn")}
    pinned = {tool: version[0] for tool, version in found.items() if version}
    if "compiler" in pinned:
        pinned["compiler"] = f"{row['compiler'].split()[0].lower()}@{pinned['compiler']}"
    return pinned


def assert_honoured(found, pinned):
    for tool, pin in pinned.items():
        assert getattr(found, tool).version.startswith(pin.rpartition("@")[2])


@pytest.mark.parametrize("row", rows("known-good.csv"), ids=lambda row: f"{row['tf']}-{row['cuda']}")
def test_no_known_good_build_is_refused(row):
    for arch in row["arch"].replace("unconfirmed", "x86_64").split():
        for python in row["python"].split():
            pinned = pins(row) | {"python": python}
            assert_honoured(plan(row["tf"], machine(arch=arch), **pinned), pinned)


def test_no_configuration_that_upstream_tested_is_refused():
    for row in rows("tested.csv"):
        pinned = pins(row) | {"python": row["python"].rpartition("-")[2]}
        assert_honoured(plan(row["version"], **pinned), pinned)


REFUSED = None
ORIN = {"arch": "aarch64", "platform": "jetson", "gpus": "8.7", "cuda": "11.4"}

# The release, the tool and version that is bad with it, and the warning's words when it is pinned.
BAD_TOOLS = [
    ("1.13", "bazel", "0.22.0", REFUSED),
    ("1.14", "bazel", "0.25.3", REFUSED),
    ("1.15", "bazel", "0.27.0", REFUSED),
    ("2.0", "bazel", "0.27.0", REFUSED),
    ("2.1", "bazel", "0.27.0", REFUSED),
    ("2.2", "bazel", "1.2.1", REFUSED),
    ("2.2", "bazel", "2.1.0", REFUSED),
    ("2.5", "bazel", "3.7.1", REFUSED),
    ("2.17", "bazel", "7.3.2", "launcher"),
    ("2.20", "bazel", "8.4.2", "Bazel 8"),
    ("1.12", "bazel", "0.19.1", "rc file"),
    ("1.10", "python", "3.8.0", REFUSED),
    ("1.15", "python", "3.8.0", "Python 3.8"),
    ("2.1", "python", "3.8.0", "Python 3.8"),
    ("1.12", "python", "3.7.3", "protobuf-python37"),
    ("2.21", "python", "3.14.0", REFUSED),
    ("2.21", "python", "3.9.0", REFUSED),
    ("2.14", "gcc", "13.2.0", "missing-cstdint"),
    ("2.17", "gcc", "11.4.0", "xnnpack-avx512fp16"),
    ("2.18", "gcc", "12.3.0", "xnnpack-avxvnniint8"),
    ("2.19", "gcc", "12.3.0", "xnnpack-avxvnniint8"),
    ("2.19", "gcc", "13.3.0", "gcc-inherited-constructor"),
    ("2.20", "gcc", "14.2.0", "GCC 13, 14 or 15"),
    ("2.9", "gcc", "9.3.0", "Spack bars"),
    ("2.15", "clang", "17.0.6", "undefined-version"),
    ("2.18", "clang", "15.0.7", "Spack bars"),
    ("2.5", "cuda", "11.3", "nccl-prune"),
    ("2.18", "cuda", "12.8", "cub-volatile"),
    ("2.19", "cuda", "12.8", "cub-volatile"),
    ("2.20", "cuda", "12.9.1", "cub-iterators"),
]


@pytest.mark.parametrize(("release", "tool", "version", "words"), BAD_TOOLS)
def test_a_known_bad_tool_is_avoided_and_when_pinned_refused_or_warned_of(release, tool, version, words):
    field = "compiler" if tool in ("gcc", "clang") else tool
    host = machine("7.0" if tool == "cuda" else "", **{tool: version + " 11.2" * (tool == "cuda")})
    avoided = getattr(plan(release, host), field)
    parts = 3 if tool == "bazel" else 2
    assert (avoided.name, numbers(avoided.version, parts)) != (tool, numbers(version, parts))
    assert version in avoided.why
    pin = {field: f"{tool}@{version}" if field == "compiler" else version}
    if words is REFUSED:
        with pytest.raises(Refusal, match=re.escape(version)):
            plan(release, host, **pin)
    else:
        assert warned(plan(release, host, **pin), words)


@pytest.mark.parametrize(
    ("release", "facts", "choices", "words"),
    [
        ("1.13", {}, {}, "grpc-gettid"),
        ("2.0", {}, {}, "grpc-gettid"),
        ("1.13", {"gpus": "6.1", "cuda": "10.1"}, {}, "CUDA 10.1"),
        ("2.18", {"gpus": "12.0"}, {}, REFUSED),
        ("2.18", {"gpus": "10.0"}, {}, REFUSED),
        ("2.21", {"gpus": "12.0"}, {"compiler": "clang@18"}, "sm_120"),
        ("2.21", {"gpus": "12.0"}, {"compiler": "clang@18", "cuda_compiler": "clang"}, REFUSED),
        ("1.14", {"gpus": "3.0"}, {}, REFUSED),
        ("2.18", {"gpus": "8.6"}, {"with_features": "tensorrt"}, REFUSED),
        ("2.15", {"cpu": "sapphirerapids"}, {"cpu": "native", "compiler": "gcc@13"}, "eigen-avx512fp16"),
        ("2.18", {"cpu": "sapphirerapids"}, {"cpu": "native", "compiler": "gcc@13"}, "eigen-avx512fp16"),
        ("2.1", {}, {"cpu": "skylake_avx512"}, "lite-avx512"),
        ("2.12", {}, {"cpu": "x86_64_v4"}, "avx512-fixedpoint"),
        ("2.2", {"arch": "aarch64"}, {}, "aarch64"),
        ("2.17", {"arch": "aarch64", "gpus": "9.0"}, {"compiler": "gcc@12"}, "Abseil"),
        ("2.19", {"arch": "aarch64"}, {"copt": "-mcpu=neoverse-n1"}, "XNNPACK"),
        ("2.14.0", ORIN, {"compiler": "clang@16"}, "Jetson"),
        ("2.0", {}, {"without": "gcp"}, REFUSED),
        ("2.4", {"gpus": "6.1", "cuda": "11.1"}, {"compiler": "gcc@10"}, "Fedora 33"),
    ],
)
def test_a_fault_that_cannot_be_avoided_is_refused_or_warned_of(release, facts, choices, words):
    if words is REFUSED:
        with pytest.raises(Refusal):
            plan(release, machine(**facts), **choices)
    else:
        assert warned(plan(release, machine(**facts), **choices), words)


def test_cuda_10_1_is_avoided_for_1_13_where_10_0_is_there_too():
    assert plan("1.13", machine("6.1", cuda="10.1 10.0")).cuda.version == "10.0"


@pytest.mark.parametrize(
    ("release", "has", "gets"),
    [("2.1", "skylake_avx512", "skylake"), ("2.18", "zen4", "zen3"), ("2.19", "zen4", "zen4")],
)
def test_avx_512_is_left_out_where_it_breaks_the_release(release, has, gets):
    assert plan(release, machine(cpu=has)).cpu == gets


@pytest.mark.parametrize(
    ("release", "package", "bad"),
    [
        *((release, "numpy", "1.19.0") for release in ("1.11", "1.15", "2.3")),
        *((release, "numpy", "1.20.0") for release in ("2.5", "2.6")),
        *((release, "numpy", "2.0.0") for release in ("2.7", "2.14", "2.17")),
        *((release, "protobuf", "3.20.0") for release in ("1.10", "2.11")),
        *((release, "wheel", "0.40.0") for release in ("2.11", "2.12", "2.13")),
    ],
)
def test_python_packages_are_bounded(release, package, bad):
    requirements = {r.name: r for r in map(Requirement, plan(release).python_packages)}
    assert bad not in requirements[package].specifier


def test_configs_that_2_18_dropped_are_not_passed():
    def commands(release):
        return str(api.plan(make_request("tensorflow", release, without="aws"), host=machine()).to_json())

    assert "--config=noaws" in commands("2.4")
    assert "--config=noaws" not in commands("2.18")
