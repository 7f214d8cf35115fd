"""What holds for every recipe of every product."""

import dataclasses

import pytest

from tensorsmith import api
from tensorsmith.build import lockfile, pipeline
from tensorsmith.catalog import products
from tensorsmith.host import cpu
from tensorsmith.plan.actions import Bind
from tensorsmith.plan.calls import Call
from tensorsmith.plan.placeholders import ARTIFACT, DEPS, SOURCE
from tensorsmith.request.normalise import make_request
from tensorsmith.request.options import OPTIONS
from tensorsmith.system.template import show
from tests.support.planning import machine

RECIPES = [(product.name, engine) for product in products.all_products() for engine in product.engines]
HOST = dataclasses.replace(
    machine("8.6", cpu="icelake", gcc="11.4.0", python="3.11.2", driver="560.35"),
    cpu_features=cpu.features("icelake") | {"amx_tile", "amx_int8", "avx_vnni"},  # newer than its name
)
# For each option, a value that differs from what the plan would choose. `{file}` and `{folder}` exist.
VALUES = {
    "python": "3.10",
    "compiler": "gcc@10",
    "bazel": "6.4.0",
    "gpu": "7.5",
    "cuda": "12.2",
    "cudnn": "8.8",
    "nccl": "2.18",
    "cuda-compiler": "clang",
    "cuda-mode": "hermetic",
    "cpu": "nehalem",
    "cpu-feature": "avx512_fp16",
    "board": "rpi4-64",
    "target-os": "trixie",
    "jobs": "3",
    "memory": "6G",
    "name": "mine",
    "with": "mkl",
    "without": "xnnpack",
    "copt": "-O1",
    "bazel-arg": "--keep_going",
    "cxx-abi": "0",
    "cxx-std": "20",
    "plain": True,
    "ops-from": "{file}",
    "sources": "upstream",
    "source": "{folder}",
    "ref": "r2.14",
    "repository": "https://example.org/fork",
    "mirror": "https://example.org/mirror",
    "offline": True,
    "patch": "{file}",
    "system-libs": "zlib",
    "pin-dep": "icu=57",
    "override-repo": "icu={folder}",
    "ccache-dir": "{folder}",
    "remote-cache": "grpc://example.org",
    "remote-executor": "grpc://example.org",
    "remote-header": "token=secret",
}


def planned(product, engine, **choices):
    return api.plan(make_request(product, "2.14.1", engine=engine, **choices), host=HOST)


def effect(plan, cache):
    """All that decides what a build does."""
    ctx = pipeline.context_for(plan, cache, api.Reporter())
    return plan.steps, ctx.bindings, ctx.sources, ctx.mirror, ctx.offline


@pytest.mark.parametrize(("product", "engine"), RECIPES)
@pytest.mark.parametrize("option", [option.name for option in OPTIONS if option.name != "engine"])
@pytest.mark.parametrize("plain", [False, True])
def test_every_option_changes_the_plan_or_is_warned_of(product, engine, option, plain, cache, tmp_path):
    (tmp_path / "file").touch()
    value = VALUES[option]
    value = value if value is True else value.format(file=tmp_path / "file", folder=tmp_path)
    base = {} if option == "plain" else {"plain": plain}
    try:
        plan = planned(product, engine, **base, **{option: value})
    except (api.NoPlanError, api.UsageError) as refusal:
        assert refusal.fix
        return
    warned = any(warning.startswith(f"--{option} has no effect") for warning in plan.choices.warnings)
    changed = effect(plan, cache) != effect(planned(product, engine, **base), cache)
    assert changed or warned
    assert not (changed and warned) or option in ("plain", "bazel-arg")  # a work folder; secrets to mask


@pytest.mark.parametrize(("product", "engine"), RECIPES)
@pytest.mark.parametrize(
    "choices", [{}, {"cpu": "haswell"}, {"compiler": "clang", "python": "3.10"}, {"board": "rpi4"}]
)
def test_a_plan_made_from_its_own_lock_has_equal_steps(product, engine, choices, tmp_path, monkeypatch):
    if "board" in choices and "board" not in products.get(product).engine[engine].options:
        pytest.skip("builds for no board")
    monkeypatch.setattr("tensorsmith.host.probe.probe", lambda: HOST)
    plan = planned(product, engine, **choices)
    (tmp_path / "artifact").touch()
    assert api.plan_from_lock(lockfile.write(plan, {}, tmp_path / "artifact", None)).steps == plan.steps


@pytest.mark.parametrize(("product", "engine"), RECIPES)
def test_every_step_that_binds_a_path_in_the_work_folder_declares_it(product, engine):
    """Toolchains are entries of the cache, which the journal checks by itself."""
    declared = set()
    for step in planned(product, engine).steps:
        for action in step.actions:
            binder = action.invocation() if isinstance(action, Call) else action
            bound = action.placeholder if isinstance(action, Bind) else getattr(binder, "bind", None)
            in_work = isinstance(action, Bind) and show(action.value).startswith("<work>")
            if in_work or bound in (SOURCE, DEPS, ARTIFACT):
                assert bound in step.outputs, step.name
                declared.add(bound)
    assert {SOURCE, ARTIFACT} <= declared
