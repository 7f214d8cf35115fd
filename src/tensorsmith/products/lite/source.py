"""The source step: the tree and its dependencies, made ready for CMake."""

import os
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from tensorsmith.catalog import distro
from tensorsmith.plan.actions import Action, Bind
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import DEPS, ORIGIN, SOURCE, WORK
from tensorsmith.products.lite.tables import lite_pins
from tensorsmith.products.lite.xnnpack import xnnpack_changes
from tensorsmith.sources.changes import Edit
from tensorsmith.sources.tree import tree_actions
from tensorsmith.standalone.files import digest
from tensorsmith.standalone.lite.checks import check_models, check_work_folder, operators_of
from tensorsmith.standalone.lite.dependencies import fetch_dependencies
from tensorsmith.store import debian
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text

SETTINGS = (
    DEPS / "sources.cmake"
)  # for `cmake -C`: it names each dependency's folder, and turns downloads off


def source_step(choices: Choices) -> Step:
    """Fetch and prepare everything that CMake reads."""
    models = choices.request.ops_from
    actions = (
        CheckWorkFolder(),
        *([CheckModels(models)] if models else []),
        *tree_actions(choices),
        *dependency_actions(choices),
        filters_on_file_names(SOURCE / "tensorflow/lite/CMakeLists.txt"),
        unaligned_neon2sse(DEPS / "neon2sse/NEON_2_SSE.h"),
        public_intrinsics_header(DEPS / "abseil-cpp/absl/container/internal/raw_hash_set.h"),
        xnnpack_for_the_c_api(SOURCE / "tensorflow/lite/core/create_op_resolver_with_builtin_ops.cc"),
        *xnnpack_changes(choices),
    )
    return Step("source", actions, outputs=(SOURCE, DEPS))


def filters_on_file_names(project: Text) -> Action:
    """Keep the project's source filters from matching folder names.

    They are tested against whole paths, so under /home/jesse `.*sse.*` drops a kernel that is needed, and
    under latest_build `test_.*` drops them all. CMake's macros also turn their `\\.` into any character, so
    each is tied to the path's end as well.
    """
    loop = "foreach(FILE_FILTER ${ARGS_FILTER})\n"
    narrowed = loop + '    string(REPLACE ".*" "[^/]*" FILE_FILTER "${FILE_FILTER}")\n'
    narrowed += '    string(APPEND FILE_FILTER "[^/]*$")\n'
    return Edit(project, loop, narrowed, optional=True, title="Make CMake's filters ignore folder names")


def xnnpack_for_the_c_api(source: Text) -> Action:
    """Make the C API apply XNNPACK by default, as the C++ and Python APIs do. In 2.14 it does not.

    The wheel does not call this file, but takes the same edit so that it shares its objects with the libraries.
    """
    without, title = "BuiltinOpResolverWithoutDefaultDelegates()", "Make the C API use XNNPACK by default"
    return Edit(source, without, "BuiltinOpResolver()", optional=True, title=title)


def unaligned_neon2sse(header: Text) -> Action:
    """Make every load and store of neon2sse unaligned, which costs nothing on aligned data.

    It tests a pointer and then picks the aligned or the unaligned instruction. GCC 12 can merge the two
    branches into the aligned one, and float DEPTHWISE_CONV_2D then crashes on some shapes.
    """
    aligned, title = r"\b_mm_(load|store)_(ps|pd|si128)\b", "Make neon2sse's loads and stores unaligned"
    return Edit(header, aligned, r"_mm_\1u_\2", regex=True, optional=True, title=title)


def public_intrinsics_header(header: Text) -> Action:
    """Make Abseil 20260526.0 include the BMI2 intrinsics by their public header, as later releases do.

    GCC refuses the private one for `-march=x86-64-v3` and `-v4`.
    """
    private, public = "#include <bmi2intrin.h>", "#include <immintrin.h>"
    return Edit(header, private, public, optional=True, title="Keep Abseil from including bmi2intrin.h")


@dataclass(frozen=True)
class CheckWorkFolder(Call):
    """Refuse, before anything is fetched, a work folder that upstream's CMake files would misread."""

    minor: ClassVar[bool] = True

    def describe(self) -> str:
        return "Check that CMake can use the work folder's path"

    def invocation(self) -> Invocation:
        return Invocation(check_work_folder, folder=WORK)


@dataclass(frozen=True)
class CheckModels(Call):
    """Refuse a file that is not a model. The step is redone when a model's operators change."""

    models: tuple[str, ...]

    def describe(self) -> str:
        return f"Read the operators of {', '.join(map(os.path.basename, self.models))}"

    def inputs(self, ctx: Context) -> list[str]:
        return [operators_of(model) for model in self.models]

    def invocation(self) -> Invocation:
        return Invocation(check_models, models=self.models)


def dependency_actions(choices: Choices) -> tuple[Action, ...]:
    """The actions that bind DEPS, fill DEPS/<CMake's name> and SETTINGS, and bind ORIGIN to their origin."""
    return Bind(DEPS, WORK / "deps"), LiteDependencies(choices.origin, choices.target.arch)


@dataclass(frozen=True)
class LiteDependencies(Call):
    """What the tree pins; or, from Debian's archive, a set that is known to serve it."""

    sources: str  # "upstream" or "distro"
    machine: str

    def describe(self) -> str:
        if self.sources == "distro":
            return "Fetch TensorFlow Lite's dependencies from Debian's archive (ruy prebuilt)"
        return "Fetch the dependencies that TensorFlow Lite's CMake files pin"

    def inputs(self, ctx: Context) -> list[str]:
        return [digest(self._upstream(), self._debian())]

    def invocation(self) -> Invocation:
        return Invocation(
            fetch_dependencies,
            bind=ORIGIN,
            tree=SOURCE,
            folder=DEPS,
            origin=self.sources,
            upstream=self._upstream(),
            debian=self._debian(),
        )

    def _upstream(self) -> dict[str, Any]:
        pins = lite_pins()
        unused = [*pins.unused, *(name for name, arch in pins.only_on.items() if arch != self.machine)]
        return {
            "pin_files": pins.pin_files,
            "nested": dict.fromkeys(pins.nested, pins.nested_pin_files),
            "unused": unused,
        }

    def _debian(self) -> dict[str, Any]:
        sets = {
            span: {
                "sources": {name: debian.source_of(package) for name, package in release.lite.items()},
                "by_variable": [name for name, package in release.lite.items() if package.by_variable],
                "empty": release.empty,
            }
            for span, release in distro.lite_dependencies().items()
        }
        return {"archive": debian.archive(), "sets": sets, "ruy": self._ruy(), "machine": self.machine}

    def _ruy(self) -> dict[str, Any] | None:
        build, ruy = distro.prebuilt_ruy(self.machine), distro.table().prebuilt_ruy
        if build is None:
            return None
        architecture, pin = distro.architecture(self.machine), {ruy.package: build.sha256}
        packages = debian.package_set((ruy.package,), ruy.suite, architecture, sha256=pin)
        return {"packages": asdict(packages), "triplet": build.triplet, "neon": build.neon}
