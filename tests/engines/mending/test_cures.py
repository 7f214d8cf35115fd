"""Which cure each message gets, in GCC's and Clang's words."""

import pytest

from tensorsmith.engines.mending.cures import next_changes
from tensorsmith.engines.mending.failures import FailedCompile


def cures(output, *flags, source="a.cc"):
    failure = FailedCompile(("cc", *flags, "-c", source, "-o", "a.o"), output)
    return [change.describe() for change in next_changes(failure, ())]


@pytest.mark.parametrize(
    ("error", "header"),
    [
        ("unknown type name 'uint64_t'", "cstdint"),
        ("no member named 'numeric_limits' in namespace 'std'", "limits"),
        ("no template named 'unordered_map' in namespace 'std'", "unordered_map"),
        ("implicit instantiation of undefined template 'std::array<int, 3>'", "array"),
        ("'accumulate' is not a member of 'std'", "numeric"),
        ("'sort' is not a member of 'std'; did you mean 'sqrt'?", "algorithm"),
        ("invalid use of incomplete type 'class std::valarray<int>'", "valarray"),
        ("variable 'std::ostringstream text' has initializer but incomplete type", "sstream"),
        ("aggregate 'std::ifstream file' has incomplete type and cannot be defined", "fstream"),
        ("use of undeclared identifier 'memcpy'", "cstring"),
    ],
)
def test_a_name_brings_its_header(error, header):
    assert cures(f"mine.h:3:5: error: {error}") == [f"with -include {header}"]


def test_a_c_file_gets_the_c_header():
    assert cures("a.c:1:1: error: unknown type name 'uint8_t'", source="a.c") == ["with -include stdint.h"]


@pytest.mark.parametrize(
    ("output", "flags", "cure"),
    [
        (
            "a.cc:1:5: error: unused variable 'x' [-Werror,-Wunused-variable]",
            [],
            "with -Wno-error=unused-variable",
        ),
        ("a.cc:1:5: error: too long [-Werror=format-overflow=]", [], "with -Wno-error=format-overflow"),
        ('a.cc:1:9: error: "X" redefined [-Werror]', [], "with -Wno-error"),
        ("clang: error: unknown argument: '-mavxvnniint8'", ["-mavxvnniint8"], "without -mavxvnniint8"),
        (
            "gcc: error: unrecognized command-line option '-mavxvnniint8'; did you mean '-mavxvnni'?",
            ["-mavxvnni", "-mavxvnniint8"],
            "without -mavxvnniint8",
        ),
        (
            "cc1plus: error: bad value 'znver9' for '-march=' switch",
            ["-march=haswell", "-march=znver9"],
            "without -march=znver9 and with -march=haswell",
        ),
        ("error: unknown target CPU 'znver9'", ["-march=znver9"], "without -march=znver9"),
        ("a.s:9: Error: no such instruction: `vmovw %eax,%xmm0'", [], "with -mno-avx512fp16"),
    ],
)
def test_warnings_flags_and_instructions(output, flags, cure):
    assert cures(output, *flags) == [cure]


@pytest.mark.parametrize(
    "flag", ["-ffp-contract=off", "-fno-strict-aliasing", "-mfloat-abi=hard", "-std=c++26", "-fcf-protection"]
)
def test_a_flag_that_changes_the_meaning_is_never_removed(flag):
    assert cures(f"gcc: error: unrecognized command-line option '{flag}'", flag) == []


@pytest.mark.parametrize(
    "output",
    [
        "a.c:1:9: error: implicit declaration of function 'mine' [-Werror=implicit-function-declaration]",
        "a.cc:1:10: fatal error: 'cstddef' file not found",
        "a.cc:1:9: error: 'frobnicate' is not a member of 'std'",
    ],
)
def test_what_has_no_safe_cure_gets_none(output):
    assert cures(output) == []


def test_xnnpacks_kernels_for_a_rejected_instruction_set_are_switched_off():
    output = "gcc: error: unrecognized command-line option '-mavxvnniint8'; did you mean '-mavxvnni'?"
    found = cures(output, "-mavxvnniint8", source="external/XNNPACK/src/qs8-gemm/gen/a.c")
    assert found == ["with --define=xnn_enable_avxvnniint8=false"]
