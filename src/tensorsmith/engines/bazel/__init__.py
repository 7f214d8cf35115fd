"""Running Bazel: limits, caches, remote services, progress, and going on when memory runs out."""

from tensorsmith.engines.bazel.action import BazelBuild, bazel_build

__all__ = ["BazelBuild", "bazel_build"]
