"""The source step: the tree and its dependencies, made ready for CMake."""

import re
from typing import ClassVar

from tensorsmith.recipes.lite.ops import CheckModels
from tensorsmith.recipes.lite.xnnpack import xnnpack_changes
from tensorsmith.resolve.choices import Choices
from tensorsmith.sources.actions import Edit
from tensorsmith.sources.lite import dependency_actions
from tensorsmith.sources.tree import tree_actions
from tensorsmith.system.actions import Action, frozen_action
from tensorsmith.system.context import Context
from tensorsmith.system.errors import UsageError
from tensorsmith.system.refs import DEPS, SOURCE, WORK
from tensorsmith.system.step import Step
from tensorsmith.system.text import Text

# CMake reads these as list separators, patterns or escapes; a colon would split PATH.
_UNSAFE = re.compile(r'[;:$#"\\\[\]*?\n]')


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


@frozen_action
class CheckWorkFolder(Action):
    """Refuse, before anything is fetched, a work folder that upstream's CMake files would misread."""

    minor: ClassVar[bool] = True

    def describe(self) -> str:
        return "Check that CMake can use the work folder's path"

    def run(self, ctx: Context) -> None:
        if found := _UNSAFE.search(ctx.text(WORK)):
            raise UsageError(
                f"CMake cannot build under a path that holds {found[0]!r}: {ctx.text(WORK)}",
                "Set TENSORSMITH_CACHE to another folder. Spaces and non-ASCII letters are fine.",
            )

    def shell(self) -> list[str]:
        return []
