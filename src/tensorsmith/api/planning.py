"""`plan` and `plan_from_lock`."""

import dataclasses
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from tensorsmith.api.shared import Machine, StrPath, check_catalog, load_host
from tensorsmith.build import lockfile
from tensorsmith.host import probe
from tensorsmith.host.model import Host
from tensorsmith.plan.model import Plan, make_plan
from tensorsmith.request.model import TOOLS, Request
from tensorsmith.request.normalise import check_paths, normalise
from tensorsmith.resolve import fleet
from tensorsmith.resolve.resolver import Refusal, resolve
from tensorsmith.sources import facts
from tensorsmith.standalone.errors import (
    UsageError,
)
from tensorsmith.standalone.tensorflow.tree import tree_version


def plan(
    request: Request, *, host: Machine | None = None, target: Machine | Sequence[Machine] | None = None
) -> Plan:
    """Choose versions and make the steps. Nothing is downloaded or written.

    `host` is the machine that builds (default: this one) and `target` the one the result is for (default: the
    same), or a list of those that it must all serve. Each is a Host or the path of a host file.
    """
    check_catalog()
    request = normalise(request)
    check_paths(request, tools=host is None)
    tree = facts.read(Path(request.source)) if request.source and tree_version(Path(request.source)) else None
    builder = load_host(host) or _this_machine(request)
    targets = [target] if isinstance(target, Host | str | os.PathLike) else list(target or ())
    try:
        if len(targets) < 2:
            return make_plan(resolve(request, builder, load_host(targets[0]) if targets else None, tree))
        machines = {
            f"machine {number}" if isinstance(each, Host) else str(each): load_host(each) or builder
            for number, each in enumerate(targets, 1)
        }
        return make_plan(fleet.plan_for_all(machines, lambda common: resolve(request, builder, common, tree)))
    except Refusal as refusal:
        named = [("--host", host), *(("--target", each) for each in targets)]
        files = [(flag, str(file)) for flag, file in named if isinstance(file, str | os.PathLike)]
        raise refusal.with_arguments(*chain.from_iterable(files)) from None


def plan_from_lock(lock: StrPath, **settings: Any) -> Plan:
    """The plan that repeats a lock file's build here. `settings` are Request fields such as `jobs`."""
    if fixed := sorted(settings.keys() - {*lockfile.RUN_SETTINGS, "sources"}):
        raise UsageError(
            f"The lock file fixes {', '.join(fixed)}.", "Leave that out, or build without the lock file."
        )
    stored = lockfile.read(Path(lock))
    repeat = plan(dataclasses.replace(stored.request, **settings), target=stored.target)
    return dataclasses.replace(repeat, locked=stored.records)


def _this_machine(request: Request) -> Host:
    host = probe.probe()
    for kind in TOOLS:
        path = getattr(request, kind) or ""
        is_archive = kind in ("cudnn", "nccl") and os.path.isfile(path)
        if "/" in path and not is_archive:
            host = probe.with_tool_at(host, kind, os.path.abspath(os.path.expanduser(path)))
    return host
