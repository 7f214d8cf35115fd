"""Builds one target of a configured CMake and Ninja folder with far fewer compiler runs.

CMake stays the authority on what is compiled and with which flags. This package reads those
commands, merges files that share flags into unity groups, defers files that are not expected to
link, and has Ninja run the result. It is copied into the work folder and run by the Python being
built for, so it uses only the standard library and relative imports, and works on Python 3.7.
"""
