"""Fixtures for all tests. Tests in the default tier see none of the user's settings and only loopback."""

import ipaddress
import json
import os
import socket
from dataclasses import dataclass
from pathlib import Path

import hypothesis
import pytest

from tensorsmith.cli.main import main
from tensorsmith.plan import placeholders
from tensorsmith.standalone import download
from tensorsmith.system.cache import Cache, default_root
from tensorsmith.system.context import Context
from tests.support.loopback import serve

pytest_plugins = ["tests.support.fake_recipe"]
REAL_CACHE = default_root()

# The same examples on every run. The fixtures that a property shares among its examples only isolate it.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(request, monkeypatch, tmp_path_factory):
    for name in [name for name in os.environ if name.startswith("TENSORSMITH_")]:
        monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("settings")
    monkeypatch.setenv("TENSORSMITH_SOURCES", "distro")
    if request.node.get_closest_marker("real") or request.node.get_closest_marker("slow"):
        monkeypatch.setenv("TENSORSMITH_CACHE", str(REAL_CACHE))
        return
    monkeypatch.setenv("TENSORSMITH_CACHE", str(home / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    lookup = socket.getaddrinfo

    def loopback_only(host, *args, **kwargs):
        if host not in (None, "localhost") and not _is_loopback(host):
            pytest.fail(f"a test in the default tier tried to reach {host}")
        return lookup(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


def _is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@pytest.fixture
def cache(tmp_path):
    """An empty cache."""
    cache = Cache(tmp_path / "cache")
    yield cache
    cache.release()


@pytest.fixture(scope="session")
def real_cache():
    """The user's own cache, in which the real and slow tiers keep downloads and toolchains between runs."""
    cache = Cache(REAL_CACHE)
    yield cache
    cache.release()


@pytest.fixture
def ctx(cache, tmp_path):
    """A context as the runner makes it. Its log is the list `ctx.lines`."""
    lines = []
    context = Context(cache, write_log=lines.append, sources="distro")
    context.lines = lines
    (tmp_path / "work").mkdir(exist_ok=True)
    context.bind(placeholders.CACHE, cache.root)
    context.bind(placeholders.WORK, tmp_path / "work")
    context.bind(placeholders.JOBS, "2")
    context.bind(placeholders.MEMORY_MB, "8192")
    context.bind(placeholders.HOST_PATH, os.environ["PATH"])
    return context


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run a command line in this process: `cli("plan", "lite", "--json").json`."""

    def run(*words: str | Path) -> Ran:
        code = main([str(word) for word in words])
        return Ran(code, *capsys.readouterr())

    return run


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A web and git server on loopback."""
    monkeypatch.setattr(download, "BACKOFF", (0, 0, 0))
    with serve(tmp_path / "served") as server:
        yield server
