"""Where CUDA, cuDNN and NCCL keep their files, and laying each out in the one shape that TensorFlow accepts.

The source is only read. Folders are real and files are links, because nvcc finds its parts relative to its
own folder.
"""

from __future__ import annotations

import fnmatch
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from . import archive, elf, files, versions
from .errors import UsageError
from .session import Session

# Where each kind of file lies under a root. NVIDIA's and conda's layouts come first, then /usr's.
BIN_DIRS = ("lib/nvidia-cuda-toolkit/bin", "bin", "nvvm/bin", "libexec/cuda")  # Debian's bin/nvcc is a script
HEADER_DIRS = ("targets/*/include", "include", "include/cuda", "include/*-linux-gnu")
CUPTI_HEADER_DIRS = ("extras/CUPTI/include", "include/cuda/CUPTI")
LIBRARY_DIRS = ("targets/*/lib", "lib64", "lib/*-linux-gnu", "lib", "extras/CUPTI/lib64")
LIBDEVICE_DIRS = ("nvvm/libdevice", "lib/nvidia-cuda-toolkit/libdevice", "share/cuda")

# Under /usr or in a conda environment CUDA shares its folders with everything else, so its files go by name.
TOOLS = "nvcc ptxas nvlink fatbinary bin2c cudafe* nvprune nvdisasm cuobjdump cu++filt __nvcc_* tileiras crt"
HEADERS = """cuda* cuComplex.h cublas* cufft* curand* cusolver* cusparse* cupti* cufile.h cub cccl thrust
    crt nv nv_decode.h nvfunctional nvml.h nvrtc.h nvvm.h nvperf_* nvtx3 nvToolsExt* nvPTXCompiler.h
    nvJitLink.h nvFatbin.h Openacc Openmp builtin_types.h channel_descriptor.h common_functions.h
    cooperative_groups* device_* driver_* fat[bB]inary* generated_*_meta.h host_config.h host_defines.h
    library_types.h math_constants.h math_functions* mma.h sm_[0-9]* surface_* texture_* vector_functions.*
    vector_types.h"""
LIBRARIES = """libcudart* libcudadevrt* libculibos* libcublas* libcufft* libcurand* libcusolver* libcusparse*
    libcupti* libcufile* libnvrtc* libnvJitLink* libnvfatbin* libnvToolsExt* libnvtx* libnvperf* libnvvm*
    libnvptxcompiler* libcheckpoint.so libpcsamplingutil.so liblapack_static.a libmetis_static.a"""

# What TensorFlow's configure and CUDA rule open.
REQUIRED = (
    (BIN_DIRS, "nvcc ptxas fatbinary nvlink cicc"),
    (LIBDEVICE_DIRS, "libdevice*.bc"),
    (HEADER_DIRS, "cuda_runtime.h cublas_api.h cufft.h curand.h cusolverDn.h cusparse.h"),
    ((*HEADER_DIRS, *CUPTI_HEADER_DIRS), "cupti.h"),
    (
        LIBRARY_DIRS,
        "libcudart.so* libcudart_static.a libcublas.so* libcufft.so* libcurand.so* libcusolver.so*",
    ),
    (LIBRARY_DIRS, "libcusparse.so* libcupti.so* stubs/libcuda.so"),
)

PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
LD_LIBRARY_PATH += $(TOP)/lib64:
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"""
CCCL_PROFILE = 'SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)\n'

TITLES = {"cuda": "CUDA", "cudnn": "cuDNN", "nccl": "NCCL"}
VERSION_MACROS = {
    "cudnn": ("CUDNN_MAJOR", "CUDNN_MINOR", "CUDNN_PATCHLEVEL"),
    "nccl": ("NCCL_MAJOR", "NCCL_MINOR", "NCCL_PATCH"),
}


def folders(root: Path, patterns: Iterable[str]) -> list[Path]:
    """The folders that exist under `root`, this machine's architecture before any other's."""
    machine = os.uname().machine
    own = (machine, "sbsa") if machine == "aarch64" else (machine,)
    found: list[Path] = []
    for pattern in patterns:
        matches = sorted(path for path in root.glob(pattern) if path.is_dir())
        native = [path for path in matches if any(name in str(path.relative_to(root)) for name in own)]
        found += native or matches
    return found


def missing_parts(exists: Callable[[str], bool]) -> list[str]:
    """The files that a toolkit lacks. `exists` tells whether a pattern matches anything below its root."""
    return [
        re.sub(r".*/|\*$", "", name)
        for places, names in REQUIRED
        for name in names.split()
        if not any(exists(f"{place}/{name}") for place in places)
    ]


def entries(places: Iterable[Path], patterns: str) -> list[Path]:
    """What lies in `places` under one of the names in `patterns`, leaving out dangling links."""
    wanted = re.compile("|".join(fnmatch.translate(pattern) for pattern in patterns.split()))
    return [
        path
        for place in places
        for path in sorted(place.iterdir())
        if wanted.match(path.name) and path.exists()
    ]


def link(target: "Path | str", name: Path) -> None:
    """Link `name` to a file, or mirror a folder file by file. What is there already stays."""
    if isinstance(target, Path) and target.is_dir():
        for child in entries([target], "*"):
            if not (child.is_dir() and child.resolve() in (target.resolve(), *target.resolve().parents)):
                link(child, name / child.name)
    elif not os.path.lexists(name):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.symlink_to(target)


def macro(header: Path, name: str) -> int | None:
    """The number that a header defines `name` as."""
    match = re.search(rf"#\s*define\s+{name}\s+(\d+)", header.read_text(errors="replace"))
    return int(match.group(1)) if match else None


def link_libraries(paths: Iterable[Path], out: Path, version: Sequence[int] = ()) -> None:
    """Make the chain libx.so -> soname -> file for each library, whatever its copies are called.

    Of several versions side by side, the one that agrees with `version` is taken, else the one that the
    source's own libx.so leads to, else the newest.
    """
    candidates: dict[str, list[tuple[tuple[bool, tuple[int, ...]], Path, str]]] = {}
    for path in paths:
        stem, shared, _ = path.name.partition(".so")
        if not shared:
            link(path, out / path.name)
            continue
        real = path.resolve()
        name = elf.soname(real) if real.is_file() else None
        own = max(versions.found_in(each.partition(".so")[2]) for each in (real.name, name or ""))
        if name and versions.agree(_dotted(own), _dotted(version)):
            rank = (not version and path.name == f"{stem}.so" and path.is_symlink(), own)
            candidates.setdefault(stem, []).append((rank, real, name))
    for stem, found in candidates.items():
        _, real, name = max(found, key=lambda item: (item[0], len(item[1].name)))
        file = real.name if real.name.startswith(f"{name}.") or name.count(".") > 2 else name
        link(real, out / file)
        link(file, out / name)
        link(name, out / f"{stem}.so")


def find_root(source: Path, marks: Sequence[str]) -> Path | None:
    """The root that holds one of `marks`: `source`, what it is a part of, or a folder just inside it."""
    above = [source] if source.is_dir() else []
    if source.is_file() or re.fullmatch(r"bin|include|lib(64)?|\w+-linux-gnu", source.name):
        above += list(source.parents)[:3]
    for group in (above, source.glob("*/"), source.glob("*/*/"), source.glob("*/*/*/")):
        for root in sorted(group, key=lambda path: -len(path.parts)):
            if any(any(root.glob(mark)) for mark in marks):
                return root
    return None


def check_version(kind: str, found: Sequence[int], wanted: str, root: Path) -> None:
    """Refuse a source of another version than the one asked for."""
    have = _dotted(found)
    if not versions.agree(have, wanted):
        raise UsageError(
            f"{root} holds {TITLES[kind]} {have}, not {wanted}.",
            f"Ask for version {have}, or give the path of {TITLES[kind]} {wanted}.",
        )


def link_toolkit(root: Path, out: Path) -> None:
    """Link the tools, headers and libraries of the toolkit at `root`."""
    bins, libraries = folders(root, BIN_DIRS), folders(root, LIBRARY_DIRS)
    headers = folders(root, HEADER_DIRS + CUPTI_HEADER_DIRS)
    for paths, folder in (
        (entries(bins, TOOLS), "bin"),
        (entries(bins, "cicc"), "nvvm/bin"),
        (entries(folders(root, LIBDEVICE_DIRS), "libdevice*.bc"), "nvvm/libdevice"),
        (entries(folders(root, ["nvvm"]), "include lib64"), "nvvm"),
        ([path for path in entries(headers, HEADERS) if path not in headers], "include"),
        (
            entries([stubs for lib in libraries for stubs in folders(lib, ["stubs"])], "lib*.so"),
            "lib64/stubs",
        ),
        (entries([root], "version.txt version.json EULA.txt"), "."),
    ):
        for path in paths:
            link(path, out / folder / path.name)
    for place in libraries:
        link_libraries(entries([place], LIBRARIES), out / "lib64")


def link_stray_cublas(root: Path, out: Path, major: int) -> None:
    """CUDA 10.1 and 10.2 install cuBLAS under /usr, or in the other one's folder."""
    for place in (root.parent.parent, Path("/usr"), *sorted(root.parent.glob(f"cuda-{major}.*"))):
        headers = entries(folders(place, HEADER_DIRS), "cublas*.h")
        if any(macro(header, "CUBLAS_VER_MAJOR") == major for header in headers):
            for header in headers:
                link(header, out / "include" / header.name)
            link_libraries(entries(folders(place, LIBRARY_DIRS), "libcublas*"), out / "lib64", [major])
            return


def add_old_names(out: Path, version: tuple[int, int]) -> None:
    """Add the names that TensorFlow 1.13 and earlier look for and later toolkits dropped."""
    if (out / "include/crt/math_functions.hpp").exists():
        link("crt/math_functions.hpp", out / "include/math_functions.hpp")
    if version[0] == 10:  # from 10.1 the sonames end in .10
        for library in entries([out / "lib64"], "libcu*.so.10"):
            link(library.name, library.with_name(f"{library.name}.{version[1]}"))


def assemble_toolkit(source: Path, out: Path, wanted: str) -> Sequence[int]:
    """Make `out` a complete toolkit from the one at or near `source`."""
    root = find_root(source, [f"{folder}/cuda.h" for folder in HEADER_DIRS])
    if root is not None and root.parts[-2:] == (
        "lib",
        "cuda",
    ):  # Debian's /usr/lib/cuda is nearly empty
        root = root.parent.parent
    number = root and macro(entries(folders(root, HEADER_DIRS), "cuda.h")[0], "CUDA_VERSION")
    if root is None or not number:
        raise UsageError(
            f"There is no CUDA toolkit in {source}: no cuda.h.",
            "Give the folder that holds bin/nvcc and include/cuda.h, or a version to have it provided.",
        )
    version = (number // 1000, number % 1000 // 10)
    check_version("cuda", version, wanted, root)
    link_toolkit(root, out)
    math = root.parent.parent / "math_libs" / root.name  # the HPC SDK keeps the libraries beside the compiler
    if math.is_dir():
        link_toolkit(math, out)
    if not (out / "include/cublas_api.h").exists() and version[0] == 10:
        link_stray_cublas(root, out, version[0])
    missing = missing_parts(lambda pattern: any(out.glob(pattern)))
    if missing:
        raise UsageError(
            f"The CUDA toolkit in {root} is incomplete: it has no {', '.join(missing)}.",
            "Install the whole toolkit with its -dev packages, or give a version to have one provided.",
        )
    add_old_names(out, version)
    link("../../include", out / "extras/CUPTI/include")
    link("../../lib64", out / "extras/CUPTI/lib64")
    (out / "bin/nvcc.profile").write_text(PROFILE + (CCCL_PROFILE if (out / "include/cccl").is_dir() else ""))
    return version


def link_headers(kind: str, root: Path, out: Path, wanted: str) -> tuple[int, ...]:
    """Link a library's headers and return their version. NVIDIA's .deb files add _v8 to each name."""
    headers = entries([*folders(root, HEADER_DIRS), root], f"{kind}*.h {kind}_device")
    major = versions.major(wanted) or r"\d+"
    for header in sorted(headers, key=lambda path: not re.search(rf"_v{major}\.h$", path.name)):
        link(header, out / "include" / header.name)
        link(header, out / "include" / re.sub(rf"_v{major}\.h$", ".h", header.name))
    for header in entries([out / "include"], f"{kind}.h {kind}_version.h"):
        version = [macro(header, name) for name in VERSION_MACROS[kind]]
        if None not in version:
            return tuple(part or 0 for part in version)
    return ()


def assemble_library(kind: str, source: Path, out: Path, wanted: str) -> Sequence[int]:
    """Make `out` hold the headers and the libraries of cuDNN or NCCL, and nothing else."""
    title = TITLES[kind]
    marks = [f"{folder}/{kind}*.h" for folder in HEADER_DIRS]
    root = find_root(source, marks) or find_root(source, [f"{kind}.h"])
    version = link_headers(kind, root, out, wanted) if root else ()
    if root is None or not version or not (out / "include" / f"{kind}.h").exists():
        raise UsageError(
            f"There is no {title} in {source}: no {kind}.h with a version.",
            f"Give NVIDIA's {title} archive for Linux, a folder with its include and lib, or a version.",
        )
    check_version(kind, version, wanted, root)
    found = entries([*folders(root, LIBRARY_DIRS), root], f"lib{kind}*.so*")
    link_libraries(found, out / "lib64", version)
    if not (out / "lib64" / f"lib{kind}.so.{version[0]}").exists():
        seen = ", ".join(path.name for path in found if path.name.startswith(f"lib{kind}.")) or "none"
        raise UsageError(
            f"{root} has the headers of {title} {_dotted(version)} but no intact library "
            f"of that version (found: {seen}).",
            f"Unpack NVIDIA's archive again, or give the archive itself with --{kind}.",
        )
    for licence in entries([root], "LICENSE* *SLA*.txt"):
        link(licence, out / licence.name)
        if kind == "nccl":
            link(licence, out / "NCCL-SLA.txt")  # the name that the first TensorFlows with NCCL 2 package
    return version


def assemble(kind: str, source: Path, out: Path, wanted: str) -> str:
    """Assemble one component in `out`, and return its version."""
    source = source.resolve()
    version = (
        assemble_toolkit(source, out, wanted)
        if kind == "cuda"
        else assemble_library(kind, source, out, wanted)
    )
    link("lib64", out / "lib")
    return _dotted(version)


def unpacked(ctx: Session, kind: str, path: Path) -> Path:
    """A folder of the cache with the contents of the user's archive, less the static libraries."""
    if not archive.is_archive(path):
        raise UsageError(
            f"{path} is not an archive.",
            f"Give NVIDIA's .tgz or .tar.xz of {TITLES[kind]}, or a folder. A download made without "
            "logging in to NVIDIA's site may be a web page.",
        )
    sha256 = files.sha256_file(path)
    ctx.record("inputs", kind, {"origin": "host", "file": path.name, "sha256": sha256})

    def unpack(staging: Path) -> None:
        ctx.activity(f"Unpack {path.name}")
        archive.extract(path, staging, keep=lambda name: not re.search(r"lib(cudnn|nccl)\w*\.a$", name))

    return ctx.cache.ensure("toolchains", f"{kind}-archive-{sha256[:10]}", unpack)


def assemble_first(ctx: Session, kind: str, sources: Sequence[str], out: str, wanted: str) -> None:
    """Replace `out` with a component from the first of some folders or archives that holds it."""
    for source in map(Path, sources):
        files.remove(Path(out))
        try:
            assemble(kind, unpacked(ctx, kind, source) if source.is_file() else source, Path(out), wanted)
            return
        except UsageError:
            if source == Path(sources[-1]):
                raise


def _dotted(numbers: Sequence[int]) -> str:
    return ".".join(map(str, numbers))
