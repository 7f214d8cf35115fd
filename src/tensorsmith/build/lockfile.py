"""`tensorsmith.lock`: what an artifact was built from, in enough detail to build it again."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorsmith import __version__
from tensorsmith.host import file as host_file
from tensorsmith.host.model import Host
from tensorsmith.plan.choices import Choices
from tensorsmith.plan.model import Plan
from tensorsmith.request.model import Request
from tensorsmith.request.normalise import without_secrets
from tensorsmith.standalone.credentials import public_data
from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.files import digest, sha256_file, write_file
from tensorsmith.standalone.session import Records
from tensorsmith.system.userinput import read_text

NAME = "tensorsmith.lock"
FORMAT = 1

# These say how to run a build, not what comes out. They are not stored, and may be given beside --lock.
RUN_SETTINGS = (
    "jobs",
    "memory",
    "mirror",
    "offline",
    "ccache_dir",
    "remote_cache",
    "remote_executor",
    "remote_headers",
)
_HEADER = ("format", "tensorsmith", "wheel", "archive", "verified", "request", "target", "plan", "mends")


@dataclass(frozen=True)
class Lock:
    """A request with every choice pinned, the target if that was another machine, and the records."""

    request: Request
    target: Host | None
    records: Records


def write(
    plan: Plan, records: Records, artifact: Path, target: Host | None, *, verified: bool = True
) -> Path:
    """Write the lock file beside an artifact. One for another artifact there becomes `<its name>.lock`."""
    request = dataclasses.asdict(without_secrets(_pinned(plan.choices)))
    document = {
        "format": FORMAT,
        "tensorsmith": __version__,
        plan.artifact_key: {"file": artifact.name, "sha256": sha256_file(artifact)},
        "verified": verified,  # false if a check failed
        "request": {key: value for key, value in request.items() if value and key not in RUN_SETTINGS},
        "target": host_file.to_json(target) if target else None,
        "plan": plan.to_json(),
        **public_data(records),
        "mends": public_data(list(records.get("mends", {}).values())),
    }
    path = artifact.with_name(NAME)
    other = _artifact_of(path)
    if other and other != artifact.name and artifact.with_name(other).exists():
        path.replace(_renamed_lock(artifact.with_name(other)))
    write_file(path, json.dumps(document, indent=2, ensure_ascii=False) + "\n")
    return path


def path_for(artifact: Path) -> Path:
    """Where an artifact's lock file is now. A later build into the same folder moves it."""
    newest = artifact.with_name(NAME)
    return newest if _artifact_of(newest) == artifact.name else _renamed_lock(artifact)


def _renamed_lock(artifact: Path) -> Path:
    return artifact.with_name(f"{artifact.name}.lock")


def read(path: Path) -> Lock:
    """Read a lock file, or the one in a folder."""
    path = path / NAME if path.is_dir() else path
    try:
        document = json.loads(read_text(path, "lock file"))
        if int(document["format"]) > FORMAT:
            message = f"{path} has format {document['format']}; this tensorsmith reads format {FORMAT}."
            raise UsageError(message, "Upgrade tensorsmith.")
        target = host_file.from_json(document["target"]) if document.get("target") else None
        records = {key: dict(value) for key, value in document.items() if key not in _HEADER}
        if mends := document.get("mends"):
            records["mends"] = {digest(mend): _checked_mend(mend) for mend in mends}
        return Lock(_request(document["request"]), target, records)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        detail = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UsageError(
            f"{path} is not a lock file: {detail}.", f"Give the {NAME} that a build wrote."
        ) from None


def _checked_mend(mend: dict[str, Any]) -> dict[str, Any]:
    lists = [[mend["cause"]], mend["files"], mend["flags"], mend.get("removed", []), mend.get("options", [])]
    if not all(isinstance(words, list) and all(isinstance(word, str) for word in words) for words in lists):
        raise ValueError("one of its mends has a value of the wrong type")
    return mend


def _request(stored: dict[str, Any]) -> Request:
    defaults = dataclasses.asdict(Request(stored["product"]))
    for key, value in stored.items():
        if key not in defaults or key in RUN_SETTINGS:
            raise ValueError(f"its request has the unknown key '{key}'")
        expected = {tuple: list, bool: bool}.get(type(defaults[key]), str)
        items = value if isinstance(value, list) else []
        if not isinstance(value, expected) or not all(isinstance(item, str) for item in items):
            raise ValueError(f"its request's '{key}' has the wrong type")
    values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
    return Request(**values)


def _pinned(choices: Choices) -> Request:
    """The request that leaves the resolver nothing to choose. A path that the user gave stays a path."""
    request = choices.request
    pins: dict[str, Any] = {kind: tool.version for kind, tool in choices.tools.items() if tool}
    pins["compiler"] = f"{choices.compiler.name}@{choices.compiler.version}"
    if choices.cuda:
        pins.setdefault("nccl", "none")
        pins["cuda_compiler"] = choices.cuda_compiler
    if "cuda" in choices.engine_facts.tools:
        pins["gpu"] = ",".join(choices.gpu_archs) or "none"
    if not request.board:
        pins["cpu"] = choices.cpu
    if "cpu-feature" in choices.engine_facts.options and not request.plain:
        pins["cpu_features"] = tuple(sorted(choices.extra_cpu_features))
    if not request.source and not request.ref:
        pins["version"] = choices.version
    pins = {key: value for key, value in pins.items() if "/" not in (getattr(request, key) or "")}
    return dataclasses.replace(request, engine=choices.engine, **pins)


def _artifact_of(lock: Path) -> str | None:
    try:
        document = json.loads(lock.read_bytes())
        return Path(document.get("archive", document.get("wheel"))["file"]).name
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return None
