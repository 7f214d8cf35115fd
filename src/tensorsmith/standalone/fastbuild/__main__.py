"""The command line: compile, regroup what failed, link. Runs in CMake's build folder."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import graph, groups, mends, ninja
from .link import link

_LINKS = "in"
_OWN_MB = 150  # for this program, Ninja and whatever started them


class Builder:
    """One run of the fast build."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.rules: dict[str, Any] = json.loads(options.rules.read_text(encoding="utf-8"))
        self.families = [groups.Family(**family) for family in self.rules["families"]]
        self.clashes = Path(ninja.FOLDER, "clashes.txt")
        self.clashes.parent.mkdir(exist_ok=True)
        self.clashes.touch()

    def build(self) -> None:
        """Produce the library, or exit with the reason."""
        target = graph.read(self.options.ninja, self.options.target, self._aliases())
        self._generate(target)
        sources = [groups.with_flags(source, self.rules["flags"]) for source in target.sources]
        if self.options.only:
            self._compile_only(sources, self.options.only)
            return
        patterns = self._deferred_patterns()
        deferred = [source for source in sources if groups.matches(source.path, patterns)]
        wanted = [source for source in sources if source not in deferred]
        partial = f"{ninja.FOLDER}/{os.path.basename(target.output)}"
        late: list[graph.Source] = []
        while True:
            units = self._compile(wanted, late)
            missing = link(target, units, self.rules["link_flags"], partial)
            waiting = [source for source in deferred if source not in late]
            if not missing or not waiting:
                break
            more = groups.mentioning(waiting, missing) or waiting
            _say(f"{missing[0]} is needed after all; compiling {len(more)} deferred files")
            late += more
        if missing:
            sys.exit("\n".join(f"error: undefined reference to `{name}'" for name in missing))
        os.replace(partial, target.output)
        _say(f"linked {target.output} from {len(units)} compiler runs")

    def _compile_only(self, sources: Sequence[graph.Source], patterns: Sequence[str]) -> None:
        """Compile some of the library's files, and link nothing."""
        for pattern in patterns:
            if not any(groups.matches(source.path, [pattern]) for source in sources):
                sys.exit(f"error: no file of {self.options.target} matches {pattern}")
        chosen = [source for source in sources if groups.matches(source.path, patterns)]
        self._compile(chosen, [])
        _say(f"compiled {len(chosen)} of {len(sources)} files")

    def _deferred_patterns(self) -> list[str]:
        extra = self.options.defer_from
        return [*self.rules["deferred"], *(extra.read_text("utf-8").split() if extra else ())]

    def _aliases(self) -> dict[str, str]:
        """Link each input folder under a short name, so that no command holds its real path."""
        os.makedirs(_LINKS, exist_ok=True)
        aliases = {os.getcwd(): ".", os.environ.get("PWD") or os.getcwd(): "."}
        for name, folder in self.options.folder:
            short = f"{_LINKS}/{name}"
            if os.path.lexists(short):
                os.remove(short)
            os.symlink(folder, short)
            aliases[folder] = aliases[os.path.realpath(folder)] = short
        return {folder: short for folder, short in aliases.items() if _same(folder, short)}

    def _generate(self, target: graph.Graph) -> None:
        """Make generated sources, without the libraries CMake orders before them."""
        if target.programs:
            subprocess.check_call([self.options.ninja, f"-j{self.options.jobs}", *target.programs])
        for command in target.generators:
            subprocess.check_call(["/bin/sh", "-c", command])

    def _arrange(self, grouped: Sequence[graph.Source], alone: set[str], job_mb: int) -> list[groups.Unit]:
        return groups.arrange(grouped, self.families, alone, self.options.jobs, job_mb)

    def _compile(self, grouped: Sequence[graph.Source], single: Sequence[graph.Source]) -> list[groups.Unit]:
        """Compile until every group has an object: first without its culprits, then file by file."""
        options = self.options
        job_mb = (options.memory_mb - _OWN_MB) // options.jobs
        known = {each.path for each in grouped if groups.matches(each.path, self.rules.get("alone", []))}
        arranged = self._arrange(grouped, known, job_mb)
        arranged += groups.arrange(single, [], known, options.jobs, job_mb)
        mended = mends.read(options.mends, [each.path for each in (*grouped, *single)])
        large = {path for path, mend in mended.items() if mend.large}
        failed_before: set[str] = set()
        broken: list[groups.Unit] = []  # single files that do not compile; all the rest is still compiled
        while True:
            alone = set(self.clashes.read_text(encoding="utf-8").splitlines())
            units = [unit for unit in mends.separated(arranged, alone, mended) if unit not in broken]
            ninja.write(units, [word for word in options.launcher if word], large)
            status = ninja.run(options.ninja, units, options.jobs)
            failed = [unit for unit in units if not os.path.exists(ninja.object_path(unit))]
            if status:
                broken += [unit for unit in failed if len(unit.paths) == 1]
                failed = [unit for unit in failed if len(unit.paths) > 1]
            if (status or broken) and not (broken and failed):
                sys.exit(1)
            if not failed:
                return units
            for unit in failed:
                alone |= _to_separate(unit, again=not failed_before.isdisjoint(unit.paths))
            failed_before.update(path for unit in failed for path in unit.paths)
            self.clashes.write_text("".join(f"{p}\n" for p in sorted(alone)), encoding="utf-8")


def _to_separate(unit: groups.Unit, *, again: bool) -> set[str]:
    if len(unit.paths) == 1:
        sys.exit(f"error: the compiler wrote no object for {unit.paths[0]}")
    log = ninja.log_path(unit)
    blamed = set() if again else groups.blame(unit.paths, log.read_text("utf-8", "replace"))
    paths = blamed or set(unit.paths)
    _say(f"{len(paths)} of {len(unit.paths)} {unit.family} files will compile singly (see {log})")
    return paths


def _same(first: str, second: str) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)


def _say(message: str) -> None:
    sys.stdout.write(f"fastbuild: {message}\n")
    sys.stdout.flush()


def main(arguments: Sequence[str] | None = None, builder: type[Builder] = Builder) -> None:
    """Parse the command line and build."""
    parser = argparse.ArgumentParser(prog="fastbuild", description=__doc__)
    parser.add_argument("target", help="CMake's name for the shared library")
    parser.add_argument("--rules", type=Path, required=True, help="families and flags, as JSON")
    parser.add_argument("--defer-from", type=Path, help="more files to compile only if needed")
    parser.add_argument("--mends", type=Path, help="other flags for single files, as JSON")
    parser.add_argument("--only", action="append", metavar="PATTERN", help="compile these files and stop")
    parser.add_argument("--folder", nargs=2, action="append", default=[], metavar=("NAME", "PATH"))
    parser.add_argument("--launcher", action="append", default=[], help="such as ccache")
    parser.add_argument("--ninja", default="ninja")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--memory-mb", type=int, default=2048, help="for all jobs together")
    try:
        builder(parser.parse_args(arguments)).build()
    except subprocess.CalledProcessError as error:
        sys.exit(f"error: {error.cmd[0]} failed with status {error.returncode}")


if __name__ == "__main__":
    main()
