"""Run the tree's configure script without prompts, and check the plan against the tree and the result."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from tensorsmith.catalog import eras
from tensorsmith.plan.actions import Action, Composite, Run, WriteFile, script
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.placeholders import CC, CUDA, CUDNN, ENV_BIN, HOST_PATH, NCCL, SOURCE, WORK
from tensorsmith.products.tensorflow.settings import BuildSettings, system_libs
from tensorsmith.standalone.errors import CommandError, Finding, NoPlanError, TensorsmithError
from tensorsmith.standalone.tensorflow.checks import check_configured, check_headers
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text, cat, join
from tensorsmith.toolchain.bazel import BAZEL_DIR

BAZELRC = SOURCE / ".tf_configure.bazelrc"
_WRITTEN_BY_CONFIGURE = {"opt", "v2"}

_UNANSWERED = re.compile(r"^configure asked a question that has no answer: (.*)", re.MULTILINE)
_COMPLAINT = re.compile(
    r"^(?:Could not find|Inconsistent|Invalid|ERROR|Please (?:up|down)grade).*", re.MULTILINE
)


@dataclass(frozen=True)
class Configure(Composite):
    """Give configure.py its `answers`, leave the `blank` questions empty, and fail on any other question."""

    answers: Mapping[str, Text]
    blank: tuple[str, ...] = ()

    def describe(self) -> str:
        return "Answer the questions of ./configure"

    def run(self, ctx: Context) -> None:
        try:
            super().run(ctx)
        except CommandError as error:
            raise _explained(error) from None

    def parts(self) -> tuple[WriteFile, Run]:
        env = {
            "PATH": join(":", [ENV_BIN, BAZEL_DIR, HOST_PATH]),
            # Up to 2.2 it starts Bazel to ask for its version, which would unpack itself in the home folder.
            "TEST_TMPDIR": WORK / "configure",
            **self.answers,
        }
        write, run = script("tensorflow/answer.py", *self.blank, title="./configure", cwd=SOURCE, env=env)
        return write, replace(run, close_stdin=True)


def _explained(error: CommandError) -> TensorsmithError:
    """When configure rejects an answer it asks again, so the cause is its first complaint."""
    if complaint := _COMPLAINT.search(error.output):
        fix = "Check that part of the toolchain; `tensorsmith doctor` lists what is installed."
        return CommandError(f"configure refused: {complaint[0]}", fix, error.returncode, error.output)
    if question := _UNANSWERED.search(error.output):
        message = f"This tree's configure asks something that the catalog has no answer for: {question[1]}"
        fix = "Add the variable that answers it to an [[eras.setting]] row in your own catalog file."
        return TensorsmithError(message, fix, [Finding("configure-unanswered", "error", message, fix)])
    return error


@dataclass(frozen=True)
class CheckConfigured(Call):
    """Compare .tf_configure.bazelrc with the plan: configure silently swaps some answers for its own."""

    expected: Mapping[str, Text]

    def describe(self) -> str:
        return "Check .tf_configure.bazelrc against the plan"

    def invocation(self) -> Invocation:
        answers = tuple(cat(name, "=", value) for name, value in self.expected.items())
        return Invocation(check_configured, bazelrc=BAZELRC, expected=answers)


@dataclass(frozen=True)
class CheckHeaders(Call):
    """Find system headers that would take the place of the bundled ones, or that are missing."""

    from_system: tuple[str, ...]
    toolkits: tuple[Text, ...]
    user_options: tuple[str, ...]

    def describe(self) -> str:
        return "Check that system headers do not shadow the bundled ones"

    def invocation(self) -> Invocation:
        libraries = [[each.name, each.header, each.names] for each in eras.libraries()]
        return Invocation(
            check_headers,
            cc=CC,
            folder=WORK / "headers",
            libraries=libraries,
            from_system=self.from_system,
            toolkits=self.toolkits,
            user_options=self.user_options,
        )


def header_checks(choices: Choices) -> tuple[Action, ...]:
    """The check, where there is a compiler to ask: one that Bazel downloads comes with its own headers."""
    if choices.compiler.origin == "hermetic":
        return ()
    request = choices.request
    toolkits = ((CUDA, choices.cuda), (CUDNN, choices.cudnn), (NCCL, choices.nccl))
    return (
        CheckHeaders(
            tuple(system_libs(choices)),
            tuple(folder for folder, choice in toolkits if choice and choice.origin != "hermetic"),
            (*(f"--copt={flag}" for flag in request.copts), *request.bazel_args),
        ),
    )


def check_fit(choices: Choices, settings: BuildSettings) -> None:
    """Refuse a plan that names a config, variable, target or download that the tree lacks."""
    tree = choices.tree
    if tree is None:
        return
    options = (option for option in settings.options if isinstance(option, str))
    configs = {option.removeprefix("--config=") for option in options if option.startswith("--config=")}
    wanted = [
        (".bazelrc has no config", configs - _WRITTEN_BY_CONFIGURE, tree.configs),
        ("configure.py does not know", set(settings.required), tree.configure_variables),
        ("tensorflow/tools/pip_package has no target", {settings.packaging.target}, tree.wheel_targets),
    ]
    downloads = (
        (choices.cuda, tree.cuda, tree.cuda_downloads),
        (choices.cudnn, tree.cudnn, tree.cudnn_downloads),
    )
    for choice, default, listed in downloads:
        if choice and choice.origin == "hermetic" and choice.version != default:
            wanted.append((f"its rules cannot download {choice.name}", {choice.version}, frozenset(listed)))
    faults = [
        f"{what} {', '.join(sorted(names - has))}" for what, names, has in wanted if has and names - has
    ]
    if faults:
        message = f"The plan for TensorFlow {choices.version} does not fit this tree: {'; '.join(faults)}."
        fix = "Leave out what needs it, or add [[eras.setting]] rows for this tree to your catalog."
        raise NoPlanError(message, fix, [Finding("plan-tree-mismatch", "error", message, fix)])
