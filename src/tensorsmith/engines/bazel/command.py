"""Putting together Bazel's command line, for one version of Bazel. Nothing here touches the machine."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tensorsmith.catalog import bazel as catalog
from tensorsmith.engines.bazel import folders
from tensorsmith.engines.bazel.remote import Remote
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.placeholders import JOBS, SOURCE
from tensorsmith.standalone.errors import UsageError
from tensorsmith.system.template import Text, cat, ref, show, with_names

PATH = ref("bazel_path")
HEAP_MB = ref("bazel_heap_mb")
RAM_MB = ref("bazel_ram_mb")  # what is left for actions
OUTPUT_ROOT = ref("bazel_root")
DISK_CACHE = ref("bazel_disk_cache")
REPOSITORY_CACHE = ref("bazel_repository_cache")

HEAP_SHARE, HEAP_LEAST, HEAP_MOST = 3, 512, 4096  # a third of the memory, within these MB
_NATIVE = re.compile(r"(-m(?:arch|cpu|tune)=)native\b")
_REPOSITORY = re.compile(r"[A-Za-z][\w.+~-]*", re.ASCII)


@dataclass(frozen=True)
class BazelSettings:
    """What a request asks of every Bazel command."""

    version: str
    toolchain: str = ""  # goes into each action's cache key
    user_repos: Mapping[str, Text] = field(default_factory=dict)
    user_args: tuple[str, ...] = ()
    remote: Remote = field(default_factory=Remote)


def heap_mb(memory_mb: int) -> int:
    """The cap on Bazel's own JVM."""
    return min(max(memory_mb // HEAP_SHARE, HEAP_LEAST), HEAP_MOST)


def flags(role: str, version: str, value: Text = "") -> list[Text]:
    """The flags that do `role`, as `version` spells them."""
    values = {"jobs": JOBS, "ram": RAM_MB, "heap": HEAP_MB, "value": value}
    return [with_names(flag, values) for flag in catalog.options(role, version)]


def startup(version: str, name: str) -> list[Text]:
    """The options that go before `build`."""
    return [
        cat("--output_user_root=", OUTPUT_ROOT / "user"),
        cat("--output_base=", OUTPUT_ROOT / name),
        *flags("startup", version),
    ]


def managed(settings: BazelSettings, version: str) -> list[Text]:
    """The options that tensorsmith adds to every build: output, limits, caches and remote services."""
    options = [
        *flags("output", version),
        *flags("limits", version),
        *flags("repository-cache", version, REPOSITORY_CACHE),
        *flags("action-env", version, f"TENSORSMITH_TOOLCHAIN={settings.toolchain}"),
    ]
    remote = settings.remote
    if not remote:
        return [*options, *flags("disk-cache", version, DISK_CACHE)]
    for role, address in (("remote-cache", remote.cache), ("remote-executor", remote.executor)):
        options += flags(role, version, address) if address else []
    return [*options, *flags("remote", version)]


def overrides(repos: Mapping[str, Text]) -> list[Text]:
    """The options that replace repositories with folders."""
    return [cat(f"--override_repository={name}=", folder) for name, folder in repos.items()]


def parse_overrides(pairs: Iterable[str]) -> dict[str, Text]:
    """Read --override-repo's values."""
    repos: dict[str, Text] = {}
    for pair in pairs:
        name, _, folder = pair.removeprefix("@").partition("=")
        if not folder or not _REPOSITORY.fullmatch(name):
            raise UsageError(
                f"--override-repo {pair!r} is not NAME=DIR.", "For example: XNNPACK=/src/xnnpack"
            )
        repos[name] = folder
    return repos


def toolchain_key(choices: Choices, options: Iterable[Text]) -> str:
    """Bazel keys its caches by the compiler's path only. This names what else decides an object's bytes."""
    parts = [choices.compiler.name, choices.compiler.version, choices.build_host.os or ""]
    if any(is_native(show(option)) for option in options):
        parts.append(choices.build_host.cpu or "")
    return re.sub(r"[^\w.]+", "-", " ".join(parts).strip(), flags=re.ASCII)


def is_native(text: str) -> bool:
    """Whether some flag in `text` means "the CPU that the compiler runs on"."""
    return bool(_NATIVE.search(text))


def spell_out(option: Text, choices: Choices) -> Text:
    """Replace `native` with the planned CPU: a remote worker, or a cache's other user, has another."""
    if not isinstance(option, str):
        return cat(*(spell_out(p, choices) if isinstance(p, str) else ref(p.name) for p in option.parts))

    def named(found: re.Match[str]) -> str:
        same_cpu = choices.cpu == choices.build_host.cpu
        flag = next((flag for flag in choices.cpu_flags if flag.startswith(found[1])), None)
        if not (same_cpu and flag):
            raise native_error(found[0])
        return flag

    return _NATIVE.sub(named, option)


def native_error(where: str) -> UsageError:
    """The refusal to send `native` to another machine."""
    return UsageError(
        f"{where} would mean another CPU on each machine that shares the remote cache or executor.",
        "Leave it out and name the CPU with --cpu.",
    )


@dataclass(frozen=True)
class BuildCommand:
    """One `bazel build`. The results are under `workspace/bazel-bin`.

    `name` names the output base. `repos` replace repositories, unless the user replaces the same ones.
    `sources` is the request's: with `distro`, an exported script downloads nothing either.
    """

    targets: tuple[str, ...]
    options: tuple[Text, ...]
    settings: BazelSettings
    workspace: Text = SOURCE
    name: str = "main"
    env: Mapping[str, Text] = field(default_factory=dict)
    repos: Mapping[str, Text] = field(default_factory=dict)
    sources: str = field(default="auto", compare=False)
    disk: folders.Disk = field(default=folders.Disk(), compare=False)
    mend_files: bool = field(default=True, compare=False)
    runs_python: bool = True  # if not, the Python environment stays off PATH, and so out of every cache key

    def describe(self) -> str:
        names = (target.rpartition(":")[2] for target in self.targets)
        return f"Build {', '.join(names)} with Bazel"

    def arguments(self, version: str, *, downloads: bool, defaults: Mapping[str, Text]) -> list[Text]:
        """The options after `build`. The user's come last, so that they win."""
        return [
            *managed(self.settings, version),
            *([] if downloads else flags("no-downloads", version)),
            *overrides({**defaults, **self.repos, **self.settings.user_repos}),
            *self.options,
            *self.settings.user_args,
        ]

    def environment(self) -> dict[str, Text]:
        """What is added to a clean environment."""
        return {"PATH": PATH, "TMPDIR": OUTPUT_ROOT / "tmp", **self.env}
