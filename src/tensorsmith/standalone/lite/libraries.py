"""Makes Lite's shared libraries from its static one, and gathers the headers that their users need."""

from __future__ import annotations

import json
import re
import shutil
import struct
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..cache import CacheFolder
from ..errors import TensorsmithError
from ..fastbuild.groups import matches
from ..files import copy_file, remove, write_file
from ..pack_library import Package, describe
from ..session import Reporter, Session

# The version that upstream's scripts give every symbol, so that programs linked with its libraries run on these.
_SYMBOL_VERSION = "VERS_1.0"
_INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
_AR_MAGIC, _AR_HEADER = 8, 60  # bytes


def stage_libraries(
    ctx: Session,
    built: str,
    stage: str,
    version: str,
    libraries: Sequence[Mapping[str, Any]],
    linker: Sequence[str],
    headers: Sequence[str],
    header_folders: Sequence[str],
) -> None:
    """Fill `stage` from `built`, which holds libtensorflowlite.a and perhaps bin/.

    Each of `libraries` has a `name`, a `soname` and the patterns of its `exports`. `linker` is the compiler
    with its flags. `headers` are patterns for the public headers, which are looked for in `header_folders`.
    """
    folder, static = Path(stage), Path(built, "libtensorflowlite.a")
    remove(folder)
    copy_file(static, folder / "lib" / static.name)
    symbols = archive_symbols(static)
    for library in libraries:
        stem = folder / "lib" / f"lib{library['name']}"
        public = [symbol for symbol in symbols if matches(symbol, library["exports"])]
        _link_shared(ctx, linker, static, Path(f"{stem}.so.{version}"), library["soname"], public)
        if not stem.with_suffix(".a").exists():  # one static library holds both APIs
            stem.with_suffix(".a").symlink_to(static.name)
    for name, path in with_includes(headers, [Path(each) for each in header_folders]).items():
        copy_file(path, folder / "include" / name)
    if any(Path(built).glob("bin/*")):
        shutil.copytree(Path(built, "bin"), folder / "bin")


def archive_symbols(path: Path) -> list[str]:
    """The symbols that a static library defines, from the index that is its first member."""
    with path.open("rb") as file:
        header = file.read(_AR_MAGIC + _AR_HEADER)[_AR_MAGIC:]
        if not header.startswith(b"/ "):
            raise TensorsmithError(f"{path} has no index of its symbols.", "Build with GNU ar or llvm-ar.")
        index = file.read(int(header[48:58]))
    (count,) = struct.unpack_from(">I", index)
    return sorted({name.decode() for name in index[4 + 4 * count :].split(b"\0")[:count]})


def with_includes(patterns: Sequence[str], folders: Sequence[Path]) -> dict[str, Path]:
    """The headers that fit `patterns`, and all that those include, by the name under which they are included."""
    waiting = [
        path.relative_to(folder).as_posix()
        for folder in folders
        for pattern in patterns
        if not pattern.startswith("!")
        for path in folder.glob(pattern)
    ]
    waiting = [name for name in waiting if matches(name, patterns)]
    found: dict[str, Path] = {}
    while waiting:
        name = waiting.pop()
        path = next((folder / name for folder in folders if (folder / name).is_file()), None)
        if path and name not in found and not name.startswith(("/", "..")):
            found[name] = path
            for included in _INCLUDE.findall(path.read_text(encoding="utf-8", errors="replace")):
                waiting += [included, (Path(name).parent / included).as_posix()]
    return found


def _link_shared(
    ctx: Session, linker: Sequence[str], static: Path, output: Path, soname: str, public: Iterable[str]
) -> None:
    """Link what the `public` symbols need, and export nothing else."""
    names, work = list(public), static.parent
    write_file(work / "exports.map", f"{_SYMBOL_VERSION} {{\nglobal:\n{_lines(names, ';')}local: *;\n}};\n")
    write_file(work / "wanted.ld", f"EXTERN(\n{_lines(names, '')})\n")
    options = [f"-Wl,-soname,{soname}", "-Wl,--version-script,exports.map", "-Wl,-z,defs"]
    inputs = ["wanted.ld", static.name, "-lm", "-ldl", "-pthread"]
    inputs += [word for word in linker if word.startswith("-l")]  # a library counts only after its users
    ctx.run([*linker, "-shared", *options, "-o", output.absolute(), *inputs], cwd=work)


def _lines(words: Iterable[str], end: str) -> str:
    return "".join(f"  {word}{end}\n" for word in words)


def main(settings_file: str, tree: str, built: str, stage: str, *linker: str) -> None:
    """Stage and describe the libraries for a Yocto recipe, which gives its own compiler and flags."""
    settings = json.loads(Path(settings_file).read_bytes())
    session = Session(CacheFolder(Path(built, "cache")), Reporter())
    session.write_log = print
    folders = [folder.format(tree=tree, build=Path(built).parent) for folder in settings["header_folders"]]
    version = settings["version"]
    stage_libraries(
        session, built, stage, version, settings["libraries"], linker, settings["headers"], [tree, *folders]
    )
    describe(Path(stage), version, [Package(**each) for each in settings["packages"]])


if __name__ == "__main__":
    main(*sys.argv[1:])
