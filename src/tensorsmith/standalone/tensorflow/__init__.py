"""The programs that fetch, configure and package a TensorFlow tree."""
