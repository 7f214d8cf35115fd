"""Prints the build-time table of docs/performance.md for `build libtensorflow --ops-from`, against `--plain`.

    python benchmarks/libtensorflow.py MODEL... [--sample N]

Both builds start with no compiled files, and only their compile steps are timed. That takes over an hour of CPU
time. With --sample, `--plain` is estimated instead: N random files of each part are compiled, each alone.
It exits with 1 if the ratio misses its target.
"""

import argparse
import json
import os
import random
import re
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TARGET = 0.75
COMPILED_TWICE = ("protobuf", "support", "nsync", "logging")  # by --plain: for the library and the generators
COMPILE = re.compile(r"^\s*(\S+ .* -c units/(\w+)/\S+ -o \S+?)\)?$", re.MULTILINE)


def children_cpu() -> float:
    """The CPU seconds of every process waited for so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def build(cache: Path, until: str, *flags: str) -> tuple[Path, float]:
    """Run the build up to a step. Return its work folder and the CPU seconds of this run."""
    command = [sys.executable, "-m", "tensorsmith", "build", "libtensorflow", "--json", "--until", until]
    before, environment = children_cpu(), os.environ | {"TENSORSMITH_CACHE": str(cache)}
    done = subprocess.run([*command, *flags], env=environment, stdout=subprocess.PIPE, check=False)
    result = json.loads(done.stdout)
    if done.returncode:
        sys.exit(result["error"]["message"])
    return Path(result["work"]), children_cpu() - before


def timed_compile(cache: Path, *flags: str) -> tuple[Path, float]:
    """Build in two runs, so that the second is the compile alone."""
    build(cache, "canary", *flags)
    return build(cache, "compile", *flags)


def compile_alone(command: str, unit: Path, folder: Path) -> float:
    """The CPU seconds that one of Bazel's commands takes for another file, optimised as `--plain` has it."""
    words = [word for word in shlex.split(command) if word != "-O0"]
    for option, value in (("-c", str(unit)), ("-o", os.devnull), ("-MF", os.devnull)):
        words[words.index(option) + 1] = value
    before = children_cpu()
    subprocess.run(words, cwd=folder, check=True)
    return children_cpu() - before


def estimate_plain(log: str, folder: Path, units: Path, sample: int) -> float:
    """Each part's number of files times the mean of a sample. `log` has the commands, which ran in `folder`."""
    total = 0.0
    for part, command in sorted({part: command for command, part in COMPILE.findall(log)}.items()):
        files = sorted((units / part).iterdir())
        chosen = random.Random(part).sample(files, min(sample, len(files)))
        seconds = [compile_alone(command, unit, folder) for unit in chosen]
        count = len(files) * (2 if part in COMPILED_TWICE else 1)
        print(f"{part}: {count} compiles; sampled {' '.join(f'{each:.1f}' for each in seconds)}", flush=True)
        total += count * statistics.mean(seconds)
    return total


def main() -> int:
    """Measure and print."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--sample", type=int, metavar="N")
    options = parser.parse_args()
    flags = ("--bazel-arg=--subcommands", "--ops-from", *options.models)
    with tempfile.TemporaryDirectory() as temporary:
        work, tuned = timed_compile(cache := Path(temporary), *flags)
        if options.sample:
            units = build(cache, "configure", "--plain", *flags)[0] / "portable/units"
            log = "".join(path.read_text() for path in work.glob("logs/*compile*"))
            plain = estimate_plain(log, work / "portable/bazel-portable", units, options.sample)
        else:
            plain = timed_compile(cache, "--plain", *flags)[1]
    print("| Build | CPU s | Ratio |\n|---|--:|--:|")
    print(f"| `--plain`{', estimated' if options.sample else ''} | {plain:.0f} | 1 |")
    print(f"| Default | {tuned:.0f} | {tuned / plain:.2f} |")
    return tuned / plain > TARGET


if __name__ == "__main__":
    sys.exit(main())
