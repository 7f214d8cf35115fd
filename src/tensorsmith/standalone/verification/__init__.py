"""The checks that run inside the Python under test.

This package is copied to an empty folder and run there with ``python -m``. It imports nothing from
tensorsmith, needs only NumPy and the library under test, and never forks, so it also runs under
an emulator. ``__main__``, ``events``, ``full``, ``machine``, ``reference``, ``timing`` and
``workloads`` keep to Python 2.7, for TensorFlow 1; the rest needs 3.7.
"""
