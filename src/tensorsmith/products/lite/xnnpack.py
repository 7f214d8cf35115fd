"""The changes that depend on which XNNPACK is built: the lite_xnnpack table as actions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from tensorsmith.catalog.rows import matching
from tensorsmith.plan.actions import Action, Composite, WriteFile, resource
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.placeholders import DEPS, ORIGIN, SOURCE
from tensorsmith.products.lite.tables import SourceChange, lite_xnnpack
from tensorsmith.sources.changes import Edit
from tensorsmith.system.context import Context
from tensorsmith.system.template import sh


@dataclass(frozen=True)
class XnnpackChange(Composite):
    """A change that is made only when the dependencies came from one origin."""

    origin: ClassVar[str]
    owner: ClassVar[str]

    name: str
    why: str
    actions: tuple[Action, ...]

    def describe(self) -> str:
        return f"With {self.owner}'s XNNPACK, make the {self.name} change"

    def parts(self) -> Sequence[Action]:
        return self.actions

    def run(self, ctx: Context) -> None:
        if ctx.text(ORIGIN) == self.origin:
            super().run(ctx)
            ctx.record("patches", self.name, {"why": self.why})

    def shell(self) -> list[str]:
        return [f"if [ {sh(ORIGIN)} = {self.origin} ]; then", *super().shell(), "fi"]


@dataclass(frozen=True)
class ForDistroXnnpack(XnnpackChange):
    """A change for the XNNPACK in Debian's archive."""

    origin: ClassVar[str] = "distro"
    owner: ClassVar[str] = "Debian"


@dataclass(frozen=True)
class ForUpstreamXnnpack(XnnpackChange):
    """A change for the XNNPACK that the tree pins."""

    origin: ClassVar[str] = "upstream"
    owner: ClassVar[str] = "upstream"


def xnnpack_changes(choices: Choices) -> list[XnnpackChange]:
    """The changes that suit this build."""
    for_upstream = lite_xnnpack().upstream_changes if choices.origin == "upstream" else ()
    lists = {ForDistroXnnpack: lite_xnnpack().changes, ForUpstreamXnnpack: for_upstream}
    return [
        change(row.id, row.why, _actions(row))
        for change, rows in lists.items()
        for row in matching(rows, choices.facts)
    ]


def _listed(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


def _actions(change: SourceChange) -> tuple[Action, ...]:
    folder = (DEPS if change.folder.split("/")[0] == "xnnpack" else SOURCE) / change.folder
    actions: list[Action] = []
    for header in _listed(change.header):
        actions.append(WriteFile(folder / header, resource(__package__, f"cxx/{header}")))
    for edit in change.edits:
        for name in _listed(edit.file or change.file):
            actions.append(
                Edit(folder / name, edit.old, edit.new, edit.count, edit.regex, optional=edit.optional)
            )
    return tuple(actions)
