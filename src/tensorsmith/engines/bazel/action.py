"""The action that runs `bazel build`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tensorsmith.engines.bazel import command, folders, remote
from tensorsmith.engines.bazel.command import HEAP_LEAST, HEAP_MOST, HEAP_SHARE, BazelSettings
from tensorsmith.engines.bazel.run import BazelRun, fingerprint
from tensorsmith.engines.mending import mender
from tensorsmith.plan.actions import Action, Run
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.placeholders import BAZEL, CACHE, ENV_BIN, HOST_PATH, MEMORY_MB, SOURCE
from tensorsmith.standalone.errors import NoPlanError, UsageError
from tensorsmith.standalone.files import GIB
from tensorsmith.system.context import Context
from tensorsmith.system.template import Template, Text, join, sh, variable
from tensorsmith.toolchain.bazel import BAZEL_DIR
from tensorsmith.toolchain.bazel.origins import rule_folders, rule_sets

_HEADER_LINES = [
    "# Credentials are never written here: put NAME=VALUE in TENSORSMITH_REMOTE_HEADER.",
    'remote_header=(${TENSORSMITH_REMOTE_HEADER:+"--remote_header=$TENSORSMITH_REMOTE_HEADER"})',
]


@dataclass(frozen=True)
class BazelBuild(command.BuildCommand, Action):
    """Fetch what the targets need, then build them."""

    def inputs(self, ctx: Context) -> list[str]:
        repos = [fingerprint(name, ctx.path(folder)) for name, folder in self.settings.user_repos.items()]
        return [*repos, *(mender.inputs(ctx) if self.mend_files else [])]

    def run(self, ctx: Context) -> None:
        BazelRun(self, ctx).build()

    def prefetch(self, ctx: Context) -> None:
        """Only fill the repository cache with what the targets need."""
        BazelRun(self, ctx).build(compile_too=False)

    def commands(self) -> list[str]:
        return self._as_one_command().commands()

    def definitions(self) -> list[str]:
        return rule_sets(self.settings.version).definitions() if self.sources == "distro" else []

    def _as_one_command(self) -> Run:
        version, downloads = self.settings.version, self.sources != "distro"
        defaults = {} if downloads else rule_folders(version)
        options = self.arguments(version, downloads=downloads, defaults=defaults)
        words = (BAZEL, "--batch", *command.startup(version, self.name), "build", *options, *self.targets)
        return Run(words, cwd=self.workspace, env=self.environment())

    def shell(self) -> list[str]:
        heap, memory = variable(command.HEAP_MB), variable(MEMORY_MB)
        (line,) = self._as_one_command().shell()
        if self.settings.remote:
            line = line.removesuffix(")") + ' ${remote_header[@]+"${remote_header[@]}"})'
        return [
            *([rule_sets(self.settings.version).shell()] if self.sources == "distro" else []),
            "# Bazel needs a local disk: on a network home, set TENSORSMITH_SCRATCH.",
            f'{variable(command.OUTPUT_ROOT)}="${{{folders.SCRATCH_VARIABLE}:-$TS_WORK}}/bazel"',
            *([] if self.settings.remote else [_assign(command.DISK_CACHE, command.OUTPUT_ROOT / "cache")]),
            _assign(command.REPOSITORY_CACHE, CACHE / "exported/bazel-repositories"),
            _assign(command.PATH, join(":", [ENV_BIN, BAZEL_DIR, HOST_PATH])),
            f"{heap}=$(({memory} / {HEAP_SHARE}))",
            f"{heap}=$(({heap} < {HEAP_LEAST} ? {HEAP_LEAST} : {heap} > {HEAP_MOST} ? {HEAP_MOST} : {heap}))",
            f"{variable(command.RAM_MB)}=$(({memory} > 2 * {heap} ? {memory} - {heap} : {heap}))",
            f"mkdir -p {sh(command.OUTPUT_ROOT / 'tmp')}",
            *(_HEADER_LINES if self.settings.remote else []),
            line,
        ]


def _assign(placeholder: Template, value: Text) -> str:
    return f"{variable(placeholder)}={sh(value)}"


def bazel_build(
    choices: Choices,
    targets: Sequence[str],
    options: Sequence[Text] = (),
    *,
    workspace: Text = SOURCE,
    name: str = "main",
    env: Mapping[str, Text] | None = None,
    repos: Mapping[str, Text] | None = None,
    mend_files: bool = True,
) -> BazelBuild:
    """Build `targets` with a recipe's `options`, under the limits and wishes in `choices`."""
    if choices.bazel is None:
        raise NoPlanError("This plan has no Bazel.", "Add --engine bazel.")
    request, host, version = choices.request, choices.build_host, choices.bazel.version
    services = remote.from_request(request)
    settings = BazelSettings(
        version, "", command.parse_overrides(request.override_repos), request.bazel_args, services
    )
    if services:
        if not command.flags("remote", version):
            raise UsageError(f"Remote builds need Bazel 1.0 or later, not {version}.", "Build locally.")
        options = [command.spell_out(option, choices) for option in options]
        user_args = tuple(str(command.spell_out(option, choices)) for option in request.bazel_args)
        settings = replace(settings, user_args=user_args)
    settings = replace(settings, toolchain=command.toolchain_key(choices, [*options, *settings.user_args]))
    free = None if host.disk_free_gib is None else int(host.disk_free_gib * GIB)
    disk = folders.Disk(int(choices.estimate.disk_gib[1] * GIB), free, host.cache_filesystem)
    return BazelBuild(
        tuple(targets),
        tuple(options),
        settings,
        workspace,
        name,
        env or {},
        repos or {},
        request.sources,
        disk,
        mend_files,
    )
