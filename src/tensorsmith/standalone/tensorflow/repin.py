"""Point one of a tree's pinned dependencies at another archive.

Exported scripts carry this file and run it with the machine's python3, so it uses the standard library alone:

    repin.py url TREE NAME VERSION            print the address of that version
    repin.py pin TREE NAME ARCHIVE FOLDER     copy the archive to the folder and make the tree use it
"""

from __future__ import annotations

import ast
import difflib
import hashlib
import json
import re
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .. import store
from ..errors import UsageError
from ..files import users_file_hash
from ..session import Session

SUFFIXES = (".tar.gz", ".tgz", ".tar.xz", ".tar.bz2", ".tar", ".zip")
_FILES = ("WORKSPACE", "tensorflow/workspace*.bzl", "third_party/**/workspace*.bzl")
_VERSION = re.compile(r"(?=(?P<text>[0-9a-f]{40}|\d+(?P<mark>[._-])\d+(?:(?P=mark)\d+)*|\d{4,}))")
_FORMER = re.compile(rb"# instead of (\S+)")


class Declaration(NamedTuple):
    """A call that declares an archive, with the address and prefix that upstream gave it."""

    file: Path
    call: ast.Call
    name: str
    url: str
    prefix: str


def _value(node: ast.AST | None, names: dict[str, ast.expr]) -> Any:
    """Evaluate the little that these declarations use: text, lists, variables, `+`, `%` and `format`."""
    if isinstance(node, ast.Name):
        return _value(names.get(node.id), {k: v for k, v in names.items() if k != node.id})
    if isinstance(node, (ast.List, ast.Tuple)):
        return tuple(_value(item, names) for item in node.elts)
    if isinstance(node, ast.BinOp):
        left, right = _value(node.left, names), _value(node.right, names)
        return left % right if isinstance(node.op, ast.Mod) else left + right
    if isinstance(node, ast.Call):
        arguments = [_value(argument, names) for argument in node.args]
        if isinstance(node.func, ast.Attribute) and node.func.attr == "format":
            keywords = {str(keyword.arg): _value(keyword.value, names) for keyword in node.keywords}
            return _value(node.func.value, names).format(*arguments, **keywords)
        return tuple(arguments)  # tf_mirror_urls
    return node.value if isinstance(node, ast.Constant) else ""


def _declarations(file: Path) -> Iterator[Declaration]:
    source = file.read_bytes()
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return
    assignments = (node for node in nodes if isinstance(node, ast.Assign))
    names = {t.id: node.value for node in assignments for t in node.targets if isinstance(t, ast.Name)}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        address = given.get("urls") or given.get("url")
        if address is None or "name" not in given:
            continue
        try:
            name, urls, prefix = (
                _value(n, names) for n in (given["name"], address, given.get("strip_prefix"))
            )
            former = _FORMER.search(source[slice(*_span(source, address))])
            url = former[1].decode() if former else urls if isinstance(urls, str) else urls[-1]
        except (TypeError, LookupError, AttributeError, ValueError):
            continue
        yield Declaration(file, call, str(name), str(url), str(prefix))


def _span(source: bytes, node: ast.expr | ast.keyword) -> tuple[int, int]:
    starts = [0, *(match.end() for match in re.finditer(b"\n", source))]
    end = starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)
    return starts[node.lineno - 1] + node.col_offset, end


def find(tree: Path, name: str) -> list[Declaration]:
    """The declarations of a dependency, under any of its names. `protobuf` finds `com_google_protobuf`."""
    every = [
        found for pattern in _FILES for file in sorted(tree.glob(pattern)) for found in _declarations(file)
    ]
    word = re.escape(name)
    for named in (
        [found for found in every if found.name == name],
        [
            found
            for found in every
            if re.fullmatch(rf"(?i)((com|org)_(\w+_)?)?{word}(_archive|_git)?", found.name)
        ],
        [found for found in every if re.search(rf"(?i)/{word}/", found.url)],
    ):
        urls = {found.url for found in named}
        if len(urls) == 1 or len({found.name for found in named}) == 1:
            return [found for found in every if found.url in urls]
    names = {found.name for found in every}
    near = {found.name for found in named} | {known for known in names if name.lower() in known.lower()}
    near = near or set(difflib.get_close_matches(name, names))
    advice = f"Did you mean {' or '.join(sorted(near))}?" if near else "Its workspace*.bzl files list them."
    raise UsageError(f"This tree pins no single dependency called {name!r}.", advice)


def url_for(tree: Path, name: str, version: str) -> str:
    """The pinned address with its version or commit changed."""
    url = find(tree, name)[0].url
    # The longest of overlapping candidates: bzip2-1.0.8 holds 2-1 too.
    old = max(_VERSION.finditer(url.rpartition("/")[2]), key=lambda found: len(found["text"]), default=None)
    if old is None:
        raise UsageError(f"{url} holds no version to replace.", f"Give an archive: --pin-dep {name}=FILE.")
    if not old["mark"]:
        return url.replace(old["text"], version)
    if re.fullmatch(r"v?\d+([._-]\d+)+", version):
        return url.replace(old["text"], re.sub(r"[._-]", old["mark"], version.lstrip("v")))
    return re.sub(rf"v?{re.escape(old['text'])}", lambda _: version, url)


def _top_folder(archive: Path) -> str:
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as packed:
                members = packed.namelist()
        else:
            with tarfile.open(archive) as tar:
                members = [member.name + "/" * member.isdir() for member in tar]
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise UsageError(
            f"{archive} is not an archive that can be read: {error}", "Fetch it again."
        ) from None
    tops = {"".join(re.sub(r"^(\./)+", "", member).partition("/")[:2]) for member in members} - {""}
    top = tops.pop() if len(tops) == 1 else ""
    return top[:-1] if top.endswith("/") else ""


def pin(tree: Path, name: str, archive: Path, folder: Path) -> str:
    """Rewrite a dependency's addresses, prefix and sha256 for a copy of `archive`; return that sha256."""
    suffix = next((suffix for suffix in SUFFIXES if archive.name.endswith(suffix)), None)
    if suffix is None:
        raise UsageError(f"Bazel cannot unpack {archive.name}.", f"Give one of: {' '.join(SUFFIXES)}.")
    declarations, top = find(tree, name), _top_folder(archive)
    digest = hashlib.sha256()
    with archive.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    copy = folder / f"{digest.hexdigest()[:16]}{suffix}"
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(archive, copy)
    # From the end of each file, so that the positions of the others stay true.
    for found in sorted(declarations, key=lambda found: -found.call.lineno):
        _rewrite(found, f"file://{copy}", top, digest.hexdigest())
    return digest.hexdigest()


def _rewrite(found: Declaration, url: str, top: str, sha256: str) -> None:
    source = found.file.read_bytes()
    indent = " " * found.call.col_offset
    prefix = "/".join(filter(None, [top, found.prefix.partition("/")[2]]))
    address = f"{indent}        {json.dumps(url)},\n"  # the rule demands two
    dropped = ("url", "urls", "strip_prefix", "sha256", "type")
    kept = (keyword for keyword in found.call.keywords if keyword.arg not in dropped)
    arguments = [
        *(f"{keyword.arg} = {source[slice(*_span(source, keyword.value))].decode()}" for keyword in kept),
        f'sha256 = "{sha256}"',
        f"strip_prefix = {json.dumps(prefix)}",
        f"urls = [  # instead of {found.url}\n{address}{address}{indent}    ]",
    ]
    call = "(\n" + "".join(f"{indent}    {argument},\n" for argument in arguments) + f"{indent})"
    changed = (
        source[: _span(source, found.call.func)[1]] + call.encode() + source[_span(source, found.call)[1] :]
    )
    temporary = found.file.with_name(f".{found.file.name}.part")
    temporary.write_bytes(changed)
    temporary.replace(found.file)


def is_file(wanted: str) -> bool:
    """Tell a file from a version or an address."""
    return "/" in wanted and "://" not in wanted


def pin_dependency(ctx: Session, tree: str, name: str, wanted: str, folder: str) -> None:
    """Make the tree take a version, an address or a file for one of its dependencies."""
    if is_file(wanted):
        archive = Path(wanted)
        store.record(ctx, f"pin {name}", origin="local", path=wanted, sha256=users_file_hash(wanted))
    else:
        url = wanted if "://" in wanted else url_for(Path(tree), name, wanted)
        archive = store.fetch(ctx, url, name=f"pin {name}").path
    pin(Path(tree), name, archive, Path(folder))
