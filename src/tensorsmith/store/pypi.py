"""Wheels from PyPI, kept in the cache as files.

pip fetches them, run by the interpreter they are for, so the user's index, certificates, credentials and
constraints apply just as they do to `pip install`.
"""

import json
import os
import re
import sys
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tensorsmith.standalone import process, versions
from tensorsmith.standalone.errors import CommandError, TensorsmithError, UnreachableError, UsageError
from tensorsmith.standalone.files import digest, sha256_file
from tensorsmith.store import packages
from tensorsmith.store.packages import Package
from tensorsmith.system.context import Context

_DESCRIBE = """import json, platform, sys, sysconfig
print(json.dumps([platform.python_version(), getattr(sys, "abiflags", ""), platform.machine(),
                  sysconfig.get_paths()["include"], sys.version]))"""


@dataclass(frozen=True)
class Interpreter:
    """A Python, as it describes itself."""

    path: Path
    version: str
    abi_flags: str
    arch: str
    include: str
    build: str

    @property
    def series(self) -> str:
        """Such as `3.11`."""
        return versions.series(self.version)


def interpreter(path: Path | str | None = None) -> Interpreter:
    """Ask a Python about itself; by default, the one that runs tensorsmith."""
    path = Path(path or sys.executable)
    try:
        answer = process.run(
            [path, "-c", _DESCRIBE], env=process.clean_env(user_settings()), split=True, cwd="/"
        )
        return Interpreter(path, *json.loads(answer.output.splitlines()[-1]))
    except (CommandError, ValueError, IndexError, TypeError):
        raise UsageError(
            f"{path} is not a working Python.", "Name another, or a version such as --python 3.11."
        ) from None


def wheels(
    ctx: Context, requirements: Sequence[str], python: Path | None = None, *, deps: bool = True
) -> list[Path]:
    """The cached wheel files that satisfy `requirements` for a Python, fetched first if need be."""
    target = interpreter(python)
    return files(ctx, target, solve(ctx, target, requirements, deps=deps))


def solve(
    ctx: Context, python: Interpreter, requirements: Sequence[str], *, deps: bool = True
) -> list[Package]:
    """The exact wheels for some requirements, which also go into the lock file."""
    wanted = _merged(requirements, python)
    if not wanted:
        return []
    kind = f"{python.series}{python.abi_flags} {python.arch}{'' if deps else ' no-deps'}"
    request = ctx.mask(f"pypi {kind}: {' & '.join(wanted)}")
    options = [] if deps else ["--no-deps"]
    return packages.pinned(ctx, request, lambda: _fetch(ctx, python, wanted, options), solves_offline=True)


def files(ctx: Context, python: Interpreter, solution: Sequence[Package]) -> list[Path]:
    """The files of a solution. Where another machine's wheel does not suit this one, its version does."""
    stand_ins = {}
    if absent := packages.missing(ctx, solution):
        pins = [f"{package.name}=={package.version}" for package in absent]
        fetched = {p.name: p for p in _fetch(ctx, python, pins, ["--no-deps"], expected=absent)}
        for package in absent:
            stand_ins[package] = found = fetched[package.name]
            if found.file != package.file:
                ctx.notice(f"Using {found.file} in place of the recorded {package.file}.")
    return [packages.location(ctx, stand_ins.get(package, package)) for package in solution]


def foreign_wheel(ctx: Context, name: str, options: Sequence[str]) -> Path:
    """One project's wheel for the machine that pip's `--platform` and `--python-version` options describe."""
    own, options = interpreter(), ["--no-deps", "--only-binary=:all:", *options]

    def fetch(requirement: str, expected: Sequence[Package] = ()) -> list[Package]:
        return _fetch(ctx, own, [requirement], options, command="download", expected=expected)

    (package,) = packages.pinned(ctx, f"pypi {' '.join(options[2:])}: {name}", lambda: fetch(name))
    if packages.missing(ctx, [package]):
        (package,) = fetch(f"{name}=={package.version}", [package])
    return packages.location(ctx, package)


def pip(ctx: Context, python: Interpreter) -> list[str]:
    """The command that runs pip under a Python, which need not have one."""
    own = interpreter() if python.path != Path(sys.executable) else python
    if python.series == own.series:
        import pip as own_pip

        return [str(python.path), os.path.join(os.path.dirname(own_pip.__file__), "__pip-runner__.py")]

    def fetch() -> list[Package]:
        options = ["--no-deps", "--only-binary=:all:", f"--python-version={python.series}"]
        return _fetch(ctx, own, ["pip"], options, command="download")

    (package,) = solution = packages.pinned(ctx, f"pypi {python.series}: pip itself", fetch)

    def unpack(folder: Path) -> None:
        with zipfile.ZipFile(files(ctx, own, solution)[0]) as archive:
            archive.extractall(folder)

    name = f"pip-{package.version}-{package.sha256[:10]}"
    return [str(python.path), str(ctx.cache.ensure("envs", name, unpack) / "pip")]


def user_settings() -> dict[str, str]:
    """The variables through which the user sets up pip. An index set for uv alone counts too."""
    settings = process.user_settings("pip")
    if index := os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL"):
        settings.setdefault("PIP_INDEX_URL", re.sub(r"^[\w.-]+=", "", index))  # uv also takes NAME=URL
    return settings


def for_install(env: Mapping[str, str]) -> dict[str, str]:
    """The variables of `env`, less those that would make pip install outside the environment that runs it."""
    elsewhere = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER")
    return {name: value for name, value in env.items() if name not in elsewhere}


def location_overrides(program: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """The options that cancel a `target`, `prefix` or `root` in pip.conf. `program` is a Python, then its pip."""
    listed = process.run([*program, "config", "list"], env=env, check=False).output
    configured = re.findall(r"^(?:global|install)\.([\w-]+)=", listed, re.MULTILINE)
    options = []
    if "target" in configured:
        options.append("--target=")
    if "root" in configured:
        options.append("--root=/")
    if "prefix" in configured:  # pip would take an empty one for the current folder
        answer = process.run([program[0], "-c", "import sys; print(sys.prefix)"], env=env, split=True)
        options.append(f"--prefix={answer.output.splitlines()[-1]}")
    return options


def _merged(requirements: Sequence[str], python: Interpreter) -> list[str]:
    """Those that apply to a Python, one for each project: the last pip for Python 2 takes no more."""

    machine = {"python_version": python.series, "python_full_version": python.version.rstrip("+")}
    merged: dict[tuple[str, str | None], Requirement] = {}
    for text in requirements:
        try:
            requirement = Requirement(text)
        except InvalidRequirement:
            raise UsageError(
                f"{text!r} is neither a wheel nor a requirement.",
                "Give the path of a .whl file, or a name and version such as numpy==1.26.4.",
            ) from None
        if requirement.marker is None or requirement.marker.evaluate(machine):
            requirement.marker = None
            first = merged.setdefault((canonicalize_name(requirement.name), requirement.url), requirement)
            first.specifier &= requirement.specifier
            first.extras |= requirement.extras
    return sorted(map(str, merged.values()))


def _fetch(
    ctx: Context,
    python: Interpreter,
    requirements: Sequence[str],
    options: Sequence[str],
    *,
    command: str = "wheel",
    expected: Sequence[Package] = (),
) -> list[Package]:
    """Have pip download wheels, or build them where there is only source, and keep them.

    Offline, pip chooses among the wheels already in the cache.
    """
    program = pip(ctx, python)
    with packages.scratch(ctx, f"fetch-{digest(python.build, requirements)}") as folder:
        ctx.activity(f"Fetch {', '.join(requirements)[:200]} for Python {python.series}")
        (temporary := folder / "tmp").mkdir()
        env = user_settings() | {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_NO_INPUT": "1", "TMPDIR": str(temporary)}
        quiet = ["--disable-pip-version-check", "--no-cache-dir", "--progress-bar=off", "--prefer-binary"]
        argv = [*program, command, *quiet, *options, "-w" if command == "wheel" else "-d", str(folder)]
        if ctx.offline:
            argv += ["--no-index", "--find-links", cached_wheels(ctx, folder / "cached")]
            # The user's find-links, in a variable or a file, may name a server.
            env |= {"PIP_FIND_LINKS": "", "PIP_CONFIG_FILE": os.devnull}
        try:
            output = ctx.run([*argv, *requirements], env=env, cwd=temporary).output
        except CommandError as error:
            raise _explained(ctx, error, python) from None
        hashes = {package.file: package.sha256 for package in expected if not package.built}
        found = []
        for file in sorted(folder.glob("*.whl")):
            package = replace(_described(file), built=f"filename={file.name}" in output)
            packages.keep(ctx, replace(package, sha256=hashes.get(file.name, package.sha256)), file)
            found.append(package)
        return found


def cached_wheels(ctx: Context, folder: Path) -> str:
    """Link every intact wheel of the cache into one folder, and return its URL."""
    folder.mkdir()
    for wheel in sorted((ctx.cache.root / packages.KIND).glob("*.whl-*/*.whl")):
        if _described(wheel).entry == wheel.parent.name and not (folder / wheel.name).exists():
            (folder / wheel.name).symlink_to(wheel)
    return folder.as_uri()


def _described(file: Path) -> Package:
    name, version = file.name.split("-")[:2]
    return Package(re.sub(r"[-_.]+", "-", name).lower(), version, file.name, sha256_file(file))


def _explained(ctx: Context, error: CommandError, python: Interpreter) -> TensorsmithError:
    lines = ctx.mask(error.output).splitlines()
    errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")] or lines[-1:]
    message = f"pip could not get the packages for Python {python.series}: {' '.join(errors[-2:])[-400:]}"
    if ctx.offline:
        return UnreachableError(f"Offline, and {message}", packages.OFFLINE_FIX)
    if re.search(r"connection broken|Could not fetch URL|SSLError|timed out", error.output):
        return UnreachableError(
            f"{message} (the package index did not answer)",
            "Check the network, https_proxy, and the index and certificate in `pip config list`.",
        )
    return TensorsmithError(message, "Choose another version or --python, or check `pip config list`.")
