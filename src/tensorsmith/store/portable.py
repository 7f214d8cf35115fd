"""The cache entries that travel in a bundle: what pins each kind, and when an import may replace one."""

import filecmp
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from tensorsmith.standalone import files, store
from tensorsmith.standalone.cache import MARKER, CacheFolder
from tensorsmith.standalone.errors import UsageError
from tensorsmith.store import packages

KINDS = (store.DOWNLOADS, store.ANSWERS, packages.KIND)  # the entries of these hold no paths
_BAZEL_REPOSITORIES = ("bazel", "repositories")
_BAZEL_FILE = re.compile(r"content_addressable/sha256/([0-9a-f]{64})/file")
_PINNED_NAMES = {store.DOWNLOADS: r"([0-9a-f]{64})", packages.KIND: r"(?!request-).*-([0-9a-f]{8})"}


@dataclass(frozen=True)
class PortableEntry:
    """A complete entry of a cache, or of an unpacked bundle."""

    cache: CacheFolder
    kind: str
    name: str

    @property
    def folder(self) -> Path:
        """Where it is."""
        return self.cache.entry(self.kind, self.name)

    @property
    def title(self) -> str:
        """What its marker says that it holds."""
        info = self.cache.info(self.kind, self.name)
        return str(info.get("title") or info.get("request") or f"a server's answer ({self.name[:12]})")

    @property
    def pin(self) -> str | None:
        """The sha256, or the start of one, that its name holds. Only a pin with that hash leads a build to it."""
        found = re.fullmatch(_PINNED_NAMES[self.kind], self.name) if self.kind in _PINNED_NAMES else None
        return found[1] if found else None

    @property
    def is_taken_on_trust(self) -> bool:
        """Whether only a lock file can tell if it was altered."""
        return not self.pin and (self.kind, self.name) != _BAZEL_REPOSITORIES

    def files(self) -> list[Path]:
        """Its ordinary files, relative to its folder, with the marker last."""
        inside = (path for path in self.folder.rglob("*") if path.is_file() and not path.is_symlink())
        names = (path.relative_to(self.folder) for path in inside)
        return sorted(names, key=lambda name: (name == Path(MARKER), name))

    def is_intact(self) -> bool:
        """Whether its content agrees with the hash in its name, or for lack of one with its marker."""
        if not self.cache.is_complete(self.kind, self.name):
            return False
        content, info = self.files()[:-1], self.cache.info(self.kind, self.name)
        if (self.kind, self.name) == _BAZEL_REPOSITORIES:
            return all(self._is_intact_for_bazel(name) for name in content)
        if self.kind == store.ANSWERS:
            return content in ([], [Path(store.ANSWER_FILE)])
        if self.kind == packages.KIND and not self.pin:
            return not content
        expected = self.pin or str(info.get("sha256"))
        if len(content) != 1 or content[0].name != info.get("file", content[0].name):
            return False
        return files.sha256_file(self.folder / content[0]).startswith(expected)

    def differs_in(self, cache: CacheFolder) -> bool:
        """Whether a cache has another content under its name."""
        other = cache.entry(self.kind, self.name)
        compared = self.files()[:-1] or [Path(MARKER)]  # a list of packages is in its marker
        same, _, _ = filecmp.cmpfiles(self.folder, other, compared, shallow=False)
        return len(same) < len(compared)

    def copy_to(self, cache: CacheFolder, *, refresh: bool = False) -> None:
        """Add it to a cache, file by file so that it is never half there. A good entry there stays.

        With `refresh`, a server's answer is replaced all the same, as this one was just asked for.
        """
        present = PortableEntry(cache, self.kind, self.name)
        cache.hold(self.kind, self.name)
        with files.locked(cache.lock_path(self.kind, self.name, "make")):
            if (self.kind, self.name) == _BAZEL_REPOSITORIES:
                names = [name for name in self.files() if not present._is_intact_for_bazel(name)]
            elif present._serves() and not (refresh and self.kind == store.ANSWERS):
                return
            else:
                files.remove(present.folder)
                names = self.files()
            for name in names:
                with files.replacing(present.folder / name) as temporary:
                    link_or_copy(self.folder / name, temporary)

    def _serves(self) -> bool:
        """Whether an offline build could use it. A list of packages needs those packages."""
        if not self.is_intact():
            return False
        if self.kind == store.ANSWERS:
            return store.read_answer(self.folder) is not None
        if self.kind != packages.KIND or self.pin:
            return True
        try:
            listed = packages.parse(self.cache.info(self.kind, self.name).get("packages"), self.name)
        except UsageError:
            return False
        return all(self.cache.is_complete(self.kind, package.entry) for package in listed)

    def _is_intact_for_bazel(self, name: Path) -> bool:
        pinned, path = _BAZEL_FILE.fullmatch(name.as_posix()), self.folder / name
        return path.is_file() and (not pinned or files.sha256_file(path) == pinned[1])


def entries_of(cache: CacheFolder) -> list[PortableEntry]:
    """The complete entries that may travel."""
    folders = [folder for kind in KINDS for folder in sorted(cache.root.glob(f"{kind}/[!.]*"))]
    return [
        PortableEntry(cache, folder.parent.name, folder.name)
        for folder in (*folders, cache.entry(*_BAZEL_REPOSITORIES))
        if (folder / MARKER).is_file() and folder.resolve() == folder and not (folder / MARKER).is_symlink()
    ]


def link_or_copy(source: Path | str, target: Path | str) -> None:
    """Give a file a second name, or copy it where that cannot be done."""
    try:
        Path(target).hardlink_to(source)
    except OSError:
        shutil.copyfile(source, target)
