"""The programs of TensorFlow Lite's recipes."""
