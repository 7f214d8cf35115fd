"""Pass every kernel file of the portable runtime through the compiler's front end, in a built workspace."""

import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tensorsmith.standalone.libtensorflow import kernels, units

# What every kernel includes. Parsing it once makes the whole run several times shorter.
_PRECOMPILED = """\
#include <cstdint>
#define EIGEN_USE_THREADS
#include "newer_eigen.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/tensor.h"
"""


def failures(work, folder):
    """The errors of each file, with all its operators chosen for float and the types that kernels share.

    `work` is a build with `--bazel-arg=--subcommands`, and `folder` takes the files that are written.
    """
    table = work / "portable/kernels.ini"
    operators = {name for names in kernels.read_table(table)["operators"].values() for name in names}
    used = kernels.with_implied_types(work / "tensorflow", {name: {"float"} for name in operators})
    chosen = kernels.kernel_files(table, used)
    log = (work / "logs/compile.log").read_text()
    words = shlex.split(re.search(r"(?m)^ *(\S+ .*) -c units/kernels/softplus_op.cc", log)[1])
    command = [word for word in words if word not in ("-MD", "-MF") and not word.endswith(".pic.d")]
    root = work / "portable/bazel-portable"
    (header := folder / "precompiled.h").write_text(_PRECOMPILED)
    subprocess.run([*command, "-x", "c++-header", header, "-o", f"{header}.gch"], cwd=root, check=True)

    def errors(source):
        unit = units.Unit("kernels", source.replace("/", "-"), [source], [], [])
        own = {name: used[name] for name in (*chosen[source], *kernels.FOR_VERIFY)}
        (file := folder / unit.name).write_text(units.unit_text(unit, chosen, own, plain=False))
        check = [*command, "-fsyntax-only", "-include", header, file]
        return subprocess.run(check, cwd=root, capture_output=True, text=True, check=False).stderr

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return {source: text for source, text in zip(chosen, pool.map(errors, chosen), strict=True) if text}
