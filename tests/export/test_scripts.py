import dataclasses
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tensorsmith import api
from tensorsmith.export import containers, shell, slurm
from tensorsmith.plan import placeholders
from tensorsmith.plan.actions import Bind, Run, WriteFile
from tensorsmith.plan.model import Step
from tests.support.archives import write

HOSTS = Path(__file__).parents[1] / "resolve" / "data" / "hosts"
RTX = HOSTS / "ubuntu24-rtx5090.toml"
HOSTILE = "-DX=a b'c\"d $(touch pwned) `touch pwned`\n%post {{ x }} 日本語\\"


def toy_plan(flag=HOSTILE, compile_command="echo compile >> ran"):
    """A real plan's choices, with small steps in place of the recipe's."""
    real = api.plan(api.Request("lite", "2.14.1"), host=RTX)
    wheel = placeholders.WORK / "toy.whl"
    steps = (
        Step(
            "source",
            (Run(("sh", "-c", "echo source >> ran"), title=HOSTILE), Bind(placeholders.ARTIFACT, wheel)),
        ),
        Step("compile", (Run(("sh", "-c", compile_command)), WriteFile(placeholders.ARTIFACT, f"{flag}\n"))),
        Step("verify", (Run(("sh", "-c", "echo verify >> ran")),)),
    )
    return dataclasses.replace(
        real, steps=steps, choices=dataclasses.replace(real.choices, warnings=(HOSTILE,))
    )


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "it's $here 日本語"
    folder.mkdir()

    def run(text, *words):
        (folder / "build.sh").write_text(text)
        (folder / "ran").write_text("")
        done = subprocess.run(["bash", "build.sh", *words], cwd=folder, capture_output=True, text=True)
        assert not (folder / "pwned").exists()
        return done.returncode, (folder / "ran").read_text().split()

    run.wheel = folder / "dist" / "toy.whl"
    return run


@pytest.mark.parametrize("render", [shell.script, slurm.job])
def test_a_script_continues_and_redoes_only_what_changed(run, render):
    assert run(render(toy_plan(compile_command="exit 7"))) == (7, ["source"])
    text = render(toy_plan())
    assert run(text, "--until", "compile") == (0, ["compile"]) and not run.wheel.exists()
    assert run(text) == (0, ["verify"]) and run.wheel.read_text() == f"{HOSTILE}\n"
    assert run(text) == (0, [])
    assert run(text, "--from", "verify") == (0, ["verify"])
    changed = render(toy_plan("-O1"))
    assert run(changed, "--until", "compile") == (0, ["compile"])
    assert run(changed) == (0, ["verify"]) and run.wheel.read_text() == "-O1\n"
    assert run(text, "--until", "compil") == run(text, "--until") == (2, [])


def test_a_job_asks_for_what_the_plan_needs():
    plan = api.plan(api.Request("tensorflow", "2.19", jobs=8), host=RTX)
    text = slurm.job(plan)
    options = dict(re.findall(r"^#SBATCH --([\w-]+)=(.*)", text.partition("\nset -euo")[0], re.MULTILINE))
    hours, minutes, _ = map(int, options["time"].split(":"))
    assert (options["cpus-per-task"], options["gres"]) == ("8", "gpu:1")
    assert 16 << 10 <= int(options["mem"][:-1]) <= 64 << 10
    assert hours * 60 + minutes >= min(plan.choices.estimate.minutes[1], 24 * 60)


@pytest.mark.parametrize(
    ("host", "image"),
    [
        ("ubuntu24-rtx5090", "debian:12"),
        ("fedora36-gtx1070", "ubuntu:22.04"),
        ("centos7-gtx1050ti", "almalinux:8"),
    ],
)
def test_a_container_fits_the_target_and_relies_on_nothing_installed(host, image):
    text = containers.dockerfile(api.plan(api.Request("lite", "2.14.1"), host=HOSTS / f"{host}.toml"))
    assert f"\nFROM {image}" in text and "(host)" not in text and "(conda)" in text


def test_both_containers_carry_the_same_script_whole(tmp_path):
    patch = tmp_path / "my.patch"
    patch.write_text("@@ -1 +1 @@\n")
    plan = api.plan(api.Request("lite", "2.14.1", copts=("-DX={{{a}}} %b",), patches=(str(patch),)), host=RTX)
    end, body = re.search(
        r"(?s)\nCOPY <<'(\w+)' /opt/build.sh\n(.*?\n)\1\n", containers.dockerfile(plan)
    ).groups()
    definition = containers.apptainer(plan)
    assert re.findall(r"(?m)^\s*%(\w+)", definition) == ["files", "post", "runscript", "help"]
    assert "{{" not in definition and "{{{a}}} %b" in body and end not in body
    unpack = definition[definition.index("    sed -e") : definition.index("\n%runscript")]
    subprocess.run(
        ["sh"], input=unpack.replace("> /opt/build.sh", "> build.sh", 1).encode(), cwd=tmp_path, check=True
    )
    assert (tmp_path / "build.sh").read_text() == body
    patch.unlink()
    subprocess.run(["bash", "build.sh", "--bad-option"], cwd=tmp_path, capture_output=True)
    assert patch.read_text() == "@@ -1 +1 @@\n"


def test_the_command(cli, tmp_path):
    words = ("export", "shell", "tensorflow", "2.14", "--gpu", "none", "--host", RTX, "--out", tmp_path)
    secrets = ("--remote-cache", "https://me:s3cret@127.0.0.1:9", "--remote-header", "authorization=s3cret")
    assert cli(*words).code == 0
    path = Path(cli(*words, *secrets, "--json").json["path"])
    assert (
        path == tmp_path / "build.sh"
        and "127.0.0.1:9" in path.read_text()
        and "s3cret" not in path.read_text()
    )
    path.write_text("mine")
    assert cli(*words).code == 2 and path.read_text() == "mine"
    assert cli(*words, "--force").code == 0
    tree = write(
        tmp_path / "tree", {"configure.py": "", "tensorflow/tf_version.bzl": 'TF_VERSION = "2.14.1"'}
    )
    local = cli("export", "dockerfile", "lite", "--source", tree, "--host", RTX, "--out", "-")
    assert local.code == 2 and "cannot see it" in local.err


@pytest.mark.real
@pytest.mark.parametrize(
    ("render", "request_", "host"),
    [
        (shell.script, api.Request("lite", "2.14.1", sources="distro"), RTX),
        (slurm.job, api.Request("tensorflow"), RTX),
        (shell.script, api.Request("tensorflow", "1.13.1"), HOSTS / "centos7-gtx1050ti.toml"),
        (shell.script, api.Request("tensorflow", "2.14.1", cuda="11.8", gpu="7.5", sources="distro"), RTX),
    ],
)
def test_shellcheck_passes(render, request_, host):
    text = render(api.plan(request_, host=host))
    done = subprocess.run(
        [shutil.which("shellcheck"), "-f", "gcc", "-"], input=text, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "")


def test_a_script_keeps_a_wheel_that_failed_its_checks_and_marks_it(run):
    passing = toy_plan()
    failing = dataclasses.replace(passing, steps=(*passing.steps[:2], Step("verify", (Run(("false",)),))))
    note = run.wheel.with_name("toy.whl.UNVERIFIED.txt")
    assert run(shell.script(failing))[0] == 1
    assert run.wheel.exists() and "tensorsmith verify" in note.read_text()
    assert run(shell.script(passing)) == (0, ["verify"]) and not note.exists()
