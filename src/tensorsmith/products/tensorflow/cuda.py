"""Where a CUDA wheel finds NVIDIA's libraries: in packages from PyPI, or else where the build had them."""

from dataclasses import dataclass
from typing import Any

from tensorsmith.catalog import nvidia
from tensorsmith.plan import runtime
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.placeholders import ARTIFACT
from tensorsmith.standalone import versions
from tensorsmith.standalone.names import fill_names
from tensorsmith.standalone.tensorflow import cuda_wheel
from tensorsmith.system.template import Text
from tensorsmith.toolchain.cuda.action import PLACEHOLDERS


@dataclass(frozen=True)
class CudaLibraries:
    """The libraries in the order of loading, each with its kind: `cuda`, `cudnn` or `nccl`."""

    names: tuple[tuple[str, str], ...]
    pip_toolkit: str  # the folder of libdevice among PyPI's packages
    local: tuple[tuple[str, Text], ...]  # by kind, the build's own folder where PyPI has no package
    left_to_system: bool  # some kind is neither on PyPI nor in a folder of the build

    def arguments(self) -> dict[str, Any]:
        """The arguments of `cuda_wheel.loader_arguments`."""
        return {"libraries": list(self.names), "pip_toolkit": self.pip_toolkit, **dict(self.local)}


def cuda_libraries(choices: Choices) -> CudaLibraries | None:
    """None for a build without CUDA."""
    if choices.cuda is None or choices.cudnn is None:
        return None
    table, from_pypi = nvidia.runtime(), runtime.nvidia_for_build(choices)
    toolkit = table.toolkit.get(versions.major(choices.cuda.version))
    major = versions.major(choices.cudnn.version)
    cudnn = [
        name
        for span, names in table.cudnn.libraries.items()
        if versions.matches(major, span)
        for name in names
    ]
    files = {
        "cuda": toolkit.libraries if toolkit else table.toolkit["11"].libraries,
        "cudnn": [fill_names(name, major=major) for name in cudnn],
        "nccl": table.nccl.libraries,
    }
    lacking = {kind: tool for kind in files if (tool := choices.tools[kind]) and kind not in from_pypi}
    local = {kind: PLACEHOLDERS[kind] for kind, tool in lacking.items() if tool.origin != "hermetic"}
    names = [
        (kind, name.partition(".so")[0] + ".so.*" if kind in local else name)
        for kind in files
        # Without a package or a folder, NCCL is the one that Bazel compiles into TensorFlow.
        if choices.tools[kind] and (kind != "nccl" or kind in from_pypi or kind in local)
        for name in files[kind]
    ]
    left_to_system = bool(lacking.keys() - local.keys() - {"nccl"})
    return CudaLibraries(
        tuple(names), toolkit.folder if toolkit else "", tuple(local.items()), left_to_system
    )


@dataclass(frozen=True)
class FinishCudaWheel(Call):
    """Write `requirements` into the wheel's `and-cuda` extra, and add the module that loads the libraries."""

    requirements: tuple[str, ...]
    libraries: CudaLibraries

    def describe(self) -> str:
        return "Make the wheel find NVIDIA's libraries"

    def invocation(self) -> Invocation:
        arguments = self.libraries.arguments()
        return Invocation(cuda_wheel.finish, wheel=ARTIFACT, requirements=self.requirements, **arguments)


def finish_actions(choices: Choices) -> tuple[FinishCudaWheel, ...]:
    """What follows the packaging of a CUDA build."""
    libraries = cuda_libraries(choices)
    requirements = tuple(each for group in runtime.nvidia_for_build(choices).values() for each in group)
    return (FinishCudaWheel(requirements, libraries),) if libraries else ()
