"""Run apt against the machine's Debian mirror with lists of our own: no root, and nothing installed."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from . import debian, files, process, store
from .credentials import without_credentials
from .debian import MIRROR_VARIABLE
from .errors import CommandError, TensorsmithError, UnreachableError, from_os_error
from .files import locked
from .session import Session

KIND = "apt"

# Read after the machine's own settings: its proxies and logins stay, its hooks and pins do not.
_SETTINGS = """\
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
#clear APT::Default-Release;
APT::Update::Error-Mode "any";
Acquire::Retries "3";
Acquire::ForceHash "sha256";
Dir::Cache::pkgcache "pkgcache.bin";
Debug::NoLocking "true";
"""
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_Result = TypeVar("_Result")


class AptError(UnreachableError):
    """apt could not find or fetch something."""


def mirror(suites: Sequence[str]) -> str:
    """The Debian mirror: TENSORSMITH_DEBIAN_MIRROR, else the one in the machine's apt sources."""
    if not shutil.which("apt-get"):
        raise UnreachableError(
            "Debian packages that the catalog does not pin are fetched with apt-get, which this machine lacks.",
            "Use --sources upstream, or bring the files with `tensorsmith cache bundle` and `cache import`.",
        )
    if found := debian.users_mirror() or debian.machines_mirror(suites):
        return found
    raise UnreachableError(
        "This machine's apt sources name no Debian mirror.",
        f"Set {MIRROR_VARIABLE} to one, or use --sources upstream.",
    )


@dataclass(frozen=True)
class Index:
    """One suite's list of packages: binary ones for an `architecture`, else sources.

    With `pinned`, every file is checked against a sha256 of our own, so the suite's signing key, which an
    older or foreign system lacks, is not needed.
    """

    suite: str
    architecture: str | None = None
    components: tuple[str, ...] = ("main",)
    pinned: bool = False

    def ask(self, ctx: Session, archive: debian.Archive, question: Callable[["Apt"], _Result]) -> _Result:
        """Call `question`. If it fails on lists from an earlier run, update them and call it again."""
        line = self._line(mirror(archive.suites))
        name = f"{self.suite}-{self.architecture or 'source'}-{store.entry_name(line)[:8]}"
        apt = Apt(ctx, self, ctx.cache.folder(KIND, name))
        with locked(ctx.cache.lock_path(KIND, name, "make"), lambda: ctx.activity("Wait for apt")):
            apt.prepare(line)
            if apt.has_lists:
                try:
                    return question(apt)
                except AptError as error:
                    ctx.log(f"{error.message} The lists may be stale.")
            apt.update()
            return question(apt)

    def _line(self, uri: str) -> str:
        options = ["target=Packages" if self.architecture else "target=Sources"]
        if self.pinned:
            options.append("trusted=yes")
        elif _KEYRING.exists() and not any(Path("/etc/apt/trusted.gpg.d").glob("debian-archive-*")):
            options.append(f"signed-by={_KEYRING}")
        kind = "deb" if self.architecture else "deb-src"
        return f"{kind} [{' '.join(options)}] {uri} {self.suite} {' '.join(self.components)}\n"


@dataclass(frozen=True)
class Apt:
    """apt's programs, set to the private state in `folder`."""

    ctx: Session
    index: Index
    folder: Path

    @property
    def has_lists(self) -> bool:
        """Whether an update ever finished here."""
        return (self.folder / "updated").exists()

    def prepare(self, line: str) -> None:
        """Lay the state out for one line of sources.list."""
        for name in ("lists/partial", "cache/archives/partial", "none"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        files.write_file(self.folder / "status", "")
        files.write_file(self.folder / "apt.conf", _SETTINGS)
        if line != without_credentials(line):
            self.folder.chmod(0o700)
        files.write_file(self.folder / "sources.list", line)

    def update(self) -> None:
        """Fetch the lists afresh: apt would keep damaged ones whose Release file is unchanged."""
        self.ctx.activity(f"Fetch Debian's package list for {self.index.suite}")
        for name in ("updated", "lists", "cache/pkgcache.bin"):
            files.remove(self.folder / name)
        (self.folder / "lists/partial").mkdir(parents=True)
        self.run("apt-get", ["update"])
        files.write_file(self.folder / "updated", "")

    def run(self, program: str, arguments: Sequence[str], cwd: Path | None = None) -> str:
        """Run apt-get or apt-cache and return its output."""
        places = {
            "Etc::SourceList": "sources.list",
            "Etc::SourceParts": "none",
            "Etc::Preferences": "status",
            "Etc::PreferencesParts": "none",
            "State::Lists": "lists",
            "State::status": "status",
            "State::extended_states": "extended_states",
            "Cache": "cache",
        }
        options = [f"-oDir::{key}={self.folder / name}" for key, name in places.items()]
        if architecture := self.index.architecture:
            options += [f"-oAPT::Architecture={architecture}", f"-oAPT::Architectures::={architecture}"]
        argv = [program, "-q", "-c", str(self.folder / "apt.conf"), *options, *arguments]
        try:
            return self.ctx.run(
                argv, cwd=cwd or self.folder, env=process.user_settings("apt"), split=True
            ).output
        except CommandError as error:
            raise self._explained(error, f"{program} {arguments[0]}") from error

    def _explained(self, error: CommandError, command: str) -> TensorsmithError:
        if re.search("No space left on device|enough free space|quota exceeded", error.output):
            return from_os_error(OSError(28, "No space left on device", str(self.ctx.cache.root)))
        reasons = re.findall(r"^E: (.*)", error.output, re.MULTILINE)[:3] or [error.message]
        unsigned = re.search("NO_PUBKEY|is not signed|Missing key", error.output)
        return AptError(
            self.ctx.mask(f"{command} failed for Debian {self.index.suite}: {' '.join(reasons)}"),
            "Install a current debian-archive-keyring."
            if unsigned
            else f"Check the network, or set {MIRROR_VARIABLE} to a mirror that has the file.",
        )
