"""Entry point. The one argument is a JSON object that says what to do; see ``checks.child.Expected``."""

import fnmatch
import importlib
import json
import os
import platform
import re
import sys

from .events import Checks, Outcome, emit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any  # noqa: F401


def _packages():
    # type: () -> list[str]
    """TensorFlow and the Lite runtimes on the path, under whatever name, without importing them."""
    found = []
    for folder in filter(os.path.isdir, sys.path):
        for name in sorted(os.listdir(folder)):
            path = os.path.join(folder, name)
            if name == "tensorflow" and os.path.isfile(os.path.join(path, "__init__.py")):
                found.append(name)
            elif os.path.isfile(os.path.join(path, "interpreter.py")):
                found += [name for _ in fnmatch.filter(os.listdir(path), "*interpreter_wrapper*.so")]
    return sorted(set(found), key=found.index)


def _import(spec):
    # type: (dict[str, Any]) -> None
    emit("facts", python=platform.python_version(), executable=sys.executable)
    packages = [spec["package"]] if spec.get("package") else _packages()
    if not packages:
        raise Outcome("failed", "neither TensorFlow nor a Lite runtime is installed", "python-module-missing")
    spec["package"] = packages[0]
    emit("facts", package=packages[0])
    emit("facts", numpy=importlib.import_module("numpy").__version__)
    try:
        module = importlib.import_module(packages[0])
    except ImportError as error:
        if not (spec.get("driverless") and "libcuda.so.1" in str(error)):
            raise
        module = None
    if module is None:
        raise Outcome("unchecked", "this build loads only where NVIDIA's driver is, so nothing was run")
    spec["found"] = getattr(module, "__version__", "")
    emit("facts", version=spec["found"], location=os.path.dirname(module.__file__ or ""))


def _version(spec):
    # type: (dict[str, Any]) -> None
    """Only the release's numbers count: suffixes differ between a tree, its wheel and its module."""
    found, wanted = (re.findall(r"\d+", each)[:3] for each in (spec["found"], spec["version"]))
    if found[: len(wanted)] != wanted:
        detail = "it calls itself %s, not %s" % (spec["found"] or "nothing", spec["version"])
        raise Outcome("failed", detail, "version-mismatch")


def _too_old():
    # type: () -> None
    raise Outcome("unchecked", "the Lite models need Python 3.7 or later")


def _verify(spec):
    # type: (dict[str, Any]) -> bool
    checks = Checks(spec.get("skip", []))
    if spec.get("client"):
        importlib.import_module(".client", __package__).check(checks, spec)
    elif checks.run("import", _import, spec):
        if spec.get("version"):
            checks.run("version", _version, spec)
        suite = "full" if spec["package"] == "tensorflow" else "lite"
        if suite == "lite" and sys.version_info[:2] < (3, 7):
            checks.run("models", _too_old)
        else:
            importlib.import_module("." + suite, __package__).check(checks, spec)
    return not checks.failed


def main(spec):
    # type: (dict[str, Any]) -> int
    """Do the task; the exit status is 1 if a check failed."""
    task, passed = spec.get("task", "verify"), True
    if task == "find":
        emit("facts", packages=_packages())
    elif task == "verify":
        passed = _verify(spec)
    elif task == "rehearse":
        checks = Checks([])
        importlib.import_module(".rehearsal", __package__).check(checks, spec)
        passed = not checks.failed
    else:
        getattr(importlib.import_module(".timing", __package__), task)(spec)
    emit("done", passed=passed)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
