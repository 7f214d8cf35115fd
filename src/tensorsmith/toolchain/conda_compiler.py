"""GCC and Clang from conda-forge, with the C and C++ libraries pinned so that their output loads."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from tensorsmith.catalog import compilers, toolchains
from tensorsmith.catalog.rows import first
from tensorsmith.host.model import Host
from tensorsmith.plan.actions import Action
from tensorsmith.plan.placeholders import CC, CXX
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UnreachableError
from tensorsmith.store import conda
from tensorsmith.system.context import Context
from tensorsmith.system.template import sh, variable
from tensorsmith.toolchain.compiler import DRIVERS, Compiler, inline_script, run_script, script_fingerprint

Runtime = Literal["own", "system", "static"]
_TUNE = "tune_compiler.sh"


@dataclass(frozen=True)
class CondaCompiler(Action):
    """Install a compiler, and bind CC and CXX.

    `libstdcxx` is the GCC version whose C++ library it compiles against, `sysroot` the glibc. `runtime` says
    which libstdc++ its programs load: the compiler's `own`, the `system`'s, or none (`static`).
    """

    name: str
    version: str
    arch: str
    sysroot: str
    libstdcxx: str
    runtime: Runtime
    pin: str = field(default="", compare=False)  # what the user asked for; no other version may stand in

    def describe(self) -> str:
        return f"Install {self.name} {self.version} from conda-forge, for glibc {self.sysroot}"

    def run(self, ctx: Context) -> None:
        try:
            compiler = self.provide(ctx)
        except (conda.NotServedError, UnreachableError) as error:
            wider = self._widened(locked=bool(ctx.locked))
            if wider.version == self.version or not (ctx.offline or isinstance(error, conda.NotServedError)):
                raise
            compiler = wider.provide(ctx)
            ctx.notice(f"conda-forge has no {self.name} {self.version}; using {compiler.version}.")
        ctx.bind(CC, compiler.cc)
        ctx.bind(CXX, compiler.cxx)
        pins = {"sysroot": self.sysroot, "libstdcxx": self.libstdcxx, "runtime": self.runtime}
        ctx.record("toolchains", self.name, {"version": compiler.version, "origin": "conda", **pins})

    def provide(self, ctx: Context) -> Compiler:
        """Install it if need be, and write its modulefile."""
        specs = self._served_specs(ctx)

        def found(prefix: Path) -> Compiler:
            return Compiler(self.name, conda.installed(prefix)[specs[0].split()[0]], prefix)

        def tune(prefix: Path) -> None:
            run_script(ctx, _TUNE, prefix, self.runtime)
            found(prefix).check(ctx)

        variant = script_fingerprint(_TUNE, self.runtime)  # so that a corrected script takes effect
        compiler = found(conda.prefix(ctx, self.name, specs, variant=variant, finish=tune))
        usual = self.runtime == "own" or self.name == "clang"
        compiler.publish(ctx, "" if usual else f"-{self.runtime}")
        return compiler

    def specs(self) -> list[str]:
        """The packages to ask for, the compiler first."""
        subdir, series = conda.subdir(self.arch), versions.major(self.libstdcxx)
        sysroot = f"sysroot_{subdir} {self.sysroot}.*"
        if self.name == "gcc":
            runtime = first(toolchains.table().libstdcxx.rows, {"gcc": [series]}).package
            return [f"gxx_impl_{subdir} {self.version}.*", f"{runtime} {series}.*", sysroot]
        libraries = [f"{library}-devel_{subdir} {series}.*" for library in ("libstdcxx", "libgcc")]
        linkers = [f"binutils_impl_{subdir}", f"lld {versions.major(self.version)}.*"]
        return [f"clangxx {self.version}.*", *libraries, sysroot, *linkers]

    def _widened(self, *, locked: bool) -> "CondaCompiler":
        """What may stand in where this exact version is not served."""
        version = self.pin if self.pin and not locked else versions.major(self.version)
        return replace(self, version=version, libstdcxx=versions.major(self.libstdcxx))

    def _spec_choices(self) -> list[list[str]]:
        """Only some builds link with lld, so a Clang for which there is none still serves."""
        return [self.specs(), self.specs()[:-1]] if self.name == "clang" else [self.specs()]

    def _served_specs(self, ctx: Context) -> list[str]:
        *preferred, last = self._spec_choices()
        for specs in preferred:
            try:
                conda.solve(ctx, specs)
                return specs
            except (conda.NotServedError, UnreachableError) as error:
                if not (ctx.offline or isinstance(error, conda.NotServedError)):
                    raise
        return last

    def shell(self) -> list[str]:
        folder = conda.shell_folder(self.name, self.specs(), self.runtime)
        versions_to_try = dict.fromkeys([self, self._widened(locked=False)])
        choices = [specs for each in versions_to_try for specs in each._spec_choices()]
        tune = inline_script(_TUNE, sh(folder, self.runtime))
        drivers = zip((CC, CXX), DRIVERS[self.name], strict=True)
        bindings = [f"{variable(name)}={sh(folder / 'bin' / driver)}" for name, driver in drivers]
        return [*conda.shell_lines(folder, choices, tune), *bindings]


def for_hosts(name: str, version: str, build: Host, target: Host, *, static: bool = False) -> CondaCompiler:
    """A compiler whose output loads on both machines, since a build also runs programs that it compiled.

    It writes no run path: one into the cache would travel in the wheel, and hide a mismatch on this machine.
    """
    hosts = (build, target) if target.glibcxx else (build,)
    series = version
    if name == "clang":
        paired = first(toolchains.table().clang_libstdcxx.rows, {"clang": [version]}).gcc
        series = next((gcc for gcc in paired if _all_load(gcc, hosts)), paired[0])
    served = first(toolchains.table().sysroot.rows, {"gcc": [series]}).glibc
    glibcs = [host.glibc or served[-1] for host in (build, target)]
    fitting = (s for s in served if all(versions.matches(glibc, f">={s}") for glibc in glibcs))
    runtime: Runtime = "system" if _all_load(series, hosts) and not static else "static"
    return CondaCompiler(name, version, build.arch, next(fitting, served[-1]), series, runtime)


def standalone(name: str, version: str, host: Host) -> CondaCompiler:
    """A compiler for general use on a machine. GCC's programs load that GCC's libstdc++."""
    action = for_hosts(name, version, host, host)
    return replace(action, runtime="own") if name == "gcc" else action


def _all_load(gcc: str, hosts: tuple[Host, ...]) -> bool:
    by_gcc = compilers.table().glibcxx.by_gcc
    needed = by_gcc.get(versions.major(gcc))
    return bool(needed) and all(versions.matches(host.glibcxx or "", f">={needed}") for host in hosts)
