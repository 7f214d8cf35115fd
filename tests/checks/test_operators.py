"""What is said about a Lite model's operators: those that a runtime lacks, and those in a profile."""

import pytest

from tensorsmith.checks import outcome
from tensorsmith.checks.child import Report
from tensorsmith.checks.profile import LeftOut, profile_of
from tensorsmith.standalone.verification import operators

UNKNOWN_VERSION = (
    "ValueError: Didn't find op for builtin opcode '{}' version '{}'. An older version might work."
)
UNKNOWN_CODE = (
    "ValueError: Op builtin_code out of range: {}. Are you using old TFLite binary with newer model?"
)
NOWHERE = "No runtime that tensorsmith knows has it. Try the newest ai-edge-litert, or an older converter."


@pytest.mark.parametrize(
    ("error", "needed", "fix"),
    [
        (
            UNKNOWN_VERSION.format("FULLY_CONNECTED", 12),
            "FULLY_CONNECTED version 12",
            "It is in the wheel from `tensorsmith build lite 2.14.1` and in ai-edge-litert 2.4.1.",
        ),
        (
            UNKNOWN_VERSION.format("FULLY_CONNECTED", 11),
            "FULLY_CONNECTED version 11",
            "It is in ai-edge-litert 2.4.1.",
        ),
        (UNKNOWN_VERSION.format("ADD", 99), "ADD version 99", NOWHERE),
        (UNKNOWN_CODE.format(206), "STABLEHLO_COMPOSITE", "It is in ai-edge-litert 2.4.1."),
        (UNKNOWN_CODE.format(162), "STABLEHLO_LOGISTIC", NOWHERE),
        (UNKNOWN_CODE.format(999), "operator 999", NOWHERE),
    ],
)
def test_a_missing_operator_is_named_with_a_runtime_that_has_it(error, needed, fix):
    report = Report(results=[{"check": "model a.tflite", "status": "failed", "detail": error}])
    (finding,) = outcome.findings(report)
    assert (finding.cause, finding.fix) == ("model-operator-missing", fix)
    assert finding.message == f"model a.tflite needs {needed}, which this runtime lacks."


class FakeInterpreter:
    """Lists nodes as a Lite interpreter does: the model's own, and then one for each delegated partition."""

    NODES = (
        ("DEQUANTIZE", [10], [11]),
        ("CONV_2D", [0, 11], [1]),
        ("SHAPE", [1], [12]),
        ("RESHAPE", [1, 12], [2]),
        ("SIN", [2], [3]),
        ("ADD", [3, 1], [4]),
        ("DELEGATE", [0, 10], [1, 2]),
        ("DELEGATE", [1, 3], [4]),
    )

    def get_input_details(self):
        return [{"index": 0}]

    def _get_ops_details(self):
        return [
            {"index": n, "op_name": name, "inputs": i, "outputs": o}
            for n, (name, i, o) in enumerate(self.NODES)
        ]


def test_the_delegated_share_leaves_out_nodes_that_work_on_constants_and_shapes():
    assert operators.delegated_share(FakeInterpreter()) == 3 / 4


def test_a_profile_groups_nodes_that_were_left_out_for_one_reason():
    reasons = [f"unsupported type INT16 in tensor #{n + 5} in node #{n}" for n in (1, 2)] + ["", None]
    outside = [{"name": "ADD", "reason": reason} for reason in reasons]
    times = [{"name": name, "xnnpack": False, "calls": 1, "ms": ms} for name, ms in (("ADD", 1), ("SIN", 2))]
    profile = profile_of({"check": "m", "threads": 1, "operators": times, "delegated": 0, "outside": outside})
    assert [each.name for each in profile.operators] == ["SIN", "ADD"]
    assert profile.outside == (
        LeftOut("ADD", 2, "unsupported type INT16"),
        LeftOut("ADD", 1, "the delegate does not know this operator"),
        LeftOut("ADD", 1, None),
    )


@pytest.mark.parametrize("flags", [(), ("--profile", "--against", "other.whl")])
def test_bench_either_compares_or_profiles(cli, flags):
    ran = cli("bench", "some.whl", *flags, "--json")
    assert (ran.code, ran.json["error"]["message"]) == (2, "bench needs either --against or --profile.")
