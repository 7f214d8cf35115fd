"""Prints the result of `tensorsmith bench --profile`."""

from collections.abc import Sequence

from tensorsmith.checks.profile import Profile
from tensorsmith.cli.output import Output


def show_profiles(profiles: Sequence[Profile], out: Output) -> None:
    """Print, for each model, its operators by time and the nodes that XNNPACK left out."""
    for profile in profiles:
        nodes = profile.delegated + sum(each.nodes for each in profile.outside)
        threads = f"{profile.threads} thread{'s' if profile.threads > 1 else ''}"
        out.line(f"{profile.model}, {threads}: XNNPACK took {profile.delegated} of {nodes} nodes", "bold")
        for table in (_times(profile), _left_out(profile)):
            if len(table) > 1:
                out.line()
                out.table(table)
        out.line()
    if any(profile.operators for profile in profiles):
        out.line(
            "An XNNPACK operator includes those fused into it, and is timed in whole microseconds.", "dim"
        )
    else:
        out.line("This wheel cannot time its operators. One from `tensorsmith build lite 2.14.1` can.")


def _times(profile: Profile) -> list[list[str]]:
    total = max(sum(each.ms for each in profile.operators), 1e-6)
    rows = [
        [
            each.name,
            "XNNPACK" if each.xnnpack else "Lite",
            str(each.calls),
            f"{each.ms:.3f}",
            f"{each.ms / total:.0%}",
        ]
        for each in profile.operators
    ]
    return [["Operator", "Runs in", "Calls", "ms", "Share"], *rows]


def _left_out(profile: Profile) -> list[list[str]]:
    rows = [[each.name, str(each.nodes), each.reason or "not known"] for each in profile.outside]
    return [["Outside XNNPACK", "Nodes", "Why"], *rows]
