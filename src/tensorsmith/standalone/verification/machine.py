"""Asks NVIDIA's driver and libraries directly, to learn why TensorFlow sees no GPU."""

import ctypes
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_CAPABILITY_ATTRIBUTES = (75, 76)  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


def _integer(function, *arguments):
    # type: (Any, *int) -> int
    value = ctypes.c_int(0)
    function(ctypes.byref(value), *arguments)
    return value.value


def driver():
    # type: () -> dict[str, Any]
    """What the driver says to this process: cuInit's status, its CUDA version, and the GPUs."""
    facts = {"visible": os.environ.get("CUDA_VISIBLE_DEVICES")}  # type: dict[str, Any]
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return dict(facts, missing=str(error))
    version = _integer(cuda.cuDriverGetVersion)
    facts.update(status=cuda.cuInit(0), cuda="%d.%d" % (version // 1000, version % 1000 // 10), gpus=[])
    for number in range(0 if facts["status"] else _integer(cuda.cuDeviceGetCount)):
        device = _integer(cuda.cuDeviceGet, number)
        parts = [_integer(cuda.cuDeviceGetAttribute, each, device) for each in _CAPABILITY_ATTRIBUTES]
        facts["gpus"].append("%d.%d" % tuple(parts))
    return facts
