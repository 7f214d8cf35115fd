"""Remote services: addresses, credentials, `native`, and the report."""

import base64
import json
from dataclasses import replace

import pytest

from tensorsmith.engines.bazel import bazel_build, remote
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import CC
from tensorsmith.standalone.errors import UsageError
from tensorsmith.system.template import cat
from tests.support.bazel import choices_for


def build(options=(), version="6.1.0", **request):
    return bazel_build(choices_for(version, **request), ["//:x"], options)


def test_an_executor_overrides_tensorflows_local_strategy():
    (line,) = build(remote_executor="grpc://farm.invalid:8980").commands()

    assert "--remote_executor=grpc://farm.invalid:8980 --spawn_strategy=remote,local" in line
    assert "--disk_cache" not in line


def test_credentials_are_in_nothing_that_is_shown_or_exported():
    action = build(remote_cache="https://me:p%40ss@cache.invalid/x", remote_headers=("x-key=hunter22",))
    login = base64.b64encode(b"me:p@ss").decode()

    shown = json.dumps([Step("compile", (action,)).to_json(), action.shell(), repr(action)])

    assert "--remote_cache=https://cache.invalid/x" in shown
    assert not [secret for secret in ("p%40ss", "p@ss", login, "hunter22") if secret in shown]
    assert action.settings.remote.headers == ("x-key=hunter22", f"Authorization=Basic {login}")


@pytest.mark.parametrize(
    "request_",
    [
        {"remote_cache": "ftp://me:hunter22@cache.invalid"},
        {"remote_cache": "http://me:hunter22/x@cache.invalid"},
        {"remote_cache": "http://cache.invalid/?token=hunter22"},
        {"remote_cache": "http://"},
        {"remote_executor": "https://farm.invalid"},
        {"remote_executor": "grpc://farm.invalid", "remote_cache": "http://cache.invalid"},
        {"remote_executor": "grpc://a:hunter22@farm.invalid", "remote_cache": "grpc://b:c@cache.invalid"},
        {"remote_cache": "http://cache.invalid", "remote_headers": ("hunter22",)},
        {"remote_cache": "http://cache.invalid", "remote_headers": ("a=hunter22\nbuild -k",)},
        {"remote_cache": "http://cache.invalid", "version": "0.26.1"},
    ],
)
def test_bad_input_is_refused_without_repeating_it(request_):
    with pytest.raises(UsageError) as raised:
        build(**request_)
    assert "hunter22" not in raised.value.message + raised.value.fix


def test_native_is_spelled_out_for_a_remote_service_only():
    options = ["--copt=-march=native", cat("--per_file_copt=", CC, "@-mtune=native")]
    request = {"bazel_args": ("--host_copt=-march=native",)}

    (line,) = build(options, remote_cache="http://cache.invalid", **request).commands()

    assert "native" not in line
    assert (line.count("-march=znver3"), line.count("-mtune=znver3")) == (2, 1)
    assert build(options, **request).commands()[0].count("native") == 3


def test_native_is_refused_where_the_plan_is_for_another_cpu():
    choices = replace(choices_for("6.1.0", remote_cache="http://cache.invalid"), cpu="nehalem")
    with pytest.raises(UsageError, match="-march=native"):
        bazel_build(choices, ["//:x"], ["--copt=-march=native"])


@pytest.mark.parametrize(
    ("executor", "actions", "expected"),
    [
        (
            "e",
            {"remote": 5, "remote cache hit": 2, "local": 1, "internal": 9},
            "Of 8 actions, 5 ran remotely and 2",
        ),
        ("e", {"local": 7}, "Warning: no action ran remotely."),
        (None, {"local": 7, "internal": 2}, "Warning: no action hit the remote cache."),
        (None, {"internal": 1, "action cache hit": 4}, "Everything was up to date"),
    ],
)
def test_the_report(executor, actions, expected):
    assert remote.report(remote.Remote("c", executor), actions).startswith(expected)
