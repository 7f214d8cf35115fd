"""Prints the table of generated models in docs/performance.md: a built wheel against the two official ones.

    python benchmarks/inference.py [WHEEL] [--clock cpu] [--threads 1]

Without WHEEL it builds one first. Run it on idle cores. It exits with 1 if a ratio misses its target.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from typing import Any

RIVALS = ("tflite-runtime==2.14.0", "ai-edge-litert==2.4.1")
# The least speed against each rival, for the MobileNets.
TARGETS = {"float32": (1.9, 0.95), "int8": (4.5, 0.95), "dynamic": (2.5, 1.2)}


def tensorsmith(*words: str) -> Any:
    """Run a command and return its JSON."""
    ran = subprocess.run([sys.executable, "-m", "tensorsmith", *words, "--json"], stdout=subprocess.PIPE)
    result = json.loads(ran.stdout)
    if ran.returncode:
        sys.exit(result["error"]["message"])
    return result


def print_row(row: dict[str, Any]) -> bool:
    """Print one line of the table, and return whether it meets its targets."""
    shape, precision = row["model"].split("-")
    ours, *rivals = row["timings"]
    targets = TARGETS[precision] if shape.startswith("mobilenet") else (0, 0)
    met = [rival["ratio"] >= target for rival, target in zip(rivals, targets, strict=True)]
    low, high = ours["quartiles_ms"]
    cells = [shape, precision, str(row["threads"]), f"{ours['median_ms']:.1f} ± {(high - low) / 2:.1f}"]
    for rival, good in zip(rivals, met, strict=True):
        cells += [f"{rival['median_ms']:.1f}", f"{rival['ratio']:.2f}{'' if good else ' (missed)'}"]
    difference = max(rival["difference"] for rival in rivals) / row["largest_output"]
    print(f"| {' | '.join(cells)} | {difference:.1e} |")
    return all(met)


def main() -> int:
    """Measure and print."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wheel", nargs="?")
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall")
    parser.add_argument("--threads", action="append", default=[], help="default: one, and all")
    parser.add_argument("--rounds", default="9")
    options = parser.parse_args()
    flags = [f"--against={rival}" for rival in RIVALS] + [f"--threads={n}" for n in options.threads]
    with tempfile.TemporaryDirectory() as out:
        wheel = options.wheel or tensorsmith("build", "lite", "2.14.1", "--out", out)["wheel"]
        result = tensorsmith("bench", wheel, "--clock", options.clock, "--rounds", options.rounds, *flags)
    print("| Model | Precision | Threads | ms | tflite-runtime ms | Ratio | LiteRT ms | Ratio | Difference |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    met = [print_row(row) for row in sorted(result["rows"], key=lambda row: row["threads"])]
    print(f"\nCPU: {result['cpu']}. Clock: {result['clock']}.")
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())
