"""Get the wheel out of a finished Bazel build, in each era's way."""

from tensorsmith.catalog import eras
from tensorsmith.plan.actions import Action, MakeDir, Remove, Run, script
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import ARTIFACT, ENV_BIN, HOST_PATH, SOURCE, WORK
from tensorsmith.products.tensorflow.cuda import finish_actions
from tensorsmith.products.tensorflow.settings import wheel_name
from tensorsmith.standalone import versions
from tensorsmith.system.template import Template, join

PACKAGE = "tensorflow/tools/pip_package"
_BUILT = SOURCE / "bazel-bin" / PACKAGE
_WHEELS = WORK / "wheel"
_STAGE = WORK / "stage"  # the script copies the whole package here: gigabytes, too many for some /tmp


def label(packaging: eras.Packaging) -> str:
    """The target to build."""
    return f"//{PACKAGE}:{packaging.target}"


def built_path(packaging: eras.Packaging) -> Template:
    """What building it leaves: the packaging script, or the folder with the wheel."""
    return _BUILT / (packaging.target if packaging.id == "script" else "wheel_house")


def package_step(choices: Choices, packaging: eras.Packaging) -> Step:
    """The step that binds ARTIFACT."""
    actions: list[Action] = [Remove(_WHEELS), MakeDir(_WHEELS)]
    if packaging.id == "script":
        actions += _run_script(choices, built_path(packaging))
        pattern = _WHEELS / "*.whl"
    else:
        # Wheels for other Pythons stay in this folder from earlier builds.
        python = versions.series(choices.python.version).replace(".", "")
        pattern = built_path(packaging) / f"{wheel_name(choices)}-*-cp{python}-*.whl"
    actions += script("tensorflow/collect.py", pattern, _WHEELS, title="Collect the wheel", bind=ARTIFACT)
    return Step("package", (*actions, *finish_actions(choices)), outputs=(ARTIFACT,))


def _run_script(choices: Choices, program: Template) -> list[Action]:
    name = ("--project_name", choices.request.name) if choices.request.name else ()
    env = {"PATH": join(":", [ENV_BIN, HOST_PATH]), "TMPDIR": _STAGE}
    return [
        Remove(_STAGE),
        MakeDir(_STAGE),
        Run((program, _WHEELS, *name), "Pack the wheel", SOURCE, env),
        Remove(_STAGE),
    ]
