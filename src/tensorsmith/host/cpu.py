"""CPU names and features. The table of microarchitectures is archspec's."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import archspec.cpu.schema

from tensorsmith.standalone.errors import UsageError, did_you_mean

ARCHES = ("x86_64", "aarch64", "armv7l", "armv6l")
_ARCH_SPELLINGS = {
    **dict.fromkeys(("amd64", "x64", "x86-64"), "x86_64"),
    "arm64": "aarch64",
    **dict.fromkeys(("armhf", "armv7", "armv7a", "armv8l", "arm"), "armv7l"),
    "armv6": "armv6l",
}
_CPU_SPELLINGS = {
    **{f"znver{n}": f"zen{n}" for n in range(2, 7)},
    **dict.fromkeys(("znver1", "zen1", "zen+"), "zen"),
    **dict.fromkeys(("icelake_server", "icelake_client"), "icelake"),
    **dict.fromkeys(("x86_64_v1", "amd64"), "x86_64"),
    **dict.fromkeys(("arm64", "armv8a", "armv8_a"), "aarch64"),
    "corei7": "nehalem",
    "core_avx2": "haswell",
    "skylake_x": "skylake_avx512",
}
# Linux's names for features that archspec, like the compilers, calls something else.
_FEATURE_SPELLINGS = {"pni": "sse3", "ssse3": "sse3", "sha_ni": "sha"}
# Features that hypervisors often hide, and on which the speed of compiled code does not depend.
_OFTEN_HIDDEN = frozenset(
    [
        "cldemote",
        "clflushopt",
        "clwb",
        "clzero",
        "flush_l1d",
        "movdir64b",
        "movdiri",
        "mpx",
        "pku",
        "rdseed",
        "serialize",
        "waitpkg",
    ]
)
_ARM_VENDORS = {"0x41": "ARM", "0x43": "Cavium", "0x46": "Fujitsu", "0x4e": "Nvidia", "0xc0": "Ampere"}


def table() -> Mapping[str, dict[str, Any]]:
    """archspec's entries by name."""
    entries: Mapping[str, dict[str, Any]] = archspec.cpu.schema.TARGETS_JSON["microarchitectures"]
    return entries


@cache
def ancestors(name: str) -> frozenset[str]:
    """The CPUs whose code `name` runs, itself included."""
    parents = table().get(name, {}).get("from", ())
    return frozenset({name}).union(*map(ancestors, parents))


@cache
def features(name: str) -> frozenset[str]:
    """The features of a named CPU; empty for an unknown name."""
    entries = table()
    return with_aliases(
        {flag for each in ancestors(name) for flag in entries.get(each, {}).get("features", ())}
    )


def with_aliases(flags: set[str]) -> frozenset[str]:
    """The features, under Linux's names and archspec's."""
    return frozenset(flags | {_FEATURE_SPELLINGS[flag] for flag in flags & _FEATURE_SPELLINGS.keys()})


def canonical_arch(text: str) -> str:
    """One of `ARCHES`, from any of its usual spellings."""
    word = text.strip().lower()
    arch = _ARCH_SPELLINGS.get(word, word)
    if arch not in ARCHES:
        raise UsageError(
            f"'{text}' is not an architecture that tensorsmith builds for.", did_you_mean(word, ARCHES)
        )
    return arch


def canonical(name: str, arch: str | None = None) -> str:
    """archspec's name for a CPU as people or compilers write it, checked against `arch` if given."""
    word = re.sub(r"[\s-]+", "_", name.strip().lower())
    if arch and word in ("generic", "baseline", "portable"):
        return arch
    word = _CPU_SPELLINGS.get(word, word)
    squeezed = {known.replace("_", ""): known for known in table()}
    found = squeezed.get(word.replace("_", ""))
    if arch in ("armv7l", "armv6l") and re.fullmatch(r"(cortex_a|arm)\w+", word):
        return word  # archspec has no 32-bit Arm CPUs
    known = [each for each in table() if ancestors(each) & ({arch} if arch else set(ARCHES))]
    if found is None and arch in (None, "aarch64") and re.fullmatch(r"cortex_[ax]\d+\w*|carmel", word):
        return "aarch64"  # a core that archspec does not list gets the baseline
    if found is None:
        raise UsageError(f"'{name}' is not a known CPU.", did_you_mean(word, known or ARCHES))
    if found not in known:
        raise UsageError(
            f"The CPU '{name}' is not {arch or 'x86-64 or Arm'}.", did_you_mean(arch or "", known or ARCHES)
        )
    return found


def detect(cpuinfo: str, arch: str) -> tuple[str | None, frozenset[str]]:
    """The most specific known CPU that /proc/cpuinfo's first processor fully matches, and its features."""
    fields: dict[str, str] = {}
    for line in cpuinfo.splitlines():
        key, _, value = line.partition(":")
        fields.setdefault(key.strip(), value.strip())
    flags = with_aliases(set((fields.get("flags") or fields.get("Features") or "").split()))
    if not flags or arch not in ("x86_64", "aarch64"):
        return None, flags
    vendor = fields.get("vendor_id") or _ARM_VENDORS.get(fields.get("CPU implementer", ""))
    fitting = [name for name in table() if arch in ancestors(name) and features(name) <= flags]
    if arch == "aarch64":
        # The Armv8.x levels list no features, so only a core's part number is evidence.
        part = fields.get("CPU part")
        named = [n for n in fitting if table()[n].get("cpupart") == part and table()[n]["vendor"] == vendor]
        return (named[0] if named else arch), flags
    generic = max((name for name in fitting if table()[name]["vendor"] == "generic"), key=_depth)
    # A model whose line lacks the best generic level would hide features, as when a hypervisor masks one.
    named = [name for name in fitting if table()[name]["vendor"] == vendor and generic in ancestors(name)]
    return max(named, key=_depth, default=generic), flags


def likely_model(name: str, flags: frozenset[str]) -> str:
    """The x86-64 processor that `detect` called `name`, allowing for what a virtual machine hides of it.

    Code may be tuned for the result, but must keep to the instructions of `name`.
    """
    vendor = "AuthenticAMD" if "sse4a" in flags else "GenuineIntel"  # no Intel processor has SSE4a
    models = [
        model
        for model, entry in table().items()
        if entry["vendor"] == vendor and name in ancestors(model) and features(model) - flags <= _OFTEN_HIDDEN
    ]
    return max(models, key=_depth, default=name)


def _depth(name: str) -> tuple[int, int]:
    return len(ancestors(name)), len(features(name))
