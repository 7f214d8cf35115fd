import pytest

from tensorsmith.plan.actions import Bind, Link, MakeDir, Remove, Run, WriteFile
from tensorsmith.plan.placeholders import WORK
from tensorsmith.standalone.credentials import without_credentials
from tensorsmith.standalone.errors import TensorsmithError
from tensorsmith.system.template import cat, fill, ref, sh, show
from tensorsmith.system.userinput import parse_size
from tests.support.actions import bash, script_text

HOSTILE = "a b'c\"d $HOME `id` ${TS_WORK} <work> \\n\n日本語 %s"


def test_a_plain_string_is_never_a_placeholder():
    text = cat("-D", WORK / HOSTILE)
    assert fill(text, {"work": "/w"}) == f"-D/w/{HOSTILE}" and show(text) == f"-D<work>/{HOSTILE}"
    with pytest.raises(TensorsmithError, match="<work>"):
        fill(text, {})


def tree(root):
    return {
        str(path.relative_to(root)): path.readlink().name
        if path.is_symlink()
        else path.is_file() and path.read_text()
        for path in root.rglob("*")
    }


def test_actions_do_the_same_run_or_as_shell(ctx, tmp_path):
    name, answer = ref("name"), ref("answer")
    actions = [
        Bind(name, HOSTILE),
        MakeDir(WORK / name),
        WriteFile(WORK / name / "whole", f"{HOSTILE}\nEND_OF_FILE\n"),
        WriteFile(
            WORK / "new" / "tool",
            cat('#!/bin/sh\nprintf %s "$1$V" > out; echo 1; echo 2 # ', WORK),
            executable=True,
        ),
        Run(
            (WORK / "new" / "tool", name), cwd=WORK / name, env={"V": HOSTILE}, close_stdin=True, bind=answer
        ),
        Link(WORK / "link", WORK / answer),
        MakeDir(WORK / "gone" / "deep"),
        Remove(WORK / "gone"),
        Remove(WORK / "new"),
    ]
    for action in actions:
        action.run(ctx)
    other = tmp_path / "it's $other"
    script = "\n".join([f"TS_WORK={sh(str(other))}", script_text(*actions)])
    bash(script, check=True)
    assert tree(other) == tree(ctx.path(WORK))
    assert tree(other)[f"{HOSTILE}/out"] == HOSTILE * 2 and tree(other)["link"] == "2"


def test_credentials_stay_out_of_logs(ctx):
    ctx.secrets = ("Bearer s3cret",)
    ctx.run(["echo", "grpcs://me:p@ss@host/x", "Bearer s3cret"])
    assert ctx.lines[-1] == "grpcs://host/x ***" and "s3cret" not in ctx.lines[0]
    assert without_credentials("https://host/a@b") == "https://host/a@b"


@pytest.mark.parametrize("text", ["6", "6G", "6GiB", "6 gb", "6144M", "6.0Gi", f"{6 << 30}b"])
def test_sizes(text):
    assert parse_size(text) == 6 << 30
