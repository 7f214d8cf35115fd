"""Choices from `tensorsmith.toml` and from `TENSORSMITH_*` variables."""

import contextlib
import os
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tensorsmith.catalog import products
from tensorsmith.catalog.table import config_folder
from tensorsmith.request.model import TOOLS
from tensorsmith.request.normalise import named, read
from tensorsmith.request.options import OPTIONS, Option
from tensorsmith.standalone.errors import UsageError, did_you_mean
from tensorsmith.system.userinput import misread_elsewhere, read_toml

FILE = "tensorsmith.toml"
_VERSIONS = ("version", *TOOLS)

Settings = dict[Option, Any]


class Layer(NamedTuple):
    """The choices made in one place. `file` is None for the environment and the command line."""

    settings: Settings
    file: Path | None = None


def layers(product: str, file: str | None, remarks: list[str], notify: Callable[[str], None]) -> list[Layer]:
    """Read the user's file, the project's file (or the named one) and the environment, weakest first.

    `remarks` receives doubts about a value, and `notify` hears of a file that is passed over.
    """
    file = file or os.environ.get("TENSORSMITH_CONFIG")
    paths = [Path(os.path.expanduser(file))] if file else list(_usual_files(notify))
    found = [Layer(settings, path) for path in paths for settings in _from_file(path, product, remarks)]
    found.append(Layer(_from_environment()))
    foreign = [option for option in OPTIONS if product and option.is_foreign_to(products.get(product))]
    return [
        Layer({option: value for option, value in settings.items() if option not in foreign}, path)
        for settings, path in found
    ]


def _usual_files(notify: Callable[[str], None]) -> Iterator[Path]:
    """The files that are read unasked. One can name programs to run, so another user's is not among them."""
    for path in filter(os.path.isfile, (config_folder() / FILE, Path(FILE))):
        if {path.stat().st_uid, path.lstat().st_uid} <= {os.geteuid(), 0}:
            yield path
        else:
            notify(
                f"{path.absolute()} belongs to another user, and is passed over. To use it, name it with --config."
            )


def _from_file(path: Path, product: str, remarks: list[str]) -> list[Settings]:
    """Check the whole file; return its general settings, then those in this product's table."""
    tables: dict[str, dict[str, Any]] = {"": {}}
    for key, value in read_toml(path, "configuration file").items():
        if not isinstance(value, dict):
            tables[""][key] = value
        elif key.lower() in products.names():
            tables[key.lower()] = value
        else:
            fix = f"{did_you_mean(key, products.names())} Settings for all products go at the top, under no heading."
            raise UsageError(f"Unknown table [{key}] in {path}.", fix)
    where = f" in {path}"
    with contextlib.chdir(path.absolute().parent):  # a path in the file is relative to the file
        settings = {name: _settings(table, where) for name, table in tables.items()}
    for key, value in (tables[""] | tables.get(product, {})).items():
        if named(key).name in _VERSIONS:
            remarks += [f"{path}: {found.message} {found.fix}" for found in misread_elsewhere(key, value)]
    return [settings[""], settings.get(product, {})]


def _settings(table: dict[str, Any], where: str) -> Settings:
    settings: Settings = {}
    for key, value in table.items():
        option = named(key, where)
        if option in settings:
            raise UsageError(f"{option.name} is set twice{where}.", f"Remove {key!r} or its other spelling.")
        settings[option] = read(option, value, where)
    return settings


def _from_environment() -> Settings:
    settings: Settings = {}
    for option in OPTIONS:
        if text := os.environ.get(option.variable, "").strip():
            try:
                value = shlex.split(text) if option.many else text
            except ValueError:
                fix = "Separate values with spaces, and quote them as in a shell."
                raise UsageError(f"{option.variable} has an unclosed quote.", fix) from None
            settings[option] = read(option, value, f" in {option.variable}")
    return settings
