"""Finds the GPU code in a binary, by the headers of NVIDIA's fat binaries."""

import mmap
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tensorsmith.standalone.versions import key

_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # the magic number, the format, the header's size
_ENTRY = struct.Struct("<HxxIQ12xI8xQ")  # kind, header size, payload size, architecture, flags
_PTX, _MACHINE_CODE = 1, 2
_ONE_CHIP_ONLY = 1 << 20  # as in sm_90a


@dataclass(frozen=True)
class GpuCode:
    """The compute capabilities, such as `8.6`, with machine code and with PTX. `9.0a` suits 9.0 alone."""

    sass: frozenset[str] = frozenset()
    ptx: frozenset[str] = frozenset()

    def __or__(self, other: "GpuCode") -> "GpuCode":
        return GpuCode(self.sass | other.sass, self.ptx | other.ptx)

    def __bool__(self) -> bool:
        return bool(self.sass or self.ptx)

    def runs_on(self, capability: str) -> bool:
        """Whether it has machine code for that GPU: of its major version, and no newer."""
        return any(key(each)[0] == key(capability)[0] and _suits(each, capability) for each in self.sass)

    def compiles_for(self, capability: str) -> bool:
        """Whether it has PTX that the driver could compile for that GPU."""
        return any(_suits(each, capability) for each in self.ptx)

    def names(self) -> list[str]:
        """As nvcc spells them: `sm_80`, `compute_90`."""
        kinds = (("sm_", self.sass), ("compute_", self.ptx))
        return [prefix + each.replace(".", "") for prefix, all_ in kinds for each in sorted(all_, key=key)]


def _suits(code: str, capability: str) -> bool:
    return key(code) == key(capability) if code.endswith("a") else key(code) <= key(capability)


def scan(data: mmap.mmap | bytes, spans: Iterable[tuple[int, int]]) -> GpuCode:
    """The GPU code within some (start, end) spans of `data`."""
    found = {entry for start, end in spans for entry in _entries(data, start, min(end, len(data)))}
    sass, ptx = (frozenset(arch for kind, arch in found if kind == want) for want in (_MACHINE_CODE, _PTX))
    return GpuCode(sass, ptx)


def _entries(data: mmap.mmap | bytes, at: int, end: int) -> Iterator[tuple[int, str]]:
    while 0 <= (at := data.find(_MAGIC, at, end)) <= end - 16:
        size = int.from_bytes(data[at + 8 : at + 16], "little")
        at += 16
        stop = at + size if at + size <= end else at
        while at + _ENTRY.size <= stop:
            kind, header, payload, arch, flags = _ENTRY.unpack_from(data, at)
            if header < _ENTRY.size or not 10 <= arch < 1000:
                break
            yield kind, f"{arch // 10}.{arch % 10}{'a' if flags & _ONE_CHIP_ONLY else ''}"
            at += header + payload
