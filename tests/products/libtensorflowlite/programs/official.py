"""Runs models under tflite-runtime: official.py RESULT.npz MODEL...

Saves the inputs as `NAME/inN` and the outputs as `NAME/N`, for each model that runs and has only numbers in both.
"""

import os
import sys

import numpy as np
from tflite_runtime.interpreter import Interpreter


def run(path):
    interpreter = Interpreter(path, num_threads=2)
    interpreter.allocate_tensors()
    random, values = np.random.RandomState(0), {}
    for number, detail in enumerate(interpreter.get_input_details()):
        dtype = np.dtype(detail["dtype"])
        low, high = (-2, 2) if dtype.kind == "f" else (0, 100) if dtype.itemsize == 1 else (0, 2)
        values[f"in{number}"] = np.asarray(random.uniform(low, high, detail["shape"])).astype(dtype)
        interpreter.set_tensor(detail["index"], values[f"in{number}"])
    interpreter.invoke()
    for number, detail in enumerate(interpreter.get_output_details()):
        values[str(number)] = interpreter.get_tensor(detail["index"])
    return values if all(value.dtype.kind in "fiub" for value in values.values()) else {}


results = {}
for path in sys.argv[2:]:
    try:
        results.update({f"{os.path.basename(path)}/{key}": value for key, value in run(path).items()})
    except (ValueError, RuntimeError):
        continue
np.savez(sys.argv[1], **results)
