"""Text with placeholders, for values that are known only once a build runs.

A plain `str` is never interpreted, so nothing a user types can turn into a placeholder or into shell syntax.
"""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from tensorsmith.standalone.errors import TensorsmithError
from tensorsmith.standalone.names import split_names


@dataclass(frozen=True)
class Placeholder:
    """Stands for a value that is bound while a build runs."""

    name: str


@dataclass(frozen=True)
class Template:
    """Literal pieces and placeholders in a row. `template / "x"` appends a path component."""

    parts: tuple[str | Placeholder, ...]

    def __truediv__(self, child: "Text") -> "Template":
        return cat(self, "/", child)

    @property
    def name(self) -> str:
        """The name of a template that is exactly one placeholder."""
        (part,) = self.parts
        if not isinstance(part, Placeholder):
            raise TypeError(f"{part!r} is not a placeholder")
        return part.name


Text = str | Template


def ref(name: str) -> Template:
    """The placeholder called `name` (lower case, digits and underscores)."""
    return Template((Placeholder(name),))


def _parts(text: Text) -> tuple[str | Placeholder, ...]:
    return (text,) if isinstance(text, str) else text.parts


def cat(*texts: Text) -> Template:
    """Join texts with nothing between them."""
    parts: list[str | Placeholder] = []
    for part in (part for text in texts for part in _parts(text) if part != ""):
        if isinstance(part, str) and parts and isinstance(parts[-1], str):
            parts[-1] += part
        else:
            parts.append(part)
    return Template(tuple(parts))


def join(separator: str, texts: "list[Text] | tuple[Text, ...]") -> Template:
    """Join texts with `separator` between them."""
    return cat(*[piece for text in texts for piece in (separator, text)][1:])


def with_names(text: str, values: Mapping[str, Text]) -> Text:
    """A text of the catalog with its `{names}` filled in; plain if it then holds no placeholder."""
    filled = cat(*split_names(text, values))
    return filled if any(isinstance(part, Placeholder) for part in filled.parts) else show(filled)


def fill(text: Text, bindings: Mapping[str, str]) -> str:
    """The text with every placeholder replaced by its value."""
    try:
        return "".join(part if isinstance(part, str) else bindings[part.name] for part in _parts(text))
    except KeyError as missing:
        raise TensorsmithError(
            f"No earlier step provided <{missing.args[0]}>.",
            "This is a fault in the recipe; please report it with the output of `tensorsmith plan`.",
        ) from None


def show(text: Text) -> str:
    """The text for people to read, with placeholders as `<name>`."""
    return "".join(part if isinstance(part, str) else f"<{part.name}>" for part in _parts(text))


def variable(placeholder: Template) -> str:
    """The shell variable that holds a placeholder's value in an exported script."""
    return f"TS_{placeholder.name.upper()}"


def sh(*texts: Text) -> str:
    """Shell words, one for each text, quoted so that literal pieces stay literal."""
    return " ".join(_word(text) for text in texts)


def readable(command: str) -> str:
    """A shell command for people to read, with its placeholders as `<name>`."""
    return re.sub(r'"\$\{TS_(\w+)\}"', lambda name: f"<{name[1].lower()}>", command)


def _word(text: Text) -> str:
    pieces = (
        shlex.quote(part) if isinstance(part, str) else f'"${{{variable(Template((part,)))}}}"'
        for part in _parts(text)
    )
    return "".join(pieces) or "''"
