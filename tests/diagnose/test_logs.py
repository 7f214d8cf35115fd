import bz2
import gzip
import io
import lzma
import random
import tracemalloc

import pytest

from tensorsmith.diagnose import explain, explain_text, reading

NOISE = "[12 / 3,456] Compiling tensorflow/core/kernels/cwise_op_add.cc; 3s local\n"
FAULT = "host_config.h:1:2: error: #error -- unsupported GNU version! gcc versions later than 11 are not supported!\n"
LOG = NOISE * 2 + FAULT + "ERROR: Build did NOT complete successfully\n"


def first(data):
    return explain(io.BytesIO(data))[0]


@pytest.mark.parametrize(
    "data",
    [
        *(LOG.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16")),
        *(module.compress(LOG.encode()) for module in (gzip, lzma, bz2)),
        gzip.compress(LOG.encode("utf-16")),
        gzip.compress(LOG.encode())[:-8],
        LOG.replace("\n", "\r\n").encode(),
        LOG.replace("\n", "\r").encode(),
        b"\xff\x00\xc3(" + LOG.encode(),
        LOG.replace("host_config", "[9 / 10] Compiling\r\x1b[1A\x1b[Khost_config").encode(),
        LOG.replace("GNU", "^[[01;31mGNU^[[0m").encode(),
        *(LOG.replace("GNU", f"{e}[01m{e}[KGNU{e}[m{e}[K").encode() for e in ("", "^[", "\\033", "\u241b")),
    ],
    ids=lambda data: data[:3].hex(),
)
def test_forms_of_one_log_give_the_same_line_and_values(data):
    finding = first(data)
    assert (finding.cause, finding.lines[0].number) == ("host-compiler-too-new", 3)
    assert "--compiler gcc@11" in finding.fix and "Install GCC 11" in finding.fix


@pytest.mark.parametrize("text", ["cp: デバイスに空き領域がありません", "cp: 写入错误: 设备上没有空间"])
def test_locale_messages(text):
    assert first(text.encode()).cause == "disk-full"


def test_a_log_is_read_past_its_first_compressed_block():
    noise = "".join(f"[{number}] Compiling file{number * 7919}.cc\n" for number in range(30_000))
    assert first(bz2.compress((noise + FAULT).encode(), 1)).lines[0].number == 30_001


def test_the_line_number_is_right_wherever_blocks_end(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK", 70_000)
    for before in [*range(895, 965, 3), 1915, 3000]:
        finding = first((NOISE * before + FAULT + NOISE * 1200).encode())
        assert [(line.number, line.text) for line in finding.lines] == [(before + 1, FAULT.strip())]


def test_an_endless_line_takes_constant_memory():
    data = gzip.compress(b"x " * 12_000_000 + b"No space left on device" + b" y" * 1_000_000, 1)
    tracemalloc.start()
    finding = first(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (finding.cause, finding.lines[0].number) == ("disk-full", 1)
    assert "No space left" in finding.lines[0].text and len(finding.lines[0].text) < 400
    assert peak < 16 << 20


def test_the_root_cause_precedes_what_is_merely_alarming():
    findings = explain_text(
        "E cuda_dnn.cc:9261] Unable to register cuDNN factory: already registered\n"
        "W dso_loader.cc:64] Could not load dynamic library 'libcudnn.so.8'\n"
        "ModuleNotFoundError: No module named 'packaging'\n"
    )
    assert [(finding.cause, finding.severity) for finding in findings] == [
        ("python-module-missing", "error"),
        ("cuda-library-missing", "error"),
        ("factory-registered-twice", "harmless"),
    ]
    assert "pip install packaging" in findings[0].fix and "libcudnn.so.8" in findings[1].message


def test_a_compiler_that_crashes_inside_the_link_is_not_the_linkers_fault():
    log = "lto1: internal compiler error: in f, at lto/a.cc:1\n/usr/bin/ld: error: lto-wrapper failed\n"
    assert [finding.cause for finding in explain_text(log)] == ["compiler-crash"]


def test_an_unknown_failure_shows_the_compilers_error_not_bazels_report_of_it():
    (finding,) = explain_text(
        NOISE
        + "ERROR: /src/BUILD:1:1: Compiling a.cc failed: (Exit 1)\na.cc:7:1: error: stray '@' in program\n"
    )
    assert (finding.cause, finding.lines[0].number) == ("unknown", 3)


def test_random_bytes_never_raise():
    chance = random.Random(6)
    pieces = [
        b"\x1b[",
        b"\r",
        b"\n",
        b"\0",
        b"\xff",
        b"error: ",
        b"undefined symbol: ",
        b"libcudnn",
        b"'",
        b"9" * 50,
    ]
    for _ in range(60):
        data = b"".join(chance.choices(pieces, k=chance.randrange(300)))
        for finding in explain(io.BytesIO(data)):
            assert 1 <= finding.lines[0].number <= data.count(b"\n") + data.count(b"\r") + 1


def test_command(cli, tmp_path, monkeypatch):
    log = tmp_path / "build.log"
    log.write_text(LOG)
    ran = cli("explain", log)
    assert ran.code == 0 and "     3 | host_config.h" in ran.out
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(NOISE.encode())))
    assert cli("explain", "-", "--json").json == {"findings": []}
    for bad in (tmp_path / "absent.log", tmp_path):
        ran = cli("explain", bad, "--json")
        assert ran.code == 2 and str(bad) in ran.json["error"]["message"]
    log.write_bytes(b"PK\x03\x04rest")
    assert "zip archive" in cli("explain", log).err


def errors(text):
    return [finding.cause for finding in explain_text(text) if finding.severity == "error"]


def test_a_doubtful_error_is_harmless_only_if_the_log_ends_in_success():
    doubtful, success = "gen.sh: line 4: gperf: command not found\n", "INFO: Build completed successfully\n"
    (finding,) = explain_text(doubtful + NOISE * 200 + success + "```\n")
    assert (finding.cause, finding.severity, finding.lines[0].number) == ("error-survived", "harmless", 1)
    assert errors(success + doubtful) == ["build-tool-missing"]
    assert errors(FAULT + success) == ["host-compiler-too-new"]


@pytest.mark.parametrize("margin", ["", "   12 | "])
def test_source_that_a_warning_quotes_is_not_a_message(margin):
    source = f'{margin}  fail("No space left on device", n);\n'
    caret = f"{margin.replace('12', '  ')}       ^~~~\n"
    assert errors("io.cc:12:8: warning: too many arguments for format\n" + source + caret) == []
    assert errors(source) == ["disk-full"]


@pytest.mark.parametrize(
    ("log", "command"),
    [
        ("Please downgrade your bazel installation to version 3.99.0 or lower", "toolchain bazel 3`"),
        ("Loaded runtime CuDNN library: 8.0.5 but source was compiled with: 8.1.0.", "toolchain cudnn 8.1`"),
        ("Loaded runtime CuDNN library: 7102 but source was compiled with 7004", "toolchain cudnn VERSION`"),
        ("op.so: undefined symbol: _ZN10tensorflow4NameB5cxx11Ev", "--cxx-abi 1`"),
        ("op.so: undefined symbol: _ZN10tensorflow4NameERKSs", "--cxx-abi 0`"),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_120'", "--gpu compute_120`"),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_35'", "--gpu auto`"),
        ("ImportError: No module named absl.flags", "pip install absl-py`"),
        (
            "Building CXX object CMakeFiles/tensorflow-lite.dir/a.o\nvirtual memory exhausted",
            "build lite --jobs",
        ),
        ("Compiling tensorflow/lite/a.cc\nvirtual memory exhausted", "build tensorflow --jobs"),
    ],
)
def test_the_fix_fits_the_log(log, command):
    assert command in explain_text(log)[0].fix


def test_the_caller_may_name_the_product():
    assert "build lite --jobs" in explain(io.BytesIO(b"virtual memory exhausted"), "lite")[0].fix
