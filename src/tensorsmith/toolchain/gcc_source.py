"""GCC built from source: a release archive, Debian's gcc-N-source package, or an archive of the user's."""

import platform
import re
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tensorsmith.catalog import toolchains
from tensorsmith.catalog.rows import first
from tensorsmith.plan.actions import Action
from tensorsmith.plan.calls import Invocation
from tensorsmith.plan.placeholders import CC, CXX, JOBS
from tensorsmith.standalone import store, versions
from tensorsmith.standalone.cache import MARKER
from tensorsmith.standalone.errors import (
    CommandError,
    NoPlanError,
    TensorsmithError,
    UnreachableError,
    UsageError,
)
from tensorsmith.standalone.files import digest, nearest_existing, sha256_file
from tensorsmith.standalone.gcc import source_version, unpack_source
from tensorsmith.standalone.names import fill_names
from tensorsmith.store import conda
from tensorsmith.store.debian import package_set
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text, sh, variable
from tensorsmith.toolchain.compiler import Compiler, inline_script, run_script, system_path

WORK_KIND = "compiler-builds"
_SCRIPT = "build_gcc.sh"
_BOOTSTRAP_STAGES = 3
_SETTLING = 0.05  # the first compiles alternate with configure scripts, so they do not predict the speed


@dataclass(frozen=True)
class GccSource:
    """Where a release's source is: `upstream`, `distro`, or the `archive` at `path`."""

    version: str
    origin: str
    path: Path | None = None

    def unpacking(self, folder: Text) -> Invocation:
        """The call that fetches it and fills `folder/source`."""
        upstream, package = toolchains.table().gcc_upstream, None
        if self.origin == "distro":
            row = toolchains.table().gcc_debian[self.version]
            pins = {row.package: row.sha256} if row.sha256 else {}
            package = asdict(package_set((row.package,), row.suite, sha256=pins))
        return Invocation(
            unpack_source,
            folder=folder,
            version=self.version,
            path=self.path and str(self.path),
            package=package,
            urls=[fill_names(url, version=self.version) for url in upstream.urls],
            sha256=upstream.sha256.get(self.version, ""),
        )


@dataclass(frozen=True)
class BuildGcc(Action):
    """Build GCC, and bind CC and CXX. `sources` matters only to the exported script."""

    version: str
    bootstrap: bool = False
    archive: str | None = None
    sources: str = "auto"

    def describe(self) -> str:
        return f"Build GCC {self.version} from source"

    def run(self, ctx: Context) -> None:
        compiler = self.provide(ctx)
        ctx.bind(CC, compiler.cc)
        ctx.bind(CXX, compiler.cxx)
        ctx.record("toolchains", "gcc", {"version": compiler.version, "origin": "source"})

    def provide(self, ctx: Context) -> Compiler:
        """Build it unless the cache has it, continuing an interrupted build, and write its modulefile."""
        *preferred, last = self._sources(ctx)
        for source in preferred:
            try:
                return self._from(ctx, source)
            except UnreachableError as error:
                ctx.notice(f"{error.message} Trying Debian's source of GCC {last.version}.")
        return self._from(ctx, last)

    def shell(self) -> list[str]:
        sources, needed = candidates(self.version, self.sources), toolchains.table().gcc_build.prerequisites
        prefix = conda.shell_folder("gcc", sources[0].version, self.bootstrap)
        work = conda.shell_folder("gcc-build", sources[0].version, self.bootstrap)
        tools = conda.shell_folder("gcc-prerequisites", needed)
        unpack = " || ".join(source.unpacking(work).shell() for source in sources)
        return [
            f"if [ ! -x {sh(prefix / 'bin/g++')} ]; then",
            *conda.shell_lines(tools, [needed]),
            f"[ -e {sh(work / 'unpacked')} ] || {unpack}",
            f"touch {sh(work / 'unpacked')}",
            inline_script(_SCRIPT, sh(work, prefix, tools, JOBS, *self._options(sources[0]))),
            f"mv {sh(work / 'stage')}{sh(prefix)} {sh(prefix)}",
            f"rm -rf -- {sh(work)}",
            "fi",
            f"{variable(CC)}={sh(prefix / 'bin/gcc')}",
            f"{variable(CXX)}={sh(prefix / 'bin/g++')}",
        ]

    def definitions(self) -> list[str]:
        return Invocation(unpack_source).definitions()

    def _sources(self, ctx: Context) -> list[GccSource]:
        if self.archive:
            return [GccSource(self.version, "archive", Path(self.archive))]
        locked = store.pinned(ctx, "gcc", "toolchains").get("version")
        found = candidates(str(locked or self.version), ctx.sources)
        for kind in (conda.KIND, WORK_KIND):  # a finished build, else a begun one, decides
            if known := [source for source in found if ctx.cache.is_complete(kind, self._entry(source))]:
                return known[:1]
        return found

    def _entry(self, source: GccSource) -> str:
        content = sha256_file(source.path) if source.path else source.origin
        system = platform.machine(), platform.libc_ver()
        return f"gcc-{source.version}-source-{digest(content, self.bootstrap, system)}"

    def _options(self, source: GccSource) -> tuple[str, str]:
        row = first(toolchains.table().gcc_build.rows, {"gcc": [source.version]})
        return "enable" if self.bootstrap else "disable", row.std

    def _from(self, ctx: Context, source: GccSource) -> Compiler:
        name = self._entry(source)
        prefix = ctx.cache.entry(conda.KIND, name)

        def make(staging: Path) -> dict[str, Any]:
            work = self._compile(ctx, source, name, prefix)
            staging.rmdir()
            Path(f"{work}/stage{prefix}").rename(staging)
            return {"version": source_version(work / "source"), "inputs": _inputs(ctx)}

        def waiting() -> None:
            ctx.activity(f"Wait for another process that is building GCC {source.version}")

        ctx.cache.ensure(
            conda.KIND,
            name,
            make,
            lambda _: Compiler("gcc", source.version, prefix).check(ctx),
            on_wait=waiting,
        )
        # The objects are kept until here, so that a failed installation does not repeat the compile.
        (ctx.cache.entry(WORK_KIND, name) / MARKER).unlink(missing_ok=True)
        shutil.rmtree(ctx.cache.entry(WORK_KIND, name), ignore_errors=True)
        ctx.cache.used[:] = [entry for entry in ctx.cache.used if entry[0] != WORK_KIND]
        info = ctx.cache.info(conda.KIND, name)
        for key, facts in info.get("inputs", {}).items():
            ctx.record("inputs", key, facts)
        compiler = Compiler("gcc", info.get("version", source.version), prefix)
        compiler.publish(ctx, "-source")
        return compiler

    def _compile(self, ctx: Context, source: GccSource, name: str, prefix: Path) -> Path:
        stages = _BOOTSTRAP_STAGES if self.bootstrap else 1
        _check_machine(ctx, stages if not ctx.cache.is_complete(WORK_KIND, name) else 0)
        unpacking = source.unpacking(str(ctx.cache.staging(WORK_KIND, name)))
        work = ctx.cache.ensure(WORK_KIND, name, lambda _: unpacking.run(ctx))
        tools = conda.prefix(ctx, "gcc-prerequisites", toolchains.table().gcc_build.prerequisites)
        done, total = (
            sum(1 for _ in work.glob("build/**/*.o")),
            toolchains.table().gcc_build.compiles * stages,
        )

        def follow(line: str) -> None:
            nonlocal done
            if " -c " in line and "install" not in line[:20]:
                done += 1
                if done > total * _SETTLING:
                    ctx.progress(min(done, total), total)

        ctx.activity(f"{'Continue compiling' if done else 'Compile'} GCC {source.version}")
        try:
            run_script(
                ctx, _SCRIPT, work, prefix, tools, ctx.text(JOBS), *self._options(source), on_line=follow
            )
        except CommandError as error:
            fix = f"What was compiled is kept in {work}. Correct the cause and run the command again."
            raise CommandError(
                f"GCC {source.version} did not build.", fix, error.returncode, error.output
            ) from None
        return work


def candidates(version: str, sources: str) -> list[GccSource]:
    """The newest matching release that upstream has, then Debian's, as far as `sources` allows."""
    data = toolchains.table()
    served = {"upstream": list(data.gcc_upstream.sha256), "distro": list(data.gcc_debian)}
    known = {origin: releases for origin, releases in served.items() if sources in ("auto", origin)}
    matching = {
        origin: [r for r in releases if versions.matches(r, version)] for origin, releases in known.items()
    }
    found = [
        GccSource(versions.newest(releases), origin) for origin, releases in matching.items() if releases
    ]
    if not found:
        listed = sorted({release for releases in known.values() for release in releases}, key=versions.key)
        raise NoPlanError(
            f"No source of GCC {version} is known with --sources {sources}.",
            f"Choose one of {', '.join(listed)}, or give your own archive with --from ARCHIVE.",
        )
    return found


def _inputs(ctx: Context) -> dict[str, Any]:
    return {
        key: facts for key, facts in ctx.records.get("inputs", {}).items() if re.match(r"gcc-.*source", key)
    }


def _check_machine(ctx: Context, stages: int) -> None:
    """Refuse now what would stop the build later."""
    if odd := re.search(r"[^\w/.+-]", str(ctx.cache.root)):
        raise UsageError(
            f"GCC's makefiles cannot take the {odd[0]!r} in the cache's path, {ctx.cache.root}.",
            "Set TENSORSMITH_CACHE to a plainer path, or use --from conda.",
        )
    if absent := [tool for tool in ("gcc", "g++", "as", "ld") if not shutil.which(tool, path=system_path())]:
        raise NoPlanError(
            f"Building GCC takes an installed C++ compiler, and there is no {absent[0]} on PATH.",
            "Use --from conda, which needs none.",
        )
    needed, free = (
        toolchains.table().gcc_build.disk_gib * stages,
        shutil.disk_usage(nearest_existing(ctx.cache.root)).free,
    )
    if free < needed << 30:
        raise TensorsmithError(
            f"Building GCC takes {needed} GiB, and {ctx.cache.root} has {free / (1 << 30):.1f} GiB free.",
            "Free some space (`tensorsmith cache clean`), or use --from conda.",
        )
