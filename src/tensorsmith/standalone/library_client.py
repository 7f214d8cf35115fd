"""Builds a program against an unpacked library, the way that its users would."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from .archive import extract
from .files import remove
from .session import Session


def unpack(ctx: Session, archive: str, folder: str) -> None:
    """Replace `folder` with what a library's archive holds."""
    remove(Path(folder))
    extract(Path(archive), Path(folder))


def compile_client(
    ctx: Session, compiler: str, source: str, prefix: str, name: str, flags: Sequence[str] = ()
) -> None:
    """Compile `source` to an object beside it."""
    cflags = package_flags(Path(prefix), name, "Cflags")
    ctx.run([compiler, *flags, *cflags, "-c", source, "-o", f"{source}.o"])


def link_client(
    ctx: Session, compiler: str, source: str, prefix: str, name: str, output: str, flags: Sequence[str] = ()
) -> None:
    """Link the object that `compile_client` made. It finds its libraries without LD_LIBRARY_PATH."""
    libs = package_flags(Path(prefix), name, "Libs")
    ctx.run([compiler, f"{source}.o", *libs, *flags, "-Xlinker", f"-rpath={prefix}/lib", "-o", output])


def package_flags(prefix: Path, name: str, field: str) -> list[str]:
    """The Cflags or Libs of a pkg-config file, read directly so that pkg-config need not be installed.

    Libraries from elsewhere, such as upstream's, may come without that file.
    """
    path = prefix / f"lib/pkgconfig/{name}.pc"
    if not path.is_file():
        return [f"-I{prefix}/include"] if field == "Cflags" else [f"-L{prefix}/lib", f"-l{name}"]
    text = path.read_text(encoding="utf-8", errors="replace")
    variables = {"pcfiledir": str(path.parent)}

    def expand(value: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda match: variables.get(match[1], ""), value)

    for variable, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE):
        variables[variable] = expand(value.strip())
    line = " ".join(re.findall(rf"^{field}:(.*)$", text, re.MULTILINE))
    return [expand(word) for word in shlex.split(line)]
