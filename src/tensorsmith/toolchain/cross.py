"""The tools of a build for a board: Debian's, conda-forge's or the user's compiler, and unpacked packages."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from tensorsmith.catalog import boards
from tensorsmith.catalog.boards import Architecture, System
from tensorsmith.plan.actions import Action, Bind
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.choices import BoardChoice, Choices
from tensorsmith.plan.placeholders import CACHE, CC, CXX
from tensorsmith.standalone import archive, debian_packages
from tensorsmith.standalone.debian_packages import PackageSet
from tensorsmith.standalone.files import digest
from tensorsmith.store import conda, pypi
from tensorsmith.store.debian import package_set
from tensorsmith.system.context import Context
from tensorsmith.system.template import Template, ref, sh, variable
from tensorsmith.toolchain.compiler import inline_script, run_script, script_fingerprint
from tensorsmith.toolchain.provision import compiler_action

_COMPILER = ref("cross_compiler")
_BINUTILS = ("ar", "ranlib", "nm", "strip", "objcopy", "objdump", "readelf")
# The packages expect to be installed at /: their programs need their libraries, and libc.so names full paths.
_WRAPPER = """\
#!/bin/sh
root=${{0%/*/*}}
export LD_LIBRARY_PATH="$root/usr/lib/{host}:$root/lib/{host}"
exec "$root/usr/bin/{program}"{options} "$@"
"""
_TUNE = "tune_compiler.sh"


@dataclass(frozen=True)
class DebianTree(Call):
    """Unpack `packages` once, and bind the folder. Each package goes into the lock file.

    `only` keeps just the paths that start so. `scripts` are shell scripts to add, by path.
    """

    name: str
    title: str = field(compare=False)
    packages: tuple[PackageSet, ...]
    bind: Template
    only: tuple[str, ...] = ()
    scripts: Mapping[str, str] = field(default_factory=dict)

    def describe(self) -> str:
        return f"Unpack {self.title}"

    def invocation(self) -> Invocation:
        sets = [asdict(each) for each in self.packages]
        return Invocation(
            debian_packages.unpacked,
            self.bind,
            name=self.name,
            sets=sets,
            only=self.only,
            extra_files=self.scripts,
        )


def compiler_actions(choices: Choices, board: BoardChoice) -> tuple[Action, ...]:
    """The actions that bind CC and CXX to a compiler for the board."""
    arch = boards.architecture(choices.target.arch)
    if choices.compiler.origin == "host":
        return (compiler_action(choices),)
    if board.compiler_from:
        provide: Action = debian_compiler(board.compiler_from, arch, choices.build_host.arch)
        prefix = f"wrappers/{arch.triplet}"
    else:
        specs = (f"gxx_impl_{arch.conda} {choices.compiler.version}.*", conda_sysroot(arch))
        provide = CondaTree(f"cross-gcc-{arch.name}", specs, _COMPILER, compiler=True)
        prefix = f"bin/{conda_triplet(arch)}"
    return provide, Bind(CC, _COMPILER / f"{prefix}-gcc"), Bind(CXX, _COMPILER / f"{prefix}-g++")


def debian_compiler(system: System, arch: Architecture, host: str) -> DebianTree:
    """The cross compiler of a Debian release, to run on the architecture `host`."""
    tools = boards.table().tools
    programs = {name: (f"{arch.triplet}-{name}", "") for name in _BINUTILS}
    programs |= {
        name: (f"{arch.triplet}-{name}-{system.gcc}", ' --sysroot="$root"') for name in ("gcc", "g++")
    }
    scripts = {
        f"wrappers/{arch.triplet}-{name}": _WRAPPER.format(
            host=tools.hosts[host], program=program, options=options
        )
        for name, (program, options) in programs.items()
    }
    skip = (*tools.compiler_skip, *(f"{name}-{arch.debian}-cross" for name in tools.sanitizers))
    packages = package_set(
        (f"g++-{system.gcc}-{arch.triplet}",), str(system.suite), dependencies=True, skip=skip, machine=host
    )
    title = f"Debian {system.name}'s GCC {system.gcc} for {arch.triplet}"
    return DebianTree(f"cross-gcc-{system.gcc}-{arch.debian}", title, (packages,), _COMPILER, scripts=scripts)


def conda_sysroot(arch: Architecture) -> str:
    """The spec of the C library that conda-forge's packages for a board are used with."""
    return f"sysroot_{arch.conda} {boards.table().tools.conda_glibc}.*"


def conda_triplet(arch: Architecture) -> str:
    """What conda-forge calls an architecture's compiler and its folders."""
    return f"{arch.name}-conda-linux-gnu"


@dataclass(frozen=True)
class CondaTree(Action):
    """Install packages from conda-forge, for this machine or for `arch`, and bind their prefix.

    A `compiler` is set to write no run path.
    """

    name: str
    specs: tuple[str, ...]
    bind: Template
    arch: str | None = None
    compiler: bool = False

    def describe(self) -> str:
        return f"Install {self.specs[0]} from conda-forge" + (f", for {self.arch}" if self.arch else "")

    def run(self, ctx: Context) -> None:
        prefix = conda.prefix(
            ctx,
            self.name,
            self.specs,
            arch=self.arch,
            variant=script_fingerprint(_TUNE, "system") if self.compiler else "",
            finish=(lambda folder: run_script(ctx, _TUNE, folder, "system")) if self.compiler else None,
        )
        ctx.bind(self.bind, prefix)

    def shell(self) -> list[str]:
        folder = conda.shell_folder(self.name, self.specs, self.arch)
        after = [inline_script(_TUNE, sh(folder, "system"))] if self.compiler else []
        lines = conda.shell_lines(folder, [self.specs], *after)
        if self.arch:
            lines = ["(", f"export CONDA_SUBDIR={conda.subdir(self.arch)}", *lines, ")"]
        return [*lines, f"{variable(self.bind)}={sh(folder)}"]


@dataclass(frozen=True)
class WheelTree(Action):
    """Unpack PyPI's wheel of a project for another machine, and bind the folder."""

    name: str
    python: str
    platforms: tuple[str, ...]
    bind: Template

    def describe(self) -> str:
        return f"Unpack {self.name} from PyPI, for {self.platforms[0]}"

    def run(self, ctx: Context) -> None:
        wheel = pypi.foreign_wheel(ctx, self.name, self._options)
        entry = f"board-{self.name}-{digest(wheel.parent.name)}"
        ctx.bind(
            self.bind, ctx.cache.ensure(conda.KIND, entry, lambda folder: archive.extract(wheel, folder))
        )

    def shell(self) -> list[str]:
        folder = CACHE / "wheels" / f"{self.name}-{digest(self._options)}"
        options = (
            f"--python-version {sh(self.python)} --python-platform {sh(_uv_platform(self.platforms[0]))}"
        )
        install = (
            f"uv pip install --quiet --no-deps --only-binary :all: {options} --target {sh(folder, self.name)}"
        )
        return [install, f"{variable(self.bind)}={sh(folder)}"]

    @property
    def _options(self) -> list[str]:
        return [f"--python-version={self.python}", *(f"--platform={each}" for each in self.platforms)]


def _uv_platform(tag: str) -> str:
    """uv spells manylinux_2_28_aarch64 as aarch64-manylinux_2_28."""
    kind, _, arch = tag.rpartition("_")
    return f"{arch}-{kind}"
