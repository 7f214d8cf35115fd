"""Converts small Keras 3 models into a folder, in four precisions. Runs where TensorFlow 2.22 is installed."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

PRECISIONS = ("float32", "float16", "dynamic", "int8")


def dense():
    x = keras.Input((70,))
    y = layers.Dense(96, activation="relu")(x)
    y = layers.Dense(45, activation="gelu")(y)
    return keras.Model(x, layers.Dense(33)(y))


def convolutional():
    x = keras.Input((33, 31, 3))
    y = layers.Conv2D(48, 3, strides=2, activation="swish")(x)
    z = layers.SeparableConv2D(48, 5, padding="same")(y)
    y = layers.ReLU(6)(layers.BatchNormalization()(z) + y)
    y = layers.Conv2D(40, 3, activation="relu")(layers.MaxPooling2D()(y))
    return keras.Model(x, layers.Dense(30)(layers.Flatten()(y)))


def recurrent():
    x = keras.Input((12, 40), batch_size=1)
    y = layers.LSTM(48, return_sequences=True)(x)
    return keras.Model(x, layers.Dense(30)(layers.GRU(40)(y)))


def unrolled():
    x = keras.Input((6, 40))
    return keras.Model(x, layers.Dense(30)(layers.LSTM(48, unroll=True)(x)))


def attention():
    x = keras.Input((24, 64))
    y = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16)(x, x))
    y = y + layers.Dense(64)(layers.Dense(128, activation="gelu")(y))
    return keras.Model(x, layers.Dense(30)(layers.GlobalAveragePooling1D()(y)))


def upsampling():
    x = keras.Input((9, 11, 16))
    y = layers.Conv2DTranspose(24, 3, strides=2, padding="same", activation="relu")(x)
    y = layers.Conv2D(16, 3, padding="same")(layers.UpSampling2D()(y))
    y = layers.UpSampling2D(interpolation="bilinear")(y)
    return keras.Model(x, layers.Conv2DTranspose(9, 3)(y))


def text():
    x = keras.Input((20,), dtype="int32")
    y = layers.Conv1D(48, 3, activation="relu")(layers.Embedding(100, 32)(x))
    return keras.Model(x, layers.Dense(30)(layers.GlobalMaxPooling1D()(y)))


def convert(model, precision):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if precision != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if precision == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if precision == "int8":
        (x,), random = model.inputs, np.random.RandomState(0)
        samples = (
            abs(random.randn(4, 1, *x.shape[1:])) if x.dtype == "int32" else random.randn(4, 1, *x.shape[1:])
        )
        converter.representative_dataset = lambda: ([sample.astype(x.dtype)] for sample in samples)
    return converter.convert()


if __name__ == "__main__":
    for build in (dense, convolutional, unrolled, attention, upsampling, text, recurrent):
        keras.utils.set_random_seed(0)
        model = build()
        for precision in PRECISIONS:
            if (build, precision) != (recurrent, "int8"):  # the converter cannot calibrate a loop
                Path(sys.argv[1], f"{build.__name__}-{precision}.tflite").write_bytes(
                    convert(model, precision)
                )
