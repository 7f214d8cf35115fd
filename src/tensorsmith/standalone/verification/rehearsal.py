"""Tries NVIDIA's libraries on the driver and the GPUs, as TensorFlow will, before there is a TensorFlow."""

import ctypes
import os
import shutil
import subprocess
import tempfile

from . import cuda_libraries, machine
from .events import Outcome, emit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

    from .events import Checks  # noqa: F401

# By library, the call that starts it on the current GPU.
_STARTERS = (
    ("libcublas.", "cublasCreate_v2"),
    ("libcudnn.", "cudnnCreate"),
    ("libcusolver.", "cusolverDnCreate"),
    ("libcusparse.", "cusparseCreate"),
)
_OPTIONAL = ("libcupti.", "libnvrtc")  # TensorFlow lists its GPUs without them
_OUT_OF_MEMORY, _DEVICE_UNAVAILABLE = 2, 46  # the same in the driver and in the runtime
_KERNEL = """.version 6.0
.target sm_50
.address_size 64
.visible .entry answer(.param .u64 result) {
  .reg .u64 %address;
  ld.param.u64 %address, [result];
  st.global.u32 [%address], 42;
  ret;
}
"""


def check_found(loader):
    # type: (Any) -> None
    """Fail for each library that ``cuda_libraries``, or a wheel's copy of it, could not load."""
    emit("facts", cuda_libraries=sorted(loader.loaded))
    errors = [error for name, error in sorted(loader.failed.items()) if not name.startswith(_OPTIONAL)]
    if errors:
        raise Outcome("failed", "; ".join(errors), "cuda-library-missing")
    if not loader.toolkit:
        raise Outcome("warning", "no folder with libdevice was found for XLA", "libdevice-missing")


def _succeeds(what, status, cause):
    # type: (str, int, str) -> None
    if status:
        raise Outcome("failed", "%s returns error %d" % (what, status), cause)


def _library(prefix):
    # type: (str) -> Any
    return next((each for name, each in cuda_libraries.loaded.items() if name.startswith(prefix)), None)


def _start_runtime(device):
    # type: (int) -> None
    runtime = _library("libcudart.")
    status = runtime.cudaSetDevice(device) or runtime.cudaFree(None)
    if status in (_OUT_OF_MEMORY, _DEVICE_UNAVAILABLE):
        raise Outcome("unchecked", "another program has the GPU")
    if status:
        runtime.cudaGetErrorString.restype = ctypes.c_char_p
        raise Outcome("failed", runtime.cudaGetErrorString(status).decode(), "cuda-library-unusable")


def _start_library(library, starter):
    # type: (Any, str) -> None
    handle = ctypes.c_void_p()
    _succeeds(starter, getattr(library, starter)(ctypes.byref(handle)), "cuda-library-unusable")


def _assemble(capability):
    # type: (str) -> bytes
    """Machine code from the ptxas that XLA will use."""
    folder = tempfile.mkdtemp()
    source, binary = os.path.join(folder, "kernel.ptx"), os.path.join(folder, "kernel.cubin")
    ptxas = os.path.join(cuda_libraries.toolkit[0], "bin", "ptxas")
    try:
        with open(source, "w") as stream:
            stream.write(_KERNEL)
        argv = [ptxas, "-arch=sm_" + capability.replace(".", ""), source, "-o", binary]
        subprocess.check_output(argv, stderr=subprocess.STDOUT)
        with open(binary, "rb") as made:
            return made.read()
    except subprocess.CalledProcessError as error:
        raise Outcome("failed", error.output.decode().strip(), "cuda-library-unusable")  # noqa: B904
    finally:
        shutil.rmtree(folder)


def _run_kernel(capability):
    # type: (str) -> None
    driver, cause = ctypes.CDLL("libcuda.so.1"), "cuda-library-unusable"
    module, kernel, memory, answer = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_int()
    size = ctypes.c_size_t(ctypes.sizeof(answer))
    _succeeds(
        "loading the kernel", driver.cuModuleLoadData(ctypes.byref(module), _assemble(capability)), cause
    )
    _succeeds(
        "finding the kernel", driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"answer"), cause
    )
    _succeeds("allocating memory", driver.cuMemAlloc_v2(ctypes.byref(memory), size), cause)
    arguments = (ctypes.c_void_p * 1)(ctypes.addressof(memory))
    _succeeds("the launch", driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, arguments, None), cause)
    _succeeds("reading the result", driver.cuMemcpyDtoH_v2(ctypes.byref(answer), memory, size), cause)
    if answer.value != 42:
        raise Outcome("failed", "the kernel wrote %d, not 42" % answer.value, cause)


def check(checks, spec):
    # type: (Checks, dict[str, Any]) -> None
    """Load the libraries, and start each on one GPU of every planned compute capability."""
    cuda_libraries.prepare(**spec["loader"])
    if not checks.run("CUDA libraries", check_found, cuda_libraries) and checks.failed:
        return
    driver = machine.driver()
    emit("facts", driver=driver)
    present = driver.get("gpus", [])
    for capability in sorted(set(present) & set(spec["gpus"])):
        where = " on compute capability " + capability
        if not checks.run("CUDA runtime" + where, _start_runtime, present.index(capability)):
            continue
        for prefix, starter in _STARTERS:
            if _library(prefix):
                checks.run(prefix.rstrip(".") + where, _start_library, _library(prefix), starter)
        if cuda_libraries.toolkit and int(capability.split(".")[0]) >= 5:
            checks.run("a kernel from ptxas" + where, _run_kernel, capability)
