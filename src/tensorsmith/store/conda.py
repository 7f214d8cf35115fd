"""Prefixes of conda-forge packages, made with py-rattler: no conda, no root, no shell set-up."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tensorsmith.plan.placeholders import CACHE
from tensorsmith.standalone import process
from tensorsmith.standalone.errors import NoPlanError, TensorsmithError, UnreachableError
from tensorsmith.standalone.files import digest, remove
from tensorsmith.store import packages
from tensorsmith.store.packages import Package
from tensorsmith.system.context import Context
from tensorsmith.system.template import Template, sh

KIND = "toolchains"
SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
_CHANNEL = "TENSORSMITH_CONDA_CHANNEL"
_NETWORK_FIX = f"Check the network and https_proxy, or set {_CHANNEL} to a mirror of conda-forge."


class NotServedError(NoPlanError):
    """conda-forge has no such packages for this machine."""


def subdir(arch: str | None = None) -> str:
    """conda's name for an architecture, by default this machine's."""
    arch = arch or os.uname().machine
    if arch not in SUBDIRS:
        raise NotServedError(
            f"conda-forge has no packages for {arch}.",
            "Install the tool with your system's package manager, or build on a 64-bit machine with --board.",
        )
    return SUBDIRS[arch]


def versions(ctx: Context, spec: str, *, arch: str | None = None) -> list[str]:
    """The versions that conda-forge serves of a package, oldest first. Needs the network."""
    if ctx.offline:
        raise UnreachableError(f"Offline, so conda-forge cannot be asked for {spec}.", packages.OFFLINE_FIX)
    return list(_work(ctx, "versions", spec, spec=spec, subdir=subdir(arch), index=_index(ctx)))


def solve(
    ctx: Context, specs: Sequence[str], *, deps: bool = True, arch: str | None = None, cpu: str | None = None
) -> list[Package]:
    """The exact packages for some specs, which also go into the lock file. Nothing is downloaded.

    With `cpu`, they are chosen for that microarchitecture and not for this machine's.
    """
    what = ", ".join(specs) + (f" for {cpu}" if cpu else "")

    def ask() -> list[Package]:
        ctx.activity(f"Ask conda-forge for {what}")
        rows = _work(
            ctx, "solve", what, specs=list(specs), deps=deps, cpu=cpu, subdir=subdir(arch), index=_index(ctx)
        )
        return packages.parse(rows, what)

    return packages.pinned(ctx, f"conda {subdir(arch)}{'' if deps else ' no-deps'}: {what}", ask)


def prefix(
    ctx: Context,
    name: str,
    specs: Sequence[str],
    *,
    deps: bool = True,
    arch: str | None = None,
    kind: str = KIND,
    variant: str = "",
    finish: Callable[[Path], None] | None = None,
    check: Callable[[Path], object] | None = None,
) -> Path:
    """Return a prefix holding `specs`, installing it first if need be.

    Its folder is `<name>-<version of the first spec>-<fingerprint>`. `finish` may change the prefix and
    `check` tries it, both at its final path and before it counts as complete. `variant` tells apart prefixes
    that differ only in `finish`. Without `deps`, each spec gives its newest match alone.
    """
    solution = solve(ctx, specs, deps=deps, arch=arch)
    first = next((p for p in solution if specs[0].replace("=", " ").split()[0] == p.name), None)
    label = f"{name}-{first.version}" if first else name
    entry = f"{label}-{digest([p.sha256 for p in solution], variant)}"

    def make(staging: Path) -> dict[str, Any]:
        _link(ctx, label, solution, staging, ctx.cache.entry(kind, entry), arch)
        return {"versions": {package.name: package.version for package in solution}}

    def settings_for(folder: Path) -> None:
        for step in filter(None, (finish, check)):
            step(folder)

    def waiting() -> None:
        ctx.activity(f"Wait for another process that is installing {label}")

    return ctx.cache.ensure(kind, entry, make, settings_for, on_wait=waiting)


def install_into(ctx: Context, folder: Path, specs: Sequence[str], cpu: str | None = None) -> None:
    """Make a prefix of the user's own, which needs nothing from the cache afterwards."""
    folder.mkdir(parents=True, exist_ok=True)
    _link(ctx, specs[0], solve(ctx, specs, cpu=cpu), folder, folder, None)


def _link(
    ctx: Context, label: str, solution: Sequence[Package], folder: Path, final: Path, arch: str | None
) -> None:
    fetch(ctx, solution)
    ctx.activity(f"Install {label} from conda-forge")
    unpacked = folder / ".unpacked"
    job: dict[str, Any] = {
        "files": [str(packages.location(ctx, package)) for package in solution],
        "prefix": str(folder),
        "final": str(final),
        "unpacked": str(unpacked),
    }
    _work(ctx, "install", label, subdir=subdir(arch), **job)
    remove(unpacked)


def installed(folder: Path) -> dict[str, str]:
    """The version of each package in a prefix."""
    records = (file.stem.rsplit("-", 2) for file in (folder / "conda-meta").glob("*-*-*.json"))
    return {name: version for name, version, _ in records}


def fetch(ctx: Context, solution: Sequence[Package]) -> None:
    """Bring the packages' files into the cache. Each is kept as soon as it is whole."""
    if not (absent := packages.missing(ctx, solution)):
        return
    with packages.scratch(ctx, f"fetch-{digest([p.sha256 for p in solution])}") as folder:
        pending = {package.file: package for package in packages.missing(ctx, absent)}
        total = len(pending)

        def arrived(line: str) -> None:
            if package := pending.pop(line, None):
                packages.keep(ctx, package, folder / package.file)
                ctx.progress(total - len(pending), total)

        ctx.activity(f"Download {total} packages from conda-forge")
        files = [(package.subdir, package.file) for package in pending.values()]
        _work(ctx, "fetch", "the packages", on_line=arrived, files=files, folder=str(folder))


def shell_lines(folder: Template, choices: Sequence[Sequence[str]], *after: str) -> list[str]:
    """Bash that makes the prefix `folder` from the first of some lists of specs that conda-forge serves.

    It then runs `after`. A prefix that an earlier run finished is kept.
    """
    done = sh(folder / ".complete")
    install = " || ".join(f"ts_conda {sh(folder, *specs)}" for specs in choices)
    return [f"if [ ! -e {done} ]; then", *(f"  {line}" for line in (install, *after, f"touch {done}")), "fi"]


def shell_folder(name: str, *identity: object) -> Template:
    """Where an exported script keeps a toolchain. It is never an entry of tensorsmith's own."""
    return CACHE / "exported" / f"{name}-{digest(*identity)}"


def _index(ctx: Context) -> str:
    return str(ctx.cache.folder("indexes", "conda"))


def _work(
    ctx: Context, task: str, what: str, on_line: Callable[[str], None] | None = None, **job: Any
) -> Any:
    job |= {"task": task, "channel": os.environ.get(_CHANNEL) or "conda-forge"}
    worker = Path(__file__).with_name("conda_worker.py")
    env = process.user_settings("own python") | {"TENSORSMITH_JOB": json.dumps(job)}
    result = ctx.run([sys.executable, "-P", worker], env=env, on_line=on_line, split=True)
    answer = json.loads(result.output.splitlines()[-1])
    if "error" not in answer:
        return answer["result"]
    reason = ctx.mask(answer["message"]).strip()
    if answer["error"] in ("SolverError", "LookupError", "InvalidMatchSpecError"):
        summary = " ".join(reason.split())[:400]
        raise NotServedError(f"conda-forge cannot provide {what}: {summary}", "Choose another version.")
    if task == "install" or "os error 28" in reason or "os error 122" in reason:
        raise TensorsmithError(
            f"Could not install {what}: {reason}",
            "Check the free space under the cache (`tensorsmith cache list`), and run the command again.",
        )
    raise UnreachableError(f"Could not get {what} from conda-forge: {reason}", _NETWORK_FIX)
