"""What an action has at hand while it runs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tensorsmith.standalone.session import Records, Reporter, Session
from tensorsmith.system.cache import Cache
from tensorsmith.system.template import Template, Text, fill


@dataclass
class Context(Session):
    """A session that also holds the values of placeholders, which `run` fills in."""

    cache: Cache
    bindings: dict[str, str] = field(default_factory=dict)
    reporter: Reporter = field(default_factory=Reporter)
    write_log: Callable[[str], None] | None = None
    offline: bool = False
    sources: str = "auto"
    mirror: str | None = None
    records: Records = field(default_factory=dict)
    locked: Records = field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    replaced_files: dict[Path, tuple[str, int]] = field(default_factory=dict, repr=False)
    mend: bool = True  # whether a compile may apply the catalog's cures to the files that fail

    def text(self, text: Text) -> str:
        """A text's value."""
        return fill(text, self.bindings)

    def path(self, text: Text) -> Path:
        """A text's value, as a path."""
        return Path(self.text(text))

    def bind(self, placeholder: Template, value: str | Path) -> None:
        """Give a placeholder its value, for this and later steps."""
        self.bindings[placeholder.name] = str(value)

    def _value(self, word: Text | Path) -> str:
        return str(word) if isinstance(word, Path) else self.text(word)
