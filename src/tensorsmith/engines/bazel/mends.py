"""Mends in Bazel's terms: options that change the command lines of single files."""

import re
from pathlib import Path

from tensorsmith.engines.bazel import command
from tensorsmith.engines.mending.failures import FailedCompile, FailureReader
from tensorsmith.engines.mending.mender import Mender
from tensorsmith.standalone.files import digest, write_file
from tensorsmith.system.context import Context
from tensorsmith.system.template import Text

_FOR_TOOL = " [for tool]"  # after the name of a file that is compiled for one of the build's own programs
_TOOL_OUTPUT = re.compile(r"bazel-out/(?:host|[^/]*-exec[^/]*)/")


def mender_for(ctx: Context, action: command.BuildCommand) -> Mender:
    """The mender of one `bazel build`."""
    base, workspace = ctx.path(command.OUTPUT_ROOT / action.name), ctx.path(action.workspace)
    options = [ctx.text(option) for option in (*action.options, *action.settings.user_args)]
    # What --copt and its kin give, every file gets: that is the plan's or the user's choice, not a file's fault.
    keep = [
        option.partition("opt=")[2] for option in options if re.match(r"--(host_)?c(xx|only)?opt=", option)
    ]

    def locate(name: str) -> Path:
        return (base if name.removeprefix("./").startswith("external/") else workspace) / name

    state = base.with_name(f"{action.name}-mends") / "found.json"
    return Mender(ctx, state, digest(action.settings.toolchain, options), locate, keep)


def failed_files(reader: FailureReader) -> dict[str, FailedCompile]:
    """The failed compiles by the names that their mends have."""
    return {
        failure.source + (_FOR_TOOL if _TOOL_OUTPUT.match(failure.value_of("-o")) else ""): failure
        for failure in reader.failures()
    }


def options(ctx: Context, mender: Mender, version: str) -> list[Text]:
    """The options that make the mends. A file's flags change the cache key of its action and no other."""
    whole = (option for changes in mender.changes.values() for change in changes for option in change.options)
    result: list[Text] = list(dict.fromkeys(whole))
    for file in mender.changes:
        flags = mender.flags(file) + [_removal(ctx, flag) for flag in mender.removed(file)]
        # A comma or an at sign would end the pattern, so every such character is given by its code.
        pattern = re.sub(r"[^\w/]", lambda found: f"\\x{{{ord(found[0]):x}}}", file.removesuffix(_FOR_TOOL))
        value = f"^{pattern}$@" + ",".join(flag.replace(",", "\\,") for flag in flags)
        if flags:
            result += command.flags(
                "tool-file-flags" if file.endswith(_FOR_TOOL) else "file-flags", version, value
            )
    return result


def _removal(ctx: Context, flag: str) -> str:
    """Bazel can only add flags to a file, but GCC's driver deletes those that a spec file names."""
    path = ctx.path(command.OUTPUT_ROOT / "specs" / digest(flag))
    write_file(path, f"*self_spec:\n+ %<{flag.removeprefix('-')}\n\n")
    return f"-specs={path}"
