"""Debian's source tarballs and binary packages. apt looks up only those that the catalog does not pin."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from . import debian, files, store
from .apt import KIND, Apt, AptError, Index
from .archive import extract
from .debian import Archive, ArchiveFile
from .errors import ChecksumError, TensorsmithError
from .session import Session

_LISTED = re.compile(r"^'\S+' ([^_\s/]+)_([^_\s/]+)_\S+\.deb \d+ SHA256:([0-9a-f]{64})$", re.MULTILINE)
_WORTH_A_BATCH = 2
# The fields by which the cache knows apt's answer for a set.
_REQUEST = ("names", "suite", "architecture", "components", "dependencies", "skip", "sha256")
_DOCUMENTS = ("usr/share/doc/", "usr/share/man/", "usr/share/locale/")


@dataclass(frozen=True)
class Deb:
    """A binary package in the cache."""

    name: str
    version: str
    sha256: str
    path: Path


class SourceTarball(NamedTuple):
    """A source package's orig tarball. With no `file`, apt looks for its hash in the `suites`."""

    package: str
    version: str
    sha256: str
    suites: Sequence[str]
    file: Sequence[str] | None  # the fields of an ArchiveFile


def source_tarball(ctx: Session, archive: Archive, source: SourceTarball, name: str = "") -> Path:
    """Return a source package's orig tarball, and record it as the input `name`."""
    sha256 = store.checked_sha256(source.sha256, source.package)

    def obtain(folder: Path) -> Path:
        errors = []
        for suite in source.suites:
            try:
                return Index(suite, pinned=True).ask(
                    ctx, archive, lambda apt: _download_source(apt, source, folder)
                )
            except AptError as error:
                errors.append(error)
        raise errors[0]

    if source.file:
        path = debian.fetch(ctx, archive, ArchiveFile(*source.file))
    else:
        what = f"Debian's source of {source.package} {source.version}".rstrip()
        path = store.fetched(ctx, sha256, what, obtain, sha256).path
    facts = {"package": source.package, "version": source.version, "sha256": sha256}
    store.record(ctx, name or source.package, origin="distro", **facts)
    return path


def _download_source(apt: Apt, source: SourceTarball, folder: Path) -> Path:
    found = find_source(apt.run("apt-cache", ["showsrc", "--only-source", source.package]), source.sha256)
    if not found:
        raise AptError(
            f"Debian {apt.index.suite} does not have the source of {source.package} {source.version}.",
            "Use --sources upstream, or a Debian mirror from a date when it did.",
        )
    version, name = found
    # Mirrors that lack a package's .dsc or packaging may still serve the tarball.
    wanted = ["source", "--download-only", "--tar-only", "--only-source", f"{source.package}={version}"]
    apt.run("apt-get", wanted, folder)
    return _own_copy(folder / name)


def find_source(listing: str, sha256: str) -> tuple[str, str] | None:
    """The version and file name under which the output of `apt-cache showsrc` lists a hash."""
    for stanza in listing.split("\n\n"):
        version = re.search(r"^Version: (\S+)", stanza, re.MULTILINE)
        file = re.search(rf"^ {sha256} +\d+ (\w[^\s/]*)$", stanza, re.MULTILINE)
        if version and file:
            return version[1], file[1]
    return None


def _own_copy(path: Path) -> Path:
    """For a mirror in a folder, apt leaves a link."""
    if path.is_symlink():
        files.copy_file(path.resolve(), path)
    return path


def parse_uris(listing: str) -> list[list[str]]:
    """The name, version and sha256 of each package in the output of `apt-get --print-uris`."""
    return sorted([name, unquote(version), sha256] for name, version, sha256 in _LISTED.findall(listing))


@dataclass(frozen=True)
class PackageSet:
    """A set of binary packages, each `name` or `name=version`.

    `architecture` is Debian's word, and this machine's by default. `sha256` pins packages by name. With
    `dependencies` come all that they need on an empty system, except those named in `skip`.
    """

    names: tuple[str, ...]
    suite: str = "bookworm"
    architecture: str | None = None
    components: tuple[str, ...] = ("main",)
    dependencies: bool = False
    skip: tuple[str, ...] = ()
    sha256: Mapping[str, str] = field(default_factory=dict)
    machine: str = ""  # what "this machine" is, as `uname -m` spells it, where a plan names another

    # What the catalog knows, which `store.debian.package_set` fills in.
    archive: Archive = field(default=Archive((), ()), compare=False)
    architectures: Mapping[str, str] = field(default_factory=dict, compare=False)  # Debian's names
    # By architecture and package: the version, path, sha256 and date of the file to take without asking apt.
    pinned: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict, compare=False)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> PackageSet:
        """The inverse of `dataclasses.asdict`."""
        return cls(**{**data, "archive": Archive(*data["archive"])})

    def fetch(self, ctx: Session) -> list[Deb]:
        """Return the packages, and record each as an input. The versions first chosen are kept."""
        index = self.index()
        request = {name: getattr(self, name) for name in _REQUEST}
        question = ("apt", request, index.architecture)
        known = store.recall(ctx, *question)
        # Offline, a cache that apt filled holds the versions that apt chose.
        if (pinned := self._pinned()) and not (ctx.offline and known and self._is_cached(ctx, known)):
            return store.gather(pinned, lambda name: self._pinned_deb(ctx, index, name, *pinned[name]))
        if known is None and ctx.offline:
            raise store.OfflineError([self._title(index)])
        if known is not None:
            try:
                return self._debs(ctx, index, known)
            except AptError as error:
                ctx.log(f"{error.message} A newer version may have replaced it.")
        listed = index.ask(ctx, self.archive, self._list)
        try:
            debs = self._debs(ctx, index, listed)
        except AptError:  # The attempt updated the lists, which may now name other versions.
            if listed == (listed := index.ask(ctx, self.archive, self._list)):
                raise
            debs = self._debs(ctx, index, listed)
        store.remember(ctx, listed, *question)
        return debs

    def unpack(self, ctx: Session, destination: Path) -> list[Deb]:
        """Fetch the packages and unpack them all into `destination`, which stands for `/`."""
        debs = self.fetch(ctx)
        for done, deb in enumerate(debs):
            ctx.activity(f"Unpack {deb.name}")
            ctx.progress(done, len(debs))
            extract(deb.path, destination)
        return debs

    def index(self) -> Index:
        """The list of packages in which apt looks the set up."""
        machine = self.machine or os.uname().machine
        architecture = self.architecture or self.architectures.get(machine)
        if architecture is None:
            raise TensorsmithError(f"Debian has no packages for {machine}.", "Use --sources upstream.")
        pinned = not self.dependencies and all(name.partition("=")[0] in self.sha256 for name in self.names)
        return Index(self.suite, architecture, self.components, pinned)

    def _pinned(self) -> dict[str, tuple[str, ArchiveFile]]:
        """The catalog's files for this set, unless the set's own hashes ask for others."""
        rows = self.pinned.get(str(self.index().architecture), {})
        found = {name: (row[0], ArchiveFile(row[1], row[2], date=row[3])) for name, row in rows.items()}
        agree = all(self.sha256.get(name, file.sha256) == file.sha256 for name, (_, file) in found.items())
        return found if agree else {}

    def _is_cached(self, ctx: Session, listed: list[list[str]]) -> bool:
        return all(ctx.cache.is_complete(store.DOWNLOADS, sha256) for _, _, sha256 in listed)

    def _pinned_deb(self, ctx: Session, index: Index, name: str, version: str, file: ArchiveFile) -> Deb:
        _, held_version, sha256 = self._held(ctx, index, name, version, file.sha256)
        if sha256 != file.sha256:  # The lock file's version is in the same folder. File names have no epoch.
            old, new = (f"_{each.rpartition(':')[2]}_" for each in (version, held_version))
            file = ArchiveFile(file.path.replace(old, new), sha256)
        return self._recorded(
            ctx, index, Deb(name, held_version, sha256, debian.fetch(ctx, self.archive, file))
        )

    def _recorded(self, ctx: Session, index: Index, deb: Deb) -> Deb:
        facts = {"package": deb.name, "version": deb.version, "sha256": deb.sha256}
        store.record(ctx, self._key(index, deb.name), origin="distro", kind="binary", **facts)
        return deb

    def _title(self, index: Index) -> str:
        return f"Debian {self.suite}'s {', '.join(self.names)} for {index.architecture}"

    def listing(self, apt: Apt) -> str:
        """What `apt-get --print-uris` says of the set."""
        command = ["install", "--yes", "--no-install-recommends"] if self.dependencies else ["download"]
        return apt.run("apt-get", [*command, "--print-uris", "--", *self.names])

    def _list(self, apt: Apt) -> list[list[str]]:
        listed = parse_uris(self.listing(apt))
        if not listed:
            raise AptError(f"apt lists no file for {self._title(apt.index)}.", "Check the package names.")
        return [row for row in listed if row[0] not in self.skip]

    def _debs(self, ctx: Session, index: Index, listed: list[list[str]]) -> list[Deb]:
        rows = [self._held(ctx, index, *row) for row in listed]
        absent = [row for row in rows if not ctx.cache.is_complete(store.DOWNLOADS, row[2])]
        if len(absent) < _WORTH_A_BATCH or ctx.offline:
            return store.gather(rows, lambda row: self._deb(ctx, index, row, None))
        # apt reads its lists at every start, which takes longer than fetching a small package.
        with tempfile.TemporaryDirectory(prefix=".batch-", dir=ctx.cache.folder(KIND, "batches")) as folder:
            ctx.activity(f"Fetch {len(absent)} of Debian {self.suite}'s packages for {index.architecture}")
            wanted = [f"{name}={version}" for name, version, _ in absent]
            with suppress(AptError):  # Those that did not arrive are asked for singly, to name the cause.
                index.ask(
                    ctx,
                    self.archive,
                    lambda apt: apt.run("apt-get", ["download", "--", *wanted], Path(folder)),
                )
            return store.gather(rows, lambda row: self._deb(ctx, index, row, Path(folder)))

    def _key(self, index: Index, name: str) -> str:
        return f"{name}:{index.architecture}/{self.suite}"

    def _held(self, ctx: Session, index: Index, name: str, version: str, sha256: str) -> tuple[str, str, str]:
        """A listed package, as the lock file and our own pins have it."""
        key = self._key(index, name)
        if held := store.pinned(ctx, key):
            version, sha256 = str(held.get("version")), store.checked_sha256(held.get("sha256"), key)
        if self.sha256.get(name, sha256) != sha256:
            raise ChecksumError(
                f"Debian {self.suite}'s {name} {version} has sha256 {sha256}, not {self.sha256[name]}.",
                "Debian has replaced the package. Upgrade tensorsmith, or pin the new hash in your catalog.",
            )
        return name, version, sha256

    def _deb(self, ctx: Session, index: Index, row: tuple[str, str, str], batch: Path | None) -> Deb:
        name, version, sha256 = row

        def obtain(folder: Path) -> Path:
            for path in batch.glob(f"{name}_*.deb") if batch else ():
                if files.sha256_file(path) == sha256:
                    return _own_copy(path).replace(folder / path.name)
            index.ask(
                ctx,
                self.archive,
                lambda apt: apt.run("apt-get", ["download", "--", f"{name}={version}"], folder),
            )
            return _own_copy(next(folder.glob("*.deb")))

        file = store.fetched(
            ctx, sha256, f"Debian's {name} {version} for {index.architecture}", obtain, sha256
        )
        return self._recorded(ctx, index, Deb(name, version, sha256, file.path))


def unpacked(
    ctx: Session,
    name: str,
    sets: Sequence[Mapping[str, Any]],
    only: Sequence[str] = (),
    unwanted: Sequence[str] = (),
    extra_files: Mapping[str, str] | None = None,
) -> Path:
    """Return a folder of the cache that holds some sets of packages, each given as JSON.

    `only` keeps just the paths that start so, and `unwanted` leaves out those that match. Of `extra_files`, each
    shell script ends with the packages' fingerprint, so that ccache tells one compiler's wrapper from another's.
    """
    debs = [deb for each in sets for deb in PackageSet.from_json(each).fetch(ctx)]
    added = dict(extra_files or {})
    entry = f"{name}-{files.digest([deb.sha256 for deb in debs], [*only, *unwanted], added)}"

    def is_wanted(path: str) -> bool:
        if unwanted:
            return not any(fnmatchcase(path, pattern) for pattern in unwanted)
        return path.startswith(tuple(only)) if only else not path.startswith(_DOCUMENTS)

    def make(folder: Path) -> dict[str, Any]:
        sizes = [deb.path.stat().st_size for deb in debs]
        for done, deb in enumerate(debs):
            ctx.progress(sum(sizes[:done]), sum(sizes))
            if unwanted and all(map(shutil.which, ("dpkg-deb", "tar", "bash"))):
                # CUDA's packages are gigabytes. dpkg decompresses on all cores, and Python on one.
                pipe = 'dpkg-deb --fsys-tarfile "$0" | tar -x --no-same-owner "$@"'
                excluded = [f"--exclude={pattern}" for pattern in unwanted]
                ctx.run(["bash", "-o", "pipefail", "-c", pipe, deb.path, *excluded], cwd=folder)
            else:
                extract(deb.path, folder, keep=is_wanted)
        for path, text in added.items():
            is_script = text.startswith("#!")
            files.write_file(folder / path, f"{text}# {entry}\n" if is_script else text, executable=is_script)
        return {"versions": {deb.name: deb.version for deb in debs}}

    return ctx.cache.ensure("toolchains", entry, make)
