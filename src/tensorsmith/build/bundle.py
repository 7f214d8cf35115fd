"""Bundles: the cache entries that one plan needs, as one file for a machine with no network.

A bundle is a plain tar of those entries and `bundle.json`, which has the plan and every file's sha256. Only
entries that are free of paths travel; toolchains are installed again from their packages on the other side.
"""

import io
import json
import os
import platform
import re
import shutil
import tarfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tensorsmith.build import pipeline
from tensorsmith.host import cpu
from tensorsmith.plan.model import Plan
from tensorsmith.standalone import archive, files
from tensorsmith.standalone.confined import ArchiveError
from tensorsmith.standalone.credentials import public_data
from tensorsmith.standalone.errors import StepError, UsageError
from tensorsmith.standalone.session import Reporter
from tensorsmith.store import portable
from tensorsmith.store.packages import scratch
from tensorsmith.store.portable import PortableEntry
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context

FORMAT = 1
MANIFEST = "bundle.json"
_AGAIN = "Copy it again, or make it again with `tensorsmith cache bundle`."


@dataclass(frozen=True)
class Bundle:
    """What a bundle holds."""

    path: Path
    plan: dict[str, Any]
    entries: int
    on_trust: tuple[str, ...] = ()  # what has no pin to be checked against
    kept: tuple[str, ...] = ()  # of those, what the cache had already, with another content

    def to_json(self) -> dict[str, Any]:
        """The form that `--json` prints."""
        return {
            "path": str(self.path),
            "bytes": self.path.stat().st_size,
            "entries": self.entries,
            "plan": self.plan,
            "on_trust": list(self.on_trust),
            "kept": list(self.kept),
        }


class _CopyOnDemand(Cache):
    """A cache that starts empty and copies entries from another on demand, so it holds only what was used."""

    def __init__(self, root: Path, source: Cache) -> None:
        super().__init__(root)
        self._source = source

    def is_complete(self, kind: str, name: str) -> bool:
        entry = self.entry(kind, name)
        if kind in portable.KINDS and not entry.exists() and self._source.is_complete(kind, name):
            self._source.hold(kind, name)
            shutil.copytree(self._source.entry(kind, name), entry, copy_function=portable.link_or_copy)
        return super().is_complete(kind, name)


def create(plan: Plan, path: Path, cache: Cache, reporter: Reporter) -> Bundle:
    """Fetch all that a plan needs, and pack it. What was fetched also stays in `cache`."""
    if (arch := plan.choices.build_host.arch) != (own := cpu.canonical_arch(platform.machine())):
        raise UsageError(
            f"A bundle for a machine that is {arch} cannot be made on one that is {own}.",
            f"Make it on a machine that is {arch}. Lite can also be cross-built here, with --board.",
        )
    with scratch(Context(cache), f"bundle-{plan.folder_name}") as folder:
        inner = _CopyOnDemand(folder / "cache", cache)
        try:
            final = pipeline.gather(plan, pipeline.context_for(plan, inner, reporter))
            reporter.activity("Pack the bundle")
            return _pack(inner, final, path)
        except StepError as failure:
            kept = cache.folder("logs", "bundle") / os.path.basename(failure.log)
            files.copy_file(Path(failure.log), kept)
            failure.log = str(kept)
            raise
        finally:
            inner.release()
            for entry in portable.entries_of(inner):
                entry.copy_to(cache, refresh=True)


def may_replace(path: Path) -> bool:
    """Whether a file is an earlier bundle, or empty."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(MANIFEST)) in (b"", MANIFEST.encode())


def add_to(cache: Cache, path: Path) -> Bundle:
    """Check a bundle whole, then put its entries in a cache."""
    with scratch(Context(cache), "bundle-import") as folder:
        try:
            archive.extract(path, folder)
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if manifest["format"] > FORMAT:
                raise UsageError(f"{path} is a bundle of a newer format.", "Upgrade tensorsmith.")
            plan, listed = dict(manifest["plan"]), dict(manifest["sha256"])
        except ArchiveError as error:
            raise UsageError(error.message, _AGAIN) from None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise UsageError(f"{path} is not a bundle: it has no readable {MANIFEST}.", _AGAIN) from None
        if not _describes_a_plan(plan):
            raise UsageError(f"{path} is damaged: it does not say what it is for.", _AGAIN)
        entries = portable.entries_of(Cache(folder))
        found = _hashes(entries)
        if wrong := sorted(name for name in {*found, *listed} if found.get(name) != listed.get(name)):
            raise UsageError(f"{path} is damaged: {wrong[0]} is missing or altered.", _AGAIN)
        if altered := next((entry for entry in entries if not entry.is_intact()), None):
            message = (
                f"{path} was altered: {altered.kind}/{altered.name} does not hold the file that it names."
            )
            raise UsageError(message, _AGAIN)
        # Lists go first: an old one is judged by the packages that the cache had before.
        for entry in sorted(entries, key=lambda entry: not entry.is_taken_on_trust):
            entry.copy_to(cache)
        kept = (entry.title for entry in entries if entry.is_taken_on_trust and entry.differs_in(cache))
        return replace(_described(path, plan, entries), kept=tuple(kept))


def _describes_a_plan(plan: dict[str, Any]) -> bool:
    return all(
        isinstance(word := plan.get(key), str) and re.fullmatch(r"[\w.+-]+", word)
        for key in ("product", "version")
    )


def _described(path: Path, plan: dict[str, Any], entries: list[PortableEntry]) -> Bundle:
    return Bundle(
        path, plan, len(entries), tuple(entry.title for entry in entries if entry.is_taken_on_trust)
    )


def _hashes(entries: list[PortableEntry]) -> dict[str, str]:
    return {
        f"{entry.kind}/{entry.name}/{name}": files.sha256_file(entry.folder / name)
        for entry in entries
        for name in entry.files()
    }


def _pack(cache: Cache, plan: Plan, path: Path) -> Bundle:
    entries = portable.entries_of(cache)
    hashes = _hashes(entries)
    choices = public_data(plan.choices.to_json())
    manifest = json.dumps({"format": FORMAT, "plan": choices, "sha256": hashes}, indent=1).encode()
    with files.replacing(path.resolve()) as temporary, tarfile.open(temporary, "w", dereference=True) as tar:
        header = tarfile.TarInfo(MANIFEST)
        header.size = len(manifest)
        tar.addfile(header, io.BytesIO(manifest))
        for name in hashes:
            tar.add(cache.root / name, name)
    return _described(path, choices, entries)
