"""Helpers for trying toolchains as their users do, and small made-up packages for the offline tests."""

import hashlib
import io
import json
import os
import shlex
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from tensorsmith.store import conda
from tensorsmith.store.debian import package_set
from tensorsmith.system.context import Context

MODULE_SYSTEMS = ("environment-modules", "lmod")

# Prints its compiler's version, then the files that it has mapped.
PROGRAM = """#include <condition_variable>
#include <fstream>
#include <iostream>
int main(int argc, char**) {
  std::mutex mutex;
  std::unique_lock<std::mutex> lock(mutex);
  if (argc > 9) std::condition_variable().wait(lock);
  std::cout << __VERSION__ << "\\n" << std::ifstream("/proc/self/maps").rdbuf();
}
"""


def module_function(system, real_cache):
    """Bash that defines `module`. Debian's two packages conflict, so one is installed and one unpacked."""
    if not (os.path.exists("/usr/share/lmod/lmod/init/bash") and shutil.which("tclsh")):
        pytest.skip("needs Debian's lmod, which also brings Tcl")
    if system == "lmod":
        return ". /usr/share/lmod/lmod/init/bash"

    def unpack(folder):
        package_set(("environment-modules",)).unpack(Context(real_cache, sources="distro"), folder)

    program = next(real_cache.ensure("test-tools", system, unpack).rglob("modulecmd.tcl"))
    return f'module() {{ eval "$(tclsh {shlex.quote(str(program))} bash "$@")"; }}'


def in_module_shell(function, cache, commands):
    """Run bash commands with a `module` function that knows the cache's modulefiles."""
    script = f"{function}\nmodule use {shlex.quote(str(cache.root / 'modulefiles'))}\n{commands}"
    env = {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent", "LANG": "C.UTF-8"}
    return subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)


def add_conda_package(channel, name, version, depends=()):
    """Put a package whose one program prints its version and prefix into a channel folder."""
    subdir, placeholder = conda.subdir(), "/opt/anaconda1anaconda2anaconda3"
    index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": subdir}
    index["depends"] = list(depends)
    path = {"_path": f"bin/{name}", "path_type": "hardlink", "file_mode": "text"}
    members = {
        "info/index.json": json.dumps(index),
        "info/paths.json": json.dumps(
            {"paths_version": 1, "paths": [path | {"prefix_placeholder": placeholder}]}
        ),
        f"bin/{name}": f"#!/bin/sh\necho '{version} {placeholder}'\n",
    }
    file = channel / subdir / f"{name}-{version}-0.tar.bz2"
    for folder in (subdir, "noarch"):
        (channel / folder).mkdir(parents=True, exist_ok=True)
        if not (repodata := channel / folder / "repodata.json").exists():
            repodata.write_text(json.dumps({"info": {"subdir": folder}, "packages": {}}))
    write_tar(file, members, "w:bz2")
    listed = json.loads(file.with_name("repodata.json").read_text())
    listed["packages"][file.name] = index | {"sha256": hashlib.sha256(file.read_bytes()).hexdigest()}
    file.with_name("repodata.json").write_text(json.dumps(listed))
    return file


def write_tar(file, members, mode="w"):
    """An archive of executable text files."""
    with tarfile.open(file, mode) as archive:
        for name, text in members.items():
            info = tarfile.TarInfo(name)
            info.size, info.mode = len(text), 0o755
            archive.addfile(info, io.BytesIO(text.encode()))
    return file


def write_wheel(folder, name, version, requires=()):
    """A wheel whose one module holds its version."""
    folder.mkdir(parents=True, exist_ok=True)
    file, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    members = {
        f"{name}.py": f"version = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    members[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*members, f"{info}/RECORD"])
    with zipfile.ZipFile(file, "w") as archive:
        for path, text in members.items():
            archive.writestr(path, text)
    return file


def carry_packages(source, destination):
    """Copy the path-free entries to another cache, as a bundle does."""
    shutil.copytree(source.root / "packages", destination.root / "packages", dirs_exist_ok=True)
