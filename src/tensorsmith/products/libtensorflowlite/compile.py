"""Compile the static library, and make the shared ones from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tensorsmith.catalog import products
from tensorsmith.plan.actions import Action, Remove, Run
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import CXX, DEPS, ENV_BIN, SOURCE, WORK
from tensorsmith.products.libtensorflowlite.tables import lite_libraries
from tensorsmith.products.lite.cmake import BUILD, Cross
from tensorsmith.products.lite.compile import fast_actions, fast_rules, link_flags
from tensorsmith.standalone.fastbuild.groups import Family
from tensorsmith.standalone.lite.libraries import stage_libraries
from tensorsmith.system.template import Text

PRODUCT = "libtensorflowlite"
STAGE = WORK / "stage"
_BUILT = "libraries"  # in the build folder
_STATIC = "libtensorflowlite.a"


@dataclass(frozen=True)
class StageLibraries(Call):
    """Link the shared libraries, and put them in STAGE with the static one, the headers and the programs."""

    version: str
    libraries: tuple[Mapping[str, Any], ...]
    linker: tuple[Text, ...]
    headers: tuple[str, ...]
    header_folders: tuple[Text, ...]

    def describe(self) -> str:
        return "Link the shared libraries, and gather the headers"

    def invocation(self) -> Invocation:
        return Invocation(stage_libraries, None, built=BUILD / _BUILT, stage=STAGE, **vars(self))


def compile_step(choices: Choices, cross: Cross, *, tools: bool) -> Step:
    """Build the static library, and with `tools` the programs."""
    data, rules = lite_libraries(), fast_rules(choices, cross)
    families = [{name: getattr(row, name) for name in Family._fields} for row in data.families]
    rules["families"] = [*families, *rules["families"]]
    rules["library"] = {
        "folder": _BUILT,
        "archive": _STATIC,
        "added": [*data.added, *data.gpu.files],
        "programs": data.programs if tools else [],
        "for_every_program": data.for_every_program,
        "gpu": {"files": data.gpu.files, "flags": data.gpu.flags},
    }
    actions = (Remove(BUILD / _BUILT), *fast_actions(choices, cross, rules, "static"))
    return Step("compile", actions, outputs=(BUILD / _BUILT / _STATIC,))


def stage_actions(choices: Choices, *, tools: bool, gpu: bool) -> list[Action]:
    """Fill STAGE."""
    data = lite_libraries()
    flags = [*choices.cpu_flags, *choices.request.copts, *link_flags(choices)]
    if choices.static_libstdcxx:
        flags += ["-static-libstdc++", "-static-libgcc"]
    actions: list[Action] = [
        StageLibraries(
            choices.version,
            shared_libraries(choices.version),
            (CXX, *flags),
            (*(data.gpu.headers if gpu else ()), *data.headers),
            (SOURCE, *(DEPS / folder for folder in data.header_folders)),
        )
    ]
    if choices.compiler.origin == "source":  # such a compiler points what it links at its own folder
        files = [f"lib/lib{each['name']}.so.{choices.version}" for each in shared_libraries(choices.version)]
        files += [f"bin/{name}" for name in data.programs if tools]
        actions.append(Run((ENV_BIN / "patchelf", "--remove-rpath", *files), "Remove the run path", STAGE))
    return actions


def shared_libraries(version: str) -> tuple[dict[str, Any], ...]:
    """Each shared library's name, soname and symbols."""
    return tuple(
        {
            "name": library.name,
            "soname": library.soname(version),
            "exports": list(lite_libraries().exports if library.language == "c++" else library.exports),
        }
        for library in products.get(PRODUCT).library
    )
