"""The versions of each tool that can be provided without root."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from tensorsmith.catalog.load import derived, table
from tensorsmith.catalog.versions import matches


class Offer(NamedTuple):
    """Some versions of a tool from one origin: those listed, or any in `range`."""

    tool: str
    origin: Literal["conda", "source", "download", "hermetic"]
    source: str
    versions: Sequence[str] = ()
    range: str | None = None
    arch: Collection[str] = ()  # empty for any
    glibc: str = "0"
    cuda: str = ""
    registry: bool = True
    jetson: bool = True
    not_os: Collection[str] = ()
    note: str = ""
    unconfirmed: Collection[str] = ()

    def runs_on(self, arch: str, glibc: str | None, platform: str | None, os: str | None) -> bool:
        """Whether it serves a build host."""
        return (
            (not self.arch or arch in self.arch)
            and (glibc is None or matches(glibc, f">={self.glibc}"))
            and (self.jetson or platform != "jetson")
            and not (os or "").lower().startswith(tuple(self.not_os))
        )


@derived
def offers(tool: str) -> list[Offer]:
    """List the offers of a tool, the preferred origin first."""
    listed = [Offer(**row) for row in table("supply")["offer"] if row["tool"] == tool]
    return [*listed, *_gcc_sources()] if tool == "gcc" else listed


def _gcc_sources() -> list[Offer]:
    """Offer exactly the releases of GCC whose source the build can fetch."""
    upstream, debian = table("toolchains")["gcc_upstream"], table("toolchains")["gcc_debian"]
    return [
        Offer("gcc", "source", upstream["source"], list(upstream["sha256"]), registry=False),
        Offer("gcc", "source", debian["source"], [release for release in debian if release != "source"]),
    ]
