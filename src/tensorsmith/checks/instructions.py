"""Which optional CPU instructions a binary requires.

Finding an instruction proves little: XNNPACK, ruy and oneDNN carry kernels for every CPU and choose among
them at run time. Those kernels are loops that call next to nothing. So only ordinary functions count, those
that call several others, for there an instruction can come only from the flags of the whole build. A
small binary that never asks about the CPU has no such choice, and all of it counts. The answer is a lower
bound.
"""

import mmap
import re
import struct
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

# The decoder's names, and /proc/cpuinfo's.
_X86_FEATURES = {
    "SSSE3": "ssse3",
    "SSE4_1": "sse4_1",
    "SSE4_2": "sse4_2",
    "POPCNT": "popcnt",
    "AVX": "avx",
    "AVX2": "avx2",
    "FMA": "fma",
    "BMI2": "bmi2",
    "AVX512F": "avx512f",
    "AVX512VL": "avx512vl",
    "AVX512BW": "avx512bw",
    "AVX512DQ": "avx512dq",
}
_BEFORE_AVX = frozenset({"ssse3", "sse4_1", "sse4_2", "popcnt"})
_CPUID = b"\x0f\xa2"
_SMALL = 1 << 18  # bytes of code
_SAMPLE = 6000  # functions
_LONGEST = 4096  # bytes read of each
_CALLEES = 5  # that make a function ordinary
_SHARE = 0.005  # an instruction in a smaller share of functions may be guarded by a CPU check
_FRAME_TABLE = b"\x01\x1b\x03\x3b"  # the header of .eh_frame_hdr that every linker writes
_LDADDAL = re.compile(rb"[\x00-\x03][\xe0-\xff][\xb8\xf8]")  # the last three bytes of an ARMv8.1 atomic add
_CBZ_W16 = (0xFF00001F, 0x34000010)  # the check before it in libgcc's helpers, as mask and value
_ATOMICS_SEEN = 3


def required(arch: str, data: mmap.mmap, sections: dict[str, Any]) -> frozenset[str] | None:
    """The features that a binary needs, as /proc/cpuinfo spells them; None if that cannot be told."""
    if ".text" not in sections:
        return frozenset()
    if arch == "aarch64":
        return _arm_features(data, sections[".text"])
    if arch == "x86_64" and ".eh_frame_hdr" in sections:
        try:
            functions = _functions(data, sections[".text"], sections[".eh_frame_hdr"])
            return _x86_features(functions, _CALLEES if _may_dispatch(sections) else 0)
        except ImportError:
            return None
    return None


def _may_dispatch(sections: dict[str, Any]) -> bool:
    names = sections[".dynstr"].data().lower() if ".dynstr" in sections else b""
    return sections[".text"]["sh_size"] > _SMALL or b"cpu" in names or _CPUID in sections[".text"].data()


def _functions(data: mmap.mmap, text: Any, frames: Any) -> Iterator[tuple[int, bytes]]:
    """An even sample of functions, as address and code, from the unwinding table that stripping leaves."""
    raw = frames.data()
    if not raw.startswith(_FRAME_TABLE):
        return
    count = struct.unpack_from("<I", raw, 8)[0]
    starts = [frames["sh_addr"] + offset for offset in struct.unpack_from(f"<{2 * count}i", raw, 12)[::2]]
    first, last = text["sh_addr"], text["sh_addr"] + text["sh_size"]
    spans = list(pairwise([*(start for start in starts if first <= start < last), last]))
    for start, end in spans[:: len(spans) // _SAMPLE + 1]:
        at = start - first + text["sh_offset"]
        yield start, data[at : at + min(end - start, _LONGEST)]


def _x86_features(functions: Iterator[tuple[int, bytes]], least_callees: int) -> frozenset[str]:
    import iced_x86

    names = {getattr(iced_x86.CpuidFeature, name): flag for name, flag in _X86_FEATURES.items()}
    counts: Counter[int] = Counter()
    ordinary = 0
    for address, code in functions:
        if code.count(b"\xe8") < least_callees:  # too few call opcodes to be worth decoding
            continue
        decoded = list(iced_x86.Decoder(64, code, ip=address))
        callees = {each.near_branch_target for each in decoded if each.is_call_near}
        if len(callees) >= least_callees and not any(each.is_invalid for each in decoded[:-1]):
            ordinary += 1
            kinds = {each.code: each for each in decoded}.values()
            counts.update({feature for each in kinds for feature in each.cpuid_features()})
    found = frozenset(flag for feature, flag in names.items() if counts[feature] > ordinary * _SHARE)
    # A build for AVX writes no SSE. Where SSE prevails, whole files were compiled again for newer CPUs.
    sse = max(counts[iced_x86.CpuidFeature.SSE], counts[iced_x86.CpuidFeature.SSE2])
    return found & _BEFORE_AVX if least_callees and sse > counts[iced_x86.CpuidFeature.AVX] else found


def _arm_features(data: mmap.mmap, text: Any) -> frozenset[str]:
    """Atomics written in line, with no check before them, are what stops a Raspberry Pi 4."""
    code = data[text["sh_offset"] : text["sh_offset"] + text["sh_size"]]
    found = (match.start() - 1 for match in _LDADDAL.finditer(code, 4) if match.start() % 4 == 1)
    before = (struct.unpack_from("<I", code, at - 4)[0] for at in found)
    bare = sum(word & _CBZ_W16[0] != _CBZ_W16[1] for word in before)
    return frozenset({"atomics"} if bare >= max(_ATOMICS_SEEN, len(code) >> 18) else ())
