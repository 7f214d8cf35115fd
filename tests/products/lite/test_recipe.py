"""What the recipe asks of CMake and of the fast build."""

import dataclasses
import shlex

import pytest

from tensorsmith.host.cpu import features
from tensorsmith.host.model import Host, Tool
from tensorsmith.plan import placeholders
from tensorsmith.plan.actions import WriteFile
from tensorsmith.products.lite.cmake import cmake_arguments
from tensorsmith.products.lite.compile import configure_step, fast_rules
from tensorsmith.products.lite.recipe import steps
from tensorsmith.products.lite.source import CheckWorkFolder, source_step, unaligned_neon2sse
from tensorsmith.products.lite.xnnpack import ForDistroXnnpack, ForUpstreamXnnpack
from tensorsmith.request.model import Request
from tensorsmith.resolve.resolver import resolve
from tensorsmith.standalone.errors import UsageError
from tensorsmith.system.template import show


def choices(version="2.14.1", machine="zen3", arch="x86_64", **request):
    installed = {
        "gcc": (Tool("12.2.0"),),
        "clang": (Tool("16.0.6"),),
        "python": (Tool("3.11.2"), Tool("3.10.4")),
    }
    host = Host(arch, cpu=machine, cpu_features=features(machine), cores=2, memory_gib=8, installed=installed)
    return resolve(Request("lite", version, **request), host)


def variables(chosen):
    words = map(show, cmake_arguments(chosen))
    return dict(word[2:].split("=", 1) for word in words if word.startswith("-D"))


def flags(chosen):
    return {flag for rule in fast_rules(chosen)["flags"] for flag in rule["flags"]}


@pytest.mark.parametrize(
    ("chosen", "left_out", "kept"),
    [
        ({}, "AVX512F", None),
        ({"machine": "skylake_avx512"}, "AVX512VNNI", "AVX512SKX"),
        ({"machine": "icelake"}, "AVX512AMX", "AVX512VNNIGFNI"),
        ({"machine": "icelake", "cpu": "haswell"}, "AVX512F", None),
        ({"machine": "neoverse_n1", "arch": "aarch64"}, "ARM_I8MM", "ARM_DOTPROD"),
        ({"cpu": "x86_64_v3"}, None, "AVX512F"),
        ({"plain": True}, None, "AVX512F"),
    ],
)
def test_kernels_are_left_out_only_for_a_named_cpu_that_lacks_them(chosen, left_out, kept):
    off = {
        name.removeprefix("XNNPACK_ENABLE_")
        for name, value in variables(choices(**chosen)).items()
        if value == "OFF"
    }
    assert left_out is None or left_out in off
    assert kept not in off


def test_only_the_wrapper_depends_on_python():
    first, second = choices(python="3.11"), choices(python="3.10")
    assert configure_step(first) == configure_step(second)
    differing = [
        a for a, b in zip(fast_rules(first)["flags"], fast_rules(second)["flags"], strict=True) if a != b
    ]
    assert [rule["files"] for rule in differing] == [["*/lite/python/*"]]


def test_scheduling_flags_are_for_gcc_on_x86_alone():
    assert "-fsched-pressure" in flags(choices(compiler="gcc"))
    assert "-fsched-pressure" not in flags(choices(compiler="clang"))
    assert not {flag for flag in flags(choices()) if "fast-math" in flag or flag == "-Ofast"}


def test_later_releases_get_their_version_macros():
    assert "TF_MAJOR_VERSION" not in variables(choices())["CMAKE_CXX_FLAGS"]
    later = variables(choices("2.20.0"))
    assert "-DTF_MAJOR_VERSION=2 -DTF_MINOR_VERSION=20 -DTF_PATCH_VERSION=0" in later["CMAKE_C_FLAGS"]
    assert later["TENSORFLOW_SOURCE_DIR"] == "<source>"


def test_the_users_flags_come_last_and_stay_whole():
    copts = ("-O1", '-DNAME="a b\'s $x 日本"', "-g")
    chosen = choices(copts=copts)
    assert shlex.split(variables(chosen)["CMAKE_CXX_FLAGS_RELEASE"].replace("$$", "$")) == [
        "-O3",
        "-DNDEBUG",
        *copts,
    ]
    assert "-s" in fast_rules(choices())["link_flags"]
    assert "-s" not in fast_rules(chosen)["link_flags"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"copts": ("-DA=1;2",)}, "semicolon"),
        ({"with_features": ("mkl",)}, "no feature 'mkl'"),
        ({"plain": True, "ops_from": ("/m.tflite",)}, "--plain"),
    ],
)
def test_impossible_requests_are_refused_when_planning(changes, message):
    chosen = choices()
    with pytest.raises(UsageError, match=message):
        steps(dataclasses.replace(chosen, request=dataclasses.replace(chosen.request, **changes)))


def test_plain_keeps_the_corrections_and_drops_the_tuning():
    def changes(chosen):
        return [a.name for a in source_step(chosen).actions if isinstance(a, ForDistroXnnpack)]

    assert changes(choices(plain=True)) == ["keep-dims", "bfloat16-cast", "exact-roots"]
    of_xnnpack = ["panels", "int8-depthwise"]
    of_delegate = ["dynamic-range", "exact-roots", "newer-operators"]
    of_operators = ["pad-rows", "narrow-products", "denormals-once"]
    default = changes(choices())
    assert default[:7] == ["keep-dims", "bfloat16-cast", *of_delegate, *of_xnnpack]
    assert {"dynamic-range-dense", "fused-layers", "static-shapes", "profile", *of_operators} <= set(default)
    assert changes(choices("2.18.0")) == ["bfloat16-cast", "exact-roots", *of_xnnpack, *of_operators]


@pytest.mark.parametrize("origin", ["distro", "upstream"])
def test_a_change_is_made_only_for_the_xnnpack_that_it_is_written_for(ctx, origin):
    ctx.bind(placeholders.ORIGIN, origin)
    ForDistroXnnpack("x", "why", (WriteFile(placeholders.WORK / "changed/distro", ""),)).run(ctx)
    ForUpstreamXnnpack("y", "why", (WriteFile(placeholders.WORK / "changed/upstream", ""),)).run(ctx)
    assert [path.name for path in ctx.path(placeholders.WORK / "changed").iterdir()] == [origin]


@pytest.mark.parametrize(
    ("chosen", "language", "flag", "given"),
    [
        ({}, "CXX", "-DEIGEN_USE_AVX512_GEMM_KERNELS=0", True),
        ({"version": "2.22.0", "plain": True}, "CXX", "-DEIGEN_USE_AVX512_GEMM_KERNELS=0", True),
        ({"compiler": "gcc@13"}, "CXX", "-mno-avx512fp16", True),
        ({"compiler": "gcc@15", "version": "2.18.1"}, "CXX", "-mno-avx512fp16", True),
        ({"compiler": "gcc@13"}, "C", "-mno-avx512fp16", False),
        ({"compiler": "gcc@11"}, "CXX", "-mno-avx512fp16", False),  # which does not know the flag
        ({"compiler": "gcc@14", "board": "rpi4-64"}, "CXX", "-mno-avx512fp16", False),
        ({"compiler": "gcc@14", "board": "rpi4-64"}, "C", "-Wno-error=incompatible-pointer-types", True),
        ({"compiler": "gcc@14"}, "CXX", "-Wno-error=incompatible-pointer-types", False),
        ({"compiler": "gcc@15"}, "CXX", "-Wno-error=template-body", True),
        ({"compiler": "gcc@14"}, "CXX", "-Wno-error=template-body", False),  # an error there
        ({"compiler": "clang@18"}, "CXX", "-Wno-error=template-body", False),
    ],
)
def test_each_compiler_gets_the_flags_that_it_needs_and_knows(chosen, language, flag, given):
    assert (flag in variables(choices(**chosen))[f"CMAKE_{language}_FLAGS"].split()) == given


def test_neon2sse_loses_its_aligned_accesses(ctx):
    header = ctx.path(placeholders.WORK / "NEON_2_SSE.h")
    header.write_text(
        "_mm_load_ps(p); _mm_store_si128 (p); _mm_load_ss(p); _mm_loadu_ps(p); _mm_load_ps1(p);"
    )
    for _ in range(2):
        unaligned_neon2sse(str(header)).run(ctx)
    assert (
        header.read_text()
        == "_mm_loadu_ps(p); _mm_storeu_si128 (p); _mm_load_ss(p); _mm_loadu_ps(p); _mm_load_ps1(p);"
    )


def test_a_path_that_cmake_would_misread_is_refused(ctx):
    ctx.bind(placeholders.WORK, "/home/a b/キャッシュ")
    CheckWorkFolder().run(ctx)
    ctx.bind(placeholders.WORK, "/home/a[1]")
    with pytest.raises(UsageError, match=r"'\['"):
        CheckWorkFolder().run(ctx)
