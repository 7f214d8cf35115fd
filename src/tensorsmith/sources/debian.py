"""Files of Debian's archive that the catalog pins, and the places that have them. apt is not needed."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from tensorsmith.catalog import distro
from tensorsmith.catalog.distro import ArchiveFile
from tensorsmith.sources import store
from tensorsmith.system import places, process
from tensorsmith.system.actions import Bind
from tensorsmith.system.context import Context, without_credentials
from tensorsmith.system.download import mirrored
from tensorsmith.system.errors import UsageError
from tensorsmith.system.text import ref, sh

MIRROR_VARIABLE = "TENSORSMITH_DEBIAN_MIRROR"
APT_FOLDER = Path("/etc/apt")

_ONE_LINE_ENTRY = re.compile(r"^[ \t]*deb(?:-src)?[ \t]+(?:\[.*?\][ \t]*)?(\S+)[ \t]+(\S+)(.*)", re.MULTILINE)


def fetch(ctx: Context, file: ArchiveFile) -> Path:
    """Return the file, from the cache or from the first place that has it."""

    def show(done: int, total: int | None) -> None:
        if total:
            ctx.progress(done, total)

    def obtain(folder: Path) -> Path:
        # Outside the entry, which is emptied on failure, so that the next run can continue it.
        waiting = folder.with_name(f".{file.sha256}.download")
        places.download_pinned(
            file.name, file.sha256, addresses(ctx, file), waiting, progress=show, log=ctx.log
        )
        return waiting.replace(folder / store.file_name(file.name))

    sha256 = store.checked_sha256(file.sha256, file.name)
    return store.stored(ctx, sha256, f"Debian's {file.name}", obtain, sha256).path


def addresses(ctx: Context, file: ArchiveFile) -> list[str]:
    """Where to ask, in order: the user's mirrors, the machine's Debian mirror, and the public archives."""
    public = distro.public_addresses(file)
    rewritten = [address for url in public for address in mirrored(url, ctx.mirror)]
    debian_mirrors = [mirror for mirror in (users_mirror(), machines_mirror()) if mirror]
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


def machines_mirror() -> str | None:
    """The Debian mirror in apt's sources files. Vendors reuse Debian's suites, but not its -updates."""
    entries = list(_entries(_apt_folder()))
    with_updates = {uri for uri, suite in entries if suite.endswith("-updates")}
    uris = [uri for uri, suite in entries if suite in distro.suites()]
    return min(uris, key=lambda uri: (uri not in with_updates, not uri.endswith("/debian")), default=None)


def _apt_folder() -> Path:
    if "APT_CONFIG" in os.environ and shutil.which("apt-config"):
        env = process.clean_env({"APT_CONFIG": os.environ["APT_CONFIG"]})
        answer = process.run(["apt-config", "shell", "folder", "Dir::Etc/d"], env=env, split=True).output
        return Path(shlex.split(answer)[0].removeprefix("folder="))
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


def bind_archives(sources: str) -> Bind:
    """The action that tells an exported script's `ts_debian_file` which public archives it may ask."""
    return Bind(ref("debian_archives"), "" if sources == "distro" else " ".join(distro.archives()))


def shell_fetch(file: ArchiveFile) -> str:
    """The bash command that prints the path of the same file; see `shell.with_functions`."""
    return f"ts_debian_file {sh(file.sha256, file.path, file.sha1, file.date)}"
