"""Providing Bazel. A script stands in for the official binary, which a loopback mirror serves."""

import hashlib
import platform
import subprocess
import tarfile
from dataclasses import replace

import pytest

from tensorsmith.catalog import bazel as catalog
from tensorsmith.host.model import Tool
from tensorsmith.plan import placeholders
from tensorsmith.standalone.errors import ChecksumError, NoPlanError, UsageError
from tensorsmith.toolchain import bazel
from tensorsmith.toolchain.bazel import origins
from tests.support import loopback
from tests.support.bazel import HOST, choices_for

FAKE = b'#!/bin/sh\necho "Build label: ${USE_BAZEL_VERSION:-6.1.0}"\nprintf "<%s>" "$@"\n'


@pytest.fixture
def release(ctx, tmp_path):
    """The file that the mirror serves as Bazel 6.1.0."""
    file = tmp_path / "www" / catalog.binary_url("6.1.0", platform.machine()).removeprefix("https://")
    file.parent.mkdir(parents=True)
    file.write_bytes(FAKE)
    file.with_name(f"{file.name}.sha256").write_text(f"{hashlib.sha256(FAKE).hexdigest()}  {file.name}\n")
    with loopback.serve(tmp_path / "www") as server:
        ctx.sources, ctx.mirror = "upstream", server.url
        yield file


def test_the_official_binary_is_checked_kept_and_given_its_arguments_whole(ctx, release):
    program = bazel.provide(ctx, "6.1.0")
    release.unlink()
    ctx.offline = True

    assert bazel.provide(ctx, "6.1.0") == program
    assert [path.name for path in program.parent.iterdir()] == ["bazel"]
    assert subprocess.check_output([program, "a b", "*"], text=True).endswith("<a b><*>")


def test_a_binary_that_differs_from_its_sha256_is_not_replaced_quietly(ctx, release):
    release.write_bytes(FAKE + b"#")
    with pytest.raises(ChecksumError):
        bazel.provide(ctx, "6.1.0")


def test_conda_is_next_and_another_release_brings_a_warning(ctx, release, monkeypatch, tmp_path):
    monkeypatch.setitem(origins._ORIGINS, "conda", lambda *_: origins.Bazel("6.6.0", "conda", tmp_path))

    assert origins.obtain(ctx, "6.2.0").version == "6.6.0"
    assert "6.2.0 is not available, so 6.6.0" in ctx.lines[-1]


def test_a_pinned_version_is_honoured_or_refused(ctx, monkeypatch, tmp_path):
    monkeypatch.setitem(origins._ORIGINS, "conda", lambda *_: origins.Bazel("6.6.0", "conda", tmp_path))

    bazel.bazel_actions(choices_for("6.2.0", bazel="6"))[0].run(ctx)
    with pytest.raises(NoPlanError, match=r"only Bazel 6\.6\.0"):
        bazel.bazel_actions(choices_for("6.2.0", bazel="6.2.0"))[0].run(ctx)


@pytest.mark.parametrize(("version", "origin"), [("../6", "auto"), ("latest", "auto"), ("6.1.0", "nowhere")])
def test_bad_input(ctx, version, origin):
    with pytest.raises(UsageError):
        bazel.provide(ctx, version, origin)


@pytest.mark.parametrize(("version", "family"), [("6.1.0", "6"), ("0.26.1", "0.26"), ("1.0.0", "1")])
def test_families(version, family):
    assert catalog.family(version) == family


def test_the_users_bazelisk_is_told_the_version_unless_upstream_is_off(ctx, tmp_path):
    (program := tmp_path / "bazelisk").write_bytes(FAKE)
    program.chmod(0o755)
    host = replace(HOST, installed={"bazelisk": (Tool("unknown", str(program)),)})

    (action,) = bazel.bazel_actions(choices_for("5.3.0", host, sources="auto"))
    action.run(ctx)

    assert ctx.records["toolchains"]["bazel"] == {"version": "5.3.0", "origin": "host"}
    for request in ({"sources": "distro"}, {"sources": "auto", "offline": True}):
        assert bazel.bazel_actions(choices_for("5.3.0", host, **request))[0].own is None


def test_a_broken_bazel_of_the_users_is_passed_over(ctx, release):
    choices = choices_for("6.1.0", sources="upstream")
    (action,) = bazel.bazel_actions(
        replace(choices, bazel=replace(choices.bazel, origin="host", path="false"))
    )
    action.run(ctx)

    assert ctx.records["toolchains"]["bazel"]["origin"] == "download"
    assert ctx.path(placeholders.BAZEL).is_file()


@pytest.mark.parametrize("name", ["a b", "a$b", "日本語", "a\nb", "a'b", "a:b"])
def test_paths_that_bazel_cannot_take_are_refused(tmp_path, name):
    with pytest.raises(UsageError, match="Bazel cannot use the cache"):
        bazel.require_plain_path(tmp_path / name)


def test_bootstrapping_runs_a_dist_archives_script_and_refuses_plain_source(ctx, tmp_path, monkeypatch):
    (tools := tmp_path / "jdk/bin").mkdir(parents=True)
    (tools / "javac").touch()
    asked = []
    monkeypatch.setattr(origins.conda, "prefix", lambda _, __, specs: asked.append(specs[0]) or tools.parent)
    (tree := tmp_path / "tree").mkdir()
    (tree / "compile.sh").write_text(
        "mkdir output; printf '#!/bin/sh\\necho \"Build label: %s\"; echo %s $JAVA_HOME' "
        '"$EMBED_LABEL" "$EXTRA_BAZEL_ARGS" > output/bazel; chmod +x output/bazel'
    )

    def packed():
        with tarfile.open(tmp_path / "dist.tar", "w") as archive:
            archive.add(tree, "bazel")
        return str(tmp_path / "dist.tar")

    with pytest.raises(UsageError, match="lacks derived/"):
        bazel.provide(ctx, "5.1.1", packed())
    (tree / "derived").mkdir()
    said = subprocess.check_output([bazel.provide(ctx, "5.1.1", packed())], text=True)

    assert said.split()[2:] == [
        "5.1.1",
        "--tool_java_runtime_version=local_jdk",
        "--jobs=2",
        str(tools.parent),
    ]
    assert asked[-1] == "openjdk 11.*"
