"""Write BitBake's syntax: templates, safe words, and what a recipe fetches under which licences."""

import re
from collections.abc import Iterable, Sequence

import jinja2

from tensorsmith.products.lite.yocto.sources import Source
from tensorsmith.products.lite.yocto.tables import YoctoRelease, yocto
from tensorsmith.standalone import store
from tensorsmith.standalone.errors import UsageError

# A word passes through BitBake, a shell, a here-document and CMake, so no quoting would hold.
_PLAIN = re.compile(r"[\w@%+=:,./~-]+", re.ASCII)
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    variable_start_string="@{",  # BitBake and the shell use ${...}
    variable_end_string="}",
    comment_start_string="@#",
    trim_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_OWN_LICENCE = "MIT"  # of the self-test
# openembedded-core's own copies, for a tree whose licence file has not been seen and for the self-test.
_COMMON = {"Apache-2.0": "89aea4e17d99a7cacdbeed46a0096b10", "MIT": "0835ade698e0bcf8506ecda2f7b4f302"}


def plain(word: str, what: str) -> str:
    """Return a word that can stand in a recipe as it is, or refuse it."""
    if not _PLAIN.fullmatch(word):
        raise UsageError(
            f"{what} cannot go in a recipe: {word!r} holds a character that BitBake or its shell would read.",
            "Use only ASCII letters, digits and @%+=:,./~_- in it.",
        )
    return word


def assignment(name: str, items: Iterable[str], operator: str = "=") -> str:
    """Set a variable to a list, one item a line."""
    return f'{name} {operator} "\\\n' + "".join(f"    {item} \\\n" for item in items) + '"'


def template(name: str, yocto: YoctoRelease, /, **fields: object) -> str:
    """Fill a template. In it, `colon` joins an override to a name in this release's syntax."""
    colon = ":" if yocto.has("colon_overrides") else "_"
    text = _TEMPLATES.get_template(name).render(fields, colon=colon, yocto=yocto)
    return re.sub(r"\n{3,}", "\n\n", text).rstrip("\n") + "\n"


def common_licence(name: str) -> str:
    """An item of LIC_FILES_CHKSUM for one of openembedded-core's licence texts."""
    return f"file://${{COMMON_LICENSE_DIR}}/{name};md5={_COMMON[name]}"


def tree_folder(tree: Source) -> str:
    """Where the tree is unpacked, within the unpack folder."""
    return plain(tree.top or "tensorflow", "The tree's folder")


def folder(source: Source) -> str:
    """Where a dependency's files are, within the tree."""
    return plain(f"deps/{source.name}/{source.top}".rstrip("/"), f"The folder of {source.name}")


def licences(release: YoctoRelease, tree: Source, others: Sequence[Source]) -> str:
    """LICENSE, LIC_FILES_CHKSUM, and the texts of licences that have no common name."""
    spdx, known = release.has("spdx_licences"), yocto().licences
    names = {_OWN_LICENCE, *known[tree.name].split()}
    files = [f"file://{checksum}" for checksum in tree.checksums] or [common_licence("Apache-2.0")]
    texts = []
    for source in others:
        files += [f"file://{folder(source)}/{checksum}" for checksum in source.checksums]
        if source.name in known:
            names.update(known[source.name].split())
            continue
        own = [_name(source), *([f"LicenseRef-{_name(source)}"] if spdx else [])]
        names.add(own[-1])
        path = f"{folder(source)}/{source.checksums[0].partition(';')[0]}"
        texts += [f'NO_GENERIC_LICENSE[{name}] = "{path}"' for name in own]
    for file in files[len(tree.checksums) or 1 :]:
        plain(file.replace(";", ","), "A licence file")
    expression = (" AND " if spdx else " & ").join(sorted(names))
    listing = assignment("LIC_FILES_CHKSUM", [*files, common_licence(_OWN_LICENCE)])
    return "\n".join([f'LICENSE = "{expression}"', listing, *texts])


def addresses(tree: Source, others: Sequence[Source], local: Sequence[str]) -> str:
    """SRC_URI and the revisions. The tree comes first, as the others are unpacked inside it."""
    top, everything = tree_folder(tree), [tree, *others]
    items = [_address(tree, top if tree.revision or not tree.top else "")]
    items += [_address(source, f"{top}/deps/{source.name}") for source in others]
    lines = [assignment("SRC_URI", [*items, *(f"file://{name}" for name in local)])]
    lines += [f'SRC_URI[{_name(each)}.sha256sum] = "{each.sha256}"' for each in everything if each.sha256]
    from_git = [source for source in everything if source.revision]
    revisions = {_name(source): plain(source.revision, "The git ref") for source in from_git}
    revisions["FORMAT"] = "_".join(revisions)
    return "\n".join([*lines, *(f'SRCREV_{name} = "{value}"' for name, value in revisions.items())])


def _name(source: Source) -> str:
    """Before Yocto 3.4 an underscore starts an override, and it still separates SRCREV_FORMAT's names."""
    return re.sub(r"[^a-z0-9]", "-", source.name)


def _address(source: Source, destination: str) -> str:
    url, name = plain(source.url, f"The address of {source.name}"), _name(source)
    if source.sha256:
        place = f";subdir={destination}" if destination else ""
        return f"{url};name={name};downloadfilename={name}-{store.file_name(url)}{place}"
    if "://" not in url:  # a folder, or git's user@host:path
        url = f"file://{url}" if url.startswith("/") else "ssh://" + url.replace(":", "/", 1)
    protocol, _, rest = url.partition("://")
    return f"git://{rest};protocol={protocol};nobranch=1;name={name};destsuffix={destination}"
