"""The placeholders that packages share. One used within a single package is declared there."""

from tensorsmith.system.template import ref

# Bound before the first step.
CACHE = ref("cache")  # the cache's root
WORK = ref("work")  # this build's folder, inside the cache
JOBS = ref("jobs")  # a placeholder so that another job count does not redo finished steps
MEMORY_MB = ref("memory_mb")  # what the build may use in all
HOST_PATH = ref("host_path")  # the user's PATH

# Bound by the source step.
SOURCE = ref("source")  # a private, writable TensorFlow tree
DEPS = ref("deps")  # third-party sources, one folder each
ORIGIN = ref("origin")  # "upstream" or "distro"

# Bound by the provision step.
BASE_PYTHON = ref("base_python")  # the interpreter the wheel is for
PYTHON = ref("python")  # the same interpreter, inside the build environment
ENV_BIN = ref("env_bin")  # the build environment's bin folder: python, cmake, ninja, patchelf
CC = ref("cc")
CXX = ref("cxx")
CCACHE = ref("ccache")  # empty when there is none
BAZEL = ref("bazel")
CUDA = ref("cuda")  # the toolkit's folder
CUDNN = ref("cudnn")
NCCL = ref("nccl")

# Bound by the package step.
ARTIFACT = ref("artifact")  # the wheel, or a library's archive
