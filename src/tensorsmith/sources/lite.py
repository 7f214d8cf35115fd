"""Fetch TensorFlow Lite's third-party sources before CMake runs, so that the compile needs no network."""

from collections.abc import Iterable
from dataclasses import field
from pathlib import Path

from tensorsmith.catalog import distro, load
from tensorsmith.resolve.choices import Choices
from tensorsmith.sources import apt, facts, git, origin, pins, prebuilt_ruy, shell, store
from tensorsmith.sources.remake import remaking, unpack
from tensorsmith.system import files
from tensorsmith.system.actions import Action, Bind, frozen_action, resource
from tensorsmith.system.context import Context
from tensorsmith.system.errors import TensorsmithError
from tensorsmith.system.refs import DEPS, ORIGIN, SOURCE, WORK
from tensorsmith.system.text import sh

SETTINGS = DEPS / "sources.cmake"
"""Pass it as `cmake -C`: it names the folder of every dependency, and turns downloads off."""

_FIRST_SETTINGS = r"""set(FETCHCONTENT_FULLY_DISCONNECTED ON CACHE BOOL "" FORCE)
# The tree wants a web address for each licence, and can make one only for the git hosts that it knows.
set(OVERRIDABLE_FETCH_CONTENT_GIT_FILE_TRANSFORMS ANY_GIT_HOST CACHE STRING "" FORCE)
set(ANY_GIT_HOST_MATCH "^(.+)$" CACHE STRING "" FORCE)
set(ANY_GIT_HOST_REPLACE "\\1/GIT_COMMIT/FILE_PATH" CACHE STRING "" FORCE)"""
_NO_SOURCE = "CMake asks for this folder and a licence file in it. Nothing is compiled from it."
_WITNESS = "xnnpack"  # every tree pins it, so its origin in a lock file is that of them all

_Folders = dict[str, bool]  # each dependency's name, and whether CMake takes it as <NAME>_SOURCE_DIR


def dependency_actions(choices: Choices) -> tuple[Action, ...]:
    """The actions that bind DEPS, fill DEPS/<CMake's name> and SETTINGS, and bind ORIGIN to their origin."""
    return Bind(DEPS, WORK / "deps"), LiteDependencies(
        origin.planned(choices), choices.target.arch, choices.version
    )


@frozen_action
class LiteDependencies(Action):
    """What the tree pins; or, from Debian's archive, a set that is known to serve it."""

    sources: str  # "upstream" or "distro"
    machine: str
    # For a git ref or the user's tree this starts as a guess. The tree's own version is what counts.
    likely_version: str = field(default="", compare=False)

    def describe(self) -> str:
        if self.sources == "distro":
            return "Fetch TensorFlow Lite's dependencies from Debian's archive (ruy prebuilt)"
        return "Fetch the dependencies that TensorFlow Lite's CMake files pin"

    def inputs(self, ctx: Context) -> list[str]:
        tables = load.table("distro"), load.table("upstream")["lite"]
        return [store.entry_name(tables)]

    def run(self, ctx: Context) -> None:
        version = facts.version(ctx.path(SOURCE)) or self.likely_version
        debian, ruy = distro.lite_dependencies(version), prebuilt_ruy.for_machine(self.machine)
        sources = origin.held_to(ctx, _WITNESS, self.sources)
        with remaking(ctx, ctx.path(DEPS)) as staged:
            if sources != "distro":
                folders = self._from_upstream(ctx, staged)
            elif debian and ruy:
                folders = _from_debian(ctx, staged, debian, ruy)
            else:
                raise origin.not_in_distro(self._title(version))
            files.write_file(staged / "sources.cmake", _settings(folders))
        ctx.bind(ORIGIN, sources)

    def _title(self, version: str) -> str:
        return f"the dependencies of TensorFlow Lite {version} for {self.machine}"

    def _unused(self) -> list[str]:
        table = load.table("upstream")["lite"]
        return [*table["unused"], *(name for name, only in table["only_on"].items() if only != self.machine)]

    def _from_upstream(self, ctx: Context, deps: Path) -> _Folders:
        table, tree = load.table("upstream")["lite"], ctx.path(SOURCE)
        groups = [(tree, table["pin_files"])]
        groups += [(deps / name, [table["nested_pin_files"]]) for name in table["nested"]]
        folders: _Folders = {}

        def fetch(pin: pins.Pin) -> None:
            if pin.name not in folders and pin.name not in self._unused():
                folders[pin.name] = pin.by_variable
                file = _fetch_pin(ctx, pin)
                with store.on_trial(ctx, file):
                    unpack(file, deps / pin.name)

        # Lazily: a dependency's own pins can be read only once it is there.
        store.gather((pin for top, patterns in groups for pin in _read_pins(top, patterns)), fetch)
        if not folders:
            raise TensorsmithError(
                "This tree's CMake files pin no dependencies, so TensorFlow Lite cannot be built with CMake.",
                "Build a later release, or use --engine bazel.",
            )
        return folders

    def shell(self) -> list[str]:
        version = self.likely_version
        debian, ruy = distro.lite_dependencies(version), prebuilt_ruy.for_machine(self.machine)
        if self.sources != "distro":
            steps = self._upstream_shell()
        elif debian and ruy:
            steps = _debian_shell(debian, ruy)
        else:
            return [origin.shell_refusal(self._title(version))]
        script = "\n".join(['ts_start_dependencies "$settings"', *steps, f"TS_ORIGIN={self.sources}"])
        reader = shell.python_function("ts_pins", resource("tensorsmith.sources", "pins.py"))
        commands = shell.with_functions([f"settings=$(cat << 'END'\n{_FIRST_SETTINGS}\nEND\n)", script])
        return commands if self.sources == "distro" else [reader, *commands]

    def _upstream_shell(self) -> list[str]:
        table = load.table("upstream")["lite"]
        groups = [" ".join(f"{sh(SOURCE)}/{pattern}" for pattern in table["pin_files"])]
        groups += [f"{sh(DEPS / name)}/{table['nested_pin_files']}" for name in table["nested"]]
        return [
            f"unused={sh(' '.join(self._unused()))}",
            *(f'ts_add_pins "$unused" {group}' for group in groups),
        ]


def _read_pins(top: Path, patterns: Iterable[str]) -> list[pins.Pin]:
    return [pin for pattern in patterns for file in sorted(top.glob(pattern)) for pin in pins.read(file)]


def _fetch_pin(ctx: Context, pin: pins.Pin) -> Path:
    if "${" in pin.url + pin.ref + pin.sha256:
        raise TensorsmithError(
            f"The tree pins {pin.name} through a CMake variable that is set elsewhere: {pin.url} {pin.ref}",
            "Write the value into the declaration with --patch.",
        )
    if pin.ref:
        return git.fetch(ctx, pin.url, pin.ref, name=pin.name)
    version = store.file_name(pin.url).removesuffix(".zip").removesuffix(".tar.gz")
    return store.fetch(ctx, pin.url, pin.sha256 or None, name=pin.name, version=version).path


def _from_debian(
    ctx: Context, deps: Path, debian: distro.LiteDependencies, ruy: prebuilt_ruy.PrebuiltRuy
) -> _Folders:
    packages = dict(debian.packages)

    def fill(name: str) -> None:
        if name in packages:
            unpack(apt.source_tarball(ctx, packages[name], name), deps / name)
        elif name == prebuilt_ruy.NAME:
            ruy.fill(ctx, deps / name)
        else:
            files.write_file(deps / name / "LICENSE", f"{_NO_SOURCE}\n")

    names = dict.fromkeys([*packages, prebuilt_ruy.NAME, *debian.empty])
    store.gather(names, fill)
    return {name: name in packages and packages[name].by_variable for name in names}


def _debian_shell(debian: distro.LiteDependencies, ruy: prebuilt_ruy.PrebuiltRuy) -> list[str]:
    lines = []
    for name, package in debian.packages:
        lines += [f"archive=$({apt.shell_source(package)})", f'ts_unpack "$archive" {sh(DEPS / name)}']
        lines.append(f"ts_declare {sh(name)}{' variable' if package.by_variable else ''}")
    if prebuilt_ruy.NAME not in dict(debian.packages):
        lines += [*ruy.shell(DEPS / prebuilt_ruy.NAME), f"ts_declare {prebuilt_ruy.NAME}"]
    for name in debian.empty:
        lines += [f"mkdir {sh(DEPS / name)}", f"echo {sh(_NO_SOURCE)} > {sh(DEPS / name / 'LICENSE')}"]
        lines.append(f"ts_declare {sh(name)}")
    return lines


def _settings(folders: _Folders) -> str:
    lines = [_FIRST_SETTINGS]
    for name, by_variable in folders.items():
        setting = f"{name.upper()}_SOURCE_DIR" if by_variable else f"FETCHCONTENT_SOURCE_DIR_{name.upper()}"
        lines.append(f'set({setting} "${{CMAKE_CURRENT_LIST_DIR}}/{name}" CACHE PATH "" FORCE)')
    return "\n".join(lines) + "\n"
