"""Says whether a library will work on a machine, and whether it is packaged as its users expect."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorsmith.checks import arm, elf, gpus, linking
from tensorsmith.checks.audit import cpu_findings, needs_json, not_compared
from tensorsmith.checks.contents import Contents
from tensorsmith.checks.library_file import Installed
from tensorsmith.checks.linking import REBUILD, listed
from tensorsmith.host.model import Host
from tensorsmith.standalone.errors import Finding, by_importance, has_error
from tensorsmith.standalone.fastbuild.groups import matches

# What linkers add by themselves, and the name of the symbols' version.
_LINKERS_OWN = ("_init", "_fini", "_end", "_edata", "__bss_*", "_bss_end__", "__end__", "VERS_*")


@dataclass(frozen=True)
class LibraryAudit:
    """What the libraries under one prefix need, what is wrong, and what could not be compared."""

    name: str
    contents: Contents
    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether nothing found would stop it."""
        return not has_error(self.findings)

    def to_json(self) -> dict[str, Any]:
        """The form that `--json` prints and the lock file holds."""
        libraries = [
            {"file": each.name, "soname": each.soname, "symbols": len(each.defined)}
            for each in self.contents.binaries
        ]
        return {
            "archive": self.name,
            "ok": self.ok,
            "binaries": len(libraries),
            "libraries": libraries,
            "needs": needs_json(self.contents),
            "gpu_code": self.contents.gpu_code.names(),
            "unchecked": list(self.unchecked),
            "findings": [finding.to_json() for finding in self.findings],
        }


def audit(
    name: str, installed: Sequence[Installed], host: Host, *, here: bool = False, build_folder: str = ""
) -> LibraryAudit:
    """Audit the libraries of one prefix for `host`, which with `here` is this machine."""
    findings: list[Finding] = []
    binaries = []
    for each in installed:
        try:
            binaries.append(elf.read(each.file, f"lib/{each.file.name}"))
        except ValueError as error:
            message = f"{each.file.name} cannot be read: {error}."
            findings.append(Finding("library-damaged", "error", message, "Unpack or build it again."))
        else:
            findings += _packaging(each, binaries[-1])
    beside = frozenset(os.listdir(installed[0].prefix / "lib"))
    inside = Contents(tuple(binaries), noun="library", beside=beside)
    family = "arm" if host.arch.startswith("armv") else host.arch
    if foreign := [each for each in binaries if each.arch != family]:
        message = f"{foreign[0].name} is {foreign[0].arch} code; the machine is Linux on {host.arch}."
        fix = f"{REBUILD}. To audit for another machine, give --host or --board."
        findings.append(Finding("library-platform-mismatch", "error", message, fix))
    else:
        findings += linking.version_findings(binaries, host)
        findings += cpu_findings(inside, host)
        findings += (found for each in binaries for found in arm.arm_findings(each.name, each.arm, host.arch))
        if inside.gpu_code:
            findings += gpus.code_findings(inside.gpu_code, None, host)
        findings += linking.library_findings(inside, here=here, from_pip=False)
    findings += linking.symbol_findings(inside)
    findings += linking.run_path_findings(inside, build_folder)
    return LibraryAudit(name, inside, tuple(by_importance(findings)), tuple(not_compared(inside, host)))


def _packaging(installed: Installed, binary: elf.Binary) -> Iterator[Finding]:
    name, lib = installed.file.name, installed.prefix / "lib"
    if not binary.soname:
        message = f"{name} has no soname, so a program cannot tell it from an incompatible release."
        yield Finding("soname-missing", "warning", message, "Link it with -Wl,-soname.")
    elif not Path(lib, binary.soname).is_file():
        message = f"Programs will look for {binary.soname}, the soname of {name}, and lib/ has no such file."
        yield Finding("soname-link-missing", "error", message, f"Add a link of that name to {name}.")
    if public := installed.library.exports:
        symbols = sorted(symbol.decode(errors="replace") for symbol in binary.defined)
        if private := [symbol for symbol in symbols if not matches(symbol, (*public, *_LINKERS_OWN))]:
            yield Finding(
                "private-symbols-exported",
                "warning",
                f"{name} exports symbols that are not part of its API: {listed(private)}. They can clash "
                "with a program's own copy of the same code.",
                "Link it with a version script.",
            )
