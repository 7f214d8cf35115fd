"""Loopback servers, and two ways to carry actions out: by running them, and as an exported script would."""

import os
import shutil

import pytest

from tests.support.actions import run_as_script


@pytest.fixture
def debian(server, tmp_path, monkeypatch):
    """A machine whose apt knows only the loopback server, and takes its unsigned lists."""
    if not shutil.which("apt-get"):
        pytest.skip("needs apt-get")
    etc = tmp_path / "etc"
    for name in ("apt.conf.d", "sources.list.d", "lists"):
        (etc / name).mkdir(parents=True)
    (etc / "sources.list").write_text(f"deb {server.url}/debian bookworm main\n")
    (etc / "main.conf").write_text(
        f'Dir::Etc "{etc}"; Dir::State::Lists "{etc}/lists"; Dir::State::status "/dev/null";\n'
        'Dir::Cache::pkgcache ""; Dir::Cache::srcpkgcache "";\n'
        'Acquire::AllowInsecureRepositories "true"; APT::Get::AllowUnauthenticated "true";\n'
        f'APT::Update::Post-Invoke {{ "touch {etc}/hook-ran"; }};\n'
    )
    monkeypatch.setenv("APT_CONFIG", str(etc / "main.conf"))
    return etc


@pytest.fixture
def ctx(ctx, tmp_path):
    """A context that may use upstream, in a work folder with an awkward name."""
    ctx.sources = "auto"
    ctx.bindings["work"] = str(tmp_path / "wo rk's $日本")
    os.mkdir(ctx.bindings["work"])
    return ctx


@pytest.fixture
def run(ctx):
    def run(*actions):
        for action in actions:
            action.inputs(ctx)
            action.run(ctx)

    return run


@pytest.fixture
def run_shell(ctx):
    return lambda *actions: run_as_script(ctx, *actions)


@pytest.fixture(params=["run", "run_shell"])
def either(request):
    return request.getfixturevalue(request.param)
