#!/usr/bin/env python3
"""Check tflite_runtime on this device against NumPy: tflite-selftest [MODEL.tflite ...]"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys

MARK = "@tensorsmith "


def main() -> int:
    """Run the checks in a child, so that a crash is reported too."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="models to run as well")
    spec = json.dumps({"package": "tflite_runtime", "models": parser.parse_args().models})
    command = [sys.executable, "-m", "tensorsmith_probe", spec]
    child = subprocess.run(command, capture_output=True, text=True, errors="replace")
    events = [json.loads(line[len(MARK) :]) for line in child.stdout.splitlines() if line.startswith(MARK)]
    results = [event for event in events if event["event"] == "result"]
    for result in results:
        if result["status"] != "passed":
            print(f"{result['status']}: {result['check']}: {result['detail']}")
    if not events or events[-1]["event"] != "done":
        where = events[-1].get("check", "a check") if events else "the start"
        print(f"failed: Python stopped with status {child.returncode} at {where}\n{child.stderr[-2000:]}")
    passed = sum(result["status"] == "passed" for result in results)
    print(f"{'FAIL' if child.returncode else 'PASS'}: {passed} of {len(results)} checks passed")
    return 1 if child.returncode else 0


if __name__ == "__main__":
    sys.exit(main())
