"""Download a pinned file from the first of several places that has it."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from . import download, process
from .credentials import without_credentials
from .download import Progress, SlowError, Transfer, TransferError
from .errors import ChecksumError, UnreachableError, from_os_error
from .files import sha256_file

APT_HELPER = "/usr/lib/apt/apt-helper"
THROUGH_APT = "apt:"
"""Before an address: let apt's downloader fetch it, with apt's proxies, logins and transports."""

_FAILING: set[str] = set()  # servers that were down or slow for an earlier file, and so are asked last


def download_pinned(
    name: str,
    sha256: str,
    addresses: Sequence[str],
    destination: Path,
    *,
    progress: Progress | None = None,
    log: Callable[[str], None] | None = None,
) -> None:
    """Try the addresses in order, passing over any that is down, slow or has other content.

    If none is left, the slow ones are waited for: it may be this machine's own line that is slow.
    """
    ordered = sorted(addresses, key=lambda address: download.server_of(address) in _FAILING)
    tries = [(address, False) for address in ordered]
    failures: dict[str, str] = {}
    while tries:
        address, patient = tries.pop(0)
        try:
            _download_from(address, sha256, destination, progress, patient=patient)
            return
        except ChecksumError:
            reason = "the file there has another sha256"
        except TransferError as error:
            reason = str(error)
            if error.retries or isinstance(error, SlowError):
                _FAILING.add(download.server_of(address))
            if isinstance(error, SlowError) and not patient:
                tries.append((address, True))
        except OSError as error:
            error.filename = error.filename or str(destination)
            raise from_os_error(error) from error
        place = without_credentials(_plain(address))
        failures[place] = without_credentials(reason)
        if log:
            log(f"{place}: {failures[place]}")
    tried = "".join(f"\n  {place}: {reason}" for place, reason in failures.items())
    raise UnreachableError(
        f"Cannot download {name} (sha256 {sha256}). " + (f"Tried:{tried}" if tried else "No mirror is set."),
        "Check the network and https_proxy, or set TENSORSMITH_DEBIAN_MIRROR to a mirror that has it. Or run "
        "`tensorsmith cache bundle` on a machine that can fetch it, and `tensorsmith cache import` here.",
    )


def _plain(address: str) -> str:
    return address[len(THROUGH_APT) :] if address.startswith(THROUGH_APT) else address


def _download_from(
    address: str, sha256: str, destination: Path, progress: Progress | None, *, patient: bool
) -> None:
    if address.startswith(THROUGH_APT):
        _download_with_apt(_plain(address), sha256, destination, patient=patient)
        return
    transfer = Transfer(address, Path(f"{destination}.part"), sha256, progress, patient)
    transfer.checked()
    transfer.part.replace(destination)
    transfer.discard()


def _download_with_apt(url: str, sha256: str, destination: Path, *, patient: bool) -> None:
    with tempfile.TemporaryDirectory(prefix=".apt-", dir=destination.parent) as folder:
        part = Path(folder, "file")
        argv = [APT_HELPER, "-qq", "-oAcquire::Retries=1", "download-file", url, str(part)]
        env = process.clean_env(process.user_settings("apt"))  # apt would translate the messages read below
        with subprocess.Popen(argv, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as apt:
            try:
                errors = _wait_while_growing(apt, part, patient=patient)
            finally:
                apt.kill()
        if apt.returncode:
            found = re.search(r"^E: (?:Failed to fetch \S+ +)?(.*)", errors, re.MULTILINE)
            reason = found[1] if found else "apt's downloader failed"
            raise TransferError(" ".join(reason.split()), 0 if reason.startswith("404") else 1)
        if sha256_file(part) != sha256:
            raise ChecksumError(f"{url} does not have the sha256 {sha256}.")
        part.replace(destination)


def _wait_while_growing(apt: "subprocess.Popen[bytes]", part: Path, *, patient: bool) -> str:
    """Wait for apt to end, and return its error messages."""
    size = 0
    while True:
        try:
            return apt.communicate(timeout=download.TIMEOUT)[1].decode(errors="replace")
        except subprocess.TimeoutExpired:
            before, size = size, part.stat().st_size if part.exists() else 0
            if not patient and size - before < download.SLOWEST * download.TIMEOUT:
                raise SlowError from None
