"""Finds XNNPACK's vector kernels that a compiler turned into scalar code, on x86-64 and Arm."""

import re
import subprocess

# A branch on one lane's sign, and arithmetic on one float: x86-64, then 64-bit and 32-bit Arm.
_SCALAR = re.compile(
    r"\t(?:jn?s\s|v?(?:add|sub|mul|fn?madd\d+)ss\s|f(?:add|sub|mul|madd)\ts\d|v(?:add|sub|mul|fma)\.f32\ts\d)"
)
_FUNCTION = re.compile(r"^[0-9a-f]+ <(\w+)>:$", re.MULTILINE)
# The kernels for blockwise 4-bit weights are left out: their source has a scalar step for each row.
_VECTOR_KERNEL = re.compile(r"^(?!.*qb4w).*ukernel\w*__(?:sse|ssse|avx|f16c|fma3|(?:aarch64_)?neon)")
_ALLOWED = 7  # a reduction ends in a few scalar steps; one vector's worth is too many


def scalar_counts(objects, objdump="objdump"):
    """The number of scalar instructions in each vector kernel of the object files."""
    text = subprocess.check_output([objdump, "-d", "--no-show-raw-insn", *objects], text=True)
    parts = _FUNCTION.split(text)[1:]
    functions = zip(parts[::2], parts[1::2], strict=True)
    return {name: len(_SCALAR.findall(code)) for name, code in functions if _VECTOR_KERNEL.search(name)}


def scalarised(counts):
    """The kernels that have too many."""
    return {name: count for name, count in counts.items() if count > _ALLOWED}
