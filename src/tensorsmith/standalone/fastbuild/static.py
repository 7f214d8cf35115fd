"""Builds Lite's static library, and programs that use it, from the same objects as the Python module.

The module's files are arranged just as for the module, so a compiler cache that holds either build serves the
other. The rules have one more key, `library`, which `products/libtensorflowlite/compile.py` writes.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from . import graph, groups, ninja
from .__main__ import Builder, main
from .link import link

_TREE = "in/source/"


class StaticBuilder(Builder):
    """One run, which leaves the static library and the programs in the rules' `folder`."""

    def build(self) -> None:
        """Compile, find out which deferred files are needed after all, and link."""
        rules, aliases = self.rules["library"], self._aliases()
        module = graph.read(self.options.ninja, self.options.target, aliases)
        self._generate(module)
        sources = [self._with_flags(source) for source in module.sources]
        deferred = [source for source in sources if groups.matches(source.path, self._deferred_patterns())]
        unneeded = self._deferred_patterns()[len(self.rules["deferred"]) :]  # by --ops-from
        added = [
            source
            for source in sources
            if groups.matches(source.path, rules["added"]) and not groups.matches(source.path, unneeded)
        ]
        programs = {name: graph.read(self.options.ninja, name, aliases) for name in rules["programs"]}
        own_files = {name: self._own_files(program, sources) for name, program in programs.items()}
        common = [
            source
            for files in own_files.values()
            for source in files
            if groups.matches(source.path, rules["for_every_program"])
        ]
        own_files = {name: [*files, *common] for name, files in own_files.items()}
        self.pools = [
            [source for source in sources if source not in deferred and source not in added],
            added,
            *_without_overlap(list(own_files.values())),
        ]
        self.wrapper = {source.path for source in sources if source.root}
        waiting = [source for source in deferred if source not in added]
        folder = Path(rules["folder"])
        (folder / "bin").mkdir(parents=True, exist_ok=True)

        # Without --gc-sections, so that the library is complete however its users link it.
        late: list[graph.Source] = []
        trial = partial(link, module, flags=[], output=f"{ninja.FOLDER}/trial.so")
        units = self._linked(
            trial, lambda unit: not unit.root and unit.paths[0].startswith(_TREE), waiting, late
        )
        for name, program in programs.items():
            paths = {source.path for source in own_files[name]}
            linking = partial(
                link, program, flags=self.rules["link_flags"], output=str(folder / "bin" / name)
            )
            units = self._linked(linking, partial(_is_among, paths), waiting, late)
        members = sorted(ninja.object_path(unit) for unit in units if not unit.root)
        _write_archive(module, members, folder / rules["archive"])
        sys.stdout.write(f"fastbuild: linked {rules['archive']} from {len(members)} compiler runs\n")

    def _with_flags(self, source: graph.Source) -> graph.Source:
        """The GPU delegate's flags reach every file. Without them, the others compile as for the module."""
        gpu = self.rules["library"]["gpu"]
        if not groups.matches(source.path, gpu["files"]):
            kept = [word for word in source.command if not groups.matches(word, gpu["flags"])]
            source = source._replace(command=tuple(kept))
        return groups.with_flags(source, self.rules["flags"])

    def _own_files(self, program: graph.Graph, library: Sequence[graph.Source]) -> list[graph.Source]:
        """CMake compiles some of the library's files again for a program, where a group would define them twice."""
        taken = {source.path for source in library}
        own = [source for source in program.sources if source.root and source.path not in taken]
        return [groups.with_flags(source, self.rules["flags"]) for source in own]

    def _arrange(self, grouped: Sequence[graph.Source], alone: set[str], job_mb: int) -> list[groups.Unit]:
        """Each pool by itself. The wrapper's files count for the sizes of the module's groups, and no more."""
        arranged = (Builder._arrange(self, pool, alone, job_mb) for pool in self.pools)
        return [unit for units in arranged for unit in units if unit.paths[0] not in self.wrapper]

    def _linked(
        self,
        link_units: Callable[[Sequence[groups.Unit]], list[str]],
        is_root: Callable[[groups.Unit], bool],
        waiting: Sequence[graph.Source],
        late: list[graph.Source],
    ) -> list[groups.Unit]:
        """Compile and link, moving files from `waiting` to `late` until no symbol is missing."""
        while True:
            units = self._compile([source for pool in self.pools for source in pool], late)
            missing = link_units(
                [unit._replace(root=is_root(unit)) for unit in units if is_root(unit) or not unit.root]
            )
            if not missing:
                return units
            left = [source for source in waiting if source not in late]
            if not left:
                sys.exit("\n".join(f"error: undefined reference to `{name}'" for name in missing))
            more = groups.mentioning(left, missing) or left
            sys.stdout.write(
                f"fastbuild: {missing[0]} is needed after all; compiling {len(more)} deferred files\n"
            )
            late += more


def _is_among(paths: set[str], unit: groups.Unit) -> bool:
    return unit.root and unit.paths[0] in paths


def _without_overlap(lists: Sequence[Sequence[graph.Source]]) -> list[list[graph.Source]]:
    """Sort the programs' files by which programs have them, so that each is compiled once."""
    pools: dict[tuple[bool, ...], dict[str, graph.Source]] = {}
    for source in (source for sources in lists for source in sources):
        users = tuple(any(other.path == source.path for other in sources) for sources in lists)
        pools.setdefault(users, {}).setdefault(source.path, source)
    return [list(pool.values()) for pool in pools.values()]


def _write_archive(module: graph.Graph, members: Sequence[str], path: Path) -> None:
    """One archive of the objects and of the prebuilt libraries. ar's scripts take only plain names."""
    partial_file = f"{ninja.FOLDER}/library.a"
    script = [f"create {partial_file}", *(f"addmod {member}" for member in members)]
    prebuilt = dict.fromkeys(word for word in module.libraries if word.endswith(".a"))
    for number, library in enumerate(prebuilt):
        short = Path(ninja.FOLDER, f"prebuilt-{number}.a")
        if short.is_symlink():
            short.unlink()
        short.symlink_to(os.path.abspath(library))
        script.append(f"addlib {short}")
    subprocess.run([module.archiver, "-M"], input="\n".join([*script, "save", "end\n"]).encode(), check=True)
    os.replace(partial_file, path)


if __name__ == "__main__":
    main(builder=StaticBuilder)
