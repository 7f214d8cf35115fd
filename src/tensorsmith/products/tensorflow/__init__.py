"""The full TensorFlow wheel, built with Bazel."""
