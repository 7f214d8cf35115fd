"""Bring choices to one spelling and check them, whether they came from flags, a file or Python."""

import os
import re
import unicodedata
from dataclasses import replace
from typing import Any

from tensorsmith.catalog import products
from tensorsmith.request import options, values
from tensorsmith.request.model import LATEST, TOOLS, Request
from tensorsmith.request.options import OPTIONS, VERSION, Option
from tensorsmith.standalone.credentials import public_data
from tensorsmith.standalone.errors import UsageError, did_you_mean

_BRANCH = re.compile(r"master|main|nightly|r[0-9]+\.[0-9]+|[0-9a-f]{7,40}")
_TEXT_AS_TYPED = ("name", "ref", "gpu")  # here "auto" is a value like any other


def make_request(product: str, version: object = None, **choices: object) -> Request:
    """Make a checked Request. Choices are named like the flags or like Request's fields."""
    fields: dict[str, Any] = {}
    if isinstance(version, str) and _BRANCH.fullmatch(version) and not choices.get("ref"):
        version, choices = None, choices | {"ref": version}
    for key, value in {"version": version, **choices}.items():
        option = named(key)
        if (result := read(option, value)) is not None:
            fields[option.field] = result
    if fields.get("cuda") == "none":
        fields |= {"cuda": None, "gpu": "none"}
    if fields.get("version") == LATEST and products.get(str(product)).default_release != "built":
        del fields["version"]  # that is its default
    request = Request(products.get(str(product)).name, **fields)
    _check_together(request)
    return request


def normalise(request: Request) -> Request:
    """Check a Request made by hand. One that is already normal comes back equal."""
    return make_request(**vars(request))


def named(key: str, where: str = "") -> Option:
    """Find the option that a key stands for, or say which one was probably meant."""
    option = options.find(key)
    if option is None:
        known = [option.name for option in (VERSION, *OPTIONS)]
        raise UsageError(f"Unknown key {key!r}{where}.", did_you_mean(key.replace("_", "-"), known))
    return option


def read(option: Option, value: object, where: str = "") -> Any:
    """Read one option's value; None leaves it to the resolver. `where` says where it was written."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    try:
        if option.name == "gpu" and len(items) > 1:
            items = [",".join(_text(option, item) for item in items)]
        texts = [text for item in items if (text := _text(option, item))]
        if option.commas:
            texts = [word for text in texts for word in re.split(r"[,\s]+", text) if word]
        if option.many:
            return tuple(map(option.read, texts))
        if len(texts) > 1:
            raise ValueError("Give one value, not a list.")
        if not texts or (texts[0].lower() == "auto" and option.name not in _TEXT_AS_TYPED):
            return None
        return option.read(texts[0])
    except ValueError as error:
        shown = "" if option.private or re.search("://|:.*@", str(value)) else f" {value!r:.200}"
        raise UsageError(f"Bad value{shown} for {option.name}{where}.", str(error)) from None
    except UsageError as error:
        raise UsageError(f"Bad value for {option.name}{where}: {error.message}", error.fix) from None


def _text(option: Option, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, os.PathLike):
        return os.path.abspath(os.fsdecode(value))
    if isinstance(value, float) and option.name in ("version", "cudnn", "nccl") and _may_end_in_0(value):
        raise ValueError(f'As a number, {value}0 is read as {value}: write "{value}" or "{value}0".')
    if not isinstance(value, str | int | float):
        raise ValueError("Give text or a number.")
    text = str(value)
    if "\0" in text:
        raise ValueError("Remove the NUL character.")
    if option.many or option.private or values.is_path(text) or option.read is values.path:
        return text if text.strip() else ""
    return unicodedata.normalize("NFKC", text).strip()


def _may_end_in_0(number: float) -> bool:
    return str(number).endswith((".1", ".2", ".3"))


def _check_together(request: Request) -> None:
    if request.source and request.ref:
        raise UsageError("--source and --ref both name a tree.", "Give one of them.")
    if both := sorted({*request.with_features} & {*request.without_features}):
        raise UsageError(f"{both[0]} is in both --with and --without.", "Remove it from one of them.")
    opposite = request.with_features if request.nccl == "none" else request.without_features
    if request.nccl and "nccl" in opposite:
        raise UsageError(f"--nccl {request.nccl} contradicts --with/--without nccl.", "Give one of them.")
    if request.gpu == "none" and (asked := gpu_choices(request)):
        flag = "--" + asked[0].replace("_", "-")
        raise UsageError(f"{flag} asks for a GPU build, and --gpu none for a CPU build.", "Give one of them.")


def gpu_choices(request: Request) -> list[str]:
    """Name the fields that are set and only make sense in a CUDA build."""
    fields = ("gpu", "cuda", "cudnn", "nccl", "cuda_compiler", "cuda_mode")
    return [name for name in fields if getattr(request, name) not in (None, "none", "auto")]


def tool_paths(request: Request) -> dict[str, str]:
    """Return the tools that were given by path, by field."""
    return {name: value for name in TOOLS if os.path.isabs(value := getattr(request, name) or "")}


def check_paths(request: Request, *, tools: bool = True) -> None:
    """Make sure that the files a request names exist. `tools` is False when they are on another host."""
    pairs = [("override-repo", item) for item in request.override_repos]
    pairs += [("pin-dep", item) for item in request.pin_deps]
    paths = [(name, item.partition("=")[2]) for name, item in pairs]
    paths += [("patch", item) for item in request.patches] + [("ops-from", m) for m in request.ops_from]
    paths += [("source", request.source or ""), *(tool_paths(request).items() if tools else ())]
    engine = options.engine_for(request)
    files = ("patch", "compiler") if engine and engine.model_folders else ("patch", "compiler", "ops-from")
    for name, path in paths:
        if not os.path.isabs(path):
            continue
        if not os.path.exists(path):
            raise UsageError(f"--{name}: {path} does not exist.", "Check the path.")
        if name in files and os.path.isdir(path):
            raise UsageError(f"--{name}: {path} is a folder.", "Name a file.")
        if name == "override-repo" and not os.path.isdir(path):
            raise UsageError(f"--{name}: {path} is not a folder.", "Name the repository's folder.")


def without_secrets(request: Request) -> Request:
    """The request as a lock file or an exported script holds it. Remote services' logins are kept apart anyway."""
    fields = ("repository", "mirror", "pin_deps", "bazel_args")
    return replace(request, **{name: public_data(getattr(request, name)) for name in fields})
