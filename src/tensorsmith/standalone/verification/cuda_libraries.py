"""Finds NVIDIA's libraries for TensorFlow, so that no environment variable has to name them.

tensorsmith copies this file into each CUDA wheel that it builds, and ``import tensorflow`` calls ``prepare``
first. TensorFlow opens the libraries by name later on, and gets the ones that were loaded here.
"""

import ctypes
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_XLA_FLAG = "--xla_gpu_cuda_data_dir"

loaded = {}  # type: dict[str, Any]
failed = {}  # type: dict[str, str]
toolkit = []  # type: list[str]


def _pip_folders():
    # type: () -> list[str]
    """The folders of NVIDIA's packages from PyPI, starting with those beside TensorFlow."""
    beside = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    parents = [os.path.join(beside, "nvidia")] + [os.path.join(site, "nvidia") for site in sys.path if site]
    return [
        os.path.join(parent, name)
        for parent in parents
        if os.path.isdir(parent)
        for name in sorted(os.listdir(parent))
    ]


def _load(name, places):
    # type: (str, list[str]) -> None
    try:
        loaded[name] = ctypes.CDLL(next((path for path in places if os.path.isfile(path)), name))
    except OSError as error:
        failed[name] = str(error)  # TensorFlow still runs on the CPU, and logs what it lacks


def _tell_xla(folder):
    # type: (str) -> None
    """Point XLA at libdevice and ptxas, unless the user has. A value without "--" names a file of flags."""
    flags = os.environ.get("XLA_FLAGS", "").strip()
    if _XLA_FLAG not in flags and (not flags or flags.startswith("--")):
        quoted = folder.replace("\\", "\\\\").replace('"', '\\"')
        os.environ["XLA_FLAGS"] = ('%s %s="%s"' % (flags, _XLA_FLAG, quoted)).strip()


def prepare(libraries, pip_toolkit, local_toolkit):
    # type: (list[list[str]], str, str) -> None
    """Load ``libraries`` in order, each a name and its path on the machine that built the wheel, or "".

    That path is tried first, then the packages from PyPI, then the system's own search. The folder of
    libdevice is ``local_toolkit``, or else the one that PyPI's packages call ``pip_toolkit``.
    """
    folders = _pip_folders()
    for name, path in libraries:
        _load(name, [path] + [os.path.join(folder, "lib", name) for folder in folders])
    for folder in [local_toolkit] + [each for each in folders if os.path.basename(each) == pip_toolkit]:
        libdevice = os.path.join(folder, "nvvm", "libdevice")
        if folder and os.path.isdir(libdevice):
            toolkit[:] = [folder]
            _tell_xla(folder)
            return
