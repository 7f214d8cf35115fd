"""The action that gives a build its Bazel."""

from dataclasses import dataclass, field

from tensorsmith.catalog import bazel as catalog
from tensorsmith.plan.actions import Action, Bind
from tensorsmith.plan.calls import Call, Invocation
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.placeholders import BAZEL, CACHE
from tensorsmith.standalone import versions
from tensorsmith.standalone.bazel import (
    FOLDER,
    MOVE_CACHE,
    Bazel,
    check_path,
    from_installed,
    from_release,
    require_plain_path,
    set_up_conda,
)
from tensorsmith.standalone.errors import NoPlanError, TensorsmithError
from tensorsmith.store import conda
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text, ref, sh, variable
from tensorsmith.toolchain.bazel import origins
from tensorsmith.toolchain.python import program_fingerprint

BAZEL_DIR = ref("bazel_dir")  # holds `bazel` and nothing else
BAZEL_VERSION = ref("bazel_version")  # of the one provided, which may not be the one planned
_PREFIX = ref("bazel_prefix")


def bazel_actions(choices: Choices) -> tuple[Action, ...]:
    """Bind BAZEL, BAZEL_DIR and BAZEL_VERSION."""
    if (choice := choices.bazel) is None:
        return ()
    lisks = [tool.path or "bazelisk" for tool in choices.build_host.tools("bazelisk")]
    upstream = choices.request.sources != "distro"
    own = choice.path or "bazel" if choice.origin == "host" else None
    if own is None or own in lisks:  # bazelisk downloads from upstream
        own = (own or lisks[0]) if lisks and upstream and not choices.request.offline else None
    origin = choice.origin if choice.origin == "source" else "auto" if upstream else "conda"
    pin = choices.request.bazel or ""
    return (ProvideBazel(choice.version, origin, own, choices.build_host.arch, pin),)


@dataclass(frozen=True)
class ProvideBazel(Action):
    """Use the user's `own` Bazel or bazelisk if it works; else get one from `origin`."""

    version: str
    origin: str = "auto"
    own: str | None = None
    arch: str = "x86_64"
    pin: str = field(default="", compare=False)  # --bazel, which is honoured or refused

    def describe(self) -> str:
        return f"Use {self.own} as Bazel {self.version}" if self.own else f"Provide Bazel {self.version}"

    def inputs(self, ctx: Context) -> list[str]:
        return [program_fingerprint(self.own)] if self.own else []

    def run(self, ctx: Context) -> None:
        require_plain_path(ctx.cache.root)
        bazel = self._own(ctx) or origins.obtain(ctx, self.version, self.origin)
        if self.pin and not ctx.locked and not versions.matches(bazel.version, self.pin):
            raise NoPlanError(
                f"--bazel {self.pin} cannot be honoured: only Bazel {bazel.version} is available.",
                f"Use --bazel {bazel.version}, or leave --bazel out.",
            )
        ctx.bind(BAZEL, bazel.program)
        ctx.bind(BAZEL_DIR, bazel.program.parent)
        ctx.bind(BAZEL_VERSION, bazel.version)
        ctx.record("toolchains", "bazel", {"version": bazel.version, "origin": bazel.origin})

    def _own(self, ctx: Context) -> Bazel | None:
        if not self.own:
            return None
        try:
            prefix = from_installed(ctx, self.own, self.version)
        except TensorsmithError as error:
            ctx.notice(f"Providing another Bazel, because {self.own} does not work. {error.message}")
            return None
        return Bazel(ctx.cache.info(prefix.parent.name, prefix.name)["version"], "host", prefix)

    def shell(self) -> list[str]:
        calls = (
            [Invocation(from_installed, _PREFIX, program=self.own, version=self.version)] if self.own else []
        )
        if self.origin != "conda" and (url := catalog.binary_url(self.version, self.arch)):
            calls.append(Invocation(from_release, _PREFIX, url=url, version=self.version))
        exact, family = origins.conda_specs(self.version)
        specs = [exact, f"bazel {self.pin}.*" if self.pin else family]
        folder = conda.shell_folder("bazel", specs)
        lines = conda.shell_lines(
            folder, [[spec] for spec in dict.fromkeys(specs)], Invocation(set_up_conda, prefix=folder).shell()
        )
        lines.append(f"{variable(_PREFIX)}={sh(folder)}")
        if calls:
            tries = " || ".join(call.shell() for call in calls)
            lines = [f"if ! {{ {tries}; }}; then", *(f"  {line}" for line in lines), "fi"]
        return [*lines, *Bind(BAZEL_DIR, _PREFIX / FOLDER).shell(), *Bind(BAZEL, BAZEL_DIR / "bazel").shell()]

    def definitions(self) -> list[str]:
        return Invocation(from_release).definitions()


@dataclass(frozen=True)
class CheckPath(Call):
    """Stop if a path, or what its links lead to, has a character that Bazel's rules cannot take."""

    path: Text
    what: str
    remedy: str

    def describe(self) -> str:
        return f"Check that Bazel can use the path of {self.what}"

    def invocation(self) -> Invocation:
        return Invocation(check_path, path=self.path, what=self.what, remedy=self.remedy)


CACHE_CHECK = CheckPath(CACHE, "the cache", MOVE_CACHE)


def compiler_checks(choices: Choices) -> tuple[Action, ...]:
    """The check of an installed compiler's path. A provided one lies in the cache."""
    path = choices.compiler.path
    return (CheckPath(path, "the compiler", "Give --compiler a version, or a copy"),) if path else ()
