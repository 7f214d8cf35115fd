"""What one shared library needs and offers, on any architecture, without loading it."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from tensorsmith.catalog import wheels
from tensorsmith.checks import fatbin, instructions
from tensorsmith.checks.arm import Abi
from tensorsmith.checks.arm import read as read_abi
from tensorsmith.standalone import versions

MAGIC = b"\x7fELF"
_ARCHES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64", "EM_ARM": "arm", "EM_386": "i686"}
_LOCAL = 0
_GLOBAL = 1
_FIRST_NAMED_VERSION = 2


@dataclass
class Binary:
    """An ELF file. `needs` maps GLIBC, GLIBCXX and CXXABI to the newest version of each that it uses."""

    name: str
    arch: str = ""
    soname: str = ""
    libraries: list[str] = field(default_factory=list)
    run_paths: list[str] = field(default_factory=list)
    needs: dict[str, str] = field(default_factory=dict)
    defined: set[bytes] = field(default_factory=set, repr=False)
    undefined: set[bytes] = field(default_factory=set, repr=False)  # those tied to no library's version
    is_extension: bool = False
    numpy: int | None = None  # the major version whose headers it was compiled against
    cpu_features: frozenset[str] | None = frozenset()  # None: they could not be read
    gpu_code: fatbin.GpuCode = field(default_factory=fatbin.GpuCode)
    arm: Abi = field(default_factory=Abi)


@contextmanager
def _mapped(path: Path) -> Iterator[tuple[Any, mmap.mmap]]:
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            yield ELFFile(stream), data
        except (
            ELFError,
            OSError,
            MemoryError,
            struct.error,
            IndexError,
            OverflowError,
            AssertionError,
        ) as error:
            raise ValueError(str(error)) from None


def read(path: Path, name: str | None = None) -> Binary:
    """Read an ELF file; ValueError if it is damaged."""
    with _mapped(path) as (elf, data):
        binary = Binary(name or path.name, _ARCHES.get(elf["e_machine"], str(elf["e_machine"])))
        if any(each["p_offset"] + each["p_filesz"] > len(data) for each in elf.iter_segments("PT_LOAD")):
            raise ValueError("it is cut short")
        sections = {section.name: section for section in elf.iter_sections()}
        _read_dynamic(binary, elf)
        if ".gnu.version_r" in sections:
            binary.needs = _newest(sections[".gnu.version_r"])
        if ".dynsym" in sections:
            _read_symbols(binary, elf, sections)
        spans = {name: _span(section) for name, section in sections.items()}
        binary.numpy = _numpy_major(data, *spans.get(".rodata", (0, 0)))
        holders = (spans[name] for name in (".nv_fatbin", ".rodata", ".lrodata", ".data") if name in spans)
        binary.gpu_code = fatbin.scan(data, holders)
        binary.cpu_features = instructions.required(binary.arch, data, sections)
        if binary.arch == "arm":
            binary.arm = read_abi(elf)
    return binary


def offered(path: Path, family: str) -> str | None:
    """The newest version of a family, such as GLIBCXX, that a library defines."""
    with _mapped(path) as (elf, _):
        section = elf.get_section_by_name(".gnu.version_d")
        names = [next(aux).name for _, aux in section.iter_versions()] if section else []
    numbers = [name.partition("_")[2] for name in names if name.startswith(f"{family}_")]
    return max(numbers, key=versions.key, default=None)


def _span(section: Any) -> tuple[int, int]:
    return section["sh_offset"], section["sh_offset"] + section["sh_size"]


def _read_dynamic(binary: Binary, elf: Any) -> None:
    for holder in list(elf.iter_sections("SHT_DYNAMIC")) or elf.iter_segments("PT_DYNAMIC"):
        for tag in holder.iter_tags():
            if hasattr(tag, "needed"):
                binary.libraries.append(tag.needed)
            binary.soname = getattr(tag, "soname", binary.soname)
            paths = getattr(tag, "runpath", "") or getattr(tag, "rpath", "")
            binary.run_paths += filter(None, paths.split(":"))


def _newest(section: Any) -> dict[str, str]:
    needs: dict[str, str] = {}
    named = wheels.table().glibc.named
    for entry in (entry for _, entries in section.iter_versions() for entry in entries):
        family, _, version = entry.name.partition("_")
        version = named.get(version, version)
        if family in ("GLIBC", "GLIBCXX", "CXXABI") and version[:1].isdigit():
            needs[family] = versions.newest([version, needs.get(family, version)])
    return needs


def _read_symbols(binary: Binary, elf: Any, sections: dict[str, Any]) -> None:
    """Unpacks the table in bulk: TensorFlow has too many symbols for pyelftools' one object each."""
    order = "<" if elf.little_endian else ">"
    entries = struct.iter_unpack(
        order + ("IBxH16x" if elf.elfclass == 64 else "I8xBxH"), sections[".dynsym"].data()
    )
    names = elf.get_section(sections[".dynsym"]["sh_link"]).data()
    raw = sections[".gnu.version"].data() if ".gnu.version" in sections else b""
    tied = struct.unpack(f"{order}{len(raw) // 2}H", raw)
    for index, (start, info, section) in enumerate(entries):
        name = names[start : names.index(b"\0", start)]
        if section and info >> 4 != _LOCAL:  # gold leaves hidden thread-local variables in the table
            binary.defined.add(name)
        elif info >> 4 == _GLOBAL and (not tied or tied[index] < _FIRST_NAMED_VERSION):
            binary.undefined.add(name)
    stem = binary.name.rpartition("/")[2].partition(".")[0].encode(errors="replace")
    binary.is_extension = not binary.defined.isdisjoint([b"PyInit_" + stem, b"init" + stem])


def _numpy_major(data: mmap.mmap, start: int, end: int) -> int | None:
    """NumPy's headers put their import code in every user. From 2.0 on it tries `numpy._core` first."""
    if data.find(b"module compiled against ABI version 0x", start, end) < 0:
        return None
    return 2 if data.find(b"numpy._core._multiarray_umath", start, end) >= 0 else 1
