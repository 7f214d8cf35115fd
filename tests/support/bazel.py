"""Small Bazel workspaces, and choices to build them with."""

import uuid
from pathlib import Path

from tensorsmith.build import pipeline
from tensorsmith.build.runner import Runner
from tensorsmith.host.model import Host
from tensorsmith.plan import placeholders
from tensorsmith.plan.choices import Choice, Choices
from tensorsmith.request.model import Request
from tensorsmith.standalone.session import Reporter
from tensorsmith.toolchain.bazel import bazel_actions

HOST = Host("x86_64", os="debian 12", cpu="zen3")
HELLO = {
    "BUILD": 'cc_binary(name = "hello", srcs = ["hello.cc"])\n',
    "hello.cc": '#include <cstdio>\nint main() { std::printf("%d\\n", 6 * 7); }\n',
}


def choices_for(version, host=HOST, **request):
    """Choices that name a Bazel, and little else."""
    return Choices(
        "tensorflow",
        "2.14.1",
        Request("tensorflow", **{"sources": "distro", **request}),
        host,
        host,
        Choice("python", "3.11", "host"),
        Choice("gcc", "12.2.0", "host"),
        bazel=Choice("bazel", version, "conda"),
        cpu="zen3",
        cpu_flags=("-march=znver3", "-mtune=znver3"),
    )


def workspace(ctx, files):
    """Write a workspace and bind SOURCE to it."""
    root = Path(ctx.text(placeholders.WORK), "source")
    for name, text in {"WORKSPACE": "", **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    ctx.bind(placeholders.SOURCE, root)
    return root


def use_real_bazel(ctx, real_cache, version):
    """Bind a real Bazel. Each test's actions get keys of their own, so that none comes from a cache."""
    ctx.cache = real_cache
    for action in bazel_actions(choices_for(version)):
        action.run(ctx)
    ctx.bind(placeholders.ENV_BIN, ctx.path(placeholders.WORK / uuid.uuid4().hex))


def run_apart(plan, cache, work, until):
    """Run a plan's steps as far as `until` in a work folder of the test's own. Return the runner."""
    work.mkdir(parents=True, exist_ok=True)
    ctx = pipeline.context_for(plan, cache, Notices())
    ctx.bind(placeholders.WORK, work)
    runner = Runner(work, ctx, plan.choices.product)
    for step in plan.steps:
        runner.run(step)
        if step.name == until:
            break
    return runner


class Notices(Reporter, list):
    """Keeps what the user was told."""

    def notice(self, message):
        self.append(message)
