"""The plan: choices, and the steps that carry them out."""

import importlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

from tensorsmith.catalog import products
from tensorsmith.catalog.eras import Feature
from tensorsmith.catalog.table import product_folders
from tensorsmith.plan import runtime
from tensorsmith.plan.actions import Action
from tensorsmith.plan.choices import Choices
from tensorsmith.standalone.credentials import public_data
from tensorsmith.standalone.files import digest
from tensorsmith.standalone.session import Records
from tensorsmith.system.template import Text

REHEARSE = "rehearse"  # the step that tries what follows the compile; no other step needs it


@dataclass(frozen=True)
class Step:
    """Actions that run in order.

    A finished step is skipped until its actions or their inputs change, one of its `outputs` (files or
    folders) goes missing or a file among them changes, or a step that it `needs` runs again. By default it
    needs every earlier step.
    """

    name: str
    actions: tuple[Action, ...]
    needs: tuple[str, ...] | None = None
    outputs: tuple[Text, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """The form that plans and lock files show."""
        actions = [
            {
                "kind": action.kind or type(action).__name__,
                "description": action.describe(),
                "commands": action.commands(),
            }
            for action in self.actions
        ]
        return {"name": self.name, "actions": actions}


@dataclass(frozen=True)
class Plan:
    """What `plan` prints, `build` runs and `export` writes out."""

    choices: Choices
    steps: tuple[Step, ...]
    locked: Records = field(default_factory=dict)  # what a lock file holds the inputs to

    @property
    def folder_name(self) -> str:
        """The name of the work folder. Plans that can reuse each other's tree and objects share it."""
        choices, request = self.choices, self.choices.request
        label = (
            "source"
            if request.source
            else re.sub(r"[^\w.]+", "-", request.ref or choices.version, flags=re.A)
        )
        identity = [choices.engine, choices.target.arch, request.board, request.target_os, request.plain]
        identity += [request.source, request.ref and request.repository, request.ref]
        return f"{choices.product}-{label[:40]}-{digest(*identity, length=8)}"

    @property
    def artifact_key(self) -> str:
        """The key under which results and lock files name what was built."""
        return "wheel" if self.choices.artifact == "wheel" else "archive"

    @property
    def runtime_packages(self) -> tuple[str, ...]:
        """The pip requirements to install beside the result."""
        return runtime.for_build(self.choices)

    def to_json(self) -> dict[str, Any]:
        """The form that `plan --json` prints and a lock file holds."""
        document = {
            **self.choices.to_json(),
            "runtime_packages": list(self.runtime_packages),
            "steps": [step.to_json() for step in self.steps],
        }
        return dict(public_data(document))


class Recipe(Protocol):
    """What the module that a product's engine names has to offer."""

    def steps(self, choices: Choices) -> Sequence[Step]:
        """The steps, from `source` to `verify`. One of them binds ARTIFACT."""

    def features(self, version: str | None, arch: str) -> Mapping[str, Feature]:
        """What --with and --without may name in a release, or with None in any."""


def recipe_of(product: str, engine: str) -> Recipe:
    """Import a product's recipe from its folder."""
    module = products.get(product).engine[engine].recipe
    return cast("Recipe", importlib.import_module(f"{_package_of(product)}.{module}"))


def declare_product_tables() -> None:
    """Import each product's `tables.py`, which declares the catalog's tables that are its own."""
    for name, folder in product_folders().items():
        if (folder / "tables.py").is_file():
            importlib.import_module(f"{_package_of(name)}.tables")


def make_plan(choices: Choices) -> Plan:
    """Hand the choices to their product's recipe."""
    return Plan(choices, tuple(recipe_of(choices.product, choices.engine_facts.name).steps(choices)))


def _package_of(product: str) -> str:
    """A product's folder is a package inside `tensorsmith.products`, wherever it lies."""
    parent = importlib.import_module("tensorsmith.products")
    root = str(product_folders()[product].parent)
    if root not in parent.__path__:
        parent.__path__.append(root)
    return f"{parent.__name__}.{product}"
