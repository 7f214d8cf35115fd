"""Download one file: resumed, retried, through proxies and mirrors, and checked by its sha256."""

from __future__ import annotations

import base64
import socket
import time
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException
from pathlib import Path
from typing import Any, Callable, Optional
from urllib.error import HTTPError, URLError
from urllib.parse import unquote, urlsplit
from urllib.request import Request, build_opener

from .credentials import require_complete, with_credentials, without_credentials, without_login
from .errors import ChecksumError, UnreachableError, UsageError, from_os_error
from .files import sha256_file

Progress = Callable[[int, Optional[int]], None]
"""Takes the bytes received so far, and the total where the server tells it."""

MAX_BYTES = 16 << 30
TIMEOUT = 30.0
BACKOFF = (0.5, 2.0, 6.0)
"""Seconds before each further try. A try that brought new bytes does not count."""
LONGEST_WAIT = 300.0
"""The longest Retry-After, in seconds, that is waited for."""
SLOWEST = 20_000
"""Bytes a second, over TIMEOUT, below which a place gives way to the next."""

_CHUNK = 1 << 18
_TRANSIENT = frozenset({408, 425, 429, 500, 502, 503, 504})
_NOT_BEFORE: dict[str, float] = {}  # the time until which each server has asked to be left alone


class TransferError(Exception):
    """One try failed. `retries` is how many more this kind of failure deserves."""

    def __init__(self, reason: object, retries: int) -> None:
        super().__init__(str(reason))
        self.retries = retries


class SlowError(TransferError):
    """A place is too slow to wait for while there are others."""

    def __init__(self, reason: str = "too slow") -> None:
        super().__init__(reason, 0)


def mirrored(url: str, mirror: str | None) -> list[str]:
    """List where to ask for `url`: at `MIRROR/host/path`, for each of the comma-separated mirrors.

    With a mirror set, the original server is asked only if the list has the word `direct`.
    """
    listed = [each.strip() for each in (mirror or "").split(",") if each.strip()]
    mirrors = [Path(each).as_uri() if each.startswith("/") else with_credentials(each) for each in listed]
    scheme, _, rest = without_login(url).partition("://")
    if not mirrors or scheme not in ("http", "https"):
        return [url]
    for each in mirrors:
        if each != "direct" and not each.startswith(("http://", "https://", "file://")):
            raise UsageError(
                f"The mirror {without_credentials(each)!r} is not a URL.",
                "Give --mirror an http:// or https:// address, a folder, or the word direct.",
            )
    return [url if each == "direct" else f"{each.rstrip('/')}/{rest}" for each in mirrors]


def download(
    url: str,
    destination: Path,
    sha256: str | None = None,
    *,
    mirror: str | None = None,
    progress: Progress | None = None,
) -> str:
    """Download `url` to `destination`, which appears whole or not at all; return its sha256.

    What a failed call received stays in `<destination>.part` for the next one to continue. The
    caller keeps two processes from fetching to one destination.
    """
    require_complete(url)
    failures: list[str] = []
    mismatch: ChecksumError | None = None
    for address in mirrored(url, mirror):
        transfer = Transfer(address, Path(f"{destination}.part"), sha256, progress)
        try:
            digest = transfer.checked()
            transfer.part.replace(destination)
            transfer.discard()
            return digest
        except TransferError as error:
            failures.append(without_credentials(f"{address}: {error}"))
        except ChecksumError as error:
            mismatch = error
        except OSError as error:
            error.filename = error.filename or str(transfer.part)
            raise from_os_error(error) from error
    raise mismatch or UnreachableError(
        f"Cannot download {'; '.join(failures)}",
        "Check the network and https_proxy, or name a --mirror, and run the command again.",
    )


def server_of(url: str) -> str:
    """The host and port of an address."""
    return without_credentials(url).partition("://")[2].partition("/")[0]


def _seconds_to_wait(retry_after: str) -> float:
    """Read a Retry-After header, which holds seconds or a date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return mktime_tz(date) - time.time() if date else 0.0


@dataclass
class Transfer:
    """One address, and the partial file it fills. Unless `patient`, a slow server raises SlowError."""

    url: str
    part: Path
    sha256: str | None
    progress: Progress | None
    patient: bool = True

    @property
    def _validator(self) -> Path:
        return Path(f"{self.part}.etag")

    def discard(self) -> None:
        self.part.unlink(missing_ok=True)
        self._validator.unlink(missing_ok=True)

    def checked(self) -> str:
        """Fill the partial file. Wrong bytes may be a bad earlier part, so start afresh once."""
        self.part.parent.mkdir(parents=True, exist_ok=True)
        for _ in range(2):
            self._with_retries()
            digest = sha256_file(self.part)
            if self.sha256 is None or digest == self.sha256.lower():
                return digest
            self.discard()
        raise ChecksumError(
            f"{without_credentials(self.url)} has sha256 {digest}, not {self.sha256}.",
            "The file was discarded. A proxy or mirror may have altered it; try another.",
        )

    def _size(self) -> int:
        return self.part.stat().st_size if self.part.exists() else 0

    def _with_retries(self) -> None:
        failed, furthest = 0, self._size()
        while True:
            try:
                return self._once()
            except TransferError as error:
                cause = getattr(error.__cause__, "reason", error.__cause__)
                if isinstance(cause, socket.timeout) and not self.patient:
                    raise SlowError("timed out") from error
                if self._size() > furthest and error.retries:
                    failed, furthest = 0, self._size()
                if failed >= error.retries:
                    raise
                time.sleep(BACKOFF[failed])
                failed += 1

    def _wait_as_asked(self) -> None:
        wait = _NOT_BEFORE.get(server_of(self.url), 0.0) - time.monotonic()
        if wait > (LONGEST_WAIT if self.patient else TIMEOUT):
            raise SlowError(f"the server asks for a wait of {wait:.0f} seconds")
        if wait > 0:
            time.sleep(wait)

    def _once(self) -> None:
        self._wait_as_asked()
        validator = self._validator.read_text("latin-1") if self._validator.exists() else ""
        # Without a hash or a validator, nothing would show that two parts belong together.
        offset = self._size() if self.sha256 or validator else 0
        with self._open(offset, validator) as response:
            if response.status != 206:
                offset = 0
            elif not response.headers.get("Content-Range", "").startswith(f"bytes {offset}-"):
                self.discard()
                raise TransferError("the server sent the wrong range", len(BACKOFF))
            length = response.headers.get("Content-Length", "")
            total = offset + int(length) if length.isdecimal() else None
            with self.part.open("ab" if offset else "wb") as file:
                tag = response.headers.get("ETag", "")
                self._validator.write_text("" if tag.startswith("W/") else tag, "latin-1")
                self._receive(response, file.write, offset, total)

    def _receive(self, response: Any, write: Callable[[bytes], int], done: int, total: int | None) -> None:
        checked_at, done_then = time.monotonic(), done
        while max(done, total or 0) <= MAX_BYTES:
            try:
                chunk = response.read1(_CHUNK)
            except (OSError, HTTPException) as error:
                raise TransferError(f"the transfer broke off ({error})", len(BACKOFF)) from error
            if not chunk:
                if total is not None and done < total:
                    raise TransferError(f"cut short at {done:,} of {total:,} bytes", len(BACKOFF))
                return
            done += write(chunk)
            if self.progress:
                self.progress(done, total)
            if not self.patient and (seconds := time.monotonic() - checked_at) > TIMEOUT:
                if done - done_then < SLOWEST * seconds:
                    raise SlowError
                checked_at, done_then = time.monotonic(), done
        self.discard()
        raise TransferError(f"it is larger than the limit of {MAX_BYTES:,} bytes", 0)

    def _open(self, offset: int, validator: str) -> Any:
        try:
            # A new opener reads the proxy variables as they are now.
            return build_opener().open(self._request(offset, validator), timeout=TIMEOUT)
        except HTTPError as error:
            error.close()
            if error.code == 416 and offset:
                self.discard()
                return self._open(0, "")
            if error.code in _TRANSIENT and (asked := error.headers.get("Retry-After")):
                _NOT_BEFORE[server_of(self.url)] = time.monotonic() + _seconds_to_wait(asked)
            retries = len(BACKOFF) if error.code in _TRANSIENT else 0
            raise TransferError(f"HTTP {error.code} {error.reason}", retries) from error
        except URLError as error:  # No connection. One more try keeps a fall-back quick.
            raise TransferError(error.reason, 1) from error
        except ValueError as error:
            raise TransferError(f"not a usable address ({error})", 0) from error
        except (OSError, HTTPException) as error:
            raise TransferError(error, len(BACKOFF)) from error

    def _request(self, offset: int, validator: str) -> Any:
        request = Request(without_login(self.url), headers={"User-Agent": "tensorsmith"})
        if offset:
            request.add_header("Range", f"bytes={offset}-")
            if validator:
                request.add_header("If-Range", validator)
        if (parts := urlsplit(self.url)).username:
            login = unquote(f"{parts.username}:{parts.password or ''}").encode()
            request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login).decode()}")
        return request
