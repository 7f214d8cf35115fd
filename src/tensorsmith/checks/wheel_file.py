"""A wheel file: its name, tags and metadata, read without installing it."""

import ast
import email
import re
import shlex
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_wheel_filename

from tensorsmith.catalog import wheels
from tensorsmith.catalog.wheels import limits_for
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.tensorflow.cuda_wheel import LOADER

FULL = "tensorflow"
_AGAIN = "Give the path of a complete .whl file; download or build it again if it is damaged."
_LARGEST_TEXT = 8 << 20


@dataclass(frozen=True)
class Wheel:
    """`package` is what one imports: `tensorflow`, a Lite runtime, or None for any other wheel."""

    path: Path
    name: str
    version: str
    tags: frozenset[Tag]
    requires_python: SpecifierSet
    requirements: tuple[Requirement, ...]
    package: str | None
    build_info: dict[str, Any]
    loads_cuda: bool = False  # tensorsmith built it, so its extra suits it and it finds those packages

    def admits_numpy(self, major: int, python: str) -> bool:
        """Whether pip could install this major version of NumPy beside the wheel, for that Python."""
        if not versions.matches(python, wheels.table().numpy.python[str(major)]):
            return False
        allowed = self._allowed("numpy", python)
        return any(f"{major}.{minor}.{patch}" in allowed for minor in range(27) for patch in range(7))

    def implies(self, limit: str, python: str) -> bool:
        """Whether pip keeps to an upper limit, such as `numpy<2`, without being told."""
        name, _, bound = limit.partition("<")
        if name == "numpy" and not self.admits_numpy(2, python) and versions.key(bound) >= (2,):
            return True
        return bound not in self._allowed(name, python) and "999" not in self._allowed(name, python)

    def _allowed(self, name: str, python: str) -> SpecifierSet:
        marks = {"python_version": versions.series(python), "python_full_version": python, "extra": ""}
        allowed = SpecifierSet()
        for each in self.requirements:
            if canonicalize_name(each.name) == name and (not each.marker or each.marker.evaluate(marks)):
                allowed &= each.specifier
        return allowed

    @property
    def offers_cuda_libraries(self) -> bool:
        """Whether its `and-cuda` extra brings NVIDIA's libraries from PyPI."""
        return any("and-cuda" in str(each.marker) for each in self.requirements)

    def limits(self) -> list[str]:
        """Requirements that this release needs at run time, whatever its metadata says."""
        return limits_for(self.package or "", self.version)

    def python_versions(self) -> list[str]:
        """The CPython versions that its tags name."""
        found = (re.fullmatch(r"cp(\d)(\d+)", tag.interpreter) for tag in self.tags)
        return sorted({f"{match[1]}.{match[2]}" for match in found if match}, key=versions.key)

    def fits_python(self, version: str) -> bool:
        """Whether pip on that CPython would take it, the platform aside."""
        wanted = versions.key(version)[:2]
        full = version if version.count(".") > 1 else f"{version}.99"
        return self.requires_python.contains(full, True) and any(_fits(tag, wanted) for tag in self.tags)


def _fits(tag: Tag, python: tuple[int, ...]) -> bool:
    match = re.fullmatch(r"(cp|py)(\d)(\d*)", tag.interpreter)
    if not match or (int(match[2]),) != python[:1]:
        return False
    named = (int(match[2]), int(match[3] or 0))
    return named <= python if match[1] == "py" or tag.abi == "abi3" else named == python


@contextmanager
def opened(path: Path) -> Iterator[zipfile.ZipFile]:
    """The wheel's archive. Damage found while reading it becomes a UsageError."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise UsageError(f"{path} is not a readable wheel: {error}.", _AGAIN) from None


def read(path: Path) -> Wheel:
    """Read a wheel's description; UsageError if it is no wheel."""
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "does not exist"
        raise UsageError(f"{path} {problem}.", "Give the path of a .whl file.")
    try:
        name, version, _, tags = parse_wheel_filename(proper_name(path))
    except ValueError:
        fix = "Keep the name it came with, of the form NAME-VERSION-PYTHON-ABI-PLATFORM.whl."
        raise UsageError(f"{path.name} is not a wheel's file name.", fix) from None
    try:
        with opened(path) as archive:
            names = archive.namelist()
            metadata = email.message_from_string(_text(archive, r"[^/]+\.dist-info/METADATA"))
            build_info = _build_info(_text(archive, r"(.*/)?tensorflow\w*/python/platform/build_info\.py"))
            if build_info.get("is_cuda_build"):
                build_info = _cuda_headers(archive) | build_info
        if "Name" not in metadata:
            raise UsageError(f"{path} is not a wheel: it has no METADATA.", _AGAIN)
        python = SpecifierSet(str(metadata.get("Requires-Python", "")))
        requirements = tuple(Requirement(str(line)) for line in metadata.get_all("Requires-Dist", []))
    except PermissionError:
        raise UsageError(f"{path} cannot be read.", "Check its permissions.") from None
    except (ValueError, RuntimeError) as error:
        raise UsageError(f"{path} has invalid metadata: {error}", _AGAIN) from None
    loads_cuda = f"{FULL}/{LOADER}.py" in map(installed_name, names)
    package = _package(names)
    return Wheel(
        path.absolute(), name, str(version), tags, python, requirements, package, build_info, loads_cuda
    )


def proper_name(path: Path) -> str:
    """The file's name without the ` (1)` that a browser adds to a second download."""
    return re.sub(r" ?\(\d+\)(?=\.whl$)", "", path.name)


def renaming_advice(path: Path) -> str:
    """How to give a wheel the name under which pip takes it."""
    return f"Rename it: `{shlex.join(['mv', str(path), str(path.with_name(proper_name(path)))])}`"


def read_runtime(path: Path) -> Wheel:
    """Read a wheel that must be TensorFlow or a Lite runtime."""
    wheel = read(path)
    if proper_name(path) != path.name:
        raise UsageError(f"pip does not take a wheel named {path.name}.", renaming_advice(path))
    if wheel.package is None:
        fix = "Give a wheel of tensorflow, tflite-runtime or ai-edge-litert; `tensorsmith audit` takes any."
        raise UsageError(f"{path.name} holds neither TensorFlow nor a Lite runtime.", fix)
    return wheel


def _text(archive: zipfile.ZipFile, pattern: str) -> str:
    for name in filter(re.compile(pattern).fullmatch, archive.namelist()):
        with archive.open(name) as stream:
            return stream.read(_LARGEST_TEXT).decode(errors="replace")
    return ""


def installed_name(member: str) -> str:
    """Where a member of the archive lands, relative to site-packages."""
    return re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", member)


def _package(members: list[str]) -> str | None:
    names = {installed_name(member) for member in members}
    if "tensorflow/__init__.py" in names:
        return FULL
    matches = (re.fullmatch(r"(\w+)/(_pywrap_)?\w*interpreter_wrapper\b.*\.so", name) for name in names)
    return min(
        (match[1] for match in matches if match and f"{match[1]}/interpreter.py" in names), default=None
    )


def _build_info(source: str) -> dict[str, Any]:
    """The literals in TensorFlow's build_info.py, which is read and never run."""
    info: dict[str, Any] = {}
    for name, text in re.findall(r"^(\w+) = (?:collections\.OrderedDict)?(.+)$", source, re.MULTILINE):
        try:
            value = ast.literal_eval(text)
            info.update(value if name == "build_info" else {name.removesuffix("_number"): value})
        except (ValueError, SyntaxError, TypeError):
            continue
    return info


def _cuda_headers(archive: zipfile.ZipFile) -> dict[str, str]:
    """The CUDA and cuDNN of the headers it ships, since newer releases leave them out of build_info."""
    found = {}
    runtime = _text(archive, r".*/include/cuda_runtime_api\.h")
    if match := re.search(r"#define CUDART_VERSION +(\d+)", runtime):
        found["cuda_version"] = f"{int(match[1]) // 1000}.{int(match[1]) % 1000 // 10}"
    if parts := re.findall(r"#define CUDNN_M(?:AJ|IN)OR +(\d+)", _text(archive, r".*/cudnn_version\.h")):
        found["cudnn_version"] = ".".join(parts)
    return found
