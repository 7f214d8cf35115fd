"""The steps of the portable runtime: the C API, a session, and only the operators of the user's models."""

import os
from dataclasses import dataclass, replace
from typing import Any

from tensorsmith.catalog.eras import Feature
from tensorsmith.catalog.faults import fixes_with_needs
from tensorsmith.engines.bazel import bazel_build
from tensorsmith.engines.bazel.canary import canary_step
from tensorsmith.plan.actions import Action, Bind, Run, WriteFile, resource
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import CC, DEPS, PYTHON, SOURCE, WORK
from tensorsmith.products import libraries
from tensorsmith.products.libtensorflow.tables import table
from tensorsmith.products.tensorflow.settings import runs_target
from tensorsmith.sources.changes import Edit, fix_actions
from tensorsmith.sources.tree import tree_actions
from tensorsmith.standalone import versions
from tensorsmith.standalone.files import digest
from tensorsmith.standalone.libtensorflow import kernels, workspace
from tensorsmith.standalone.libtensorflow.stage import stage_portable
from tensorsmith.store import debian
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text, cat, ref
from tensorsmith.toolchain.bazel.action import CACHE_CHECK, compiler_checks
from tensorsmith.toolchain.provision import provision_actions

WORKSPACE = WORK / "portable"
LIBRARY = WORKSPACE / "bazel-bin/libtensorflow.so"
SITE_PACKAGES = ref("site_packages")

_STAGE = WORK / "stage"
_ML_DTYPES = "ml-dtypes==0.2.0"  # for its float8.h; Debian's is too new for this tree
_WORKSPACE_FILES = (
    *("BUILD.in", "exports.lds", "only_used_casts.h", "only_used_types.h", "ops_to_register.h"),
    *("newer_eigen.h", "protoc_main.cc", "sources.ini"),
)


def steps(choices: Choices) -> tuple[Step, ...]:
    """Everything from the models to a verified archive."""
    models, options = choices.request.ops_from, build_options(choices)
    build = bazel_build(choices, ["//:libtensorflow.so"], options, workspace=WORKSPACE, name="portable")
    provision = (*compiler_checks(choices), *provision_actions(choices, [_ML_DTYPES]))
    stage = StagePortable(choices.version, table().portable.headers)
    return (
        Step("models", (_copy("kernels.ini"), CheckModels(models)), outputs=(WORKSPACE / "kernels.ini",)),
        Step("source", _source_actions(choices), needs=(), outputs=(SOURCE, DEPS)),
        Step("provision", provision, needs=()),
        Step("configure", _configure_actions(choices), outputs=(WORKSPACE / "units.bzl",)),
        replace(canary_step(choices, options, own_workspace=True), needs=("source", "provision")),
        Step("compile", (replace(build, runs_python=False),), outputs=(LIBRARY,)),
        libraries.package_step(choices, _STAGE, before=(stage,), dependencies=(DEPS,)),
        libraries.audit_step(choices),
        libraries.verify_step(choices, ("tensorflow",), env={"VERIFY_MODELS": "\n".join(models)}),
    )


def features(version: str | None, arch: str) -> dict[str, Feature]:
    """What --with and --without may name: nothing."""
    return {}


def build_options(choices: Choices) -> list[Text]:
    """Bazel's options. The user's --copt flags come last."""
    options: list[Text] = [*table().portable.options, cat("--repo_env=CC=", CC)]
    if choices.static_libstdcxx:
        options += [
            "--repo_env=BAZEL_LINKOPTS=-static-libgcc",
            "--repo_env=BAZEL_LINKLIBS=-l%:libstdc++.a:-lm",
        ]
    options += [option for fix in fixes_with_needs(choices.fixes) for option in fix.options]
    return [*options, *(f"--copt={flag}" for flag in (*choices.cpu_flags, *choices.request.copts))]


def _source_actions(choices: Choices) -> tuple[Action, ...]:
    edits = (
        Edit(SOURCE / edit.file, edit.old, edit.new, regex=True, done=edit.done, title=edit.why)
        for edit in table().portable.edits
    )
    repairs = (action for fix in fixes_with_needs(choices.fixes) for action in fix_actions(fix))
    dependencies = Bind(DEPS, WORK / "deps"), PortableDependencies()
    return CACHE_CHECK, *tree_actions(choices), *edits, *repairs, *dependencies


def _configure_actions(choices: Choices) -> tuple[Action, ...]:
    ask = (PYTHON, "-c", "import sysconfig; print(sysconfig.get_path('platlib'))")
    soname = f"libtensorflow.so.{versions.major(choices.version)}"
    return (
        WriteFile(WORKSPACE / "WORKSPACE", "\n"),
        *map(_copy, _WORKSPACE_FILES),
        Run(ask, "Find the headers of ml_dtypes", bind=SITE_PACKAGES),
        WriteWorkspace(choices.request.ops_from, soname, choices.request.plain, runs_target(choices)),
    )


def _copy(name: str) -> Action:
    return WriteFile(WORKSPACE / name.removesuffix(".in"), resource(__package__, f"workspace/{name}"))


@dataclass(frozen=True)
class CheckModels(Call):
    """Refuse a model that cannot be served. The build is redone when a model's operators or types change."""

    models: tuple[str, ...]

    def describe(self) -> str:
        return f"Read the operators of {', '.join(map(os.path.basename, self.models))}"

    def inputs(self, ctx: Context) -> list[str]:
        read = map(kernels.read_model, self.models)
        return [digest({name: sorted(types) for name, types in operators.items()}) for operators in read]

    def invocation(self) -> Invocation:
        return Invocation(kernels.check_models, table=WORKSPACE / "kernels.ini", models=self.models)


@dataclass(frozen=True)
class PortableDependencies(Call):
    """The pinned source packages, whichever tree is built."""

    def describe(self) -> str:
        return f"Fetch the sources of {', '.join(table().portable.dependencies)} from Debian's archive"

    def inputs(self, ctx: Context) -> list[str]:
        return [digest(self._sources())]

    def invocation(self) -> Invocation:
        return Invocation(
            workspace.fetch_dependencies, folder=DEPS, archive=debian.archive(), sources=self._sources()
        )

    def _sources(self) -> dict[str, Any]:
        return {name: debian.source_of(package) for name, package in table().portable.dependencies.items()}


@dataclass(frozen=True)
class WriteWorkspace(Call):
    """Choose the files that the models need, and lay them out for Bazel."""

    models: tuple[str, ...]
    soname: str
    plain: bool
    runs_target: bool

    def describe(self) -> str:
        return "Choose the kernels and types that the models need"

    def invocation(self) -> Invocation:
        return Invocation(
            workspace.prepare,
            workspace=WORKSPACE,
            tree=SOURCE,
            dependencies=DEPS,
            site_packages=SITE_PACKAGES,
            models=self.models,
            soname=self.soname,
            plain=self.plain,
            runs_target=self.runs_target,
        )


@dataclass(frozen=True)
class StagePortable(Call):
    """Collect what goes into the archive."""

    version: str
    headers: tuple[str, ...]

    def describe(self) -> str:
        return "Collect the library and the C API's headers"

    def invocation(self) -> Invocation:
        return Invocation(
            stage_portable, stage=_STAGE, workspace=WORKSPACE, site_packages=SITE_PACKAGES, **vars(self)
        )
