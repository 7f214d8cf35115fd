"""A library's archive or unpacked folder: which of the products' libraries it holds."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tensorsmith.catalog import products
from tensorsmith.catalog.products import Library
from tensorsmith.checks import environments
from tensorsmith.standalone import archive
from tensorsmith.standalone.errors import UsageError
from tensorsmith.system.context import Context


@dataclass(frozen=True)
class Installed:
    """One library under a prefix. `file` is the shared library itself, past any links."""

    product: str
    library: Library
    prefix: Path
    file: Path

    @property
    def has_static(self) -> bool:
        """Whether a static library comes with it, and a description of how to link that."""
        return (self.prefix / f"lib/pkgconfig/{self.library.name}-static.pc").is_file()


def is_library(path: Path) -> bool:
    """Whether a path should be read as a library, and not as a wheel."""
    return path.is_dir() or (
        path.suffix not in (".whl", ".zip") and path.is_file() and _is_library_file(path)
    )


def _is_library_file(path: Path) -> bool:
    return ".tar" in path.suffixes or path.suffix == ".tgz" or ".so" in path.suffixes


@contextmanager
def opened(ctx: Context, path: Path, purpose: str) -> Iterator[list[Installed]]:
    """The libraries in a folder, or in an archive, which stays unpacked until the block ends."""
    if path.is_dir():
        yield find(path.absolute(), str(path))
        return
    if ".so" in path.suffixes:
        raise UsageError(
            f"{path} is a single file of a library.",
            "Give its archive, or the folder that holds lib/ and include/.",
        )
    with environments.scratch(ctx, purpose, path.absolute()) as folder:
        archive.extract(path, folder)
        yield find(folder, str(path))


def find(prefix: Path, shown: str) -> list[Installed]:
    """The known libraries in `prefix`/lib. `shown` names the prefix in the error if there is none."""
    rows = [(product.name, library) for product in products.all_products() for library in product.library]
    found = []
    for product, library in rows:
        named = sorted(prefix.glob(f"lib/lib{library.name}.so*"))
        if file := next((Path(os.path.realpath(each)) for each in named if each.is_file()), None):
            found.append(Installed(product, library, prefix, file))
    if not found:
        names = ", ".join(f"lib{library.name}.so" for _, library in rows)
        raise UsageError(
            f"{shown} is not a wheel, and holds no library in lib/ that tensorsmith knows ({names}).",
            "Give a .whl file, a library's archive, or the folder that holds its lib/ and include/.",
        )
    return found
