"""What a 32-bit Arm binary says of itself in its header and build attributes.

The linker records the newest architecture among all that it linked, kernels chosen at run time included. So
the attributes cannot show which ARMv7 cores a binary suits, but they do show whether it keeps to ARMv6.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tensorsmith.standalone.errors import Finding

_SOFT_FLOAT = 0x200  # in e_flags
_ARMV6 = frozenset({0, 1, 2, 3, 4, 5, 6, 7, 9})  # values of Tag_CPU_arch; 8 adds Thumb-2, and 10 is ARMv7
_VFPV2 = 2  # of Tag_FP_arch


class Abi(NamedTuple):
    """What a binary asks of a 32-bit Arm machine. The default asks nothing."""

    soft_float: bool = False
    beyond_armv6: bool = False


def read(elf: Any) -> Abi:
    """Read pyelftools' view of a 32-bit Arm file."""
    tags = {
        attribute.tag: attribute.value
        for section in elf.iter_sections("SHT_ARM_ATTRIBUTES")
        for vendor in section.iter_subsections("aeabi")
        for scope in vendor.iter_subsubsections("TAG_FILE")
        for attribute in scope.iter_attributes()
    }
    newer = tags.get("TAG_CPU_ARCH", 0) not in _ARMV6 or tags.get("TAG_FP_ARCH", 0) > _VFPV2
    return Abi(bool(elf["e_flags"] & _SOFT_FLOAT), newer)


def arm_findings(name: str, abi: Abi, arch: str) -> Iterator[Finding]:
    """What would stop the binary `name` on a machine of that architecture."""
    if abi.soft_float:
        message = (
            f"{name} passes floats in integer registers (armel), and the machine's system is hard-float."
        )
        yield Finding("wheel-platform-mismatch", "error", message, "Use a compiler for arm-linux-gnueabihf.")
    if abi.beyond_armv6 and arch == "armv6l":
        yield Finding(
            "cpu-instruction-unsupported",
            "error",
            f"{name} holds ARMv7 code, and the machine is ARMv6; it would stop with an illegal instruction.",
            "Use a compiler whose own libraries are for ARMv6: -march=armv6 does not change Debian's.",
        )
