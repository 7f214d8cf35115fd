"""Write some models, with inputs and TensorFlow's outputs for them, into a folder. Runs under TensorFlow 2.14.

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


def mobilenet(image):
    features = tf.keras.applications.MobileNet(
        image.shape[1:], 0.25, weights=None, include_top=False, pooling="avg"
    )
    return layers.Dense(10)(features(image))


def classifier(image):
    x = layers.BatchNormalization()(layers.Conv2D(8, 3, activation="relu")(image))
    x = layers.Dropout(0.2)(layers.Flatten()(layers.MaxPooling2D()(x)))
    return layers.Dense(5, activation="softmax")(layers.Dense(16, activation="tanh")(x))


def segmenter(image):
    skip = layers.SeparableConv2D(6, 3, padding="same", activation="swish")(image)
    x = layers.Conv2D(8, 3, padding="same", dilation_rate=2)(layers.AveragePooling2D()(skip))
    up = layers.Conv2DTranspose(4, 3, strides=2, padding="same", activation="elu")(layers.LeakyReLU()(x))
    resized = layers.UpSampling2D(interpolation="bilinear")(x)
    return layers.Conv2D(2, 1, activation="sigmoid")(layers.Concatenate()([skip, up, resized]))


def recurrent(numbers):
    words = tf.cast(tf.minimum(tf.abs(numbers) * 10, 29), tf.int32)
    x = layers.Embedding(30, 8, mask_zero=True)(words)
    x = layers.Bidirectional(layers.LSTM(6, return_sequences=True))(x)
    return layers.Dense(4)(layers.GRU(5)(x))


def transformer(tokens):
    x = layers.LayerNormalization()(
        tokens + layers.MultiHeadAttention(2, 4)(tokens, tokens, use_causal_mask=True)
    )
    x = layers.Dense(8, activation="gelu")(x)
    return layers.Dense(3)(layers.GlobalMaxPooling1D()(x))


def keyword_spotter(samples):
    spectrum = tf.math.log(tf.abs(tf.signal.stft(samples, 64, 32)) + 1)
    scores = layers.GlobalAveragePooling1D()(layers.Conv1D(6, 3, activation="softplus")(spectrum))
    return tf.math.top_k(scores, 3).values


def whitener(rows):
    covariance = tf.matmul(rows, rows, transpose_a=True) + tf.eye(3)
    positions = tf.range(tf.cast(tf.shape(rows)[-1], tf.float32))
    return tf.matmul(rows, tf.linalg.inv(tf.linalg.cholesky(covariance))) + positions


def freeze(model, path, shape):
    """Write a frozen graph, and return the names of its input and output."""
    function = tf.function(model).get_concrete_function(tf.TensorSpec(shape, name="input"))
    graph = convert_variables_to_constants_v2(function)
    path.write_bytes(graph.graph.as_graph_def().SerializeToString())
    return graph.inputs[0].name, graph.outputs[0].name


def save(model, path, shape):
    """Write a SavedModel, with variables and functions, and return the names of its input and output."""
    model.save(path)
    signature = saved_model_utils.get_meta_graph_def(str(path), "serve").signature_def["serving_default"]
    (fed,), (fetched,) = signature.inputs.values(), signature.outputs.values()
    return fed.name, fetched.name


MODELS = (
    ("mobilenet.pb", mobilenet, freeze, (2, 64, 64, 3)),
    ("classifier", classifier, save, (3, 16, 16, 2)),
    ("segmenter.pb", segmenter, freeze, (1, 16, 16, 3)),
    ("recurrent", recurrent, save, (2, 7)),
    ("transformer", transformer, save, (2, 5, 8)),
    ("keyword_spotter.pb", keyword_spotter, freeze, (2, 400)),
    ("whitener.pb", whitener, freeze, (2, 6, 3)),
)


def main(folder):
    tf.keras.utils.set_random_seed(7)
    rows = []
    for path, network, write, shape in MODELS:
        first = layers.Input(shape[1:])
        model = randomised(tf.keras.Model(first, network(first)))
        fed, fetched = write(model, folder / path, shape)
        values = random.normal(size=shape).astype(np.float32)
        values.tofile(folder / f"{path}.input")
        model(values).numpy().tofile(folder / f"{path}.output")
        rows.append({"path": path, "input": fed, "output": fetched, "shape": shape})
    (folder / "models.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
