"""Write two models, with inputs and TensorFlow's outputs for them, into a folder. Runs under TensorFlow 2.14.

Usage: make_models.py FOLDER

FOLDER/models.json lists each model's path, its input and output tensors, and the input's shape. The numbers
are in raw float32 files beside it.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.tools import saved_model_utils

layers = tf.keras.layers
random = np.random.default_rng(7)


def randomised(model):
    """Fresh biases are zero and fresh normalisations do nothing, which would hide a wrong kernel."""
    for weight in model.weights:
        if "gamma" in weight.name or "variance" in weight.name:
            weight.assign(random.uniform(0.8, 1.2, weight.shape))
        elif weight.shape.rank == 1:
            weight.assign(random.normal(0, 0.1, weight.shape))
        else:  # scaled so that the input still matters after many layers
            inputs = np.prod(weight.shape[:2] if "depthwise" in weight.name else weight.shape[:-1])
            weight.assign(random.normal(0, (2 / inputs) ** 0.5, weight.shape))
    return model


def frozen(folder):
    """Keras's MobileNet, as a frozen graph."""
    shape = (2, 64, 64, 3)
    features = tf.keras.applications.MobileNet(
        shape[1:], 0.25, weights=None, include_top=False, pooling="avg"
    )
    model = tf.keras.Sequential([features, layers.Dense(10)])
    function = tf.function(randomised(model)).get_concrete_function(tf.TensorSpec(shape, name="image"))
    graph = convert_variables_to_constants_v2(function)
    (folder / "mobilenet.pb").write_bytes(graph.graph.as_graph_def().SerializeToString())
    return "mobilenet.pb", model, shape, graph.inputs[0].name, graph.outputs[0].name


def saved(folder):
    """A Keras classifier as a SavedModel, with variables and functions."""
    shape = (3, 16, 16, 2)
    model = tf.keras.Sequential(
        [
            layers.Input(shape[1:]),
            layers.Conv2D(8, 3, activation="relu"),
            layers.BatchNormalization(),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.2),
            layers.Dense(16, activation="tanh"),
            layers.Dense(5, activation="softmax"),
        ]
    )
    randomised(model).save(folder / "classifier")
    meta_graph = saved_model_utils.get_meta_graph_def(str(folder / "classifier"), "serve")
    signature = meta_graph.signature_def["serving_default"]
    (fed,), (fetched,) = signature.inputs.values(), signature.outputs.values()
    return "classifier", model, shape, fed.name, fetched.name


def main(folder):
    tf.keras.utils.set_random_seed(7)
    rows = []
    for make in (frozen, saved):
        path, model, shape, fed, fetched = make(folder)
        values = random.normal(size=shape).astype(np.float32)
        values.tofile(folder / f"{path}.input")
        model(values).numpy().tofile(folder / f"{path}.output")
        rows.append({"path": path, "input": fed, "output": fetched, "shape": shape})
    (folder / "models.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
