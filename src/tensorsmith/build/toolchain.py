"""Provide one toolchain outside a build, as a logged step."""

import os
from dataclasses import dataclass, field

from tensorsmith.build.runner import Runner
from tensorsmith.host.model import Host
from tensorsmith.plan.actions import Action
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import CACHE, HOST_PATH, JOBS, MEMORY_MB, WORK
from tensorsmith.standalone.errors import CommandError, StepError, TensorsmithError
from tensorsmith.system.context import Context
from tensorsmith.toolchain.single import Toolchain, ToolchainRequest, provide


@dataclass(frozen=True)
class _Provide(Action):
    wanted: ToolchainRequest
    host: Host
    results: list[Toolchain] = field(default_factory=list, compare=False)

    def describe(self) -> str:
        return f"Provide {self.wanted.kind} {self.wanted.version}"

    def run(self, ctx: Context) -> None:
        self.results.append(provide(ctx, self.wanted, self.host))

    def shell(self) -> list[str]:
        return []  # never part of a plan


def provide_logged(ctx: Context, wanted: ToolchainRequest, host: Host, jobs: int | None) -> Toolchain:
    """Install it unless the cache has it. A source build gets `jobs`, by default what cores and memory allow."""
    memory_gib = host.memory_gib or 4
    folder = ctx.cache.folder("logs", f"{wanted.kind}-{wanted.version}")
    ctx.bind(CACHE, ctx.cache.root)
    ctx.bind(WORK, folder)
    ctx.bind(HOST_PATH, os.environ.get("PATH", os.defpath))
    ctx.bind(JOBS, str(jobs or max(1, min(host.cores or 1, int(memory_gib)))))
    ctx.bind(MEMORY_MB, str(int(memory_gib * 1024)))
    action = _Provide(wanted, host)
    try:
        Runner(folder, ctx, None).run_unjournalled(Step(wanted.kind, (action,)))
    except StepError as failure:
        if isinstance(failure.__cause__, TensorsmithError) and not isinstance(
            failure.__cause__, CommandError
        ):
            raise failure.__cause__ from None  # it names its own cause, so the log adds nothing
        raise
    return action.results[0]
