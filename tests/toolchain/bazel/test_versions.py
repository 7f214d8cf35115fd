"""Each major version of Bazel is provided, takes the options emitted for it, and builds C++."""

import subprocess

import pytest

from tensorsmith.engines.bazel import bazel_build
from tensorsmith.plan import placeholders
from tensorsmith.toolchain.bazel import BAZEL_VERSION
from tests.support.bazel import HELLO, choices_for, use_real_bazel, workspace


@pytest.mark.parametrize(
    "version",
    [
        pytest.param("4.2.1", marks=pytest.mark.slow),
        pytest.param("5.3.0", marks=pytest.mark.slow),
        pytest.param("6.1.0", marks=pytest.mark.real),
        pytest.param("7.4.1", marks=pytest.mark.slow),
    ],
)
def test_a_provided_bazel_builds_cpp(ctx, real_cache, version):
    use_real_bazel(ctx, real_cache, version)
    root = workspace(ctx, HELLO | {".bazelrc": "common --noenable_bzlmod\n" * version.startswith("7")})

    bazel_build(choices_for(version), ["//:hello"]).run(ctx)

    assert subprocess.check_output([root / "bazel-bin/hello"]) == b"42\n"
    provided = ctx.text(BAZEL_VERSION)
    assert provided[0] == version[0]
    assert provided in subprocess.check_output([ctx.text(placeholders.BAZEL), "--version"], text=True)
    assert any("of the same major" in line for line in ctx.lines) == (provided != version)
    assert not [line for line in ctx.lines if line.startswith("WARNING: Option")]
