"""Turn choices into configure's answers and Bazel's options, by the rows of the catalog's eras."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tensorsmith.catalog import eras
from tensorsmith.catalog.faults import Fix, fixes_with_needs
from tensorsmith.plan.choices import Choice, Choices
from tensorsmith.plan.placeholders import CC, CUDA, CUDNN, NCCL, PYTHON
from tensorsmith.sources.changes import PINS
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import NoPlanError, UsageError, did_you_mean
from tensorsmith.system.template import Text, join, with_names


@dataclass(frozen=True)
class BuildSettings:
    """All that the catalog and the request say about one build."""

    answers: Mapping[str, Text]
    required: frozenset[str]  # the answers that configure.py must know
    written: tuple[str, ...]
    blank: tuple[str, ...]
    options: tuple[Text, ...]
    fixes: tuple[Fix, ...]
    packaging: eras.Packaging


def settings_for(choices: Choices) -> BuildSettings:
    """Work out a build's settings, or refuse a request that its release cannot meet."""
    packaging = eras.packaging(choices.version, choices.tree.wheel_targets if choices.tree else frozenset())
    traits = _traits(choices) | {f"packaging:{packaging.id}"}
    features = _features(choices, traits)
    traits |= {f"with:{feature.name}" for feature, on in features if on}
    rows = [*eras.settings(choices.version, traits), *_feature_settings(features)]
    rows.sort(key=lambda row: row.user_row)  # the user's rows override features too
    values = _values(choices)
    if refusal := next((row.refuse for row in rows if row.refuse), None):
        raise NoPlanError(f"TensorFlow {choices.version} {refusal[0]}", " ".join(refusal[1:]))
    repairs = fixes_with_needs([*choices.fixes, *(id for row in rows for id in row.fixes)])
    options = [
        *(with_names(option, values) for row in rows for option in row.options),
        *_processor_options(choices),
        *(option for fix in repairs for option in fix.options),
        *_language_options(choices),
    ]
    return BuildSettings(
        answers={name: with_names(value, values) for row in rows for name, value in row.answers.items()},
        # Declining something that the tree no longer asks about does no harm.
        required=frozenset(
            n for r in rows for n, value in r.answers.items() if value != "0" and not r.optional
        ),
        written=tuple(name for row in rows for name in row.written),
        blank=tuple(question for row in rows for question in row.blank),
        options=(*dict.fromkeys(options), *(f"--copt={flag}" for flag in choices.request.copts)),
        fixes=tuple(repairs),
        packaging=packaging,
    )


def _is_local(choice: Choice | None) -> bool:
    return choice is not None and choice.origin != "hermetic"


def _traits(choices: Choices) -> set[str]:
    """The words that a row's `when` may use, besides `packaging:ID` and `with:FEATURE`."""
    request, compiler, cuda = choices.request, choices.compiler, choices.cuda is not None
    configs = choices.tree.configs if choices.tree else frozenset()
    facts = {
        choices.target.arch: True,
        compiler.name: True,
        "local_clang": compiler.name == "clang" and _is_local(compiler),
        "hermetic_cc": not _is_local(compiler),
        "downloads_compiler": eras.downloads_compiler(choices.version, configs),
        "static_libstdcxx": choices.static_libstdcxx,
        "cuda": cuda,
        "nvcc": cuda and choices.cuda_compiler != "clang",
        "local_cuda": _is_local(choices.cuda),
        "local_cudnn": cuda and _is_local(choices.cudnn),
        "local_nccl": cuda and _is_local(choices.nccl),
        "runs_target": runs_target(choices),
        "host_configuration": choices.bazel is not None
        and eras.has_host_configuration(choices.bazel.version),
        "system_libs": bool(request.system_libs),
        "pinned": bool(request.pin_deps),
        "released": request.ref is None and versions.is_release(choices.version),
    }
    return {trait for trait, holds in facts.items() if holds}


def runs_target(choices: Choices) -> bool:
    """Whether every machine that takes part in the build is known to run code made for the target."""
    host = choices.build_host
    if choices.request.remote_executor or choices.target.arch != host.arch:
        return False
    return choices.cpu == host.cpu or frozenset() < choices.cpu_features <= host.cpu_features


def _features(choices: Choices, traits: set[str]) -> list[tuple[eras.Feature, bool]]:
    """Each feature of the release, and whether it is on."""
    known = eras.features(choices.version, traits)
    asked = choices.request.features
    if choices.nccl is None and "nccl" in known and not known["nccl"].fixed:
        asked.setdefault("nccl", False)
    usable = (feature for feature in known.values() if not feature.needs or feature.needs in traits)
    return [(feature, asked.get(feature.name, feature.default)) for feature in usable]


def _feature_settings(features: Iterable[tuple[eras.Feature, bool]]) -> list[eras.Setting]:
    return [
        eras.Setting(
            answers={feature.answer: str(int(on))} if feature.answer else {},
            options=feature.on if on else feature.off,
            optional=on == feature.default,
        )
        for feature, on in features
    ]


def _values(choices: Choices) -> dict[str, Text]:
    """What the catalog's `{names}` stand for."""
    cuda, cudnn, nccl = (tool.version if tool else "" for tool in (choices.cuda, choices.cudnn, choices.nccl))
    folders = ((CUDA, choices.cuda), (CUDNN, choices.cudnn), (NCCL, choices.nccl))
    tensorrt = next((tool.path or "/usr" for tool in choices.build_host.tools("tensorrt") if tool.usable), "")
    return {
        "python": PYTHON,
        "python_version": versions.series(choices.python.version),
        "cc": CC,
        "cuda": CUDA,
        "cudnn": CUDNN,
        "nccl": NCCL,
        "tensorrt": tensorrt,
        "cuda_paths": join(",", [folder for folder, choice in folders if _is_local(choice)]),
        "cuda_version": cuda,
        "cuda_series": versions.series(cuda),
        "cudnn_version": cudnn,
        "cudnn_major": versions.major(cudnn),
        "nccl_major": versions.major(nccl),
        "capabilities": ",".join(choices.gpu_archs),
        "architectures": _architectures(choices.gpu_archs),
        "system_libs": ",".join(system_libs(choices)),
        "pins": PINS,
        "wheel_name": wheel_name(choices),
        "version_suffix": _version_suffix(choices.version),
    }


def _architectures(capabilities: tuple[str, ...]) -> str:
    """Machine code and PTX for each GPU.

    Both are named, because the generator of the element-wise kernels makes nothing but PTX for `compute_XY`.
    The rules turn the last of a list such as `7.5,8.6` into that, too.
    """
    numbers = [capability.replace(".", "") for capability in capabilities]
    return ",".join(f"{kind}_{number}" for number in numbers for kind in ("sm", "compute"))


def _version_suffix(version: str) -> str:
    """`-rc1` for a release candidate."""
    return "".join(versions.tag(version).partition("-")[1:]) if versions.is_release(version) else ""


def _processor_options(choices: Choices) -> list[str]:
    """XNNPACK's Arm kernels each name their own -march, which the compiler rejects beside -mcpu."""
    return [
        f"--per_file_copt=-.*XNNPACK/.*@{flag}" if flag.startswith("-mcpu=") else f"--copt={flag}"
        for flag in choices.cpu_flags
    ]


def _language_options(choices: Choices) -> list[str]:
    """The ABI and the standard, for the build's helper programs too, which load TensorFlow's libraries."""
    abi, standard = choices.request.cxx_abi, choices.request.cxx_std
    flags = [f"-D_GLIBCXX_USE_CXX11_ABI={abi}"] if abi else []
    if standard:
        flags.append(f"-std={standard if standard.startswith('gnu') else f'c++{standard}'}")
    return [f"{option}={flag}" for flag in flags for option in ("--cxxopt", "--host_cxxopt")]


def wheel_name(choices: Choices) -> str:
    """The name as setuptools writes it in a file name, which the wheel rule must predict exactly."""
    return re.sub(r"[-_.]+", "_", choices.request.name or "tensorflow").lower()


def system_libs(choices: Choices) -> list[str]:
    """The names for TF_SYSTEM_LIBS, in configure's order. `protobuf` and the like become the tree's own."""
    valid = choices.tree.system_libs if choices.tree else frozenset()
    aliases = {library.name: library.names for library in eras.libraries()}
    names = set()
    for asked in choices.request.system_libs:
        spellings = [*aliases.get(asked, ()), asked]
        name = next((name for name in spellings if name in valid or not valid), None)
        if name is None or not re.fullmatch(r"\w+", name, re.ASCII):
            fix = did_you_mean(asked, valid or aliases)
            raise UsageError(f"TensorFlow {choices.version} cannot take {asked!r} from the system.", fix)
        names.add(name)
    return sorted(names)
