"""Set a Bazel up to run: the small launcher script through which each is started, and the checks that it works."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import process, store
from .credentials import without_credentials
from .errors import TensorsmithError, UsageError
from .files import digest, write_file
from .session import Session

KIND = "toolchains"
FOLDER = "launcher"  # holds nothing else, so that it can go on PATH
_YEAR = 365 * 24 * 3600


@dataclass(frozen=True)
class Bazel:
    """A Bazel that was seen to work. `prefix` is its folder in the cache."""

    version: str
    origin: str
    prefix: Path

    @property
    def program(self) -> Path:
        """The launcher."""
        return self.prefix / FOLDER / "bazel"


def write_launcher(prefix: Path, program: Path, env: Mapping[str, str], startup: Sequence[str] = ()) -> None:
    """Write the launcher under `prefix`. Bazel takes `--version` only as its sole argument."""
    real = shlex.quote(str(program))
    lines = [
        "#!/bin/sh",
        *(f"export {name}={shlex.quote(value)}" for name, value in env.items()),
        f'if [ "$*" = --version ]; then exec {real} --version; fi',
        f'exec {shlex.join([str(program), *startup])} "$@"',
    ]
    write_file(prefix / FOLDER / "bazel", "\n".join(lines) + "\n", executable=True)


def check_launcher(ctx: Session, prefix: Path) -> str:
    """Start Bazel's JVM, which also checks the installation, and return the version that it reports."""
    with tempfile.TemporaryDirectory(dir=prefix, prefix="check-") as folder:
        Path(folder, "WORKSPACE").touch()
        argv = [str(prefix / FOLDER / "bazel"), "--batch", f"--output_user_root={folder}/root", "version"]
        output = ctx.run(argv, cwd=folder, timeout=600).output
    if not (found := re.search(r"^Build label: (\d+(?:\.\d+)+(?:rc\d+)?)", output, re.MULTILINE)):
        raise TensorsmithError(
            "This Bazel does not say which release it is, and TensorFlow's configure needs to know.",
            "Use a released Bazel: leave out --bazel, or give it a version.",
        )
    return found[1]


def release_file(ctx: Session, url: str, version: str) -> store.Stored:
    """A release's file, checked against the sha256 that is published beside it."""
    listed = store.fetch(ctx, f"{url}.sha256", version=version).path.read_text(errors="replace")
    return store.fetch(ctx, url, (listed.split() or ["nothing"])[0], version=version)


def from_release(ctx: Session, url: str, version: str) -> Path:
    """The folder of a release's own binary, which holds a JDK."""
    binary = release_file(ctx, url, version)
    name = f"bazel-{version}-{binary.sha256[:8]}"

    def make(folder: Path) -> dict[str, str]:
        shutil.copyfile(binary.path, folder / "bazel-real")
        (folder / "bazel-real").chmod(0o755)
        write_launcher(folder, ctx.cache.entry(KIND, name) / "bazel-real", {})
        return {"version": version}

    return ctx.cache.ensure(KIND, name, make, lambda folder: check_launcher(ctx, folder))


def from_installed(ctx: Session, program: str, version: str) -> Path:
    """The folder for the user's own Bazel or bazelisk. The version is named so that the tree cannot change it."""
    found = shutil.which(program)
    if found is None:
        raise TensorsmithError(
            f"{program} is not installed.", "Leave it out of the host file, or install it."
        )
    path = Path(found).absolute()
    env = {name: without_credentials(value) for name, value in process.user_settings("bazel").items()}
    env["USE_BAZEL_VERSION"] = version
    name = f"bazel-{version}-installed-{digest(str(path), path.stat().st_size, path.stat().st_mtime_ns, env)}"

    def make(folder: Path) -> dict[str, str]:
        write_launcher(folder, path, env)
        return {"version": check_launcher(ctx, folder)}

    return ctx.cache.ensure(KIND, name, make)


def set_up_conda(ctx: Session, prefix: str) -> None:
    """Write the launcher of conda-forge's build, with its JDK.

    Its helper programs find their libraries only from the install base that comes ready unpacked, and
    Bazel calls that one corrupt unless its files are dated nine years ahead, which older packages no
    longer are. So the launcher names that install base, and the dates are moved on.
    """
    folder = Path(prefix)
    java = next(home for home in (folder / "lib/jvm", folder) if (home / "bin/java").exists())
    startup = [f"--install_base={base}" for base in date_ahead(folder)]
    real = next(path for path in (folder / "bin/bazel-real", folder / "bin/bazel") if path.exists())
    write_launcher(folder, real, {"JAVA_HOME": str(java)}, startup)


def date_ahead(prefix: Path) -> list[Path]:
    """Date the files of each install base in a conda prefix far ahead, and return those folders."""
    jars = list(prefix.glob("share/bazel/install/*/A-server.jar"))
    for jar in jars:
        if jar.stat().st_mtime < time.time() + 10 * _YEAR:
            ahead = time.time() + 30 * _YEAR
            for file in [*(path for path in jar.parent.rglob("*") if path != jar), jar]:
                os.utime(file, (ahead, ahead))
    return [jar.parent for jar in jars]


# Paths go unquoted through genrules, the nvcc wrapper and the packaging script, into lists split at commas
# and colons, and through a decoder that knows only ASCII.
ALLOWED = "A-Za-z0-9_.+@/-"
ADVICE = "only ASCII letters, digits and _ . + @ -"
MOVE_CACHE = "Set TENSORSMITH_CACHE to a folder"


def require_plain_path(path: Path | str, what: str = "the cache", remedy: str = MOVE_CACHE) -> None:
    """Refuse a path on which the shell commands in those rules would break."""
    if bad := re.search(f"[^{ALLOWED}]", str(path)):
        raise UsageError(
            f"Bazel cannot use {what} at {str(path)!r}, because of {bad[0]!r}.",
            f"{remedy} whose path has {ADVICE}.",
        )


def check_path(ctx: Session, path: str, what: str, remedy: str) -> None:
    """`require_plain_path`, for a path and for what its links lead to."""
    for each in (path, os.path.realpath(path)):
        require_plain_path(each, what, remedy)
