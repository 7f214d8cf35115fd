"""Times inference. ``conduct`` has a worker from each environment take turns; ``serve`` is a worker."""

import importlib
import json
import os
import subprocess
import sys
import time

import numpy as np

from .events import MARK, emit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401

_PAUSE = 0.03  # seconds in which the last worker's thread pool stops spinning
_WALL = getattr(time, "perf_counter", time.time)
_CPU = getattr(time, "process_time", lambda: sum(os.times()[:2]))


def _load(spec, workload):
    # type: (dict[str, Any], str) -> tuple[Any, list[Any], float | None]
    """A function that runs the workload once, a first run's outputs, and the share that was delegated."""
    if not os.path.isfile(workload):
        graph = importlib.import_module(".workloads", __package__).load(workload, spec["threads"])
        return graph, graph(), None
    lite = importlib.import_module(".lite", __package__)
    with open(workload, "rb") as file:
        interpreter = lite.Runtime(spec["package"]).load_users(file.read(), threads=spec["threads"])
    inputs = lite.sample_inputs(interpreter)
    places = [detail["index"] for detail in interpreter.get_input_details()]

    def run():
        # type: () -> None
        for place, value in zip(places, inputs):
            interpreter.set_tensor(place, value)
        interpreter.invoke()

    share = importlib.import_module(".operators", __package__).delegated_share(interpreter)
    return run, lite.real_outputs(interpreter, lite.invoke(interpreter, inputs)), share


def _turn(run, seconds):
    # type: (Any, float) -> dict[str, list[float]]
    """Run once to warm the caches, then at least twice more until the time is up."""
    run()
    times = {"wall": [], "cpu": []}  # type: dict[str, list[float]]
    end = _WALL() + seconds
    while len(times["wall"]) < 2 or _WALL() < end:
        wall, cpu = _WALL(), _CPU()
        run()
        times["cpu"].append(_CPU() - cpu)
        times["wall"].append(_WALL() - wall)
    return times


def serve(spec):
    # type: (dict[str, Any]) -> None
    """Answer the conductor's orders until its pipe closes."""
    run = None  # type: Any
    for line in iter(sys.stdin.readline, ""):
        order = json.loads(line)
        if "load" in order:
            run, first, delegated = _load(spec, order["load"])
            outputs = [np.ravel(each).astype(np.float64) for each in first]
            np.save(order["save"], np.concatenate([np.zeros(0)] + outputs))  # noqa: RUF005
            emit("answer", delegated=delegated)
        else:
            emit("answer", **_turn(run, order["seconds"]))


class _Worker(object):
    def __init__(self, number, subject, threads):
        # type: (int, dict[str, Any], int) -> None
        spec = json.dumps({"task": "serve", "package": subject["package"], "threads": threads})
        argv = [subject["python"], "-m", __package__, spec]
        self.number = number
        self.process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)  # type: Any

    def ask(self, **order):
        # type: (**Any) -> dict[str, Any]
        time.sleep(_PAUSE)
        self.process.stdin.write(json.dumps(order).encode() + b"\n")
        self.process.stdin.flush()
        for line in iter(self.process.stdout.readline, b""):
            if MARK.encode() in line:
                return dict(json.loads(line.partition(MARK.encode())[2].decode()))
        emit("facts", stopped=self.number, returncode=self.process.wait())
        raise SystemExit(1)

    def close(self):
        # type: () -> None
        self.process.communicate()


def _measure(workers, workload, spec):
    # type: (list[_Worker], str, dict[str, Any]) -> dict[str, Any]
    outputs, delegated = [], []
    for worker in workers:
        delegated.append(worker.ask(load=workload, save="outputs.npy")["delegated"])
        outputs.append(np.load("outputs.npy"))
    times = [{"wall": [], "cpu": []} for _ in workers]  # type: list[dict[str, list[float]]]
    for number in range(spec["rounds"]):
        for worker in workers[:: -1 if number % 2 else 1]:
            answer = worker.ask(seconds=spec["seconds"])
            for clock, samples in times[worker.number].items():
                samples += answer[clock]
    differences = [
        _largest(each - outputs[0]) if each.shape == outputs[0].shape else None for each in outputs
    ]
    return {
        "times": times,
        "differences": differences,
        "largest": _largest(outputs[0]),
        "delegated": delegated,
    }


def _largest(values):
    # type: (Any) -> float | None
    return float(abs(values).max()) if values.size and np.isfinite(values).all() else None


def _generate(spec):
    # type: (dict[str, Any]) -> None
    """Write the built-in Lite models."""
    for name in spec["generate"]:
        importlib.import_module(".networks", __package__).write(name, spec["folder"])


def profile(spec):
    # type: (dict[str, Any]) -> None
    """Time the operators of each workload at each thread count."""
    _generate(spec)
    importlib.import_module(".operators", __package__).report(
        dict(spec, package=spec["subjects"][0]["package"])
    )


def conduct(spec):
    # type: (dict[str, Any]) -> None
    """Measure each workload at each thread count."""
    _generate(spec)
    for threads in spec["threads"]:
        workers = [_Worker(number, each, threads) for number, each in enumerate(spec["subjects"])]
        try:
            for name, workload in spec["workloads"]:
                emit("start", check=name, threads=threads)
                emit("result", check=name, threads=threads, **_measure(workers, workload, spec))
        finally:
            for worker in workers:
                worker.close()
