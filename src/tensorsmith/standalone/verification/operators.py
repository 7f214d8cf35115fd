"""Which of a Lite model's operators a delegate took, and how long each one runs."""

from __future__ import annotations

import statistics
import sys
import time
from typing import Any

from . import lite
from .events import emit

_LEAST_RUNS, _MOST_RUNS = 5, 200


def _split(interpreter: Any) -> tuple[list[Any], list[Any]]:
    """The main graph's nodes that depend on the model's input values: those delegated, and the others."""
    nodes = interpreter._get_ops_details()
    delegates = [node for node in nodes if node["op_name"] == "DELEGATE"]
    varying = {detail["index"] for detail in interpreter.get_input_details()}
    working = []
    for node in nodes:
        stateful = node["op_name"] == "READ_VARIABLE"
        if node["op_name"] not in ("DELEGATE", "SHAPE") and (
            stateful or varying.intersection(node["inputs"])
        ):
            varying.update(node["outputs"])
            working.append(node)
    producers = {tensor: node for node in working for tensor in node["outputs"]}
    taken = set()
    for delegate in delegates:  # walk from each partition's outputs back to its inputs
        seen, waiting = set(delegate["inputs"]), list(delegate["outputs"])
        while waiting:
            tensor = waiting.pop()
            if tensor not in seen and tensor in producers:
                seen.add(tensor)
                taken.add(producers[tensor]["index"])
                waiting.extend(producers[tensor]["inputs"])
    return [n for n in working if n["index"] in taken], [n for n in working if n["index"] not in taken]


def delegated_share(interpreter: Any) -> float | None:
    """The share of the working nodes that a delegate took; None if the runtime does not tell."""
    if not hasattr(interpreter, "_get_ops_details"):
        return None
    inside, outside = _split(interpreter)
    return len(inside) / max(len(inside) + len(outside), 1)


def _totals(events: list[Any]) -> dict[tuple[str, str], list[float]]:
    """The seconds of each call in one run, by where it ran and the operator's name."""
    calls: dict[tuple[str, str], list[float]] = {}
    for kind, _, _, name, seconds in events:
        if kind != "refused":
            calls.setdefault((kind, name), []).append(seconds)
    return calls


def _time(interpreter: Any, recorder: Any, seconds: float) -> list[dict[str, Any]]:
    inputs = lite.sample_inputs(interpreter)
    runs: list[dict[tuple[str, str], list[float]]] = []
    lite.invoke(interpreter, inputs)
    recorder.Take()
    end = time.monotonic() + seconds
    while len(runs) < _LEAST_RUNS or (len(runs) < _MOST_RUNS and time.monotonic() < end):
        lite.invoke(interpreter, inputs)
        runs.append(_totals(recorder.Take()))
    return [
        {
            "name": name,
            "xnnpack": kind == "xnnpack",
            "calls": len(calls),
            "ms": 1000 * statistics.median(sum(run.get((kind, name), ())) for run in runs),
        }
        for (kind, name), calls in runs[0].items()
    ]


def profile(package: str, path: str, threads: int, seconds: float) -> dict[str, Any]:
    """Time each kind of operator, if the wheel can, and list the nodes that stayed outside the delegate."""
    interpreter = lite.Runtime(package).module.Interpreter(model_path=path, num_threads=threads)
    extension = sys.modules[type(interpreter._interpreter).__module__]
    recorder = extension.OperatorProfile() if hasattr(extension, "OperatorProfile") else None
    if recorder:
        interpreter._interpreter.SetProfile(recorder)
    interpreter.allocate_tensors()
    events = recorder.Take() if recorder else []
    reasons = {node: text for kind, graph, node, text, _ in events if (kind, graph) == ("refused", 0)}
    inside, outside = _split(interpreter)
    return {
        "operators": _time(interpreter, recorder, seconds) if recorder else [],
        "delegated": len(inside),
        "outside": [
            {"node": node["index"], "name": node["op_name"], "reason": reasons.get(node["index"])}
            for node in outside
        ],
    }


def report(spec: dict[str, Any]) -> None:
    """Profile each workload at each thread count."""
    for threads in spec["threads"]:
        for name, path in spec["workloads"]:
            emit("start", check=name, threads=threads)
            emit(
                "result",
                check=name,
                threads=threads,
                **profile(spec["package"], path, threads, spec["seconds"]),
            )
