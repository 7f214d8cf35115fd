"""Remote caches and executors: checking their addresses, keeping credentials apart, and reporting use."""

import base64
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from tensorsmith.request.model import Request
from tensorsmith.standalone.credentials import without_credentials
from tensorsmith.standalone.errors import UsageError

_SCHEMES = {"--remote-cache": ("http", "https", "grpc", "grpcs"), "--remote-executor": ("grpc", "grpcs")}
_ADDRESS = re.compile(
    r"(?:([a-z]+)://(?:([^/\s]*)@)?)?(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::[0-9]+)?(/[^\s?#@]*)?"
)
_HEADER = re.compile(r"[\w-]+=[ -~]+", re.ASCII)
_SHORTEST_SECRET = 6  # masking every "1" would ruin a log


@dataclass(frozen=True)
class Remote:
    """The services' addresses, free of credentials, and the headers that carry those."""

    cache: str | None = None
    executor: str | None = None
    headers: tuple[str, ...] = field(default=(), repr=False, compare=False)  # "NAME=VALUE"

    def __bool__(self) -> bool:
        return bool(self.cache or self.executor)

    @property
    def secrets(self) -> tuple[str, ...]:
        """What must be masked in any output."""
        values = (header.partition("=")[2] for header in self.headers)
        return (*self.headers, *(value for value in values if len(value) >= _SHORTEST_SECRET))


def from_request(request: Request) -> Remote:
    """Check what the user gave. A URL's `user:password@` becomes a basic-authentication header."""
    if any(not _HEADER.fullmatch(header) for header in request.remote_headers):
        raise UsageError("A remote header is not of the form NAME=VALUE.", "Use printable ASCII on one line.")
    addresses = {"--remote-cache": request.remote_cache, "--remote-executor": request.remote_executor}
    logins = {login for flag, url in addresses.items() if url and (login := _login(flag, url))}
    if len(logins) > 1:
        raise UsageError("The remote cache and executor have different logins.", "Give both the same one.")
    headers = [*request.remote_headers, *(f"Authorization=Basic {login}" for login in logins)]
    cache, executor = (url and without_credentials(url) for url in addresses.values())
    if executor and cache and cache.startswith("http"):
        raise UsageError(
            "Bazel cannot use an HTTP cache together with a remote executor.",
            "Leave out --remote-cache: the executor has a cache of its own.",
        )
    return Remote(cache, executor, tuple(headers))


def _login(flag: str, url: str) -> str | None:
    found = _ADDRESS.fullmatch(url)
    if not (url.startswith("unix:/") or (found and found[1] in (None, *_SCHEMES[flag]))):
        raise UsageError(  # it may hold a password, so it is not repeated
            f"The address given to {flag} is not one that Bazel takes.",
            f"Write SCHEME://HOST[:PORT], where SCHEME is one of {', '.join(_SCHEMES[flag])}.",
        )
    return base64.b64encode(unquote(found[2]).encode()).decode() if found and found[2] else None


def credentials_rc(remote: Remote) -> str:
    """A bazelrc that holds the headers."""
    quoted = (header.replace("\\", "\\\\").replace('"', '\\"') for header in remote.headers)
    return "".join(f'build "--remote_header={header}"\n' for header in quoted)


def report(remote: Remote, actions: Mapping[str, int]) -> str:
    """A sentence on what the services did, which warns when that was nothing."""
    ran, hits = actions.get("remote", 0), actions.get("remote cache hit", 0)
    total = sum(count for runner, count in actions.items() if runner not in ("internal", "action cache hit"))
    if not total:
        return "Everything was up to date, so the remote service was not used."
    counts = f"Of {total} actions, {ran} ran remotely and {hits} hit the remote cache."
    if ran or hits:
        return counts
    if remote.executor:
        return f"Warning: no action ran remotely. {counts} Check for a --bazel-arg that sets a strategy."
    return (
        f"Warning: no action hit the remote cache. {counts} That is normal for the first build; "
        "otherwise look for 'Remote Cache' in the log."
    )
