"""The command line that is put together for each Bazel."""

import shlex
import shutil
import subprocess
from dataclasses import replace

import pytest

from tensorsmith.engines.bazel import bazel_build, command
from tensorsmith.standalone.errors import UsageError
from tensorsmith.system.template import fill, show
from tensorsmith.toolchain.bazel import bazel_actions
from tests.support.actions import bash, script_text
from tests.support.bazel import choices_for

VALUES = {"jobs": "3", "bazel_ram_mb": "4000"}


def words(version="6.1.0", options=(), downloads=True, repos=None, **request):
    action = bazel_build(choices_for(version, **request), ["//:x"], options, repos=repos)
    return [show(word) for word in action.arguments(version, downloads=downloads, defaults={"a": "/default"})]


@pytest.mark.parametrize("version", ["0.15.0", "0.22.0", "0.23.0", "7.0.2", "7.1.0", "11.0.0"])
def test_every_version_is_told_the_jobs_and_the_memory_once(version):
    flags = [fill(flag, VALUES) for flag in command.flags("limits", version)]
    assert flags.count("--jobs=3") == sum("4000" in flag for flag in flags) == 1


def test_old_versions_get_no_option_that_they_lack():
    assert not [
        word for word in words("3.1.0", downloads=False) if "host_action" in word or "download" in word
    ]
    assert "--nohome_rc" not in map(show, command.startup("0.15.0", "main"))
    assert "--nohome_rc" in map(show, command.startup("0.19.2", "main"))


@pytest.mark.parametrize(("memory", "heap"), [(1000, 512), (6144, 2048), (256_000, 4096)])
def test_the_jvm_is_capped(memory, heap):
    assert command.heap_mb(memory) == heap


def test_the_users_wishes_win():
    got = words(
        options=["--copt=-O2"], repos={"a": "/recipe"}, override_repos=("a=/x=y",), bazel_args=("-k",)
    )

    assert got[-2:] == ["--copt=-O2", "-k"]
    assert [word for word in got if "override" in word] == ["--override_repository=a=/x=y"]


@pytest.mark.parametrize("pair", ["XNNPACK", "=dir", "a=", "a b=/x", "--x=/y"])
def test_a_bad_override_is_refused(pair):
    with pytest.raises(UsageError, match="NAME=DIR"):
        words(override_repos=(pair,))


def test_downloads_are_switched_off_only_when_asked():
    assert "--experimental_repository_disable_download" in words(downloads=False)
    assert "--repository_disable_download" in words("7.4.1", downloads=False)
    assert not [word for word in words() if "disable_download" in word]


def test_cache_keys_follow_the_compiler_and_for_native_the_cpu():
    choices = choices_for("6.1.0")
    newer = replace(choices, compiler=replace(choices.compiler, version="12.3.0"))

    assert command.toolchain_key(choices, []) != command.toolchain_key(newer, [])
    assert "zen3" not in command.toolchain_key(choices, ["--copt=-O2"])
    assert "zen3" in command.toolchain_key(choices, ["--copt=-march=native"])


@pytest.mark.parametrize("memory", [900, 6144, 99_000])
def test_the_shell_form_passes_the_same_limits_and_keeps_text_as_text(tmp_path, memory):
    odd = "--copt=-DX='a b' \"$HOME\" `x`\n日本語"
    action = bazel_build(choices_for("6.1.0", sources="upstream", bazel_args=(odd,)), ["//:x"])
    echo = tmp_path / "echo"
    echo.write_text("#!/bin/sh\nprintf '%s\\0' \"$@\"\n")
    echo.chmod(0o755)
    places = {f"TS_{name}": str(tmp_path) for name in ("WORK", "CACHE", "SOURCE", "ENV_BIN", "BAZEL_DIR")}
    env = places | {
        "TS_BAZEL": str(echo),
        "TS_JOBS": "3",
        "TS_MEMORY_MB": str(memory),
        "TS_HOST_PATH": "/bin",
    }

    ran = bash(script_text(action), env=env, capture_output=True, input=b"")

    assert ran.returncode == 0, ran.stderr
    got, heap = ran.stdout.decode().split("\0"), command.heap_mb(memory)
    assert got[-3:] == [odd, "//:x", ""]
    assert {f"--host_jvm_args=-Xmx{heap}m", f"--local_ram_resources={max(memory - heap, heap)}"} < set(got)


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
@pytest.mark.parametrize("sources", ["auto", "distro"])
def test_the_shell_forms_pass_shellcheck(sources):
    choices = choices_for("6.1.0", sources=sources, remote_cache="http://cache.invalid")
    actions = [*bazel_actions(choices), bazel_build(choices, ["//:x"])]
    script = script_text(*actions)

    argv = shlex.split("shellcheck --shell=bash --exclude=SC2016,SC2034,SC2153,SC2154,SC2164 -")
    ran = subprocess.run(argv, input=script, text=True, capture_output=True)

    assert ran.returncode == 0, ran.stdout
