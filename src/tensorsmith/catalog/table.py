"""The catalog's tables: the built-in data files, with the user's own catalog laid over them.

The table NAME is made of `data/NAME.toml` and `data/NAME/*.toml`, here and in each product's folder. In the
user's file it is the top-level table NAME: `[releases."2.23"]` there adds to `data/releases.toml`.
"""

import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import tomli

from tensorsmith.catalog.parsing import BUILT_IN_ROW, DataError, parse
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import UsageError, did_you_mean
from tensorsmith.system.userinput import read_toml

Data = dict[str, Any]
_Content = TypeVar("_Content")

PRODUCT_FILE = "product.toml"
_HERE = Path(__file__).parent
DATA = _HERE / "data"
_NOT_INHERITED = ("shipped", "source", "unconfirmed", "latest")
_FIX = "Correct that entry; docs/configuration.md shows the format."


class Table(Generic[_Content]):
    """Call it for the table's content, which is shared and must not be changed.

    A `name` such as `bazel.lite` is a product's part of a table. `built_in` supplies built-in data that lies
    in other files, and `complete` fills in what the merged data leaves to defaults.
    """

    declared: ClassVar[dict[str, "Table[Any]"]] = {}

    def __init__(
        self,
        name: str,
        kind: type[_Content],
        *,
        built_in: Callable[[], Data] = dict,
        complete: Callable[[Data], Data] = dict,
    ) -> None:
        self._name, self._kind, self._more, self._complete = name, kind, built_in, complete
        self._loaded: dict[tuple[str | None, ...], _Content] = {}
        Table.declared[name] = self

    def __call__(self) -> _Content:
        settings = _settings()
        if settings not in self._loaded:
            self._loaded[settings] = self._load()
        return self._loaded[settings]

    def _load(self) -> _Content:
        name, _, part = self._name.partition(".")
        users = _numbered(_user_tables().get(name, {}))
        data = _overlay(_join([built_in_data(name), self._more()]), users)
        if part:
            data = data.get(part, {})
        elif name != "products":
            data = {key: value for key, value in data.items() if key not in product_folders()}
        try:
            return parse(self._complete(data), self._kind, self._name)
        except DataError as error:
            raise UsageError(f"{user_file() if users else 'The catalog'}: {error}", _FIX) from None


def check_user_catalog() -> None:
    """Refuse a mistake in any of the user's tables, whether or not this command reads that table."""
    for name, data in _user_tables().items():
        tables = {key: table for key, table in Table.declared.items() if key.partition(".")[0] == name}
        if not tables:
            known = {key.partition(".")[0] for key in Table.declared}
            raise UsageError(f"{user_file()}: unknown table {name!r}.", did_you_mean(name, known))
        parts = [key.partition(".")[2] for key in tables]
        if name not in tables and (unknown := sorted(data.keys() - parts)):
            message = f"{user_file()}: {name}: unknown key {unknown[0]!r}."
            raise UsageError(message, did_you_mean(unknown[0], parts))
        for table in tables.values():
            table()


def inherit_by_series(name: str, data: Data) -> Data:
    """Sort a table that is keyed by series, and let a series of the user's inherit from the one before it."""
    own, result = built_in_data(name), {}
    before: Data = {}
    for series in sorted(data, key=versions.key):
        row = data[series]
        if series != "source" and not re.fullmatch(r"[0-9]+\.[0-9]+", series):
            raise DataError(f'{name}.{series} is not a series: write it in quotes, as in [{name}."2.23"].')
        if series not in own and isinstance(row, dict):
            inherited = {key: value for key, value in before.items() if key not in _NOT_INHERITED}
            row = inherited | ({"latest": f"{series}.0"} if "latest" in before else {}) | row
        result[series] = row
        before = row if series != "source" and isinstance(row, dict) else before
    return result


def config_folder() -> Path:
    """The folder of the user's own settings and catalog."""
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "tensorsmith")


def user_file() -> Path | None:
    """The user's catalog: `TENSORSMITH_CATALOG`, else catalog.toml in the configuration folder."""
    if named := os.environ.get("TENSORSMITH_CATALOG"):
        return Path(os.path.expanduser(named))
    default = config_folder() / "catalog.toml"
    return default if os.path.isfile(default) else None


def product_folders() -> dict[str, Path]:
    """Each product's folder by name: tensorsmith's own, and those inside the folder `TENSORSMITH_PRODUCTS`."""
    roots = [_HERE.with_name("products"), *map(Path, filter(None, [os.environ.get("TENSORSMITH_PRODUCTS")]))]
    return {
        file.parent.name: file.parent for root in roots for file in sorted(root.glob(f"*/{PRODUCT_FILE}"))
    }


def built_in_data(name: str) -> Data:
    """A table as the data files have it, before the user's catalog and the types are applied."""
    folders = [folder / "data" for folder in (_HERE, *product_folders().values())]
    patterns = (f"{name}.toml", f"{name}/*.toml")
    return _join(
        read_data(file) for folder in folders for each in patterns for file in sorted(folder.glob(each))
    )


@cache
def read_data(path: Path) -> Data:
    """One data file."""
    return tomli.loads(path.read_text(encoding="utf-8"))


def _settings() -> tuple[str | None, ...]:
    """The variables that decide which catalog is in use."""
    return tuple(map(os.environ.get, ("TENSORSMITH_CATALOG", "XDG_CONFIG_HOME", "TENSORSMITH_PRODUCTS")))


def _user_tables() -> Data:
    path = user_file()
    tables = read_toml(path, "catalog") if path else {}
    for name, value in tables.items():
        if not isinstance(value, dict):
            fix = f"Write it as [{name}.NAME] or [[{name}.NAME]]."
            raise UsageError(f"{path}: {name} is not a table.", fix)
    return tables


def _is_rows(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _numbered(data: Any) -> Any:
    """The user's data, with each row of a list marked as theirs."""
    if _is_rows(data):
        return [row | {"user_row": number} for number, row in enumerate(data, 1)]
    return {key: _numbered(value) for key, value in data.items()} if isinstance(data, dict) else data


def _join(files: Iterable[Data]) -> Data:
    """One table from several built-in files. Their lists of rows follow each other."""
    joined: Data = {}
    for data in files:
        for key, value in data.items():
            if isinstance(value, dict):
                joined[key] = _join([joined.get(key, {}), value])
            else:
                joined[key] = [*joined.get(key, ()), *value] if _is_rows(value) else value
    return joined


def _overlay(base: Any, users: Any) -> Any:
    """Merge tables key by key. The user's rows of a list go first, each replacing the row with its `id`."""
    if isinstance(base, dict) and isinstance(users, dict):
        return base | {key: _overlay(base.get(key), value) for key, value in users.items()}
    if _is_rows(base) and _is_rows(users):
        replaced = [row["id"] for row in users if "id" in row]
        kept = [row for row in base if row.get("id") not in replaced]
        return [*(_with_built_in_row(row, base) for row in users), *kept]
    return users


def _with_built_in_row(row: Data, base: list[Data]) -> Data:
    """A user's row, together with the one that it replaces, from which parsing may complete it."""
    same_id = [each for each in base if "id" in row and each.get("id") == row["id"]]
    return row | {BUILT_IN_ROW: same_id[0]} if same_id else row
