"""Rewrite catalog/data/debian_packages.toml with what Debian's signed indexes name today. Needs apt-get.

Run it after a change to the packages that ruy or a board's tools ask for, and then build for the boards.
"""

import json
import re
from collections.abc import Iterator
from datetime import timedelta
from email.utils import parsedate_to_datetime
from urllib.parse import unquote

from tensorsmith.catalog import boards, distro
from tensorsmith.catalog.table import DATA
from tensorsmith.products.libtensorflowlite.gpu import header_packages
from tensorsmith.standalone.apt import Apt
from tensorsmith.standalone.debian_packages import PackageSet, parse_uris
from tensorsmith.store.debian import package_set, set_name
from tensorsmith.system.cache import Cache
from tensorsmith.system.context import Context
from tensorsmith.toolchain.board_python import board_python
from tensorsmith.toolchain.cross import DebianTree, debian_compiler

HEADER = """\
# The exact binary packages of ruy and of the boards' tools, so that they can be fetched without apt.
# Written by scripts/pin_debian_packages.py. A row is: package = [version, path in the archive, sha256].
# `date` is the day after the suite's index was made, as the snapshot service spells it.

source = "Debian's Packages indexes"
"""


def wanted() -> Iterator[PackageSet]:
    """Every set of packages that a Lite build can ask for."""
    ruy = distro.table().prebuilt_ruy
    yield header_packages()
    for architecture in ruy.builds:
        yield package_set((ruy.package,), ruy.suite, architecture)
    for system in (each for each in boards.all_systems() if each.suite and each.gcc):
        for host in boards.table().tools.hosts:
            for board in map(boards.board, ("aarch64", "armv7")):
                if host != board.arch:
                    yield from debian_compiler(system, boards.architecture(board.arch), host).packages
                for action in board_python(host, board, system.python, system).actions:
                    if isinstance(action, DebianTree):
                        yield from action.packages


def name_of(packages: PackageSet) -> str:
    """The set's key in the file."""
    return set_name(packages, str(packages.index().architecture))


def snapshot_date(apt: Apt) -> str:
    """A time by which the snapshot service had seen the index that apt holds."""
    release = next(apt.folder.glob("lists/*Release")).read_text()
    made = parsedate_to_datetime(re.findall(r"(?m)^Date: (.*)", release)[0])
    return f"{made + timedelta(days=1):%Y%m%dT%H%M%SZ}"


def table(ctx: Context, packages: PackageSet) -> str:
    """One set, as TOML."""
    listing, date = packages.index().ask(
        ctx, packages.archive, lambda apt: (packages.listing(apt), snapshot_date(apt))
    )
    found = re.findall(r"/(pool/\S+)' .* SHA256:(\w+)", listing)
    paths = {sha256: unquote(path) for path, sha256 in found}
    rows = [
        f'packages."{name}" = {json.dumps([version, paths[sha256], sha256])}\n'
        for name, version, sha256 in parse_uris(listing)
        if name not in packages.skip
    ]
    return f'\n[sets."{name_of(packages)}"]\ndate = "{date}"\n' + "".join(rows)


def main() -> None:
    """Write the file."""
    ctx = Context(Cache(), sources="distro")
    sets = {name_of(packages): packages for packages in wanted()}
    tables = "".join(table(ctx, sets[key]) for key in sorted(sets))
    (DATA / "debian_packages.toml").write_text(HEADER + tables)


if __name__ == "__main__":
    main()
