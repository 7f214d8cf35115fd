"""Requests for Debian's files, completed with what the catalog knows about where they are."""

from dataclasses import replace
from typing import Any

from tensorsmith.catalog import distro
from tensorsmith.standalone.debian import Archive, ArchiveFile
from tensorsmith.standalone.debian_packages import PackageSet, SourceTarball


def archive() -> Archive:
    """The public archives and Debian's suites."""
    debian = distro.table().debian
    return Archive(debian.archives, debian.suites)


def source_of(package: distro.SourcePackage) -> SourceTarball:
    """The tarball of a source package."""
    known = distro.table().tarballs.get(package.sha256)
    file = ArchiveFile(known.path, package.sha256, known.sha1) if known else None
    return SourceTarball(package.package, package.version, package.sha256, package.suites, file)


def package_set(names: tuple[str, ...], *arguments: Any, **options: Any) -> PackageSet:
    """A PackageSet, with the files that the catalog pins for it."""
    wanted = PackageSet(names, *arguments, **options)
    architectures = distro.table().debian.architectures
    own = wanted.architecture or architectures.get(wanted.machine)
    pinned = {}
    for architecture in [own] if own else architectures.values():
        if known := distro.pinned().sets.get(set_name(wanted, architecture)):
            pinned[architecture] = {name: (*row, known.date) for name, row in known.packages.items()}
    return replace(wanted, archive=archive(), architectures=architectures, pinned=pinned)


def set_name(packages: PackageSet, architecture: str) -> str:
    """The name of a set in data/debian_packages.toml."""
    words = [packages.suite, architecture, *packages.names]
    return " ".join([*words, "with dependencies"] if packages.dependencies else words)
