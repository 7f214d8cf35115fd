"""Actions that call a standalone function: `build` imports it, and an exported script carries it."""

import ast
import importlib.resources
import json
import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from tensorsmith.plan.actions import STANDALONE, Action, here_document, resource
from tensorsmith.plan.placeholders import WORK
from tensorsmith.system.context import Context
from tensorsmith.system.template import Template, Text, cat, sh, variable

Argument = Any  # a Text, a tuple of them, or data that JSON can hold


class Invocation:
    """A call of a function in `standalone`. With `bind`, its result becomes that placeholder's value."""

    def __init__(
        self, function: Callable[..., object], /, bind: Template | None = None, **arguments: Argument
    ) -> None:
        self.function, self.bind, self.arguments = function, bind, arguments

    def run(self, ctx: Context) -> Any:
        """Call it here. The arguments arrive just as they would through a script."""
        values: dict[str, Any] = {}
        for name, value in self.arguments.items():
            if _is_texts(value):
                values[name] = [ctx.text(item) for item in value]
            else:
                values[name] = ctx.text(value) if isinstance(value, Text) else json.loads(json.dumps(value))
        result = self.function(ctx, **values)
        if self.bind:
            ctx.bind(self.bind, str(result))
        return result

    def shell(self) -> str:
        """The Bash command that calls it."""
        words: list[Text] = [f"{self._module}.{self.function.__name__}"]
        for name, value in self.arguments.items():
            if _is_texts(value):
                words += [cat(f"{name}+=", item) for item in value]
            else:
                words.append(
                    cat(f"{name}=", value) if isinstance(value, Text) else f"{name}:={json.dumps(value)}"
                )
        command = "ts_call " + sh(*words)
        return f"{variable(self.bind)}=$({command})" if self.bind else command

    def definitions(self) -> list[str]:
        """The Bash functions that write its module, and those that it imports, for `ts_call`."""
        return [_program_definition(name) for name in with_imports(["__main__", self._module])]

    @property
    def _module(self) -> str:
        return self.function.__module__.removeprefix(f"{STANDALONE}.")


@dataclass(frozen=True)
class Call(Action):
    """An action that is one call of a standalone function, and so the same in a build and in a script."""

    @abstractmethod
    def invocation(self) -> Invocation:
        """The function and its arguments."""

    def run(self, ctx: Context) -> None:
        self.invocation().run(ctx)

    def shell(self) -> list[str]:
        return [self.invocation().shell()]

    def definitions(self) -> list[str]:
        return self.invocation().definitions()


def _is_texts(value: object) -> bool:
    return isinstance(value, tuple) and bool(value) and all(isinstance(item, Text) for item in value)


def with_imports(modules: Sequence[str]) -> list[str]:
    """The files of some standalone modules, and of all that they import from each other."""
    root, found = importlib.resources.files(STANDALONE), []
    waiting = list(modules)
    while waiting:
        module = waiting.pop()
        name = module.replace(".", "/") + ".py"
        if name not in found and root.joinpath(name).is_file():
            found.append(name)
            waiting += _imports_of(module)
    return sorted(found)


@cache
def _imports_of(module: str) -> list[str]:
    """What a module's relative imports may name: modules, and also functions, which have no file."""
    found = []
    for node in ast.parse(resource(STANDALONE, module.replace(".", "/") + ".py")).body:
        if isinstance(node, ast.ImportFrom) and node.level:
            package = [*module.split(".")[: -node.level], *filter(None, [node.module])]
            found += [".".join(package), *(".".join([*package, alias.name]) for alias in node.names)]
    return found


def _program_definition(name: str) -> str:
    target = sh(WORK / "programs/standalone" / name)
    label = re.sub(r"\W", "_", name.removesuffix(".py"))
    return f"ts_program_{label}() {{\n  ts_write {target} {here_document(resource(STANDALONE, name))}\n}}"
