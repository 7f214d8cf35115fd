"""Which of Debian's packages stand in for upstream's sources."""

from dataclasses import dataclass
from typing import Any

from tensorsmith.catalog import load, versions
from tensorsmith.system.errors import UsageError


@dataclass(frozen=True)
class SourcePackage:
    """A source package's orig tarball, known by its sha256."""

    package: str
    sha256: str
    suites: tuple[str, ...]
    version: str = ""
    by_variable: bool = False


@dataclass(frozen=True)
class LiteDependencies:
    """TensorFlow Lite's third-party sources by their CMake names, and the names that need no source."""

    packages: tuple[tuple[str, SourcePackage], ...]
    empty: tuple[str, ...]


@dataclass(frozen=True)
class ArchiveFile:
    """A file of Debian's archive. `path` is below the top of a mirror.

    The snapshot service finds it by its `sha1`, or by a `date` on which the archive held it.
    """

    path: str
    sha256: str
    sha1: str = ""
    date: str = ""

    @property
    def name(self) -> str:
        """The file's name."""
        return self.path.rpartition("/")[2]


def source_file(sha256: str) -> ArchiveFile | None:
    """The source tarball with that hash, if the catalog knows its path."""
    row = load.table("distro")["tarballs"].get(sha256)
    try:
        return ArchiveFile(sha256=sha256, **row) if row else None
    except TypeError as error:
        raise UsageError(
            f"The catalog's tarball {row!r} is not valid: {error}", "It needs path, and may have sha1."
        ) from None


def binary_files(key: str) -> dict[str, tuple[str, ArchiveFile]]:
    """The version and file of each package in a pinned set; empty if the catalog has no such set."""
    pinned = load.table("debian_packages")["sets"].get(key, {})
    return {
        name: (version, ArchiveFile(path, sha256, date=pinned.get("date", "")))
        for name, (version, path, sha256) in pinned.get("packages", {}).items()
    }


def archives() -> list[str]:
    """The address forms of the public archives, with {path}, {name}, {sha1} and {date} left to fill."""
    forms = load.table("distro")["debian"]["archives"]
    if not isinstance(forms, list) or not all(isinstance(form, str) for form in forms):
        raise UsageError("The catalog's distro.debian.archives is not a list of addresses.", "Correct it.")
    return forms


def public_addresses(file: ArchiveFile) -> list[str]:
    """Where the public archives keep a file."""
    found = archives()
    values = {"{path}": file.path, "{name}": file.name, "{sha1}": file.sha1, "{date}": file.date}
    for field, value in values.items():
        found = [form.replace(field, value) for form in found if value or field not in form]
    return found


def prebuilt_ruy_glibc(machine: str) -> str:
    """The oldest glibc against which Debian's ruy for an architecture links."""
    return str(load.table("distro")["prebuilt_ruy"].get(architecture(machine), {}).get("glibc", "0"))


def builds_lite(version: str, machine: str, glibc: str | None) -> bool:
    """Whether Debian has the tree and all dependencies of a Lite release, for a target with that glibc."""
    has_ruy = architecture(machine) in load.table("distro")["prebuilt_ruy"]
    links = not glibc or versions.matches(glibc, f">={prebuilt_ruy_glibc(machine)}")
    return bool(tree(version) and lite_dependencies(version)) and has_ruy and links


def releases() -> list[str]:
    """The TensorFlow releases that Debian's archive has."""
    return list(load.table("distro")["releases"])


def tree(version: str) -> SourcePackage | None:
    """The source package of a TensorFlow release, if there is one."""
    release = load.table("distro")["releases"].get(version, {})
    return _package(release["tree"]) if "tree" in release else None


def lite_dependencies(version: str) -> LiteDependencies | None:
    """The source packages with which a release's TensorFlow Lite builds, if they are known."""
    for name, release in load.table("distro")["releases"].items():
        if "lite" in release and versions.matches(version, release.get("serves", name)):
            packages = tuple((cmake_name, _package(row)) for cmake_name, row in release["lite"].items())
            return LiteDependencies(packages, tuple(release.get("empty", ())))
    return None


def architecture(machine: str) -> str | None:
    """Debian's name for an architecture as `uname -m` spells it; None if Debian has no such port."""
    names: dict[str, str] = load.table("distro")["debian"]["architectures"]
    return names.get(machine)


def suites() -> list[str]:
    """The names of Debian's releases."""
    return list(load.table("distro")["debian"]["suites"])


def _package(row: dict[str, Any]) -> SourcePackage:
    try:
        return SourcePackage(**{**row, "suites": tuple(row["suites"])})
    except (KeyError, TypeError) as error:
        raise UsageError(
            f"The catalog's distro row {row!r} is not valid: {error}", "It needs package, sha256 and suites."
        ) from None
