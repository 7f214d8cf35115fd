"""TensorFlow Lite's C and C++ libraries, linked from the same objects as its wheel."""
