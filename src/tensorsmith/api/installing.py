"""`install`."""

import functools
import os
from collections.abc import Callable
from typing import Any

from tensorsmith.api.planning import plan
from tensorsmith.api.shared import Machine, StrPath, check_catalog, load_host, open_context
from tensorsmith.host import probe
from tensorsmith.installer import destination
from tensorsmith.installer.choose import choose
from tensorsmith.installer.installation import Installation, Installer
from tensorsmith.standalone.errors import (
    NoPlanError,
    UsageError,
)
from tensorsmith.standalone.session import Reporter
from tensorsmith.system.userinput import user_path


def install(
    what: StrPath,
    version: str | None = None,
    *,
    python: StrPath | None = None,
    prefix: StrPath | None = None,
    host: Machine | None = None,
    dry_run: bool = False,
    build: bool | Callable[[str], bool] = False,
    route: str | None = None,
    out: StrPath = "dist",
    cache: StrPath | None = None,
    reporter: Reporter | None = None,
    **settings: Any,
) -> Installation:
    """Install a product or a wheel by the cheapest route, and verify it. A failure changes nothing.

    `build` is the consent to compile, or a function that is told why and gives it. `settings` are Request
    fields such as `offline` and `jobs`.
    """
    check_catalog()
    target = load_host(host) or probe.probe()
    here = target if host is None or dry_run else probe.probe()
    if target.arch != here.arch:
        raise UsageError(
            f"--host is {target.arch}, and this machine {here.arch}.", "Run it there, or add --dry-run."
        )
    folder = None if prefix is None else user_path(prefix)
    host_path = os.fspath(host) if isinstance(host, str | os.PathLike) else None
    named = None if python is None else os.fspath(python)
    place = destination.find(named, folder, use_active=not (host_path and dry_run))
    dist, name = user_path(out), os.fspath(what)
    words = [name, *filter(None, [version])]
    words += ["--host", host_path] if host_path else []
    words += [] if out == "dist" else ["--out", os.fspath(out)]
    installer = Installer(words, place, target)
    planner = functools.partial(plan, host=here, target=None if here is target else target)
    chosen, later = choose(
        name, version, target, place, only=route, out=dist, settings=settings, plan=planner
    )
    described = installer.describe(chosen, forced=route is not None)
    if dry_run:
        return described
    installer.check_destination(chosen, described.command)
    if chosen.plan and not (build(chosen.why) if callable(build) else build):
        raise NoPlanError(chosen.why, f"To agree to that, run `{described.command}`.")
    with open_context(cache, reporter, offline=settings.get("offline", False)) as ctx:
        return installer.install(ctx, chosen, later, here, dist)
