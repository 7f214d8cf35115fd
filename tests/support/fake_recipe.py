"""A fake recipe, whose steps only note that they ran, in place of a product's. The pipeline is the real one."""

from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tensorsmith.host.file import load as load_host
from tensorsmith.plan import placeholders
from tensorsmith.plan.actions import Action, Bind, Run, WriteFile
from tensorsmith.plan.model import Step
from tensorsmith.products.lite import recipe as lite

WHEEL_NAME = "fake-1.0-py3-none-any.whl"


@dataclass
class FakeRecipe:
    ran: list = field(default_factory=list)
    faults: dict = field(default_factory=dict)  # step: an exception to raise or a shell command to run, once
    wheel_name: str = WHEEL_NAME  # `{python}` stands for the planned version

    def steps(self, choices):
        def step(name, *actions, **options):
            return Step(name, (Note(name, self), *actions), **options)

        wheel = placeholders.WORK / self.wheel_name.replace("{python}", choices.python.version)
        version = "#define TF_MAJOR_VERSION 2\n#define TF_MINOR_VERSION 14\n#define TF_PATCH_VERSION 1\n"
        tree = {
            "tensorflow/core/public/version.h": version,
            "tensorflow/lite/CMakeLists.txt": "",
            "configure.py": "",
        }
        return (
            step(
                "source",
                Bind(placeholders.SOURCE, placeholders.WORK / "tree"),
                *(WriteFile(placeholders.SOURCE / k, v) for k, v in tree.items()),
                outputs=(placeholders.SOURCE,),
            ),
            step("provision", Provide(choices.python.version), needs=()),
            step("compile", Run(("true", placeholders.JOBS, *choices.cpu_flags, *choices.request.copts))),
            step(
                "package",
                WriteFile(wheel, choices.cpu),
                Bind(placeholders.ARTIFACT, wheel),
                outputs=(placeholders.ARTIFACT,),
            ),
            step("verify"),
        )


@dataclass(frozen=True)
class Note(Action):
    step: str
    recipe: FakeRecipe = field(compare=False)

    def describe(self):
        return f"Do {self.step}"

    def run(self, ctx):
        self.recipe.ran.append(self.step)
        if isinstance(fault := self.recipe.faults.pop(self.step, None), str):
            ctx.run(["sh", "-c", fault])
        elif fault:
            raise fault

    def shell(self):
        return [":"]


@dataclass(frozen=True)
class Provide(Action):
    version: str

    def describe(self):
        return "Provide a tool"

    def run(self, ctx):
        ctx.bind(placeholders.PYTHON, ctx.cache.folder("toolchains", "fake"))
        ctx.record("toolchains", "fake", ctx.recorded("toolchains", "fake") or {"sha256": "aa"})

    def shell(self):
        return [":"]


@pytest.fixture
def recipe(monkeypatch, tmp_path):
    fake = FakeRecipe()
    monkeypatch.setattr(lite, "steps", fake.steps)
    host = Path(__file__).parents[1] / "resolve" / "data" / "hosts" / "ubuntu24-rtx5090.toml"
    monkeypatch.setattr("tensorsmith.host.probe.probe", lambda: load_host(host))
    monkeypatch.chdir(tmp_path)
    return fake
