"""The record of what has been compiled."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from tensorsmith.catalog.load import derived, table


class Build(NamedTuple):
    """One run. Its `extent` is a verified wheel, the sensitive files alone, or configure and the canary."""

    product: str
    engine: str
    version: str
    sources: str  # "distro" or "upstream"
    compiler: str  # "gcc" or "clang"
    compiler_version: str
    arch: str  # of the wheel
    cross: bool
    python: str
    cpu: str
    distribution: str  # of the machine that built
    extent: Literal["full", "files", "toolchain"]
    source: str
    unconfirmed: Collection[str] = ()


@derived
def builds(product: str, engine: str) -> list[Build]:
    """List the recorded runs of one recipe."""
    rows = (Build(**row) for row in table("proofs")["build"])
    return [row for row in rows if (row.product, row.engine) == (product, engine)]
