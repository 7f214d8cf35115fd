"""Audit, on libraries compiled here."""

import os
import struct
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from tensorsmith.checks import elf, fatbin, gpus, instructions
from tensorsmith.checks.audit import audit
from tensorsmith.host import cpu
from tensorsmith.host.model import Gpu, Host, Tool
from tensorsmith.standalone import versions
from tests.support.wheels import compile_library, make_wheel

HERE = Host(os.uname().machine)
MODULE = "void *PyInit_m(void) { return 0; }\n"
x86_only = pytest.mark.skipif(HERE.arch != "x86_64", reason="compiles x86 code")


def module_wheel(folder, source="", *flags, compiler="gcc", files=None, **options):
    start = f'extern "C" {MODULE}' if compiler == "g++" else MODULE
    library = compile_library(folder, start + source, *flags, compiler=compiler)
    return make_wheel(folder, {"demo/m.so": library, **(files or {})}, **options)


def causes(wheel, host=HERE, **options):
    return [(each.cause, each.severity) for each in audit(wheel, host, **options).findings]


def test_a_plain_module_is_clean_and_unknowns_are_listed(tmp_path):
    result = audit(module_wheel(tmp_path, 'int puts(const char *); int f() { return puts("x"); }'), HERE)
    assert result.ok and not result.findings
    assert [line.partition(":")[0] for line in result.unchecked] == ["glibc", "Python"]


def test_glibcxx_and_glibc_against_the_host(tmp_path):
    source = """#include <string>
    #include <sys/random.h>
    std::string f(std::string s) { getrandom(&s[0], 1, 0); return s + "x"; }"""
    wheel = module_wheel(tmp_path, "\n" + source, compiler="g++")
    needs = audit(wheel, HERE).contents.needs
    assert versions.key(needs["GLIBCXX"]) >= (3, 4, 21)
    assert causes(wheel, replace(HERE, glibc=needs["GLIBC"], glibcxx="3.4.34")) == []
    assert causes(wheel, replace(HERE, glibc="2.17")) == [("glibc-too-old", "error")]
    for old in (replace(HERE, glibcxx="3.4.19"), replace(HERE, installed={"gcc": (Tool("4.8.5"),)})):
        (finding,) = audit(wheel, old).findings
        assert finding.cause == "libstdcxx-mismatch"
        assert f"GLIBCXX_{needs['GLIBCXX']}" in finding.message and "3.4.19" in finding.message


def test_missing_library_is_an_error_only_where_it_can_be_looked_for(tmp_path, monkeypatch):
    helper = compile_library(tmp_path, "int g() { return 1; }", name="libhelper.so")
    arguments = ("int g(); int f() { return g(); }", "-L.", "-lhelper")
    wheel = module_wheel(tmp_path, *arguments)
    assert causes(wheel, here=True) == [("library-missing", "error")]
    assert causes(wheel) == [("library-missing", "warning")]
    bundled = module_wheel(tmp_path, *arguments, files={"demo/libhelper.so": helper}, name="bundled")
    assert causes(bundled, here=True) == []
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert causes(wheel, here=True) == []


def test_run_path_into_a_build_folder(tmp_path):
    (finding,) = audit(module_wheel(tmp_path, "", "-Wl,-rpath,$ORIGIN:/home/u/build/lib"), HERE).findings
    assert "a build folder: /home/u/build/lib." in finding.message


def test_undefined_symbols_except_pythons_and_the_systems(tmp_path):
    source = (
        "int lost(), Py_Any(); double cos(double); double f(double x) { return lost() + Py_Any() + cos(x); }"
    )
    (finding,) = audit(module_wheel(tmp_path, source), HERE).findings
    assert (finding.cause, finding.severity) == ("undefined-symbol", "error")
    assert "uses lost, which" in finding.message


@x86_only
@pytest.mark.parametrize(
    ("flags", "runs_on", "fails_on"),
    [("-mavx", "sandybridge", "nehalem"), ("-march=haswell", "zen", "ivybridge")],
)
def test_cpu_instructions(tmp_path, flags, runs_on, fails_on):
    wheel = module_wheel(tmp_path, "float f(float a, float b, float c) { return a * b + c; }", flags)
    good, bad = (replace(HERE, cpu=name, cpu_features=cpu.features(name)) for name in (runs_on, fails_on))
    assert causes(wheel, good) == []
    assert causes(wheel, bad) == [("cpu-instruction-unsupported", "error")]


@x86_only
def test_kernels_chosen_at_run_time_are_not_required(tmp_path):
    source = """__attribute__((target("fma"), noinline)) float fast(float a, float b) { return a * b + a; }
    float f(float a, float b) { return __builtin_cpu_supports("fma") ? fast(a, b) : a * b + a; }"""
    assert audit(module_wheel(tmp_path, source), HERE).contents.cpu_features == frozenset()


@pytest.mark.parametrize(
    ("module", "requires", "expected"),
    [
        ("numpy.core._multiarray_umath", "numpy>=1.23", [("numpy-mismatch", "error")]),
        ("numpy.core._multiarray_umath", "numpy>=1.23,<2.0.0", []),
        ("numpy._core._multiarray_umath", "numpy>=1.23", []),
    ],
)
def test_numpy_abi(tmp_path, module, requires, expected):
    source = f'const char *texts[] = {{"module compiled against ABI version 0x%x", "{module}"}};'
    wheel = module_wheel(tmp_path, source, requires=[requires], tag=f"cp311-cp311-linux_{HERE.arch}")
    assert causes(wheel) == expected


@pytest.mark.parametrize(
    ("tag", "expected"),
    [
        ("cp311-cp311-manylinux2014_aarch64", None),
        ("cp39-abi3-manylinux_2_28_aarch64", None),
        ("py2.py3-none-any", None),
        ("cp312-cp312-linux_aarch64", "python-version-unsupported"),
        ("cp311-cp311-manylinux_2_34_aarch64", "wheel-platform-mismatch"),
        ("cp311-cp311-linux_armv7l", "wheel-platform-mismatch"),
        ("cp311-cp311-musllinux_1_2_aarch64", "wheel-platform-mismatch"),
        ("cp311-cp311-macosx_12_0_arm64", "wheel-platform-mismatch"),
    ],
)
def test_tags(tmp_path, tag, expected):
    host = Host("aarch64", glibc="2.31", installed={"python": (Tool("3.11.2"),)})
    assert causes(make_wheel(tmp_path, {}, tag=tag), host) == ([(expected, "error")] if expected else [])


def test_code_for_another_architecture_than_the_name_says(tmp_path):
    wheel = module_wheel(tmp_path, tag="py3-none-linux_armv7l")
    assert causes(wheel, Host("armv7l")) == [("wheel-platform-mismatch", "error")]


@pytest.mark.parametrize("length", [4, 70, 3000])
def test_a_truncated_binary_is_a_finding(tmp_path, length):
    wheel = make_wheel(tmp_path, {"demo/m.so": compile_library(tmp_path, MODULE)[:length]})
    assert causes(wheel) == [("wheel-damaged", "error")]


@pytest.mark.parametrize("offset", [2**63 - 1, 2**50, 2**64 - 1])
def test_a_wild_offset_is_a_finding(tmp_path, offset):
    library = bytearray(compile_library(tmp_path, MODULE))
    struct.pack_into("<2Q", library, 0x20, offset, offset)  # of the program and the section headers
    assert causes(make_wheel(tmp_path, {"demo/m.so": bytes(library)})) == [("wheel-damaged", "error")]


def test_a_wheel_that_a_browser_renamed_is_audited(tmp_path):
    wheel = module_wheel(tmp_path)
    (finding,) = audit(wheel.rename(wheel.with_stem(f"{wheel.stem} (1)")), HERE).findings
    assert (finding.cause, finding.severity) == ("wheel-renamed", "warning") and f" {wheel}`" in finding.fix


def test_arm_atomics_count_only_without_a_check_before_them():
    ldaddal, cbz_w16, nop = 0xB8E10000, 0x34000070, 0xD503201F
    for before, expected in ((nop, {"atomics"}), (cbz_w16, set())):
        code = struct.pack("<2I", before, ldaddal) * 4
        assert instructions.required("aarch64", code, {".text": {"sh_offset": 0, "sh_size": 32}}) == expected


def test_fat_binary_headers():
    def entry(kind, arch, flags=0):
        return struct.pack("<HHIQ12xI8xQ16x", kind, 0x101, 64, 8, arch, flags) + bytes(8)

    body = entry(2, 80) + entry(2, 90, 1 << 20) + entry(1, 86)
    data = b"junk" + struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body
    assert fatbin.scan(data, [(0, len(data))]).names() == ["sm_80", "sm_90a", "compute_86"]
    assert not fatbin.scan(data[:-9], [(0, len(data))])


@pytest.mark.parametrize(
    ("gpu", "cuda", "expected"),
    [
        ("8.6", "12.5", []),
        ("7.5", "12.5", ["error"]),
        ("12.0", "12.5", ["error"]),
        ("12.0", "12.8", ["warning"]),
    ],
)
def test_gpu_code_against_the_hosts(gpu, cuda, expected):
    code = fatbin.GpuCode(frozenset({"8.0", "9.0"}), frozenset({"9.0"}))
    assert [f.severity for f in gpus.code_findings(code, cuda, replace(HERE, gpus=(Gpu(gpu),)))] == expected


@pytest.mark.parametrize(("driver", "count"), [("418.43", 1), ("525.60", 0), ("575.57", 0)])
def test_driver_against_the_wheels_cuda(driver, count):
    assert len(list(gpus.driver_findings("12.5.1", replace(HERE, driver=driver)))) == count


@pytest.mark.parametrize("command", ["audit", "verify"])
def test_bad_input(cli, tmp_path, command):
    whole = make_wheel(tmp_path, {"a.py": "x" * 500})
    cut = tmp_path / "cut-1.0-py3-none-any.whl"
    cut.write_bytes(whole.read_bytes()[:200])
    invalid = make_wheel(tmp_path, {}, name="invalid", requires=["a b c"])
    for path in (tmp_path / "absent.whl", tmp_path, cut, invalid, whole.rename(tmp_path / "renamed.whl")):
        ran = cli(command, path, "--json")
        assert ran.code == 2
        assert ran.json["error"]["fix"]


def test_command_with_a_host_file(cli, tmp_path):
    (tmp_path / "host.toml").write_text('arch = "aarch64"\n')
    for arch, code in (("aarch64", 0), ("x86_64", 1)):
        wheel = make_wheel(tmp_path, {}, tag=f"py3-none-linux_{arch}")
        assert cli("audit", wheel, "--host", tmp_path / "host.toml").code == code


@pytest.mark.real
def test_a_real_libstdcxx_mismatch_is_the_one_the_loader_reports(cli, real_cache, tmp_path):
    from tensorsmith.store import conda
    from tensorsmith.system.context import Context

    old = conda.prefix(Context(real_cache), "libstdcxx", ["libstdcxx-ng 9.*"], deps=False) / "lib"
    source = """#include <condition_variable>
    void f(std::condition_variable &c, std::unique_lock<std::mutex> &l) { c.wait(l); }"""
    wheel = module_wheel(tmp_path, "\n" + source, compiler="g++")
    loaded = subprocess.run(
        ["ldd", tmp_path / "m.so"], env={"LD_LIBRARY_PATH": str(old)}, capture_output=True, text=True
    )
    assert "`GLIBCXX_3.4.30' not found" in loaded.stdout + loaded.stderr
    offered = elf.offered(Path(old, "libstdc++.so.6"), "GLIBCXX")
    (tmp_path / "host.toml").write_text(f'arch = "{HERE.arch}"\nglibcxx = "{offered}"\n')
    (finding,) = cli("audit", wheel, "--host", tmp_path / "host.toml", "--json").json["findings"]
    assert finding["cause"] == "libstdcxx-mismatch" and "GLIBCXX_3.4.30" in finding["message"]
    assert cli("audit", wheel).code == 0
