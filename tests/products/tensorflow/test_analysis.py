"""The command that is emitted for TensorFlow 2.14.1's pip package, as far as it can go without downloads."""

import json
import re
import shlex
import subprocess
from dataclasses import replace

import pytest

from tensorsmith import api
from tensorsmith.checks import fatbin
from tensorsmith.plan import placeholders
from tensorsmith.request.model import Request
from tensorsmith.standalone.errors import CommandError
from tests.support import standins
from tests.support.action_graph import needed_actions
from tests.support.bazel import run_apart
from tests.support.standins import hollow

pytestmark = pytest.mark.slow
CUDA = {"cuda": "11.8", "gpu": "7.5,9.0", "compiler": "gcc@11"}
KERNELS = ("//tensorflow/core/kernels:fill_functor_gpu", "//tensorflow/core/kernels:gather_functor_gpu")
# What Bazel says about the errors before it, and no fault of its own.
SUMMARIES = ("command succeeded, but there were loading phase errors", "Build did NOT complete")


def configured(cache, work, **request):
    """The context after `configure`, and the compile step's action."""
    repos = tuple(word.partition("=")[2] for word in standins.arguments(cache, whole=True))
    common = {"python": standins.PYTHON, "sources": "distro", "override_repos": repos}
    plan = api.plan(Request("tensorflow", standins.VERSION, **common, **request))
    ctx = run_apart(plan, cache, work, "configure").ctx
    ctx.lines = []
    ctx.write_log = ctx.lines.append
    (action,) = next(step.actions for step in plan.steps if step.name == "compile")
    return ctx, action


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.mark.parametrize("request_", [{"gpu": "none"}, CUDA], ids=["cpu", "cuda"])
def test_analysis_fails_only_for_the_unavailable_repositories(real_cache, work, request_):
    ctx, action = configured(real_cache, work, **request_)

    with pytest.raises(CommandError):
        replace(action, options=(*action.options, "--nobuild", "--keep_going")).run(ctx)

    (work / "analysis.log").write_text("\n".join(ctx.lines))
    named = "|".join(standins.full.UNAVAILABLE)
    excused = re.compile(rf"no such (?:package|target) '@({named})//|(?:repository '|//external:)({named})\b")
    errors = [line for line in ctx.lines if line.startswith("ERROR:")]
    assert [
        line for line in errors if not excused.search(line) and not any(s in line for s in SUMMARIES)
    ] == []
    count = int(re.search(r"Analyzed target .* (\d+) targets configured", "\n".join(ctx.lines))[1])
    print(count, sorted({found[1] or found[2] for line in errors if (found := excused.search(line))}))
    assert count > 20_000


def test_forcing_pic_saves_compiles_and_changes_no_other(real_cache, work, tmp_path):
    ctx, action = configured(real_cache, work, gpu="none")
    tree = ctx.path(placeholders.SOURCE)
    options = (*action.options, *hollow.make(tmp_path, tree), "--nobuild")
    replace(action, options=options).run(ctx)
    command = [line for line in ctx.lines if line.startswith("$ ") and "--nobuild" in line][-1]
    *words, target = shlex.split(command.removeprefix("$ ").replace(" build ", " aquery ", 1))
    words += ["--output=jsonproto", "--noinclude_commandline", f"deps({target})"]
    env = {name: ctx.text(value) for name, value in action.environment().items()}

    def compiles_and_links(*more):
        graph = json.loads(subprocess.check_output([*words, *more], cwd=tree, env=env))
        needed = needed_actions(graph, target).items()
        return {(path, each["actionKey"]) for path, each in needed if each["mnemonic"].startswith("Cpp")}

    ours, upstreams = compiles_and_links(), compiles_and_links("--noforce_pic")
    saved = [path for path, _ in upstreams - ours if path.endswith(".o")]
    print(f"{len(saved)} of {sum(path.endswith('.o') for path, _ in upstreams)} compiles saved")
    assert len(saved) > 100
    assert [path for path, _ in ours - upstreams if not path.endswith((".a", ".lo"))] == []


def test_tensorflows_own_cuda_kernels_compile_under_the_same_options(real_cache, work):
    ctx, action = configured(real_cache, work, **CUDA)

    replace(action, targets=KERNELS, options=(*action.options, "--output_groups=compilation_outputs")).run(
        ctx
    )

    objects = list(
        ctx.path(placeholders.SOURCE / "bazel-bin/tensorflow/core/kernels/_objs").glob("*/*.cu*.o")
    )
    assert len(objects) >= 3
    for data in (file.read_bytes() for file in objects):
        assert list(fatbin.scan(data, [(0, len(data))]).names()) == [
            "sm_75",
            "sm_90",
            "compute_75",
            "compute_90",
        ]
