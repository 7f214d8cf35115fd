"""Stand-ins for the repositories that TensorFlow 2.14.1 would download, made from the package registries.

They go in through `--override-repo`. `repos` says what kinds there are.
"""

import hashlib
import re
import sys
from pathlib import Path

from tensorsmith.catalog import distro
from tensorsmith.catalog.distro import SourcePackage
from tensorsmith.standalone import archive, files
from tensorsmith.standalone.debian_packages import source_tarball
from tensorsmith.store import pypi
from tensorsmith.store.debian import archive as debian_archive
from tensorsmith.store.debian import package_set, source_of
from tensorsmith.system.context import Context
from tests.support.standins import full, repos

VERSION = "2.14.1"
PYTHON = "{}.{}".format(*sys.version_info)  # whose headers stand in for the downloaded interpreter's

# repository -> the name of the same source among Lite's CMake dependencies
SHARED_WITH_CMAKE = {
    "FP16": "fp16",
    "FXdiv": "fxdiv",
    "arm_neon_2_x86_sse": "neon2sse",
    "com_google_absl": "abseil-cpp",
    "cpuinfo": "cpuinfo",
    "eigen_archive": "eigen",
    "farmhash_archive": "farmhash",
    "fft2d": "fft2d",
    "flatbuffers": "flatbuffers",
    "gemmlowp": "gemmlowp",
    "pthreadpool": "pthreadpool",
}
PYBIND11 = SourcePackage(
    package="pybind11",
    sha256="5d8c4c5dda428d3a944ba3d2a5212cb988c2fae4670d58075a5a49075a6ca315",
    suites=("bookworm",),
)
KISSFFT = SourcePackage(
    package="kissfft",
    sha256="76c1aac87ddb7258f34b08a13f0eebf9e53afa299857568346aa5c82bcafaf1a",
    suites=("bookworm", "trixie"),
)
LLVM = SourcePackage(
    package="llvm-toolchain-17",
    sha256="04c12edc1995d9bb15da30d69f0207dda43b7833eaa989176c099e465cd38aee",
    suites=("trixie",),
)
BINARIES = (
    package_set(("bazel-skylib", "protobuf-compiler", "libprotobuf-dev", "libprotobuf32", "libprotoc32")),
    package_set(("libruy-dev",), "trixie"),
)
_RULES = re.compile(r"third_party/|.*(BUILD|\.bzl)$")
_LLVM_PARTS = re.compile(r"(?!llvm/(test|docs)/)(llvm|mlir|utils|cmake|third-party)/")
_WHEEL_HEADERS = re.compile(r"include/(?!tensorflow/|external/llvm)")


def arguments(cache, *, whole=False):
    """Command-line words that put the stand-ins in: those for Lite, or with `whole` for the pip package."""
    folder = provide(cache, whole=whole)
    return [f"--override-repo={path.name}={path}" for path in sorted(folder.iterdir()) if path.is_dir()]


def provide(cache, *, whole=False):
    """The folder of stand-ins, made once in `cache`."""
    ctx = Context(cache, sources="distro")
    code = b"".join(Path(module.__file__).read_bytes() for module in (repos, full)[: 1 + whole])
    name = f"{'pip' if whole else 'lite'}-{hashlib.sha256(code + PYTHON.encode()).hexdigest()[:8]}"

    def make(folder):
        scratch = folder / "scratch"
        tree = _source(ctx, distro.tree(VERSION), scratch / "tree", _RULES.match)
        made, parts = repos.Repositories(folder, tree), _parts(ctx, scratch, whole)
        repos.add_common(made, parts)
        if whole:
            full.add_full(made, parts)
        files.remove(scratch)

    return cache.ensure("standins", name, make)


def _parts(ctx, scratch, whole):
    cmake = distro.table().releases[VERSION].lite
    sources = {name: cmake[other] for name, other in SHARED_WITH_CMAKE.items()} | {"pybind11": PYBIND11}
    parts = {name: _source(ctx, package, scratch / name) for name, package in sources.items()}
    for packages in BINARIES:
        packages.unpack(ctx, scratch / "debs")
    if whole:
        parts["kissfft"] = _source(ctx, KISSFFT, scratch / "kissfft")
        parts["llvm"] = _source(ctx, LLVM, scratch / "llvm", _LLVM_PARTS.match)
        (wheel,) = pypi.wheels(ctx, [f"tensorflow-cpu=={VERSION}"], deps=False)
        archive.extract(wheel, scratch / "wheel", strip=1, keep=_WHEEL_HEADERS.match)
    return parts | {"debs": scratch / "debs", "headers": scratch / "wheel/include"}


def _source(ctx, package, folder, keep=None):
    archive.extract(source_tarball(ctx, debian_archive(), source_of(package)), folder, strip=1, keep=keep)
    return folder
