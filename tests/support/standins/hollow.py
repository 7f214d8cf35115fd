"""Stand-ins with targets and no code for the repositories that cannot be had, so that an analysis can finish."""

import re
from pathlib import Path

from tests.support.standins.full import UNAVAILABLE
from tests.support.standins.repos import EMPTY, PUBLIC, Repositories


def make(folder, tree):
    """Write the stand-ins for a TensorFlow tree, and return the Bazel options that put them in."""
    repos, names = Repositories(folder, tree), sorted({*UNAVAILABLE, "ml_dtypes"})
    for name in names:
        repos.empty(name, EMPTY.get(name, {}))
        packages = {}
        for package, target in re.findall(rf'"@{name}(?://([\w/]*)(?::([\w./+-]+))?)?"', repos.rules):
            packages.setdefault(package, set()).add(target or package.rpartition("/")[2] or name)
        for package, targets in packages.items():
            targets = {target for target in targets if not target.endswith((".bzl", "__"))}
            for file in filter(_is_file, targets):
                repos.write(name, Path(package, file), "")
            rules = map(_rule, sorted(targets))
            repos.write(name, Path(package, "BUILD"), "".join([PUBLIC, *rules]))
    return [f"--override_repository={name}={folder / name}" for name in names]


def _is_file(target):
    return "." in target or target == "LICENSE"


def _rule(target):
    if _is_file(target):
        return f'exports_files(["{target}"])\n'
    if target == "friends":
        return 'package_group(name = "friends", packages = ["//..."])\n'
    if target == "ml_dtypes":
        return 'py_library(name = "ml_dtypes")\n'
    if target.endswith(("td_files", "TdFiles")):
        return f'filegroup(name = "{target}")\n'
    return f'cc_library(name = "{target}")\n'
