"""Choices from `tensorsmith.toml` and from `TENSORSMITH_*` variables."""

import argparse
import contextlib
import os
import shlex
from collections import ChainMap
from pathlib import Path
from typing import Any

from tensorsmith.catalog import products
from tensorsmith.catalog.table import config_folder
from tensorsmith.request.model import TOOLS
from tensorsmith.request.normalise import named, read
from tensorsmith.request.options import OPTIONS, Option
from tensorsmith.standalone.errors import UsageError, did_you_mean
from tensorsmith.system.userinput import misread_elsewhere, read_toml

FILE = "tensorsmith.toml"
_VERSIONS = ("version", *TOOLS)

Layer = dict[Option, Any]


def layers(product: str, file: str | None, remarks: list[str] | None = None) -> list[Layer]:
    """Read the user's file, the project's file (or the named one) and the environment, weakest first.

    `remarks` receives what was taken with a doubt.
    """
    file = file or os.environ.get("TENSORSMITH_CONFIG")
    paths = [path for path in (config_folder() / FILE, Path(FILE)) if os.path.isfile(path)]
    found = []
    for path in [Path(os.path.expanduser(file))] if file else paths:
        found += _from_file(path, product, [] if remarks is None else remarks)
    found.append(_from_environment())
    foreign = [option for option in OPTIONS if product and option.is_foreign_to(products.get(product))]
    return [{option: value for option, value in layer.items() if option not in foreign} for layer in found]


def run_settings(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Some choices for a command that makes no plan: its flags win over variables, and those over files."""
    flags = {named(name): value for name in names if (value := getattr(args, name, None))}
    merged = ChainMap({o: read(o, value) for o, value in flags.items()}, *layers("", None)[::-1])
    return {name: value for name in names if (value := merged.get(named(name))) is not None}


def _from_file(path: Path, product: str, remarks: list[str]) -> list[Layer]:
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


def _settings(table: dict[str, Any], where: str) -> Layer:
    settings: Layer = {}
    for key, value in table.items():
        option = named(key, where)
        if option in settings:
            raise UsageError(f"{option.name} is set twice{where}.", f"Remove {key!r} or its other spelling.")
        settings[option] = read(option, value, where)
    return settings


def _from_environment() -> Layer:
    settings: Layer = {}
    for option in OPTIONS:
        if text := os.environ.get(option.variable, "").strip():
            try:
                value = shlex.split(text) if option.many else text
            except ValueError:
                fix = "Separate values with spaces, and quote them as in a shell."
                raise UsageError(f"{option.variable} has an unclosed quote.", fix) from None
            settings[option] = read(option, value, f" in {option.variable}")
    return settings
