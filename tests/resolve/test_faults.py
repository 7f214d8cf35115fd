"""Every row of the fault table is refused, warned of or cured by a plan that meets its conditions."""

import itertools
import json
import re

import pytest

from tensorsmith.catalog import faults, products
from tensorsmith.catalog.rows import RANGE_CONDITIONS
from tensorsmith.host.model import Tool
from tensorsmith.plan.model import make_plan
from tensorsmith.resolve import resolver
from tensorsmith.resolve.release import known_versions
from tensorsmith.resolve.resolver import Refusal
from tensorsmith.standalone import versions
from tests.support.planning import machine, plan, warned

# The values that are tried for each range condition, before the range's own bounds.
VALUES = {
    "python": "3.7.0 3.8.0",
    "gcc": "9.3.0 10.2.0 11.4.0 12.3.0 13.2.0 15.1.0",
    "clang": "15.0.7 16.0.6 17.0.6 18.1.8 19.1.7",
    "libstdcxx": "13 15",
    "binutils": "2.30",
    "bazel": "0.19.2 7.4.1 8.4.2",
    "cuda": "12.5 12.1 11.2 12.8 12.9 13.0 11.1 11.3 11.8 10.2",
    "gpu": "12.0 10.0 3.0 2.1 5.3",
    "glibc": "2.31",
}
GLIBCXX = {"13": "3.4.32", "15": "3.4.34"}
LLD = {"missing": "none", "found": "/usr/bin/ld.lld", "unknown": None}
CPU_WITH = {"avx512f": "skylake_avx512"}
FLAGS = {"feature": "with_features", "without": "without_features", "system_lib": "system_libs"}
BUILDS = {
    "tensorflow": ("tensorflow", None),
    "lite-cmake": ("lite", "cmake"),
    "lite-bazel": ("lite", "bazel"),
}
CASES = [
    pytest.param(fault, build, id=f"{fault.id}-{build}")
    for fault in faults.table().fault
    for build in BUILDS
    if {build, "*"} & set(fault.affects)
]


def bounds(spans):
    return re.findall(r"\d+(?:\.\d+)+", " ".join(spans))


def situations(fault, product):
    """Yield a value for each of a fault's conditions, in every way that meets them all."""
    releases = [*reversed(known_versions(product)), "2.12.0", "2.22.0"]
    allowed = [v for v in releases if versions.matches(v, products.get(product).releases)]
    options = {"tf": allowed}
    for name, wanted in fault.when.items():
        if name not in RANGE_CONDITIONS:
            options[name] = wanted[:1]
            continue
        values = allowed if name == "tf" else [*VALUES.get(name, "").split(), *bounds(wanted)]
        options[name] = [v for v in values if any(versions.matches(v, span) for span in wanted)]
    for values in itertools.product(*options.values()):
        yield dict(zip(options, values, strict=True))


def plan_in(situation, product, engine):
    """Plan on a machine that has what the situation names, with each of those tools pinned."""
    get = situation.get
    facts = {name: situation[name] for name in ("arch", "glibc", "platform", "os") if name in situation}
    facts |= {name: situation[name] for name in ("python", "bazel", "cuda") if name in situation}
    pins = {name: get(name) for name in ("python", "bazel", "cuda", "gpu", "cuda_compiler") if get(name)}
    pins |= {field: [situation[name]] for name, field in FLAGS.items() if name in situation}
    for name in {"gcc", "clang"} & situation.keys():
        extras = {"glibcxx": GLIBCXX.get(get("libstdcxx")), "lld": LLD.get(get("lld"))}
        facts[name] = [Tool(situation[name], f"/usr/bin/{name}", binutils=get("binutils"), **extras)]
        pins["compiler"] = f"/usr/bin/{name}"
    if get("system"):
        facts["os"] = situation["system"]
    if get("cpu_feature"):
        facts["cpu"] = pins["cpu"] = CPU_WITH[situation["cpu_feature"]]
    if get("nccl"):
        pins["with_features"] = ["nccl"]
    if get("copt"):
        pins["copts"] = [f"{situation['copt']}=native"]
    return plan(situation["tf"], machine(**facts), product, engine=engine, **pins)


def assert_cure_is_in_the_steps(fault, choices):
    fix, steps = faults.fix_named(fault.fix), json.dumps(make_plan(choices).to_json())
    if choices.engine == "cmake":
        expected = [f"{name}={value}" for name, value in fix.cmake.items()]
        assert expected
    else:
        expected = [*fix.options, *([fix.summary] if fix.edits or fix.upstream else [])]
    assert fault.fix in choices.fixes
    assert [text for text in expected if text not in steps] == []


@pytest.mark.parametrize(("fault", "build"), CASES)
def test_a_plan_that_meets_a_faults_conditions_names_it_and_applies_its_cure(fault, build, monkeypatch):
    monkeypatch.setattr(resolver, "alternatives", lambda *_: [])  # the search for them is slow
    product, engine = BUILDS[build]
    words = fault.reason[1:]
    refusals = []
    for situation in situations(fault, product):
        try:
            choices = plan_in(situation, product, engine)
        except Refusal as refusal:
            if words in refusal.message:
                assert fault.level == "refuse"
                return
            refusals.append(refusal.message)
            continue
        assert fault.level != "refuse"
        assert warned(choices, words)
        if fault.fix:
            assert_cure_is_in_the_steps(fault, choices)
        return
    # Another limit refuses every such plan first, or Lite has no release with this fault.
    assert refusals or build != "tensorflow"


@pytest.mark.parametrize("system", ["Microsoft Windows 10", "win10", "Mac OS X"])
def test_a_target_that_is_not_linux_is_refused_with_the_way_on(system):
    with pytest.raises(Refusal, match="Linux container"):
        plan("2.14", product="lite", target=machine(os=system))


@pytest.mark.parametrize("facts", [{"os": "windows 11", "platform": "wsl"}, {"os": "windows 11 (wsl2)"}])
def test_wsl_counts_as_linux(facts):
    assert plan("2.16.1", machine(**facts)).version == "2.16.1"


def test_a_clang_without_lld_is_passed_over_for_cuda_only():
    host = machine(gpus="8.6", driver="570.86", clang=[Tool("18.1.8", "/usr/bin/clang", lld="none")])
    compiler = plan("2.19", host).compiler
    assert compiler.origin == "conda"
    assert "lld" in compiler.why
    assert plan("2.19", host, gpu="none").compiler.origin == "host"


def test_a_clang_with_lld_gets_no_warning():
    host = machine(gpus="8.6", driver="570.86", clang=[Tool("18.1.8", lld="/usr/bin/ld.lld")])
    choices = plan("2.19", host)
    assert choices.compiler.origin == "host"
    assert not warned(choices, "lld")


@pytest.mark.parametrize(("gcc", "cured"), [("12.3.0", False), ("13.1.1", True)])
def test_clang_gets_the_cure_for_the_headers_of_the_machines_gcc(gcc, cured):
    host = machine(glibcxx=None, gcc=gcc, clang=[Tool("16.0.5", "/usr/bin/clang")])
    assert ("missing-cstdint" in plan("2.13", host, compiler="/usr/bin/clang").fixes) == cured


@pytest.mark.parametrize(("binutils", "cured"), [(None, True), ("2.30", True), ("2.36", False)])
def test_an_old_distribution_has_an_old_assembler_unless_a_newer_one_was_seen(binutils, cured):
    host = machine(arch="aarch64", glibc="2.27", gcc=[Tool("12.3.0", binutils=binutils)])
    assert ("assembler-i8mm" in plan("2.14", host, "lite", compiler="gcc@12").fixes) == cured


def test_nvcc_is_kept_from_arm_neon_where_clang_can_compile_cuda():
    host = machine(arch="aarch64", gpus="9.0", driver="550.54", gcc="12.3.0", cuda="12.1.1")
    assert plan("2.15", host).cuda_compiler == "clang"
