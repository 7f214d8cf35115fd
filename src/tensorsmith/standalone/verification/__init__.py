"""The checks that run inside the Python under test.

This package is copied to an empty folder and run there with ``python -m``. It imports nothing from
tensorsmith, needs only NumPy and the library under test, and never forks, so it also runs under an
emulator; ``rehearsal`` alone starts a program. ``__main__``, ``cuda_libraries``, ``events``, ``full``,
``machine``, ``reference``, ``rehearsal``, ``timing`` and ``workloads`` keep to Python 2.7, for
TensorFlow 1; the rest needs 3.7.
"""
