"""TensorFlow's C and C++ libraries: upstream's full ones, or with --ops-from the portable runtime."""
