"""The binaries in a wheel, and how they load one another."""

import posixpath
import shutil
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import or_
from pathlib import Path

from tensorsmith.checks import elf
from tensorsmith.checks.fatbin import GpuCode
from tensorsmith.checks.wheel_file import Wheel, installed_name, opened
from tensorsmith.standalone import versions

_THREADS = 2  # decompression takes most of the time, and TensorFlow has two large files


@dataclass(frozen=True)
class Contents:
    """A wheel's binaries, and for each that could not be read, why."""

    binaries: tuple[elf.Binary, ...]
    damaged: tuple[tuple[str, str], ...] = ()
    noun: str = "wheel"  # or "library", in messages
    beside: frozenset[str] = frozenset()  # the names of all files in a library's folder

    def provider(self, library: str) -> elf.Binary | None:
        """The wheel's own copy of a library."""
        named = (each for each in self.binaries if library in (posixpath.basename(each.name), each.soname))
        return next(named, None)

    @cached_property
    def essential(self) -> tuple[elf.Binary, ...]:
        """Python's extension modules and what they link to. The rest are plug-ins, which may never load."""
        found = [each for each in self.binaries if each.is_extension]
        for binary in found:
            for library in filter(None, map(self.provider, binary.libraries)):
                if not any(library is each for each in found):
                    found.append(library)
        return tuple(found) or self.binaries

    @property
    def needs(self) -> dict[str, str]:
        """The newest GLIBC, GLIBCXX and CXXABI that the essential binaries use."""
        pairs = [pair for each in self.essential for pair in each.needs.items()]
        return dict(sorted(pairs, key=lambda pair: versions.key(pair[1])))

    @property
    def cpu_features(self) -> frozenset[str]:
        """The optional instructions that the essential binaries are known to need."""
        return frozenset(flag for each in self.essential for flag in each.cpu_features or ())

    @property
    def gpu_code(self) -> GpuCode:
        """The GPU code of the essential binaries, or failing that of any."""
        essential, every = (
            reduce(or_, (each.gpu_code for each in group), GpuCode())
            for group in (self.essential, self.binaries)
        )
        return essential or every

    @property
    def numpy(self) -> int | None:
        """The oldest NumPy major version that any part was compiled against."""
        return min((each.numpy for each in self.essential if each.numpy), default=None)


def read(wheel: Wheel, scratch: Path | None = None) -> Contents:
    """Read every ELF file in a wheel. Each lies in `scratch` only while it is being read."""
    with opened(wheel.path) as archive, ThreadPoolExecutor(_THREADS) as pool:
        members = [each for each in archive.infolist() if _may_be_binary(each)]
        members.sort(key=lambda each: -each.file_size)
        try:
            results = list(pool.map(partial(_read_member, archive, scratch), members))
        finally:
            pool.shutdown(cancel_futures=True)
    binaries = tuple(each for each in results if isinstance(each, elf.Binary))
    return Contents(binaries, tuple(each for each in results if isinstance(each, tuple)))


def _may_be_binary(member: zipfile.ZipInfo) -> bool:
    name = posixpath.basename(member.filename)
    return bool(name) and (".so" in name or ("." not in name and "/include/" not in member.filename))


def _read_member(
    archive: zipfile.ZipFile, scratch: Path | None, member: zipfile.ZipInfo
) -> elf.Binary | tuple[str, str] | None:
    name = installed_name(member.filename)
    with archive.open(member) as source:
        if source.read(len(elf.MAGIC)) != elf.MAGIC:
            return (name, "it is not an ELF file") if name.endswith(".so") else None
        with tempfile.NamedTemporaryFile(dir=scratch) as copy:
            copy.write(elf.MAGIC)
            shutil.copyfileobj(source, copy, 1 << 20)
            copy.flush()
            try:
                return elf.read(Path(copy.name), name)
            except ValueError as error:
                return name, str(error)
