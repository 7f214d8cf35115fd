"""Time `doctor` against `env-doctor check`, and `plan` against EasyBuild's dry run of the same release.

    python3 -m venv peers && peers/bin/pip install easybuild==5.4.1 env-doctor==0.3.5
    python benchmarks/startup.py peers/bin

EasyBuild needs Lmod (Debian's `lmod`). Every command runs without a network, through `unshare`.
The target, in CPU time with child processes: `doctor` at most 0.5 of its peer. `plan` is only reported.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TENSORSMITH = [sys.executable, "-m", "tensorsmith"]
EASYBUILD = ["eb", "TensorFlow-2.18.1-foss-2024a.eb", "--dry-run", "--robot"]
# unshare maps the user to root inside the namespace.
AS_ROOT = "--allow-use-as-root-and-accept-consequences"
PAIRS = [
    ("doctor", [*TENSORSMITH, "doctor"], ["env-doctor", "check"], 0.5),
    ("plan", [*TENSORSMITH, "plan", "tensorflow", "2.18.1"], [*EASYBUILD, AS_ROOT], None),
]


def cpu_seconds(command: list[str], env: dict[str, str]) -> float:
    """Run a command with no network, and return the CPU time that it and its children took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(["unshare", "-rn", *command], env=env, cwd=env["HOME"], capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{(done.stdout + done.stderr).decode(errors='replace')}")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> int:
    """Print both ratios; exit with 1 if one misses its target."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", type=Path, help="the folder that holds eb and env-doctor")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    path = f"{os.environ['PATH']}:{args.peers.absolute()}:/usr/share/lmod/lmod/libexec"
    missed = False
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | {"HOME": home, "PATH": path, "EB_PYTHON": str(args.peers.absolute() / "python")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        for name, ours, theirs, target in PAIRS:
            rounds = [(cpu_seconds(ours, env), cpu_seconds(theirs, env)) for _ in range(args.rounds + 1)]
            own, peer = (statistics.median(side) for side in zip(*rounds[1:], strict=True))  # less a warm-up
            print(f"{name:7}{own:.2f} s, {theirs[0]} {peer:.2f} s: {own / peer:.3f}")
            if target and own / peer > target:
                print(f"{name} misses its target of {target}.")
                missed = True
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
