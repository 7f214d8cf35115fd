"""The cache, in the place that the user's settings give it."""

import os
from pathlib import Path

import platformdirs

from tensorsmith.standalone.cache import CacheFolder


def default_root() -> Path:
    """`TENSORSMITH_CACHE`, else the user's cache folder."""
    if chosen := os.environ.get("TENSORSMITH_CACHE"):
        return Path(os.path.expanduser(chosen))
    return platformdirs.user_cache_path("tensorsmith")


class Cache(CacheFolder):
    """One process's handle on the cache at `root`, or at the default place."""

    def __init__(self, root: Path | None = None) -> None:
        super().__init__(root or default_root())
