"""From a GPU as people or nvidia-smi name it to its compute capability."""

import re
import unicodedata

from tensorsmith.catalog import nvidia
from tensorsmith.host.model import Gpu
from tensorsmith.standalone.errors import UsageError

_CAPABILITY = re.compile(r"(?:(?:sm|compute|cc)[ _-]?)?(\d{1,2}?)\.?(\d)[af]?(?:\+ptx)?")
_OTHER_VENDORS = re.compile(r"\b(amd|radeon|instinct|intel|arc|rx)\b")
_MAJORS = range(2, 20)


def lookup(text: str) -> Gpu:
    """Read `8.6`, `86`, `sm_86` or a product name."""
    if capability := parse_capability(text):
        return Gpu(capability)
    if capability := by_name(text):
        return Gpu(capability, text.strip())
    if _OTHER_VENDORS.search(text.lower()):
        raise UsageError(f"'{text}' is not an NVIDIA GPU, and only CUDA is supported.", "Use `--gpu none`.")
    raise UsageError(
        f"'{text}' is neither a compute capability nor a GPU that tensorsmith knows.",
        "Give the capability, such as 8.6: `nvidia-smi --query-gpu=compute_cap --format=csv` prints it.",
    )


def parse_capability(text: str) -> str | None:
    """`8.6` for `8.6`, `86`, `sm_86` or `compute_86`; None for anything else."""
    match = _CAPABILITY.fullmatch(unicodedata.normalize("NFKC", text).strip().lower())
    return f"{int(match[1])}.{match[2]}" if match and int(match[1]) in _MAJORS else None


def by_name(name: str) -> str | None:
    """A product's compute capability, if it is known."""
    plain = unicodedata.normalize("NFKC", re.sub("[®™]", "", name)).lower()
    if _OTHER_VENDORS.search(plain):
        return None
    plain = re.sub(r"\(uuid.*|^gpu \d+:|nvidia|geforce|\(r\)|\(tm\)", " ", plain)
    plain = re.sub(r"(?<![a-z\d])\d+ ?g(i?b)?\b", " ", plain)  # a memory size is no model number
    words = " ".join(re.findall(r"[a-z]+|\d+", plain))
    rows = (row for row in nvidia.gpus().rows if re.search(rf"\b(?:{'|'.join(row.names)})\b", words))
    return next((row.capability for row in rows), None)


def is_jetson(gpu: Gpu) -> bool:
    """Whether a GPU is part of a Jetson's chip."""
    return gpu.capability in nvidia.gpus().jetson
