"""The tflite_runtime wheel, built with upstream's CMake project or its Bazel rules, and its Yocto layer."""
