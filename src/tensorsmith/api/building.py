"""`build` and `toolchain`."""

import os
from pathlib import Path

from tensorsmith.api.planning import plan
from tensorsmith.api.shared import StrPath, open_context
from tensorsmith.build import pipeline
from tensorsmith.build.pipeline import BuildResult
from tensorsmith.build.toolchain import provide_logged
from tensorsmith.host import probe
from tensorsmith.plan.model import Plan
from tensorsmith.request.model import Request
from tensorsmith.standalone.session import Reporter
from tensorsmith.toolchain.single import Toolchain, ToolchainRequest


def build(
    what: Plan | Request,
    *,
    out: StrPath = "dist",
    until: str | None = None,
    install: bool = False,
    prefix: StrPath | None = None,
    mend: bool = True,
    cache: StrPath | None = None,
    reporter: Reporter | None = None,
) -> BuildResult:
    """Build, check and deliver a wheel or a library to `out`, continuing from whatever an earlier run finished.

    A library is also unpacked into `prefix`, if that is given.
    """
    folder = None if prefix is None else Path(os.path.abspath(os.path.expanduser(prefix)))
    chosen = plan(what) if isinstance(what, Request) else what
    with open_context(cache, reporter) as plain:
        ctx = pipeline.context_for(chosen, plain.cache, plain.reporter)
        ctx.mend = mend
        return pipeline.run(
            chosen, ctx, Path(os.path.abspath(out)), until=until, install_it=install, prefix=folder
        )


def toolchain(
    kind: str,
    version: str,
    *,
    origin: str = "auto",
    bootstrap: bool = False,
    cuda: str | None = None,
    jobs: int | None = None,
    sources: str = "auto",
    mirror: str | None = None,
    offline: bool = False,
    cache: StrPath | None = None,
    reporter: Reporter | None = None,
) -> Toolchain:
    """Provide `gcc`, `clang`, `bazel`, `cuda`, `cudnn`, `nccl` or `python` in the cache, with a modulefile."""
    wanted = ToolchainRequest(kind, version.removeprefix("v"), origin, bootstrap, cuda)
    with open_context(cache, reporter, offline=offline, sources=sources, mirror=mirror) as ctx:
        return provide_logged(ctx, wanted, probe.probe(), jobs)
