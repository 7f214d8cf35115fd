"""Upstream's libraries, as far as they go without a compile: Bazel's analysis, the canary, and the last steps."""

import re
from dataclasses import replace

import pytest

from tensorsmith import api
from tensorsmith.build import pipeline
from tensorsmith.engines.bazel.command import OUTPUT_ROOT
from tensorsmith.plan.placeholders import CC, CXX, SOURCE, WORK
from tensorsmith.request.model import Request
from tensorsmith.standalone.errors import CommandError
from tensorsmith.standalone.files import write_file
from tensorsmith.store import conda
from tests.support import standins
from tests.support.bazel import run_apart

pytestmark = pytest.mark.slow
SUMMARIES = ("command succeeded, but there were loading phase errors", "Build did NOT complete")
CONDA_VERSION = "2.15.0"


def actions_of(plan, *names):
    return [action for step in plan.steps if step.name in names for action in step.actions]


def test_the_canary_passes_and_analysis_fails_only_for_the_unavailable_repositories(real_cache, tmp_path):
    repos = tuple(word.partition("=")[2] for word in standins.arguments(real_cache, whole=True))
    choices = {"python": standins.PYTHON, "sources": "distro", "override_repos": repos, "gpu": "none"}
    plan = api.plan(Request("libtensorflow", standins.VERSION, **choices))
    ctx = run_apart(plan, real_cache, tmp_path, "canary").ctx
    lines = []
    ctx.write_log = lines.append
    (action,) = actions_of(plan, "compile")

    with pytest.raises(CommandError):
        replace(action, options=(*action.options, "--nobuild", "--keep_going"), mend_files=False).run(ctx)

    named = "|".join(standins.full.UNAVAILABLE)
    excused = re.compile(rf"no such (?:package|target) '@({named})//|(?:repository '|//external:)({named})\b")
    errors = [line for line in lines if line.startswith("ERROR:") and not any(s in line for s in SUMMARIES)]
    assert [line for line in errors if not excused.search(line)] == []
    assert int(re.search(r"Analyzed 4 targets .* (\d+) targets configured", "\n".join(lines))[1]) > 10_000


def test_conda_forges_libraries_are_packed_and_verified(real_cache, tmp_path):
    """They stand in for Bazel's outputs. They link conda's Abseil and protobuf, which the audit would miss."""
    plan = api.plan(Request("libtensorflow", CONDA_VERSION, sources="distro", gpu="none", cpu="x86_64"))
    ctx = pipeline.context_for(plan, real_cache, api.Reporter())
    specs = [f"{name}={CONDA_VERSION}=cpu*" for name in ("libtensorflow", "libtensorflow_cc")]
    prefix = conda.prefix(ctx, "libtensorflow", specs)
    built = tmp_path / "tree/bazel-bin/tensorflow"
    write_file(tmp_path / "tree/LICENSE", "Apache 2.0\n")
    (tmp_path / "bazel/main/external").mkdir(parents=True)
    built.mkdir(parents=True)
    for path in (prefix / "include", *prefix.glob("lib/libtensorflow*.so")):
        (built / path.name).symlink_to(path)
    for placeholder, value in ((WORK, ""), (SOURCE, "tree"), (OUTPUT_ROOT, "bazel")):
        ctx.bind(placeholder, tmp_path / value)
    for placeholder, name in ((CC, "gcc"), (CXX, "g++")):
        libraries = f"-L{prefix}/lib -Wl,--disable-new-dtags,-rpath,{prefix}/lib,--copy-dt-needed-entries"
        write_file(tmp_path / name, f'#!/bin/sh\nexec {name} {libraries} "$@"\n', executable=True)
        ctx.bind(placeholder, tmp_path / name)

    for action in actions_of(plan, "package", "verify"):
        action.run(ctx)

    runs = {name: check for name, check in ctx.records["checks"].items() if name.startswith("verify")}
    assert len(runs) == 2 and all(run["ok"] and run["counts"]["passed"] for run in runs.values()), runs
