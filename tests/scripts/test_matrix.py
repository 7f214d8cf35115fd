"""The matrix's bookkeeping, and the comparison on which its verdicts rest."""

import numpy as np
import pytest

from scripts.matrix import agreement, record
from scripts.matrix.cases import all_cases
from scripts.matrix.runs import Passed
from tensorsmith import api

CASES = {case.name: case for case in all_cases()}

LARGEST = np.finfo(np.float32).max


def passed(case):
    plan = api.plan(api.Request("lite", "2.14.1", **case.choices))
    return Passed(plan.to_json(), "distro", plan.choices.target.arch, "")


def test_the_manual_shows_what_the_catalog_records():
    assert record.page(record.read()) == record.PAGE.read_text()


def test_a_result_replaces_its_own_row_and_a_failure_drops_it():
    case, other = CASES["clang22"], {"source": "run by hand"}
    row = record.row_of(case, passed(case))
    assert (row["compiler"], row["compiler_version"][:3], row["cross"]) == ("clang", "22.", False)
    rows = record.with_result([other, row | {"python": "2.7"}], case, row)
    assert rows == [row, other]
    assert record.with_result(rows, case, None) == [other]


def test_written_rows_read_back_and_reach_the_manual(monkeypatch, tmp_path):
    for name in ("PROOFS", "PAGE"):
        original = getattr(record, name)
        (tmp_path / original.name).write_bytes(original.read_bytes())
        monkeypatch.setattr(record, name, tmp_path / original.name)
    before = record.PAGE.read_text()
    rows = [record.row_of(CASES["rpi4-gcc12"], passed(CASES["rpi4-gcc12"]))]
    record.write(rows)
    assert record.read() == rows
    after = record.PAGE.read_text()
    (line,) = (
        line for line in after.splitlines() if line.endswith(("verified wheel |", "sensitive files |"))
    )
    assert "`rpi4-gcc12` | GCC 12" in line and "armv7l, cortex_a72 (cross)" in line
    assert after.partition("- **Verified wheel")[1:] == before.partition("- **Verified wheel")[1:]


@pytest.mark.parametrize(
    ("name", "ours", "official", "agrees"),
    [
        ("ADD-float32", np.float32([100.001, np.inf]), np.float32([100, np.inf]), True),
        ("ADD-float32", np.float32([100.01, np.inf]), np.float32([100, np.inf]), False),
        ("ADD-float32", np.float32([100, np.nan]), np.float32([100, np.inf]), False),
        ("ADD-float32", np.float32([[1]]), np.float32([1]), False),
        ("CONV-float32 plain 0", np.float32([1, np.nan]), np.float32([1, LARGEST]), True),
        ("CONV-float32 plain 0", np.float32([2, np.nan]), np.float32([1, LARGEST]), False),
        ("CONV-float32 delegate 0", np.float32([1, np.nan]), np.float32([1, LARGEST]), False),
        ("ADD-int8", np.int8([127]), np.int8([125]), True),
        ("ADD-int8", np.int8([127]), np.int8([-128]), False),
        ("ARG_MAX-int8", np.int32([4]), np.int32([3]), False),
        ("ADD-int8", None, np.int8([0]), False),
    ],
)
def test_outputs_agree_only_within_their_precision(name, ours, official, agrees):
    assert (not list(agreement.differences({name: ours}, {name: official}, "x86_64"))) == agrees


@pytest.mark.parametrize(
    ("mode", "arch", "agrees"),
    [("plain", "armv7l", True), ("delegate", "armv7l", False), ("plain", "aarch64", False)],
)
def test_only_the_built_in_kernels_of_32_bit_arm_may_estimate_a_division(mode, arch, agrees):
    name = f"LOGISTIC-float32 {mode} 0"
    found = agreement.differences({name: np.float32([1.00005])}, {name: np.float32([1])}, arch)
    assert (not list(found)) == agrees
