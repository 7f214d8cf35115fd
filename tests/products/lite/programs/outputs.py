"""Runs models under the installed Lite runtime: outputs.py RESULT.npz MODEL...

Saves each model's outputs as `NAME/N`, its operators as `NAME/ops`, or its error as `NAME/error`.
"""

import os
import sys

import numpy as np

try:
    from tflite_runtime.interpreter import Interpreter
except ModuleNotFoundError:
    from ai_edge_litert.interpreter import Interpreter


def invoke(interpreter):
    interpreter.allocate_tensors()
    random = np.random.RandomState(0)
    for detail in interpreter.get_input_details():
        dtype = np.dtype(detail["dtype"])
        low, high = (-2, 2) if dtype.kind == "f" else (0, 100) if dtype.itemsize == 1 else (0, 2)
        interpreter.set_tensor(
            detail["index"], np.asarray(random.uniform(low, high, detail["shape"])).astype(dtype)
        )
    interpreter.invoke()
    outputs = [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]
    return [value.astype(bytes) if value.dtype == object else value for value in outputs]


def run(path):
    interpreter = Interpreter(path, num_threads=2)
    outputs = invoke(interpreter)
    if "computed_shape" in path:  # what was computed for one batch size must not outlive it
        first = interpreter.get_input_details()[0]
        for batch in (5, 1, 1):
            interpreter.resize_tensor_input(first["index"], [batch, *first["shape"][1:]])
            outputs += invoke(interpreter)
    return {"ops": [op["op_name"] for op in interpreter._get_ops_details()], **dict(enumerate(outputs))}


if __name__ == "__main__":
    results = {}
    for path in sys.argv[2:]:
        try:
            found = run(path)
        except (ValueError, RuntimeError) as error:
            found = {"error": str(error)}
        results.update({f"{os.path.basename(path)}/{key}": value for key, value in found.items()})
    np.savez(sys.argv[1], numpy=np.__version__, **results)
