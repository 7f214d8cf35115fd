"""The Python API offers what the command line does, and exports the types that it needs."""

import inspect
import pickle
import typing

import pytest

from tensorsmith import api
from tests.released.surface import STORED

FUNCTIONS = [getattr(api, name) for name in api.__all__ if inspect.isfunction(getattr(api, name))]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_every_type_in_a_signature_is_exported(function):
    hints = list(typing.get_type_hints(function).values())
    for hint in hints:
        hints += typing.get_args(hint)
        if getattr(hint, "__module__", "").startswith("tensorsmith"):
            assert hint.__name__ in api.__all__


def test_a_host_can_be_made_from_public_names():
    tools = {"python": (api.Tool("3.11.2"),)}
    host = api.Host("x86_64", cpu="nehalem", gpus=("8.6", api.Gpu("7.5")), installed=tools)
    assert "sse4_2" in host.cpu_features and "avx" not in host.cpu_features
    assert api.plan(api.Request("tensorflow"), host=host).choices.gpu_archs == ("7.5", "8.6")
    verify = api.plan(api.Request("lite", cpu="skylake_avx512"), host=host).steps[-1]
    assert [action["kind"] for action in verify.to_json()["actions"]] == ["Unchecked"]


def test_doctor_audit_and_export_agree_with_the_commands(cli):
    host, wheel = STORED / "host.toml", STORED / "sample-1.0-py3-none-any.whl"
    assert api.doctor(host).to_json() == cli("doctor", "--host", host, "--json").json
    assert api.audit(wheel, host=host).to_json() == cli("audit", wheel, "--host", host, "--json").json
    exported = api.export(api.plan(api.Request("lite", sources="distro"), host=host), "slurm")
    assert exported.text == cli("export", "slurm", "lite", "--host", host, "--out", "-").out


def test_errors_can_cross_to_another_process(tmp_path):
    with pytest.raises(api.NoPlanError) as refusal:
        api.plan(api.Request("tensorflow", "2.14.1", gpu="12.0"), host=STORED / "host.toml")
    with pytest.raises(api.StepError) as failure:
        api.build(api.Request("lite", offline=True), until="source", out=tmp_path)
    for error in (refusal.value, failure.value):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
