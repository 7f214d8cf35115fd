"""The canary through a real Remote Execution server and a real HTTP cache."""

import base64
import gzip
import json
import os
from pathlib import Path

import pytest

from tensorsmith import api
from tensorsmith.engines.bazel import bazel_build
from tensorsmith.plan import placeholders
from tensorsmith.request.model import Request
from tests.support import loopback, remote
from tests.support.bazel import choices_for, run_apart, use_real_bazel, workspace

pytestmark = pytest.mark.slow
PASSWORD = "correct-horse-4711"
LOGIN = base64.b64encode(f"builder:{PASSWORD}".encode()).decode()
TARGET = "bazel //tensorsmith_canary:tensorsmith_canary.so"


def canary(cache, work, **request):
    plan = api.plan(Request("tensorflow", "2.14.1", cuda="11.8", gpu="7.5,9.0", sources="distro", **request))
    runner = run_apart(plan, cache, work, "canary")
    checks = runner.records["checks"]
    assert checks["canary"]["gpu_code"] == ["sm_75", "sm_90", "compute_75", "compute_90"]
    actions = {name: count for name, count in checks[TARGET]["actions"].items() if name != "internal"}
    print(actions)
    return plan, runner, actions


def test_the_cuda_canary_is_built_by_an_executor(real_cache, tmp_path):
    with remote.executor(tmp_path / "server", real_cache) as url:
        _, runner, actions = canary(real_cache, tmp_path / "work", remote_executor=url)

    assert list(actions) == ["remote"]
    assert any(f"{actions['remote']} ran remotely" in notice for notice in runner.ctx.reporter)


def test_a_second_workspace_gets_everything_from_the_cache_and_no_file_holds_the_login(real_cache, tmp_path):
    with remote.http_cache(tmp_path / "server", "builder", PASSWORD) as address:
        url = f"http://builder:{PASSWORD}@{address}"
        _, first, compiled = canary(real_cache, tmp_path / "work/first", remote_cache=url)
        plan, second, fetched = canary(real_cache, tmp_path / "work/second", remote_cache=url)

    assert fetched == {"remote cache hit": compiled["local"]}
    assert any("no action hit the remote cache" in notice for notice in first.ctx.reporter)
    shell = [line for step in plan.steps for action in step.actions for line in action.shell()]
    (tmp_path / "work/shown").write_text(json.dumps([plan.to_json(), second.records, shell]))
    assert not files_with(tmp_path / "work", PASSWORD, LOGIN)


def test_headers_reach_the_service_as_written_and_no_file(ctx, real_cache, tmp_path):
    use_real_bazel(ctx, real_cache, "6.6.0")
    workspace(ctx, {"BUILD": 'genrule(name = "x", outs = ["x.txt"], cmd = "touch $@")'})
    key = r"""hunter22 "a" 'b' \c $d #e=f"""
    with loopback.serve(tmp_path / "www") as server:
        url = server.url.replace("//", f"//builder:{PASSWORD}@")
        bazel_build(choices_for("6.6.0", remote_cache=url, remote_headers=(f"x-key={key}",)), ["//:x"]).run(
            ctx
        )

    _, headers = server.requests[0]
    assert (headers["x-key"], headers["Authorization"]) == (key, f"Basic {LOGIN}")
    ctx.path(placeholders.WORK / "log").write_text("\n".join(ctx.lines))
    assert not files_with(ctx.path(placeholders.WORK), "hunter22", PASSWORD, LOGIN)


def files_with(folder, *secrets):
    """Also looks inside compressed files, such as Bazel's profile."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - {"external", "execroot", "tensorflow"}
        for file in (Path(parent, name) for name in names):
            if file.is_file() and not file.is_symlink():
                data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
                found += [file for secret in secrets if secret.encode() in data]
    return found
