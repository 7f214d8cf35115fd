"""Python interpreters, and isolated environments for them."""

import os
import re
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement

from tensorsmith.catalog import toolchains
from tensorsmith.plan.actions import Action
from tensorsmith.plan.placeholders import BASE_PYTHON, CC, ENV_BIN
from tensorsmith.standalone import store, versions
from tensorsmith.standalone.errors import TensorsmithError, UnreachableError, UsageError
from tensorsmith.standalone.files import digest, remove, sha256_file
from tensorsmith.store import conda, packages, pypi
from tensorsmith.store.pypi import Interpreter
from tensorsmith.system.context import Context
from tensorsmith.system.template import Template, Text, ref, sh, show, variable

KIND = "envs"
_NAMES_SHOWN = 6
_LOCAL_WHEEL = re.compile(r"((?!.*://).*\.whl)(?:\[([\w, .-]*)\])?", re.DOTALL)
_UV_ENV = {"UV_PYTHON_DOWNLOADS": "never", "UV_NO_CONFIG": "1", "UV_OFFLINE": "1", "UV_NO_PROGRESS": "1"}


@dataclass(frozen=True)
class Environment:
    """A Python with its own packages."""

    prefix: Path

    @property
    def bin(self) -> Path:
        """The folder to put on PATH."""
        return self.prefix / "bin"

    @property
    def python(self) -> Path:
        """Its interpreter."""
        return self.bin / "python"


def provide(ctx: Context, version: str) -> Path:
    """The interpreter of conda-forge's build of a Python version."""

    def check(prefix: Path) -> None:
        ctx.run([prefix / "bin/python", "-c", "import ctypes, ssl, zlib"])

    # The pips of old Pythons build a source package with what the interpreter has installed.
    builders = [] if uv_takes(version) else ["setuptools", "wheel"]
    return conda.prefix(ctx, "python", [*_specs(version), *builders], check=check) / "bin/python"


def environment(
    ctx: Context, base_python: Path | str, requirements: Sequence[str | Path], *, at: Path | None = None
) -> Environment:
    """An environment of `base_python` that holds `requirements`, which may name local wheels.

    It is an entry of the cache, shared and not to be changed; with `at`, a fresh one replaces that folder.
    A Python that is too old for uv is replaced by conda-forge's build of the same version.
    """
    python = _usable(ctx, base_python)
    old = not uv_takes(python.version)
    local, named = _split(requirements)
    solution = pypi.solve(ctx, python, named)
    identity = [package.sha256 for package in solution], [sha256_file(wheel) for wheel in local]

    def fill(prefix: Path) -> None:
        wheels = [*pypi.files(ctx, python, solution), *local]
        ctx.activity(f"Make an environment for Python {python.version}")
        (_fill_with_pip if old else _fill_with_uv)(ctx, python, prefix, wheels)
        ctx.run([prefix / "bin/python", "-c", "import sysconfig"])

    if at:
        remove(at := at.absolute())
        at.parent.mkdir(parents=True, exist_ok=True)
    if old:
        variant = digest(identity)
        prefix = conda.prefix(ctx, "python", _specs(python.series), kind=KIND, variant=variant, finish=fill)
        if at:
            at.symlink_to(prefix)
        return Environment(prefix)
    if at:
        fill(at)
        return Environment(at)
    name = f"python-{python.version}-{digest(os.path.realpath(python.path), python.build, identity)}"
    return Environment(ctx.cache.ensure(KIND, name, lambda _: None, fill))


@dataclass(frozen=True)
class ProvidePython(Action):
    """Bind BASE_PYTHON: to `path`, else to an installed Python of that version, else to conda-forge's."""

    version: str
    path: str | None = None
    installed: bool = False

    def describe(self) -> str:
        if self.installed:
            return f"Use Python {self.version}" + (f" at {self.path}" if self.path else "")
        return f"Install Python {self.version} from conda-forge"

    def run(self, ctx: Context) -> None:
        found = (self.path or shutil.which(self._program)) if self.installed else None
        ctx.bind(BASE_PYTHON, found or provide(ctx, self._wanted))

    def inputs(self, ctx: Context) -> list[str]:
        return [program_fingerprint(self.path)]

    def shell(self) -> list[str]:
        folder = conda.shell_folder("python", self._wanted)
        install = conda.shell_lines(folder, [_specs(self._wanted)])
        install.append(f"{variable(BASE_PYTHON)}={sh(folder / 'bin/python')}")
        if not self.installed:
            return install
        found = f"{variable(BASE_PYTHON)}=$(command -v {sh(self.path or self._program)})"
        return [f"if ! {found}; then", *(f"  {line}" for line in install), "fi"]

    @property
    def _wanted(self) -> str:
        return versions.series(self.version) if self.installed else self.version

    @property
    def _program(self) -> str:
        return f"python{versions.series(self.version)}"


@dataclass(frozen=True)
class PythonEnvironment(Action):
    """Make an environment of BASE_PYTHON, which is Python `version`, and bind its bin folder.

    With `at`, a fresh one replaces that folder. With `headers`, CC must be able to compile against it; where
    the interpreter's headers do not allow that, the environment is of conda-forge's build of that version.
    `stand_in` is a published release that needs what a wheel among the requirements will, once it is built.
    """

    version: str
    requirements: tuple[Text, ...]
    bind: Template = ENV_BIN
    at: Text | None = None
    headers: bool = False
    stand_in: str | None = field(default=None, compare=False)

    def describe(self) -> str:
        names = dict.fromkeys(
            re.split(r"[<>=!~;[ ]", show(text))[0] or "the wheel" for text in self.requirements
        )
        listed = ", ".join(names) if len(names) <= _NAMES_SHOWN else f"{len(names)} packages"
        return f"Make a Python environment with {listed or 'no packages'}"

    def run(self, ctx: Context) -> None:
        base = ctx.path(BASE_PYTHON)
        if self.headers and not _compiles_against(ctx, python := pypi.interpreter(base)):
            ctx.notice(f"The compiler cannot use the headers of {base}; building with conda-forge's instead.")
            base = provide(ctx, python.series)
        requirements = [ctx.text(requirement) for requirement in self.requirements]
        at = None if self.at is None else ctx.path(self.at)
        ctx.bind(self.bind, environment(ctx, base, requirements, at=at).bin)

    def prefetch(self, ctx: Context) -> None:
        python = _usable(ctx, ctx.path(BASE_PYTHON))
        named = list(map(ctx.text, self.without_wheel(ctx).requirements))
        pypi.files(ctx, python, pypi.solve(ctx, python, named))

    def without_wheel(self, ctx: Context) -> "PythonEnvironment":
        """The same environment with what `stand_in` needs in place of the wheel that is not built yet."""
        named = [requirement for requirement in self.requirements if isinstance(requirement, str)]
        if self.stand_in:
            named += _needs_of_release(ctx, _usable(ctx, ctx.path(BASE_PYTHON)), self.stand_in)
        return replace(self, requirements=tuple(named))

    def shell(self) -> list[str]:
        shown = list(map(show, self.requirements))
        folder = ref(f"{self.bind.name}_prefix")
        place = conda.shell_folder("env", self.version, shown) if self.at is None else self.at
        python, wanted = sh(folder / "bin/python"), sh(*self.requirements)
        lines = [f"{variable(folder)}={sh(place)}", *([f"rm -rf -- {sh(folder)}"] if self.at else [])]
        if uv_takes(self.version):
            lines += self._uv_shell(sh(folder))
            install = f"uv pip install --quiet --python {python} {wanted}"
        else:
            lines += conda.shell_lines(folder, [[*_specs(versions.series(self.version)), "pip"]])
            install = f"{python} -m pip install --quiet --prefer-binary {wanted}"
        return [*lines, *([install] if wanted else []), f"{variable(self.bind)}={sh(folder / 'bin')}"]

    def _uv_shell(self, folder: str) -> list[str]:
        lines = [f"base={sh(BASE_PYTHON)}"]
        if self.headers:
            fallback = conda.shell_folder("python", series := versions.series(self.version))
            include = """"$("$base" -c 'import sysconfig; print(sysconfig.get_paths()["include"])')\""""
            lines += [
                f"if ! ts_run -- {sh(CC)} -E -I{include} -include Python.h -x c /dev/null >/dev/null 2>&1; then",
                *(f"  {line}" for line in conda.shell_lines(fallback, [_specs(series)])),
                f"  base={sh(fallback / 'bin/python')}",
                "fi",
            ]
        return [*lines, f'uv venv --quiet --allow-existing --no-python-downloads --python "$base" {folder}']


def program_fingerprint(path: str | None) -> str:
    """Text that changes when an installed program is upgraded or removed."""
    try:
        status = os.stat(path or "")
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def _usable(ctx: Context, base_python: Path | str) -> Interpreter:
    python = pypi.interpreter(base_python)
    return python if uv_takes(python.version) else pypi.interpreter(provide(ctx, python.series))


def _specs(version: str) -> list[str]:
    return [f"python {version}.*"]


def uv_takes(version: str) -> bool:
    """Whether uv makes environments for a Python of this version."""
    return versions.matches(version, toolchains.table().python.uv)


def _compiles_against(ctx: Context, python: Interpreter) -> bool:
    """False without the -dev package, and for Debian's split headers under a compiler with a sysroot."""
    options = ["-E", "-o", os.devnull, f"-I{python.include}", "-include", "Python.h", "-x", "c", os.devnull]
    return not uv_takes(python.version) or ctx.run([CC, *options], check=False).returncode == 0


def _fill_with_uv(ctx: Context, python: Interpreter, prefix: Path, wheels: Sequence[Path]) -> None:
    from uv import find_uv_bin

    uv, scratch = find_uv_bin(), prefix / ".uv"
    env = pypi.user_settings() | _UV_ENV | {"UV_CACHE_DIR": str(scratch / "cache")}
    ctx.run([uv, "venv", "--no-project", "--allow-existing", "--python", python.path, prefix], env=env)
    if wheels:
        # Through links, because uv reads brackets, `#` and `$NAME` in a path as syntax.
        (links := scratch / "files").mkdir(parents=True)
        for wheel in wheels:
            (links / wheel.name).symlink_to(wheel)
        install = ["pip", "install", "--no-index", "--no-deps", "--find-links", ".", "--python", str(prefix)]
        pins = ["==".join(wheel.name.split("-")[:2]) for wheel in wheels]
        ctx.run([uv, *install, "--", *pins], env=env, cwd=links)
    remove(scratch)


def _fill_with_pip(ctx: Context, python: Interpreter, prefix: Path, wheels: Sequence[Path]) -> None:
    if wheels:
        options = ["--isolated", "--no-index", "--no-deps", "--no-cache-dir", "--disable-pip-version-check"]
        pip = pypi.pip(ctx, python)[1]
        ctx.run(
            [prefix / "bin/python", "-s", pip, "install", *options, *wheels],
            env={"PIP_CONFIG_FILE": os.devnull},
        )


def _split(requirements: Sequence[str | Path]) -> tuple[list[Path], list[str]]:
    """The local wheels, and what to ask the index for: the other requirements and those wheels' own."""
    local, named = [], []
    for requirement in map(str, requirements):
        if match := _LOCAL_WHEEL.fullmatch(requirement):
            local.append(Path(match[1]).absolute())
            named += _needs(local[-1], re.findall(r"[\w.-]+", match[2] or ""))
        else:
            named.append(requirement)
    return local, named


def _needs_of_release(ctx: Context, python: Interpreter, release: str) -> list[str]:
    """What `name[extras]==version` requires. The answer is kept, so that a bundle need not hold the wheel."""
    question = ("requirements", release, python.series)
    needs: list[str] | None = store.recall(ctx, *question)
    if needs is None and not ctx.offline:
        name, extras, version = re.split(r"(?:\[(.*)\])?==", release)
        try:
            (package,) = pypi.solve(ctx, python, [f"{name}=={version}"], deps=False)
        except UnreachableError:
            raise
        except TensorsmithError:
            ctx.notice(
                f"There is no published {release} to tell what the wheel will need; verify may lack packages."
            )
            return []
        needs = _needs(pypi.files(ctx, python, [package])[0], (extras or "").split(","))
        store.remember(ctx, needs, *question)
        remove(ctx.cache.entry(packages.KIND, package.entry))
    return needs or []


def _needs(wheel: Path, extras: Sequence[str]) -> list[str]:
    """A wheel's requirements with some extras. Markers that do not depend on an extra are kept."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            name = next(n for n in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", n))
            lines = parse_email(archive.read(name))[0].get("requires_dist", [])
        requirements = [Requirement(line) for line in lines]
    except (OSError, zipfile.BadZipFile, StopIteration, InvalidRequirement) as error:
        reason = getattr(error, "strerror", None) or "it is not a wheel"
        raise UsageError(f"Cannot read {wheel}: {reason}.", "Give the path of a whole .whl file.") from None
    needs = []
    for requirement in requirements:
        if requirement.marker and "extra" in str(requirement.marker):
            if not any(requirement.marker.evaluate({"extra": extra}) for extra in extras if extra):
                continue
            requirement.marker = None
        needs.append(str(requirement))
    return needs
