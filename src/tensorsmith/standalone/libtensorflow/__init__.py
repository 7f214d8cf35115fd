"""The programs that prepare and stage TensorFlow's C and C++ libraries."""
