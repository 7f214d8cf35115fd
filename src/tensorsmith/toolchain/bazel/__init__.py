"""Providing Bazel: the user's own, the official binary, conda-forge's, or one bootstrapped from source."""

from tensorsmith.standalone.bazel import require_plain_path
from tensorsmith.toolchain.bazel.action import BAZEL_DIR, BAZEL_VERSION, bazel_actions
from tensorsmith.toolchain.bazel.origins import provide

__all__ = ["BAZEL_DIR", "BAZEL_VERSION", "bazel_actions", "provide", "require_plain_path"]
