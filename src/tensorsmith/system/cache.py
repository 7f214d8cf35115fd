"""The cache, in the place that the user's settings give it."""

import os
from pathlib import Path

import platformdirs

from tensorsmith.standalone.cache import CacheFolder
from tensorsmith.standalone.errors import UsageError


def default_root() -> Path:
    """`TENSORSMITH_CACHE`, else the user's cache folder."""
    if chosen := os.environ.get("TENSORSMITH_CACHE"):
        return Path(os.path.expanduser(chosen))
    if not os.environ.get("XDG_CACHE_HOME") and os.path.expanduser("~") == "~":
        raise UsageError(
            "This user has no home folder for the cache.", "Set TENSORSMITH_CACHE, or HOME, to a folder."
        )
    return platformdirs.user_cache_path("tensorsmith")


class Cache(CacheFolder):
    """One process's handle on the cache at `root`, or at the default place."""

    def __init__(self, root: Path | None = None) -> None:
        super().__init__(root or default_root())
