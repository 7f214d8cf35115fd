"""Whether the sources are upstream's or Debian's. Neither ever stands in for the other unasked."""

from tensorsmith.catalog import distro
from tensorsmith.resolve.choices import Choices
from tensorsmith.sources.store import pinned
from tensorsmith.system.context import Context
from tensorsmith.system.errors import TensorsmithError
from tensorsmith.system.text import sh


def planned(choices: Choices) -> str:
    """`distro` or `upstream`. Under `auto`, Debian's files serve where they are known to build."""
    request = choices.request
    if request.sources != "auto":
        return request.sources
    # Bazel needs what Debian's tree leaves out, and a tree of the user's own says what it depends on.
    if choices.product != "lite" or choices.engine != "cmake" or request.source or request.ref:
        return "upstream"
    compiler_from = choices.board.compiler_from if choices.board else None
    glibc = compiler_from.glibc if compiler_from else choices.target.glibc
    return "distro" if distro.builds_lite(choices.version, choices.target.arch, glibc) else "upstream"


def held_to(ctx: Context, name: str, origin: str) -> str:
    """`origin`, except that under `auto` a lock file being repeated says where the input `name` is from."""
    locked = pinned(ctx, name).get("origin")
    return str(locked) if ctx.sources == "auto" and locked in ("upstream", "distro") else origin


def not_in_distro(what: str) -> TensorsmithError:
    """The error for something that Debian's archive does not have."""
    return TensorsmithError(
        f"Debian's archive does not have {what}; it has only {', '.join(distro.releases())}.",
        "Use --sources upstream, or build a release that it has.",
    )


def shell_refusal(what: str) -> str:
    """The same error in bash."""
    return f"echo {sh(not_in_distro(what).message)} >&2; exit 1"
