"""Put a layer's files in a folder without losing anything of the user's.

A record of what was written tells an earlier export's files, which may be replaced, from edited ones.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.files import sha256_file, write_file

RECORD = ".tensorsmith-layer.json"
_FORMAT = 1


def write(folder: Path, files: Mapping[str, str | bytes], *, force: bool = False) -> list[str]:
    """Write the files, and remove what only an earlier export had. Return edited leftovers, which stay."""
    data = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in data.items()}
    try:
        earlier = _earlier(folder)
        taken = [
            name for name in data if _state(folder / name) not in (None, hashes[name], earlier.get(name))
        ]
        _check(folder, list(data), [] if force else taken)
        for name, content in data.items():
            write_file(folder / name, content)
        edited = _remove_stale(folder, {name: earlier[name] for name in earlier.keys() - data.keys()})
        record = {"format": _FORMAT, "files": hashes | {name: earlier[name] for name in edited}}
        write_file(folder / RECORD, json.dumps(record, indent=2) + "\n")
    except OSError as error:
        raise UsageError(
            f"Cannot write the layer in {folder}: {error.strerror}.", "Name another folder with --out."
        ) from None
    return edited


def _check(folder: Path, names: list[str], taken: list[str]) -> None:
    """Refuse before the first file is written."""
    for path in (folder / name for name in names):
        blocked = next((each for each in path.parents if os.path.lexists(each) and not each.is_dir()), None)
        if blocked or path.is_dir():
            problem = f"{blocked} is not a folder." if blocked else f"{path} is a folder."
            raise UsageError(problem, "Move it, or name another folder with --out.")
    if taken:
        raise UsageError(
            f"{folder} has files that were edited, or that tensorsmith did not write: {', '.join(taken)}.",
            "Name another folder with --out, or add --force to replace them.",
        )


def _state(path: Path) -> str | None:
    """A file's hash; None where there is nothing."""
    if not os.path.lexists(path):
        return None
    return sha256_file(path) if path.is_file() and not path.is_symlink() else "not a file"


def _earlier(folder: Path) -> dict[str, str]:
    try:
        files = json.loads((folder / RECORD).read_bytes())["files"].items()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}
    inside = os.path.join(os.path.realpath(folder), "")
    return {
        name: sha256
        for name, sha256 in files
        if name.isprintable() and os.path.realpath(folder / name).startswith(inside)
    }


def _remove_stale(folder: Path, stale: Mapping[str, str]) -> list[str]:
    edited = []
    for name, sha256 in sorted(stale.items()):
        path = folder / name
        if (state := _state(path)) == sha256:
            path.unlink(missing_ok=True)
            while (path := path.parent) != folder and not any(path.iterdir()):
                path.rmdir()
        elif state:
            edited.append(name)
    return edited
