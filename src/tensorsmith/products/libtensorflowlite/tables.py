"""The catalog's table for Lite's libraries. `data/libtensorflowlite.toml` explains the fields."""

from collections.abc import Mapping
from dataclasses import dataclass

from tensorsmith.catalog.rows import Row
from tensorsmith.catalog.table import Table
from tensorsmith.products.lite.tables import FileFamily


@dataclass(frozen=True, kw_only=True)
class HeaderSet(Row):
    """Headers that CMake would download, and where a Debian package has them."""

    package: str
    link: str
    folder: str


@dataclass(frozen=True, kw_only=True)
class GpuDelegate(Row):
    """What the OpenCL delegate adds."""

    files: tuple[str, ...]
    flags: tuple[str, ...]
    headers: tuple[str, ...]
    suite: str
    other_packages: tuple[str, ...]
    header_sets: Mapping[str, HeaderSet]


@dataclass(frozen=True, kw_only=True)
class LiteLibraries(Row):
    """The files, symbols and headers of the libraries."""

    programs: tuple[str, ...]
    for_every_program: tuple[str, ...]
    added: tuple[str, ...]
    exports: tuple[str, ...]
    headers: tuple[str, ...]
    header_folders: tuple[str, ...]
    gpu: GpuDelegate
    families: tuple[FileFamily, ...]


lite_libraries = Table("libtensorflowlite", LiteLibraries)
