"""CUDA toolkits and NVIDIA's libraries, in NVIDIA's, Debian's, conda's and pip's layouts."""

import posixpath
import re
import shlex
from dataclasses import dataclass

from tensorsmith.host.machine import Machine
from tensorsmith.host.model import Tool
from tensorsmith.host.probes import places
from tensorsmith.standalone import cuda_layout, versions
from tensorsmith.standalone.errors import Finding

_DEBIAN_NVCC = "/usr/lib/nvidia-cuda-toolkit/bin/nvcc"
_TOOLKIT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDA_TOOLKIT_PATH", "EBROOTCUDA")
_TOOLKIT_GLOBS = ("/usr/local/cuda", "/usr/local/cuda-*", "/opt/cuda*", "/opt/nvidia/hpc_sdk/*/*/cuda/[0-9]*")


@dataclass(frozen=True)
class _Library:
    title: str
    soname: str
    headers: tuple[str, ...]  # patterns, in the order to try
    macros: tuple[str, ...]


_LIBRARIES = {
    "cudnn": _Library(
        "cuDNN",
        "libcudnn.so",
        ("cudnn_version*.h", "cudnn.h", "cudnn_v[0-9].h"),
        cuda_layout.VERSION_MACROS["cudnn"],
    ),
    "nccl": _Library("NCCL", "libnccl.so", ("nccl.h",), cuda_layout.VERSION_MACROS["nccl"]),
    "tensorrt": _Library(
        "TensorRT",
        "libnvinfer.so",
        ("NvInferVersion.h", "NvInfer.h"),
        ("NV_TENSORRT_MAJOR", "NV_TENSORRT_MINOR", "NV_TENSORRT_PATCH"),
    ),
}


def toolkits(machine: Machine) -> tuple[Tool, ...]:
    """Every CUDA toolkit, the one that the environment points at first."""
    return tuple(filter(None, (toolkit_at(machine, prefix) for prefix in _toolkit_prefixes(machine))))


def libraries(machine: Machine, kind: str) -> tuple[Tool, ...]:
    """Every `cudnn`, `nccl` or `tensorrt`."""
    name = kind.upper()
    variables = (f"{name}_{end}" for end in ("PATH", "ROOT", "HOME", "INSTALL_PATH"))
    prefixes = [*map(machine.env, (*variables, f"EBROOT{name}"))]
    prefixes += map(posixpath.dirname, machine.search_path("LD_LIBRARY_PATH"))
    prefixes = [re.sub(r"/targets/[^/]+$|^/usr/lib$", "", prefix) for prefix in prefixes]
    prefixes += [*_toolkit_prefixes(machine), "/usr", "/usr/local"]
    prefixes += [f"{site}/nvidia/{kind}" for site in places.site_packages(machine)]
    existing = places.distinct(machine, (prefix for prefix in prefixes if prefix and machine.kind(prefix)))
    return tuple(filter(None, (library_at(machine, kind, machine.real(prefix)) for prefix in existing)))


def toolkit_at(machine: Machine, prefix: str) -> Tool | None:
    """The toolkit in a folder, if there is one."""
    layout = _layout(machine, prefix)
    nvcc = _DEBIAN_NVCC if layout == "debian" and machine.kind(_DEBIAN_NVCC) else f"{prefix}/bin/nvcc"
    has_nvcc = machine.kind(nvcc) == "program"
    shared = prefix in ("/usr", "/usr/local")  # a lone nvcc there is a wrapper for a toolkit elsewhere
    version = _toolkit_version(machine, prefix, nvcc if has_nvcc and not shared else None)
    if version is None or (shared and not has_nvcc):
        return None
    # The HPC SDK keeps the maths libraries beside the compiler.
    above, name = posixpath.split(prefix)
    roots = [prefix, f"{posixpath.dirname(above)}/math_libs/{name}"]
    missing = _missing_parts(machine, roots)
    problems = []
    if "cublas_api.h" in missing and version.startswith("10.") and _headers(machine, "/usr", "cublas_api.h"):
        missing = [name for name in missing if "cublas" not in name]
        message = f"CUDA {version} keeps cuBLAS outside {prefix}, where older TensorFlow does not look."
        problems.append(
            Finding("cuda-split-layout", "warning", message, "None: a build joins them in its own copy.")
        )
    if missing:
        lacking = ", ".join(missing[:6]) + (" and more" if missing[6:] else "")
        message = f"CUDA {version} in {prefix} lacks {lacking}, so it cannot build TensorFlow."
        fix = "`tensorsmith build` provides a complete toolkit; or install the missing development packages."
        problems.append(Finding("cuda-toolkit-incomplete", "error", message, fix))
    return Tool(version, prefix, layout, problems=tuple(problems))


def library_at(machine: Machine, kind: str, prefix: str) -> Tool | None:
    """The `cudnn`, `nccl` or `tensorrt` in a folder, if there is one."""
    library = _LIBRARIES[kind]
    files = [
        f"{folder}/{name}"
        for folder in _library_folders(machine, prefix)
        for name in machine.names(folder, f"{library.soname}*")
        if machine.kind(f"{folder}/{name}")
    ]
    declared = _declared_version(machine, library, prefix)
    built = max(
        (machine.real(path).rpartition(".so")[2].strip(".") for path in files), key=_fullest, default=""
    )
    if not declared and not built:
        return None
    version, problems = declared or built, []
    where = f"{library.title} {version} in {prefix}"
    if not declared or not files:
        message = f"{where} has no {'library' if declared else 'headers'}, so it cannot be built against."
        fix = f"Install its {'runtime' if declared else 'development'} package, or let a build provide one."
        problems.append(Finding(f"{kind}-incomplete", "error", message, fix))
    elif built and not any(_agree(declared, machine.real(path)) for path in files):
        message = f"{where} has the headers of {declared} but the library of {built}."
        problems.append(
            Finding(f"{kind}-version-mismatch", "error", message, "Install both from one release.")
        )
    if copied := _copied_links(machine, files):
        message = f"{where} has copies of its library where links belong; ldconfig warns about that."
        problems.append(Finding(f"{kind}-symlinks", "warning", message, copied))
    return Tool(
        version,
        prefix,
        _layout(machine, prefix),
        cuda=_built_for(machine, kind, prefix),
        problems=tuple(problems),
    )


def _toolkit_prefixes(machine: Machine) -> list[str]:
    prefixes = list(map(machine.env, _TOOLKIT_VARIABLES))
    for nvcc in places.programs(machine, machine.search_path(), "nvcc", "nvcc"):
        prefixes.append(posixpath.dirname(posixpath.dirname(machine.real(nvcc))))
    for pattern in _TOOLKIT_GLOBS:
        prefixes += sorted(machine.glob(pattern), key=versions.found_in, reverse=True)
    prefixes += ["/usr", *places.conda_prefixes(machine)]
    for site in places.site_packages(machine):
        prefixes += [*places.children(machine, f"{site}/nvidia", "cu[0-9]*"), f"{site}/nvidia/cuda_runtime"]
    debian = ("/usr/lib/cuda", "/usr/lib/nvidia-cuda-toolkit")
    real = (machine.real(prefix) for prefix in prefixes if prefix and machine.kind(prefix) == "folder")
    return list(dict.fromkeys("/usr" if prefix in debian else prefix for prefix in real))


def _layout(machine: Machine, prefix: str) -> str:
    if prefix == "/usr":
        return "debian"
    if "-packages/nvidia" in prefix:
        return "pip"
    return "conda" if machine.kind(f"{prefix}/conda-meta") else "nvidia"


def _missing_parts(machine: Machine, roots: list[str]) -> list[str]:
    return cuda_layout.missing_parts(lambda pattern: any(machine.glob(f"{root}/{pattern}") for root in roots))


def _folders(machine: Machine, prefix: str, patterns: tuple[str, ...]) -> list[str]:
    return [folder for pattern in patterns for folder in machine.glob(f"{prefix}/{pattern}")]


def _headers(machine: Machine, prefix: str, pattern: str) -> list[str]:
    folders = _folders(machine, prefix, cuda_layout.HEADER_DIRS)
    return [path for folder in folders for path in places.children(machine, folder, pattern)]


def _library_folders(machine: Machine, prefix: str) -> list[str]:
    folders = _folders(machine, prefix, cuda_layout.LIBRARY_DIRS)
    return places.distinct(machine, places.system_library_folders(machine) if prefix == "/usr" else folders)


def _toolkit_version(machine: Machine, prefix: str, nvcc: str | None) -> str | None:
    described = machine.read(f"{prefix}/version.json") + machine.read(f"{prefix}/version.txt")
    if match := re.search(
        r'"cuda"\s*:\s*\{[^}]*"version"\s*:\s*"(\d+\.\d+)|CUDA Version (\d+\.\d+)', described
    ):
        return match[1] or match[2]
    for header in _headers(machine, prefix, "cuda_runtime_api.h"):
        number = places.defines(machine, header, "CUDART_").get("VERSION", "")
        if number.isdigit():
            return f"{int(number) // 1000}.{int(number) % 1000 // 10}"
    match = re.search(r"release (\d+\.\d+)", machine.run(nvcc, "--version")[1]) if nvcc else None
    return match[1] if match else None


def _declared_version(machine: Machine, library: _Library, prefix: str) -> str | None:
    for header in (path for pattern in library.headers for path in _headers(machine, prefix, pattern)):
        prefix_length = library.macros[0].rindex("_") + 1
        names = [macro[prefix_length:] for macro in library.macros]
        macros = places.defines(machine, header, library.macros[0][:prefix_length])
        parts = [macros.get(name, "") for name in names]
        if not all(map(str.isdigit, parts)):  # TensorRT 10 defines them through another set
            macros = places.defines(machine, header, "TRT_")
            parts = [macros.get(f"{name}_ENTERPRISE", "") for name in names]
        if all(map(str.isdigit, parts)):
            return ".".join(parts)
    return None


def _fullest(version: str) -> tuple[int, tuple[int, ...]]:
    return version.count("."), versions.found_in(version)


def _agree(declared: str, library_path: str) -> bool:
    built = versions.found_in(library_path.rpartition(".so")[2])[:2]
    return bool(built) and built == versions.found_in(declared)[: len(built)]


def _copied_links(machine: Machine, files: list[str]) -> str:
    """The command that repairs sonames which are files rather than links; empty if there are none."""
    commands = []
    for path in files:
        folder, name = posixpath.split(path)
        fuller = [other for other in files if other.startswith(f"{path}.")]
        if fuller and posixpath.basename(machine.real(path)) == name:
            target = posixpath.basename(max(fuller, key=_fullest))
            if all(machine.real(other) != machine.real(path) for other in fuller):
                commands.append(shlex.join(["sudo", "ln", "-sf", target, f"{folder}/{name}"]))
    return f"A build repairs its own copy. To repair this one: {' && '.join(commands)}" if commands else ""


def _built_for(machine: Machine, kind: str, prefix: str) -> str | None:
    """The CUDA major version of a library, from the package that installed it or the toolkit around it."""
    layout = _layout(machine, prefix)
    if layout == "pip":
        evidence = machine.names(posixpath.dirname(posixpath.dirname(prefix)), f"nvidia_{kind}_cu*")
    elif layout == "debian":
        evidence = machine.names("/var/lib/dpkg/info", f"lib{kind}*-cuda-*.list")
    elif layout == "conda":
        evidence = machine.names(f"{prefix}/conda-meta", "cuda-version-*")
    else:
        return (_toolkit_version(machine, prefix, None) or "").partition(".")[0] or None
    match = re.search(r"(?:_cu|-cuda-|cuda-version-)(\d+)", " ".join(evidence))
    return match[1] if match else None
