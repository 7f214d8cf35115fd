"""Hosts and short-hands for tests of the resolver."""

import argparse
import csv
from pathlib import Path

from tensorsmith.cli.choices import add_choices
from tensorsmith.host import cpu, file
from tensorsmith.host.model import Gpu, Host, Tool
from tensorsmith.request.normalise import make_request
from tensorsmith.resolve.resolver import resolve

DATA = Path(__file__).parents[1] / "resolve" / "data"
_TOOLS = ("gcc", "clang", "python", "bazel", "cuda", "cudnn", "nccl")


def host_path(name):
    return next((DATA / "hosts").glob(f"{name}*.toml"))


def saved_host(name):
    return file.load(host_path(name))


def machine(gpus="", **facts):
    """A made-up host. Tools are versions separated by spaces, or a list of Tool."""
    installed = {kind: facts.pop(kind) for kind in _TOOLS if kind in facts}
    tools = {k: tuple(map(Tool, v.split()) if isinstance(v, str) else v) for k, v in installed.items()}
    usual = {"arch": "x86_64", "glibc": "2.39", "glibcxx": "3.4.33", "cores": 8, "memory_gib": 32}
    features = cpu.features(facts.get("cpu") or "")
    return Host(**usual | facts, cpu_features=features, gpus=tuple(map(Gpu, gpus.split())), installed=tools)


def plan(version, host=None, product="tensorflow", tree=None, target=None, **choices):
    return resolve(make_request(product, version, **choices), host or machine(), target, tree)


def warned(choices, *words):
    """Whether one warning holds all the words."""
    return any(all(word in warning for word in words) for warning in choices.warnings)


def numbers(version, parts=3):
    return tuple(int(part) for part in version.split("rc")[0].split(".")[:parts])


def rows(name):
    with (DATA / name).open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def choices_parser():
    parser = argparse.ArgumentParser()
    add_choices(parser)
    return parser
