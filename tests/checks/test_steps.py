"""What the steps of a build check, and what they say they could not."""

from dataclasses import replace

import pytest

from tensorsmith import api
from tensorsmith.checks.steps import RunChecks, Unchecked, audit_step
from tensorsmith.host import cpu
from tensorsmith.host.model import Gpu, Host
from tensorsmith.plan.placeholders import ARTIFACT
from tensorsmith.request.model import Request
from tensorsmith.resolve.resolver import resolve
from tensorsmith.standalone.errors import TensorsmithError
from tests.support.wheels import make_wheel

PLAIN = Host(
    "x86_64", glibc="2.36", cpu="haswell", cpu_features=cpu.features("haswell"), cores=8, memory_gib=32
)
WITH_GPU = replace(PLAIN, driver="535.104", gpus=(Gpu("8.6"),))


def actions(kind, request, host=PLAIN, target=None):
    (step,) = (step for step in api.plan(request, host=host, target=target).steps if step.name == "verify")
    return [each for each in step.actions if isinstance(each, kind)]


def test_lite_runs_under_both_numpys():
    runs = actions(RunChecks, Request("lite", "2.14.1", python="3.11"))
    assert [each.label for each in runs] == ["NumPy 1", "NumPy 2"]


def test_a_wheel_for_a_newer_cpu_is_not_run_and_says_so(ctx):
    (action,) = actions(object, Request("lite", "2.14.1", cpu="skylake_avx512"))
    action.run(ctx)
    assert "avx512f" in ctx.records["checks"]["not checked: running the wheel"]


def test_a_gpu_must_be_seen_where_there_is_one():
    request = Request("tensorflow", "2.14.1")
    (run,) = actions(RunChecks, request, WITH_GPU)
    assert run.expected.gpus == ("8.6",) and run.expected.cuda.startswith(("11", "12"))
    assert actions(Unchecked, request, WITH_GPU) == []


@pytest.mark.parametrize(
    "node", [PLAIN, replace(WITH_GPU, gpus=(Gpu("7.0"),)), replace(WITH_GPU, driver=None)]
)
def test_a_node_without_that_gpu_checks_the_cpu_and_names_the_rest(node):
    request = Request("tensorflow", "2.14.1")
    (run,) = actions(RunChecks, request, node, WITH_GPU)
    (unchecked,) = actions(Unchecked, request, node, WITH_GPU)
    assert run.expected.gpus == () and run.expected.driverless == (node.driver is None)
    assert unchecked.what == "the GPU code for 8.6"


def test_audit_stops_a_cuda_plan_whose_wheel_has_no_gpu_code(ctx, tmp_path):
    ctx.bind(ARTIFACT, make_wheel(tmp_path, {}, tag="py3-none-linux_x86_64"))
    audit_step(resolve(Request("tensorflow", "2.14.1"), PLAIN)).actions[0].run(ctx)
    assert ctx.records["checks"]["audit"]["ok"]
    with pytest.raises(TensorsmithError, match="holds no GPU code"):
        audit_step(resolve(Request("tensorflow", "2.14.1"), WITH_GPU)).actions[0].run(ctx)
