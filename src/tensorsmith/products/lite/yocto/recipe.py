"""The recipes python3-tensorflow-lite and libtensorflowlite, and the files beside them."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from tensorsmith.catalog import boards
from tensorsmith.catalog.rows import matching
from tensorsmith.checks import child
from tensorsmith.plan.actions import STANDALONE, resource
from tensorsmith.plan.calls import with_imports
from tensorsmith.products.libraries import packages_of
from tensorsmith.products.libtensorflowlite.compile import PRODUCT as LIBRARIES
from tensorsmith.products.libtensorflowlite.compile import shared_libraries
from tensorsmith.products.libtensorflowlite.tables import lite_libraries
from tensorsmith.products.lite.cmake import board_options, compile_flags
from tensorsmith.products.lite.tables import lite_settings
from tensorsmith.products.lite.yocto import bitbake
from tensorsmith.products.lite.yocto.bitbake import assignment, plain, template
from tensorsmith.products.lite.yocto.choose import Layer
from tensorsmith.products.lite.yocto.sources import Source, Sources, pybind11
from tensorsmith.products.lite.yocto.tables import RecipeSettings, yocto
from tensorsmith.standalone import versions

NAME = "python3-tensorflow-lite"
_FOLDER = "recipes-framework/tensorflow-lite"
_PATCH_STATUS = b"Upstream-Status: Inappropriate [local change]\n\n"  # BitBake's checks ask for one


def files(layer: Layer, sources: Sources) -> dict[str, str | bytes]:
    """The recipes and their local sources, by path within the layer."""
    patches = _patches(layer.choices.request.patches)
    local: dict[str, str | bytes] = {
        "pack.py": resource(STANDALONE, "lite/pack.py"),
        "tflite-selftest": resource(__package__, "templates/selftest.py"),
        **{f"{child.MODULE}/{file.name}": file.read_bytes() for file in child.source_files()},
        "libraries.json": _library_settings(layer, sources),
        **{f"standalone/{name}": resource(STANDALONE, name) for name in with_imports(["lite.libraries"])},
        **patches,
    }
    recipe = _recipe(layer, sources, ["pack.py", "tflite-selftest", child.MODULE, *patches])
    libraries = _recipe(layer, sources, ["libraries.json", "standalone", *patches], libraries=True)
    version = re.sub(r"(?<=\d)(?=[a-z])", "~", layer.version, count=1)  # so that 2.15.0~rc1 sorts first
    beside = {f"{_FOLDER}/files/{name}": content for name, content in local.items()}
    return {
        f"{_FOLDER}/{NAME}_{version}.bb": recipe,
        f"{_FOLDER}/{LIBRARIES}_{version}.bb": libraries,
        **beside,
    }


def _library_settings(layer: Layer, sources: Sources) -> str:
    """What `standalone/lite/libraries.py` is told."""
    fetched = {source.name: bitbake.folder(source) for source in sources.dependencies}
    folders = [folder.partition("/") for folder in lite_libraries().header_folders]
    abi = layer.choices.request.cxx_abi
    settings = {
        "version": layer.version,
        "libraries": shared_libraries(layer.version),
        "packages": packages_of(LIBRARIES, layer.version, [f"-D_GLIBCXX_USE_CXX11_ABI={abi}"] if abi else []),
        "headers": lite_libraries().headers,
        # What CMake has to download lies in the build folder.
        "header_folders": [
            f"{{tree}}/{fetched[name]}/{inside}" if name in fetched else f"{{build}}/{name}/{inside}"
            for name, _, inside in folders
        ],
    }
    return json.dumps(settings, indent=1) + "\n"


def _recipe(layer: Layer, sources: Sources, local: Sequence[str], *, libraries: bool = False) -> str:
    release, request = layer.release, layer.choices.request
    floating = sources.tree.revision and not re.fullmatch(r"[0-9a-f]{40}", sources.tree.revision)
    others = [*sources.dependencies, *([] if libraries else [pybind11(release.python)])]
    return template(
        "recipe.bb.in",
        release,
        version=layer.version,
        board=layer.board.name,
        release=release.name,
        licences=bitbake.licences(release, sources.tree, others),
        addresses=bitbake.addresses(sources.tree, others, local),
        names_revision=floating
        and not release.has("implicit_revision"),  # older releases look no ref up otherwise
        from_archive=sources.tree.sha256,
        unpack="${UNPACKDIR}" if release.has("unpack_folder") else "${WORKDIR}",
        tree=bitbake.tree_folder(sources.tree),
        compatible=_compatible(layer),
        libraries=libraries,
        module="tensorflow-lite" if libraries else lite_settings().target,
        link_flags=" ".join(
            row.options.get("CMAKE_CXX_STANDARD_LIBRARIES", "") for row in _settings(layer)
        ).strip(),
        options=assignment("EXTRA_OECMAKE", _options(layer, sources), "+="),
        downloads=sources.missing,
        **_flatc(layer, sources),
        processor=board_options(layer.choices)["CMAKE_SYSTEM_PROCESSOR"],
        tuning=" ".join(flag for flag in layer.board.flags if flag.startswith(("-march=", "-mtune="))),
        flags=_flags(layer),
        optimisation=" ".join(["-O3", "-DNDEBUG", *(plain(flag, "--copt") for flag in request.copts)]),
        name=request.name or "tflite-runtime",
        arch=layer.board.arch,
        probe=child.MODULE,
    )


def _settings(layer: Layer) -> list[RecipeSettings]:
    return matching(yocto().settings, layer.choices.facts)


def _options(layer: Layer, sources: Sources) -> list[str]:
    options = {name: value for row in _settings(layer) for name, value in row.options.items()}
    options |= board_options(layer.choices)
    options["TENSORFLOW_SOURCE_DIR"] = "${S}"
    options["FETCHCONTENT_FULLY_DISCONNECTED"] = "OFF" if sources.missing else "ON"
    return [*(f"-D{name}={value}" for name, value in options.items()), *map(_location, sources.dependencies)]


def _location(source: Source) -> str:
    name = source.name.upper()
    variable = f"{name}_SOURCE_DIR" if source.by_variable else f"FETCHCONTENT_SOURCE_DIR_{name}"
    return f"-D{variable}=${{S}}/{bitbake.folder(source)}"


def _flatc(layer: Layer, sources: Sources) -> dict[str, str]:
    """Build flatc from the fetched FlatBuffers, or else through the tree's project that downloads it."""
    if not versions.matches(layer.version, boards.table().tools.flatc_releases):
        return {"project": ""}
    project, target = "tensorflow/lite/tools/cmake/native_tools/flatbuffers", "flatbuffers-flatc"
    program = f"{target}/bin/flatc"
    if fetched := next((source for source in sources.dependencies if source.name == "flatbuffers"), None):
        project, target, program = bitbake.folder(fetched), "flatc", "flatc"
    return {"project": project, "target": target, "program": program}


def _flags(layer: Layer) -> list[str]:
    lines = []
    for variable, key in (("CFLAGS", "c_flags"), ("CXXFLAGS", "cxx_flags")):
        flags = compile_flags(layer.choices, cxx=key == "cxx_flags")
        flags += [flag for row in _settings(layer) for flag in getattr(row, key)]
        lines += [f'{variable} += "{" ".join(flags)}"'] if flags else []
    return lines


def _compatible(layer: Layer) -> str:
    """The module is compiled for the board's CPU, so other machines must not get it."""
    board = layer.board
    lines = [f'COMPATIBLE_HOST = "{"aarch64" if board.arch == "aarch64" else "arm"}-.*linux"']
    if not board.generic:
        machines = [name for name in (layer.machine, *board.aliases) if name.startswith("raspberrypi")]
        lines.append(f'COMPATIBLE_MACHINE = "^({"|".join(dict.fromkeys([layer.machine, *machines]))})$"')
    if board.arch != "aarch64":
        lines.append('ARM_INSTRUCTION_SET = "arm"')
    return "\n".join(lines)


def _patches(paths: Sequence[str]) -> dict[str, bytes]:
    patches = {}
    for number, path in enumerate(map(Path, paths), 1):
        stem, content = re.sub(r"[^A-Za-z0-9]+", "-", path.stem).strip("-") or "change", path.read_bytes()
        has_status = re.search(rb"^Upstream-Status:", content, re.MULTILINE)
        patches[f"{number:04}-{stem[:100]}.patch"] = content if has_status else _PATCH_STATUS + content
    return patches
