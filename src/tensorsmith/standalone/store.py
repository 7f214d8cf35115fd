"""Fetched files in the cache: checked at every use, recorded for the lock file, and held to it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from . import files
from .cache import MARKER
from .confined import ArchiveError
from .credentials import with_credentials, without_credentials, without_login
from .download import Progress, download
from .errors import ChecksumError, TensorsmithError, UnreachableError, UsageError
from .files import locked
from .session import Session

DOWNLOADS = "downloads"
ANSWERS = "answers"
ANSWER_FILE = "answer.json"

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class OfflineError(UnreachableError):
    """The build is offline and the cache lacks the things named in `missing`."""

    def __init__(self, missing: Sequence[str]) -> None:
        super().__init__(
            f"The build is offline, and the cache lacks: {'; '.join(missing)}.",
            "Run it once without --offline, or bring them with `cache bundle` and `cache import`.",
        )
        self.missing = tuple(missing)


@dataclass(frozen=True)
class Stored:
    """A file in the cache. Read it; never change it."""

    path: Path
    sha256: str


def entry_name(*identity: object) -> str:
    """The name of the cache entry for something that has no sha256 until it is fetched."""
    return files.digest(*identity, length=32, sort_keys=False)


def cached(
    ctx: Session, name: str, what: str, sha256: str | None = None, kind: str = DOWNLOADS
) -> Stored | None:
    """The file of the entry `name`, if it is there and has the pinned hash, or else the one it was stored with."""
    ctx.cache.prepare()
    ctx.cache.hold(kind, name)
    if not ctx.cache.is_complete(kind, name):
        return None
    with locked(ctx.cache.lock_path(kind, name, "make")):
        folder = ctx.cache.entry(kind, name)
        expected = sha256 or ctx.cache.info(kind, name).get("sha256")
        for path in folder.iterdir():
            if path.name != MARKER and path.is_file() and files.sha256_file(path) == expected:
                return Stored(path, expected)
        ctx.notice(f"The cached copy of {what} is damaged and will not be used.")
        files.remove(folder / MARKER)
    return None


def stored(
    ctx: Session,
    name: str,
    what: str,
    obtain: Callable[[Path], Path],
    sha256: str | None = None,
    kind: str = DOWNLOADS,
) -> Stored:
    """Return the file of the entry `name`. If that is absent or corrupt, `obtain` puts it in a folder."""

    def make(folder: Path) -> dict[str, Any]:
        path = obtain(folder)
        found = files.sha256_file(path)
        if sha256 and found != sha256:
            fix = "The file was discarded. A proxy or mirror may have altered it; try another."
            raise ChecksumError(f"{what} has sha256 {found}, not {sha256}.", fix)
        return {"file": path.name, "sha256": found, "title": what}

    if file := cached(ctx, name, what, sha256, kind):
        return file
    folder = ctx.cache.ensure(kind, name, make, on_wait=lambda: ctx.activity(f"Wait for {what}"))
    info = ctx.cache.info(kind, name)
    return Stored(folder / info["file"], info["sha256"])


def fetched(
    ctx: Session, name: str, what: str, obtain: Callable[[Path], Path], sha256: str | None = None
) -> Stored:
    """`stored`, for an `obtain` that needs the network."""

    def obtain_online(folder: Path) -> Path:
        if ctx.offline:
            raise OfflineError([what])
        ctx.activity(f"Fetch {what}")
        return obtain(folder)

    return stored(ctx, name, what, obtain_online, sha256)


def download_progress(ctx: Session) -> Progress:
    """Pass a download's progress on to the reporter, once its size is known."""

    def report(done: int, total: int | None) -> None:
        if total:
            ctx.progress(done, total)

    return report


def origin_of(ctx: Session, name: str, planned: str) -> str:
    """`upstream` or `distro`: as planned, unless under `auto` the lock file says where the input `name` is from."""
    held = pinned(ctx, name).get("origin")
    return str(held) if ctx.sources == "auto" and held in ("upstream", "distro") else planned


def file_name(url: str) -> str:
    """A plain file name for what `url` serves."""
    last = unquote(re.split(r"[?#]", url)[0].rpartition("/")[2])
    return re.sub(r"[^\w.+~-]", "_", last, flags=re.ASCII).lstrip(".-")[-120:] or "file"


def require_upstream(ctx: Session, url: str) -> None:
    """Refuse to contact `url` when the build is held to the package registries."""
    if ctx.sources == "distro" and not url.startswith(("file://", "/")):
        raise UnreachableError(
            f"{without_credentials(url)} is needed, but --sources distro contacts only package registries.",
            "Use --sources auto or --sources upstream.",
        )


def fetch(ctx: Session, url: str, sha256: str | None = None, *, name: str = "", version: str = "") -> Stored:
    """Return the file at `url`, from the cache if it is there, and record it as the input `name`."""
    url = with_credentials(url)
    public = without_credentials(url)
    name = name or file_name(url)
    sha256 = checked_sha256(sha256, public) if sha256 else None
    entry = sha256 or entry_name(without_login(url))
    if not sha256 and (held := pinned(ctx, name).get("sha256")) and not ctx.offline:
        _forget_unless(ctx, entry, held)

    def obtain(folder: Path) -> Path:
        require_upstream(ctx, url)
        # Outside the entry, which is emptied on failure, so that the next run can continue it.
        waiting = folder.with_name(f".{entry}.download")
        download(url, waiting, sha256, mirror=ctx.mirror, progress=download_progress(ctx))
        return waiting.replace(folder / file_name(url))

    file = fetched(ctx, entry, public, obtain, sha256)
    record(ctx, name, origin="upstream", url=public, version=version, sha256=file.sha256)
    return file


@contextmanager
def evicted_if_unusable(ctx: Session, path: Path) -> Iterator[None]:
    """Drop a fetched file that the block finds unusable: without a pin, it may be a proxy's login page."""
    try:
        yield
    except (ArchiveError, UsageError):
        entry = path.parent.name
        if ctx.cache.info(DOWNLOADS, entry).get("sha256") != entry:
            files.remove(ctx.cache.entry(DOWNLOADS, entry) / MARKER)
        raise


def _forget_unless(ctx: Session, entry: str, sha256: str) -> None:
    """Drop a cached copy whose hash differs from the lock file's, so that it is downloaded again."""
    with locked(ctx.cache.lock_path(DOWNLOADS, entry, "make")):
        if ctx.cache.info(DOWNLOADS, entry).get("sha256") != sha256:
            files.remove(ctx.cache.entry(DOWNLOADS, entry) / MARKER)


def checked_sha256(text: object, what: str) -> str:
    """`text` in lower case, if it is a sha256."""
    if not isinstance(text, str) or not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise TensorsmithError(
            f"{text!r}, given for {what}, is not a sha256.", "Correct it to 64 hex digits."
        )
    return text.lower()


def pinned(ctx: Session, name: str, section: str = "inputs") -> dict[str, Any]:
    """What the lock file being repeated says of an input; empty without one."""
    found = ctx.recorded(section, name)
    return found if isinstance(found, dict) else {}


def record(ctx: Session, name: str, *, section: str = "inputs", **facts: str) -> None:
    """Put an input in the lock file. When repeating a lock file, refuse one that differs from it."""
    before = pinned(ctx, name, section)
    # The bytes of a commit's archive depend on the version of git, so the files inside it are compared.
    key = next((key for key in ("content", "commit") if key in facts and key in before), "sha256")
    if before and before.get(key) != facts[key]:
        raise ChecksumError(
            f"{name} has {key} {facts[key]}, but the lock file holds {before.get(key)}.",
            "Restore that input, or build without --lock to accept the change.",
        )
    ctx.record(section, name, {fact: value for fact, value in facts.items() if value})


def gather(items: Iterable[_Item], get: Callable[[_Item], _Result]) -> list[_Result]:
    """Get each item. Offline, go on past a missing one, so that one error names them all."""
    results: list[_Result] = []
    missing: list[str] = []
    for item in items:
        try:
            results.append(get(item))
        except OfflineError as error:
            missing.extend(error.missing)
    if missing:
        raise OfflineError(list(dict.fromkeys(missing)))
    return results


def recall(ctx: Session, *question: object) -> Any:
    """What a server last answered to `question`, such as the commit of a branch; None if unknown."""
    name = entry_name(*question)
    if not ctx.cache.is_complete(ANSWERS, name):
        return None
    return read_answer(ctx.cache.folder(ANSWERS, name))


def read_answer(folder: Path) -> Any:
    """The answer in an entry's folder; None if it is damaged."""
    try:
        answer, check = json.loads((folder / ANSWER_FILE).read_bytes())
    except (OSError, ValueError, TypeError):
        return None
    return answer if check == entry_name(answer) else None


def remember(ctx: Session, answer: object, *question: object) -> None:
    """Keep a server's answer, so that it need not be asked again and offline builds can do without it."""
    folder = ctx.cache.folder(ANSWERS, entry_name(*question))
    files.write_file(folder / ANSWER_FILE, json.dumps([answer, entry_name(answer)]))
