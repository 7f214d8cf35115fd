"""Saves a runtime's outputs: `outputs.py MODELS OUT.npz`, with and without the delegate, on fixed inputs."""

import sys
from pathlib import Path

import numpy as np
from tflite_runtime.interpreter import Interpreter, OpResolverType

RESOLVERS = {"delegate": OpResolverType.AUTO, "plain": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES}

results = {}
for model in sorted(Path(sys.argv[1]).glob("*.tflite")):
    for mode, resolver in RESOLVERS.items():
        interpreter = Interpreter(str(model), experimental_op_resolver_type=resolver, num_threads=1)
        interpreter.allocate_tensors()
        with np.load(model.with_suffix(".npz")) as inputs:
            for number, detail in enumerate(interpreter.get_input_details()):
                interpreter.set_tensor(detail["index"], inputs[f"arr_{number}"])
        interpreter.invoke()
        for number, detail in enumerate(interpreter.get_output_details()):
            results[f"{model.stem} {mode} {number}"] = interpreter.get_tensor(detail["index"])
np.savez(sys.argv[2], **results)
