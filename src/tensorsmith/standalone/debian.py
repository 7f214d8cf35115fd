"""Files of Debian's archive that the catalog pins, and the places that have them. apt is not needed."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from . import places, process, store
from .credentials import without_credentials
from .download import mirrored
from .errors import UsageError
from .names import fill_names
from .session import Session

MIRROR_VARIABLE = "TENSORSMITH_DEBIAN_MIRROR"
APT_FOLDER = Path("/etc/apt")

_ONE_LINE_ENTRY = re.compile(r"^[ \t]*deb(?:-src)?[ \t]+(?:\[.*?\][ \t]*)?(\S+)[ \t]+(\S+)(.*)", re.MULTILINE)


class Archive(NamedTuple):
    """What the catalog knows of Debian's archive."""

    public: Sequence[str]  # the public archives' addresses, with {path}, {name}, {sha1} and {date} to fill
    suites: Sequence[str]  # the names of Debian's releases


class ArchiveFile(NamedTuple):
    """A file of the archive. The snapshot service finds it by its `sha1`, or by a `date` on which it was there."""

    path: str  # below the top of a mirror
    sha256: str
    sha1: str = ""
    date: str = ""

    @property
    def name(self) -> str:
        """The file's name."""
        return self.path.rpartition("/")[2]


def fetch(ctx: Session, archive: Archive, file: ArchiveFile) -> Path:
    """Return the file, from the cache or from the first place that has it."""

    def obtain(folder: Path) -> Path:
        # Outside the entry, which is emptied on failure, so that the next run can continue it.
        waiting = folder.with_name(f".{file.sha256}.download")
        known = addresses(ctx, archive, file)
        places.download_pinned(
            file.name, file.sha256, known, waiting, progress=store.download_progress(ctx), log=ctx.log
        )
        return waiting.replace(folder / store.file_name(file.name))

    sha256 = store.checked_sha256(file.sha256, file.name)
    return store.fetched(ctx, sha256, f"Debian's {file.name}", obtain, sha256).path


def public_addresses(archive: Archive, file: ArchiveFile) -> list[str]:
    """Where the public archives keep a file. One that needs a hash or date that is not known is left out."""
    values = {"path": file.path, "name": file.name, "sha1": file.sha1, "date": file.date}
    lacking = [f"{{{name}}}" for name, value in values.items() if not value]
    return [
        fill_names(form, **values) for form in archive.public if not any(name in form for name in lacking)
    ]


def addresses(ctx: Session, archive: Archive, file: ArchiveFile) -> list[str]:
    """Where to ask, in order: the user's mirrors, the machine's Debian mirror, and the public archives."""
    public = public_addresses(archive, file)
    rewritten = [address for url in public for address in mirrored(url, ctx.mirror)]
    debian_mirrors = [mirror for mirror in (users_mirror(), machines_mirror(archive.suites)) if mirror]
    found = [address for address in rewritten if address not in public]
    found += [_by_apt_if_present(f"{mirror.rstrip('/')}/{file.path}") for mirror in debian_mirrors]
    if ctx.sources != "distro":
        found += [address for address in rewritten if address in public]
    return list(dict.fromkeys(found))


def _by_apt_if_present(url: str) -> str:
    """A mirror may need apt's proxy or login. A password in the address must stay off a command line."""
    direct = url.startswith("file:") or url != without_credentials(url)
    return url if direct or not os.access(places.APT_HELPER, os.X_OK) else places.THROUGH_APT + url


def users_mirror() -> str | None:
    """The Debian mirror that the user named: a URL or a folder."""
    chosen = os.environ.get(MIRROR_VARIABLE, "").strip()
    if chosen.startswith("/"):
        return Path(chosen).as_uri()
    if chosen and not re.fullmatch(r"[a-z+]+:\S+", chosen):
        raise UsageError(
            f"{MIRROR_VARIABLE} is not a URL.",
            "Write it as in apt's sources.list, or give a folder's full path.",
        )
    return chosen or None


def machines_mirror(suites: Sequence[str]) -> str | None:
    """The Debian mirror in apt's sources files. Vendors reuse Debian's suites, but not its -updates."""
    entries = list(_entries(_apt_folder()))
    with_updates = {uri for uri, suite in entries if suite.endswith("-updates")}
    uris = [uri for uri, suite in entries if suite in suites]
    return min(uris, key=lambda uri: (uri not in with_updates, not uri.endswith("/debian")), default=None)


def _apt_folder() -> Path:
    if "APT_CONFIG" in os.environ and shutil.which("apt-config"):
        env = process.clean_env(process.user_settings("apt"))
        answer = process.run(["apt-config", "shell", "folder", "Dir::Etc/d"], env=env, split=True).output
        return Path(shlex.split(answer)[0].partition("=")[2])
    return APT_FOLDER


def _entries(folder: Path) -> Iterator[tuple[str, str]]:
    """The address and suite of each source that has the component `main`, in either of apt's formats."""
    for path in [folder / "sources.list", *sorted(folder.glob("sources.list.d/*"))]:
        if path.suffix in (".list", ".sources") and path.is_file() and os.access(path, os.R_OK):
            text = re.sub(r"(?m)^#.*\n?|[ \t]#.*", "", path.read_text("utf-8-sig", errors="replace"))
            rows = _ONE_LINE_ENTRY.findall(text) if path.suffix == ".list" else _stanzas(text)
            yield from ((uri.rstrip("/"), suite) for uri, suite, parts in rows if "main" in parts.split())


def _stanzas(text: str) -> Iterator[tuple[str, str, str]]:
    for stanza in re.split(r"\n\s*\n", text):
        pairs = re.findall(r"(?m)^([\w-]+):(.*(?:\n[ \t].*)*)", stanza)
        fields = {name.lower(): value.strip() for name, value in pairs}
        if fields.get("enabled", "yes").lower() != "no":
            for uri in fields.get("uris", "").split():
                for suite in fields.get("suites", "").split():
                    yield uri, suite, fields.get("components", "")
