"""Running configure, with a fake that asks as upstream's does: an empty variable is no answer."""

import sys

import pytest

from tensorsmith.plan import placeholders
from tensorsmith.products.tensorflow.configure import CheckConfigured, Configure
from tensorsmith.standalone.errors import TensorsmithError, UsageError
from tensorsmith.toolchain.bazel import BAZEL_DIR
from tensorsmith.toolchain.bazel.action import CheckPath
from tests.support.actions import bash, script_text

FAKE_CONFIGURE = """
import os

def value(name, question):
    try:
        return os.environ.get(name) or input(question)
    except EOFError:
        return ""

gpus = value("GPUS", "Which\\nGPUs? ")
if "." not in gpus:
    print("Invalid compute capability: " + gpus)
    gpus = input("Which GPUs? ")
local = value("LOCAL_CUDA_PATH", "Please specify the local CUDA path you want to use ")
with open(os.path.join(os.path.dirname(__file__), ".tf_configure.bazelrc"), "w") as rc:
    rc.write('build:cuda --repo_env GPUS="%s"\\n' % gpus.replace("12.0", "3.5"))
    rc.write('build --action_env SEEN="%s"\\n' % (local + os.environ.get("PREFIX", "")))
"""


@pytest.fixture
def tree(ctx, tmp_path):
    (tmp_path / "configure.py").write_text(FAKE_CONFIGURE)
    for placeholder in (placeholders.SOURCE, placeholders.ENV_BIN, BAZEL_DIR):
        ctx.bind(placeholder, tmp_path)
    ctx.bind(placeholders.PYTHON, sys.executable)
    return tmp_path


def test_answers_arrive_and_stray_variables_do_not(ctx, tree, monkeypatch):
    monkeypatch.setenv("PREFIX", "/stray")
    monkeypatch.setenv("LOCAL_CUDA_PATH", "/stray")
    Configure({"GPUS": "8.6"}, ("local CUDA path",)).run(ctx)
    CheckConfigured({"GPUS": "8.6", "SEEN": ""}).run(ctx)


def test_links_into_an_earlier_builds_output_are_not_searched(ctx, tree):
    (tree / "bazel-out").symlink_to(tree)
    (tree / "bazel-notes").write_text("mine")
    Configure({"GPUS": "8.6"}, ("local CUDA path",)).run(ctx)
    assert [path.name for path in tree.glob("bazel-*")] == ["bazel-notes"]


def test_a_forgotten_answer_fails_and_names_the_question(ctx, tree):
    with pytest.raises(TensorsmithError, match="no answer for: Please specify the local CUDA path"):
        Configure({"GPUS": "8.6"}).run(ctx)


def test_a_rejected_answer_is_reported_rather_than_the_question_that_follows(ctx, tree):
    with pytest.raises(TensorsmithError, match="refused: Invalid compute capability: 86"):
        Configure({"GPUS": "86"}).run(ctx)


@pytest.mark.parametrize(("gpus", "kept"), [("8.6", True), ("12.0", False)])
def test_a_swapped_answer_is_caught_here_and_in_an_exported_script(ctx, tree, gpus, kept):
    actions = Configure({"GPUS": gpus}, ("local CUDA",)), CheckConfigured({"GPUS": gpus})
    env = {f"TS_{name.upper()}": value for name, value in ctx.bindings.items()} | {"PATH": "/usr/bin:/bin"}
    script = script_text(*actions)
    assert (bash(script, env=env, capture_output=True).returncode == 0) == kept
    if not kept:
        with pytest.raises(TensorsmithError, match=r"GPUS is 3\.5, not 12\.0"):
            actions[1].run(ctx)


@pytest.mark.parametrize("name", ["a b", "キャッシュ", "a,b", "a:b", "$x", "it's", "a\nb", "plain-1.0_+@"])
def test_paths_that_bazel_cannot_take_are_refused(ctx, name):
    check = CheckPath(f"/data/{name}", "the cache", "Set TENSORSMITH_CACHE to a folder")
    exported = bash(script_text(check), capture_output=True).returncode
    if name.startswith("plain"):
        check.run(ctx)
        assert exported == 0
    else:
        with pytest.raises(UsageError, match="cannot use the cache"):
            check.run(ctx)
        assert exported == 2
