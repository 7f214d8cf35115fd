"""The changes that depend on which XNNPACK is built: catalog/data/lite_xnnpack.toml as actions."""

from typing import ClassVar

from tensorsmith.catalog.load import Table, table
from tensorsmith.recipes.lite.cmake import situation
from tensorsmith.resolve.choices import Choices
from tensorsmith.sources.actions import Edit
from tensorsmith.system.actions import Action, WriteFile, frozen_action, resource
from tensorsmith.system.context import Context
from tensorsmith.system.refs import DEPS, ORIGIN, SOURCE
from tensorsmith.system.text import sh


@frozen_action
class XnnpackChange(Action):
    """A change that is made only when the dependencies came from one origin."""

    origin: ClassVar[str]
    owner: ClassVar[str]

    name: str
    why: str
    actions: tuple[Action, ...]

    def describe(self) -> str:
        return f"With {self.owner}'s XNNPACK, make the {self.name} change"

    def run(self, ctx: Context) -> None:
        if ctx.text(ORIGIN) == self.origin:
            for action in self.actions:
                action.run(ctx)
            ctx.record("patches", self.name, {"why": self.why})

    def shell(self) -> list[str]:
        lines = [line for action in self.actions for line in action.shell()]
        return [f"if [ {sh(ORIGIN)} = {self.origin} ]; then", *lines, "fi"]


@frozen_action
class ForDistroXnnpack(XnnpackChange):
    """A change for the XNNPACK in Debian's archive."""

    origin: ClassVar[str] = "distro"
    owner: ClassVar[str] = "Debian"


@frozen_action
class ForUpstreamXnnpack(XnnpackChange):
    """A change for the XNNPACK that the tree pins."""

    origin: ClassVar[str] = "upstream"
    owner: ClassVar[str] = "upstream"


def xnnpack_changes(choices: Choices) -> list[XnnpackChange]:
    """The changes that suit this build."""
    lists = {"changes": ForDistroXnnpack, "upstream_changes": ForUpstreamXnnpack}
    return [
        change(row["id"], row["why"], _actions(row))
        for name, change in lists.items()
        for row in situation(choices).select(table("lite_xnnpack")[name])
    ]


def _actions(change: Table) -> tuple[Action, ...]:
    folder = (DEPS if change["folder"].split("/")[0] == "xnnpack" else SOURCE) / change["folder"]
    actions: list[Action] = []
    if header := change.get("header"):
        actions.append(WriteFile(folder / header, resource(f"{__package__}.cxx", header)))
    for edit in change["edits"]:
        named = edit.get("file") or change["file"]
        options = {"count": 1} | {key: edit[key] for key in ("count", "regex", "optional") if key in edit}
        for name in [named] if isinstance(named, str) else named:
            actions.append(Edit(folder / name, edit["old"], edit["new"], **options))
    return tuple(actions)
