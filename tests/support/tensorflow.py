"""Choices for the TensorFlow recipe, made without the resolver so that a test names exactly what it means."""

from dataclasses import replace

from tensorsmith.host.model import Host
from tensorsmith.plan.choices import Choice, Choices
from tensorsmith.products.tensorflow import recipe
from tensorsmith.request.model import Request
from tensorsmith.system.template import show

HOST = Host("x86_64", os="debian 12", cpu="zen3")


def choices(version, *, cuda=None, compiler="gcc", request=None, **fields):
    """A build of a release. `cuda` is the origin of CUDA, cuDNN and NCCL; `compiler` may be `hermetic`."""
    made = Choices(
        "tensorflow",
        version,
        Request("tensorflow", **{"sources": "distro", **(request or {})}),
        HOST,
        HOST,
        Choice("python", "3.11.2", "host"),
        Choice("clang", "18", "hermetic") if compiler == "hermetic" else Choice(compiler, "12.2.0", "host"),
        bazel=Choice("bazel", "6.6.0", "conda"),
        cpu="zen3",
        cpu_flags=("-march=znver3",),
    )
    if cuda:
        made = replace(
            made,
            cuda=Choice("cuda", "12.8.1", cuda),
            cudnn=Choice("cudnn", "9.8.0", cuda),
            nccl=Choice("nccl", "2.27.7", cuda),
            cuda_compiler="nvcc" if compiler == "gcc" else "clang",
            gpu_archs=("8.9", "12.0"),
        )
    return replace(made, **fields)


def options(choices):
    """The options of the build, with placeholders shown."""
    return [show(option) for option in recipe.build_options(choices)]
