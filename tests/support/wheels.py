"""Small wheels made on the spot, and official ones from the package index."""

import os
import shutil
import subprocess
import zipfile

import pytest

from tensorsmith.store import pypi
from tensorsmith.system.context import Context
from tensorsmith.toolchain import python


def make_wheel(folder, files, *, name="demo", version="1.0", tag=None, requires=()):
    """A wheel holding `files`, which maps names to bytes or text."""
    path = folder / f"{name}-{version}-{tag or f'py3-none-linux_{os.uname().machine}'}.whl"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(path, "w") as archive:
        info = f"{name}-{version}.dist-info"
        archive.writestr(f"{info}/METADATA", metadata + "".join(f"Requires-Dist: {r}\n" for r in requires))
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
        for member, content in files.items():
            archive.writestr(member, content)
    return path


def compile_library(folder, source, *flags, name="m.so", compiler="gcc"):
    """The bytes of a shared library; the test is skipped without the compiler."""
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    language = "c++" if compiler.endswith("++") else "c"
    argv = [compiler, "-shared", "-fPIC", "-O2", "-x", language, "-", "-x", "none", "-o", name, *flags]
    subprocess.run(argv, input=source, text=True, cwd=folder, check=True)
    return (folder / name).read_bytes()


def official(cache, requirement, python_version="3.11"):
    """The index's wheel for a Python version."""
    if os.uname().machine != "x86_64":
        pytest.skip("the expected values are those of the x86-64 wheels")
    ctx = Context(cache)
    own = pypi.interpreter()
    interpreter = own.path if own.series == python_version else python.provide(ctx, python_version)
    return pypi.wheels(ctx, [requirement], interpreter, deps=False)[0]
