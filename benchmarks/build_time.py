"""Prints the build-time table of docs/performance.md: `build lite` against `--plain`.

    python benchmarks/build_time.py [--keep DIR]

Every cold row starts from an empty cache and includes downloads, packing and verification. The whole run
takes about an hour of CPU time. It exits with 1 if a ratio misses its target.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

MEMORY_MB = 4096
OPS_MODEL = "mobilenet_v2-int8"


@dataclass(frozen=True)
class Measured:
    """One run of the command."""

    cpu: float
    wall: float
    peak_mb: float
    wheel: Path
    work: Path


def children_cpu() -> float:
    """The CPU seconds of every process waited for so far."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def tree_mb(pid: int | str) -> float:
    """The resident memory of a process and its descendants."""
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = [
            c for task in Path(f"/proc/{pid}/task").iterdir() for c in (task / "children").read_text().split()
        ]
    except OSError:
        return 0
    return pages * resource.getpagesize() / 2**20 + sum(map(tree_mb, children))


def build(cache: Path, out: Path, *flags: str) -> Measured:
    """Run `build lite` with `cache`, sampling its memory."""
    command = [sys.executable, "-m", "tensorsmith", "build", "lite", "2.14.1", "--json", "--out", str(out)]
    command += ["--memory", f"{MEMORY_MB}M", *flags]
    environment = {name: value for name, value in os.environ.items() if name != "TENSORSMITH_CCACHE_DIR"}
    cpu, wall, peak = children_cpu(), time.monotonic(), 0.0
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, env=environment | {"TENSORSMITH_CACHE": str(cache)}, stdout=output
        )
        while process.poll() is None:
            peak = max(peak, tree_mb(process.pid))
            time.sleep(0.25)
        output.seek(0)
        result = json.load(output)
    cpu, wall = children_cpu() - cpu, time.monotonic() - wall
    print(f"{out.name}: {cpu:.1f} CPU s, {wall:.0f} s, {peak:.0f} MB", file=sys.stderr, flush=True)
    if process.returncode:
        sys.exit(result["error"]["message"])
    return Measured(cpu, wall, peak, Path(result["wheel"]), Path(result["work"]))


def mean_jobs(work: Path) -> float:
    """How many compilers ran at once on average, from Ninja's log."""
    lines = (work / "cmake/fast/.ninja_log").read_text().splitlines()[1:]
    spans = [(int(start), int(end)) for start, end, *_ in map(str.split, lines)]
    return sum(end - start for start, end in spans) / max(end for _, end in spans)


def measure(folder: Path, second_python: str) -> tuple[list[tuple[str, Measured, float | None]], float]:
    """Each row with its target, the baseline first; and the cold build's mean number of jobs."""
    cache = folder / "cache"
    rows: list[tuple[str, Measured, float | None]] = []
    rows.append(("`--plain`, cold", build(cache, folder / "plain", "--plain"), None))
    shutil.rmtree(cache)
    rows.append(("Cold", build(cache, folder / "tuned"), 0.35))
    jobs = mean_jobs(rows[1][1].work)
    rows.append(("Repeat, nothing changed", build(cache, folder / "tuned"), 0.03))
    rows.append(
        (f"Second Python ({second_python})", build(cache, folder / "second", "--python", second_python), 0.08)
    )
    shutil.rmtree(rows[1][1].work)
    rows.append(("Fresh build folder, warm ccache", build(cache, folder / "warm"), 0.08))
    shutil.rmtree(cache)
    subprocess.run(
        [sys.executable, "-m", "tensorsmith.standalone.verification.networks", folder, OPS_MODEL], check=True
    )
    selective = build(cache, folder / "ops", "--ops-from", str(folder / f"{OPS_MODEL}.tflite"))
    rows.append(("`--ops-from` int8 MobileNet V2, cold", selective, None))
    shutil.rmtree(cache)
    return rows, jobs


def main() -> int:
    """Measure and print."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the wheels")
    parser.add_argument("--second-python", default="3.10", help="one that is not the default here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if options.keep:
            options.keep.mkdir(parents=True)
        rows, jobs = measure((options.keep or Path(temporary)).absolute(), options.second_python)
        plain = rows[0][1].cpu
        print("| Build | CPU s | Ratio | Wall s | Peak MB | Wheel MB |\n|---|--:|--:|--:|--:|--:|")
        for name, run, _ in rows:
            times = f"{run.cpu:.1f} | {run.cpu / plain:.3f} | {run.wall:.0f}"
            print(f"| {name} | {times} | {run.peak_mb:.0f} | {run.wheel.stat().st_size / 1e6:.2f} |")
    print(
        f"\nMemory limit: {MEMORY_MB} MB. Compilers running at once in the cold build: {jobs:.2f} on average."
    )
    return any(target and (run.cpu / plain > target or run.peak_mb > MEMORY_MB) for _, run, target in rows)


if __name__ == "__main__":
    sys.exit(main())
