"""--with gpu: the headers that the OpenCL delegate is compiled against."""

from tensorsmith.plan.actions import Action, Link
from tensorsmith.plan.placeholders import WORK
from tensorsmith.products.libtensorflowlite.tables import lite_libraries
from tensorsmith.standalone.debian_packages import PackageSet
from tensorsmith.store.debian import package_set
from tensorsmith.system.template import Text, ref
from tensorsmith.toolchain.cross import DebianTree

HEADERS = WORK / "gpu-headers"  # a folder for each set, with its licence
_UNPACKED = ref("khronos_headers")


def header_packages() -> PackageSet:
    """The packages that hold the headers, which are the same on every architecture."""
    gpu = lite_libraries().gpu
    names = (*(each.package for each in gpu.header_sets.values()), *gpu.other_packages)
    return package_set(names, gpu.suite, "amd64")


def header_actions() -> tuple[Action, ...]:
    """Lay the headers out as CMake expects each of its downloads."""
    title = "Debian's OpenCL, Vulkan, OpenGL ES and EGL headers"
    only = ("usr/include", "usr/share/doc")
    actions: list[Action] = [DebianTree("khronos-headers", title, (header_packages(),), _UNPACKED, only)]
    for name, headers in lite_libraries().gpu.header_sets.items():
        actions.append(Link(HEADERS / name / headers.link, _UNPACKED / headers.folder))
        actions.append(
            Link(HEADERS / name / "LICENSE", _UNPACKED / f"usr/share/doc/{headers.package}/copyright")
        )
    return tuple(actions)


def cmake_options() -> dict[str, Text]:
    """The CMake variables that turn the delegate on."""
    sets = lite_libraries().gpu.header_sets
    return {
        "TFLITE_ENABLE_GPU": "ON",
        **{f"FETCHCONTENT_SOURCE_DIR_{name.upper()}": HEADERS / name for name in sets},
    }
