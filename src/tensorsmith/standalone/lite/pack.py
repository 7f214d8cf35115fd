"""Packs the tflite_runtime wheel and prints its path. The same inputs give the same bytes."""

from __future__ import annotations

import argparse
import base64
import csv
import hashlib
import io
import os
import re
import sys
import sysconfig
import zipfile
from pathlib import Path

_PACKAGE = "tflite_runtime"
_MODULES = ("interpreter.py", "metrics_interface.py", "metrics_portable.py")
_LICENCE = re.compile(r"(licen[cs]e|copying|copyright|notice)(?!.*\.(py|cmake|bzl)$)", re.IGNORECASE)
_HEADER_PACKAGES = ("numpy", "pybind11")


def package_files(tree: Path, library: Path, version: str) -> dict[str, bytes]:
    """What goes in the importable package."""
    files = {
        "__init__.py": f"__version__ = {version!r}\n__git_version__ = {'v' + version!r}\n".encode(),
        library.name: library.read_bytes(),
    }
    folders = [tree / "tensorflow/lite/python" / folder for folder in ("metrics", "")]
    for name in _MODULES:
        path = next((folder / name for folder in folders if (folder / name).is_file()), None)
        if path is None:
            sys.exit(f"error: {name} is missing from {folders[1]}")
        files[name] = path.read_bytes()
    return {f"{_PACKAGE}/{name}": data for name, data in files.items()}


def licence_files(
    tree: Path, dependencies: list[Path], packages: tuple[str, ...] = _HEADER_PACKAGES
) -> dict[str, bytes]:
    """The licences of the tree, of each folder in `dependencies`, and of the Python `packages` used."""
    owners = {"tensorflow": tree}
    owners.update({path.name: path for folder in dependencies for path in folder.iterdir() if path.is_dir()})
    for name, folder in owners.items():  # fft2d states its terms in a readme; the tree has them as a file
        if not _licences_in(folder):
            owners[name] = tree / "third_party" / name
    for name in packages:
        for info in Path(sysconfig.get_paths()["platlib"]).glob(f"{name}-*.dist-info"):
            owners[name] = info / "licenses" if (info / "licenses").is_dir() else info
    return {
        f"{owner}/{path.name}": path.read_bytes()
        for owner, folder in sorted(owners.items())
        for path in _licences_in(folder)
    }


def _licences_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if _LICENCE.match(path.name) and path.is_file())


def metadata(options: argparse.Namespace, licences: list[str]) -> bytes:
    """The METADATA file."""
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {options.name}",
        f"Version: {options.version}",
        "Summary: The TensorFlow Lite interpreter, built from source",
        "Project-URL: Homepage, https://www.tensorflow.org/lite/",
        "License: Apache 2.0, and its dependencies' licences as included",
        *(f"License-File: {name}" for name in licences),
        *(f"Requires-Dist: {requirement}" for requirement in options.requires),
        "Description-Content-Type: text/plain",
        "",
        options.description,
    ]
    return "\n".join([*lines, ""]).encode()


def write_wheel(path: Path, files: dict[str, bytes], record_name: str) -> None:
    """Write the archive, with its RECORD, all at once."""
    record = io.StringIO()
    rows = csv.writer(record, lineterminator="\n")
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.writerow([name, f"sha256={digest}", len(data)])
    rows.writerow([record_name, "", ""])
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    with zipfile.ZipFile(partial, "w") as archive:
        for name, data in {**files, record_name: record.getvalue().encode()}.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name.endswith(".so") else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    os.replace(partial, path)


def main(arguments: list[str]) -> None:
    """Parse the command line and pack."""
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--tree", "--library", "--out"):
        parser.add_argument(option, type=Path, required=True)
    for option in ("--name", "--version", "--tag", "--description"):
        parser.add_argument(option, required=True)
    parser.add_argument("--requires", action="append", default=[])
    parser.add_argument("--dependencies", type=Path, action="append", default=[])
    options = parser.parse_args(arguments)

    stem = f"{re.sub(r'[-_.]+', '_', options.name).lower()}-{options.version}"
    licences = licence_files(options.tree, options.dependencies)
    wheel = f"Wheel-Version: 1.0\nGenerator: tensorsmith\nRoot-Is-Purelib: false\nTag: {options.tag}\n"
    info = {
        **{f"licenses/{name}": data for name, data in licences.items()},
        "METADATA": metadata(options, list(licences)),
        "WHEEL": wheel.encode(),
        "top_level.txt": f"{_PACKAGE}\n".encode(),
    }
    files = package_files(options.tree, options.library, options.version)
    files.update({f"{stem}.dist-info/{name}": data for name, data in info.items()})
    path = options.out / f"{stem}-{options.tag}.whl"
    write_wheel(path, files, f"{stem}.dist-info/RECORD")
    sys.stdout.buffer.write(os.fsencode(path) + b"\n")


if __name__ == "__main__":
    main(sys.argv[1:])
