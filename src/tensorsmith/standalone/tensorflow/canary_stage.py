"""Make the canary a Bazel package that suits one TensorFlow tree, and print the workspace to build it in.

Usage: canary_stage.py TREE HOME {cpu|cuda} {upstream|distro}

HOME/tensorsmith_canary holds the sources. With `upstream` it is linked into the tree and built in the
tree's own workspace. With `distro` nothing may be downloaded and that workspace cannot load, so HOME
becomes a small one with the tree's rc files and its unmodified CUDA rule.

This runs in the Python being built for: the standard library only, and any version from 2.7.
"""

import glob
import io
import os
import re
import sys
import sysconfig

PACKAGE = "tensorsmith_canary"

BUILD = """\
{load}
cc_library(
    name = "runtime",
    srcs = ["runtime.cc"],
    hdrs = ["runtime.h"],
    linkopts = ["-lm", "-pthread"],
    linkstatic = 1,
)

cc_binary(name = "generator", srcs = ["generator.cc"], deps = [":runtime"])

genrule(
    name = "generate",
    outs = ["generated.h"],
    cmd = "$(location :generator) > $@",
    tools = [":generator"],
)

cc_binary(
    name = "tensorsmith_canary.so",
    srcs = ["module.cc", "generated.h"],
    linkshared = 1,
    deps = [":runtime", "{python_headers}"{kernel_dependency}],
)
{kernel}"""

KERNEL = """
{rule}(
    name = "kernel",
    srcs = ["kernel.cu.cc", "cudnn_header.h"],
    hdrs = ["kernel.h"],
    copts = {copts},
    linkstatic = 1,
    deps = ["@local_config_cuda//cuda:cuda_headers", "@local_config_cuda//cuda:cudart_static"{cudnn}],
)

cc_library(name = "with_kernel", defines = ["CANARY_CUDA"], linkstatic = 1, deps = [":kernel"])
"""

WORKSPACE = """\
workspace(name = "tensorsmith_canary_workspace")

local_repository(name = "org_tensorflow", path = "tree")

local_repository(name = "local_config_python", path = "python")

load("@org_tensorflow//third_party/gpus:cuda_configure.bzl", "cuda_configure")

cuda_configure(name = "local_config_cuda")
"""

PYTHON_BUILD = """\
cc_library(
    name = "python_headers",
    hdrs = glob(["include/**/*.h"]),
    includes = ["include"],
    visibility = ["//visibility:public"],
)
"""

OWN_PYTHON_HEADERS = "@local_config_python//:python_headers"


def read(*parts):
    # type: (*str) -> str
    """A file's text; empty if there is no such file."""
    path = os.path.join(*parts)
    if not os.path.isfile(path):
        return ""
    with io.open(path, encoding="latin-1") as stream:
        return stream.read()


def write(path, text):
    # type: (str, str) -> None
    """Write a file unless it already says this, so that Bazel sees no change."""
    if read(path) != text or not os.path.exists(path):
        with open(path, "w") as stream:
            stream.write(text)


def link(target, name):
    # type: (str, str) -> None
    """Make `name` a link to `target`, and its folder."""
    if not os.path.isdir(os.path.dirname(name)):
        os.makedirs(os.path.dirname(name))
    if os.path.islink(name):
        os.remove(name)
    os.symlink(target, name)


def python_headers(tree):
    # type: (str) -> str
    """The label by which the tree's own extensions get Python.h. It has moved between repositories."""
    text = read(tree, "tensorflow/python/lib/core/BUILD") + read(tree, "tensorflow/python/BUILD")
    match = re.search(r'"((@\w+)?//third_party/python_runtime:headers)"', text)
    return match.group(1) if match else OWN_PYTHON_HEADERS


def kernel_rule(tree):
    # type: (str) -> tuple[str, str, str]
    """The load statement, the kernel's target and cuDNN's include path, each as this tree spells it."""
    template = read(tree, "third_party/gpus/cuda/BUILD.tpl")
    cudnn_apart = not template or "third_party/gpus/cudnn" in template
    has_macro = '"cuda_library"' in read(tree, "tensorflow/tensorflow.bzl")
    target = KERNEL.format(
        rule="cuda_library" if has_macro else "cc_library",
        copts="[]" if has_macro else "cuda_default_copts()",
        cudnn=', "@local_config_cuda//cuda:cudnn_header"' if cudnn_apart else "",
    )
    symbol = "cuda_library" if has_macro else "cuda_default_copts"
    load = 'load("@local_config_cuda//cuda:build_defs.bzl", "%s")\n' % symbol
    return load, target, "third_party/gpus/cudnn/cudnn.h" if cudnn_apart else "cuda/include/cudnn.h"


def write_package(tree, package, cuda, headers):
    # type: (str, str, bool, str) -> None
    """Write the files of the package that depend on the tree."""
    load, kernel, cudnn = kernel_rule(tree) if cuda else ("", "", "")
    if cuda:
        write(os.path.join(package, "cudnn_header.h"), '#include "%s"\n' % cudnn)
    dependency = ', ":with_kernel"' if cuda else ""
    text = BUILD.format(load=load, python_headers=headers, kernel_dependency=dependency, kernel=kernel)
    write(os.path.join(package, "BUILD"), text)


def write_python_repository(folder):
    # type: (str) -> None
    """Offer this interpreter's headers. Debian keeps the real pyconfig.h apart, by architecture."""
    include = sysconfig.get_paths()["include"]
    for old in glob.glob(os.path.join(re.sub(r"([*?[])", r"[\1]", folder), "include", "*")):
        os.remove(old)
    if not os.path.isfile(os.path.join(include, "Python.h")):
        sys.exit("fatal error: Python.h: No such file or directory in " + include)
    for name in os.listdir(include):
        link(os.path.join(include, name), os.path.join(folder, "include", name))
    parent, version = os.path.split(include)
    real = os.path.join(parent, sysconfig.get_config_var("MULTIARCH") or "", version, "pyconfig.h")
    if os.path.isfile(real):
        link(real, os.path.join(folder, "include", "pyconfig.h"))
    write(os.path.join(folder, "WORKSPACE"), "")
    write(os.path.join(folder, "BUILD"), PYTHON_BUILD)


def write_workspace(tree, home):
    # type: (str, str) -> None
    """Make `home` a workspace that needs no download."""
    link(tree, os.path.join(home, "tree"))
    for name in (".bazelrc", ".tf_configure.bazelrc", ".bazelrc.user", "tools/bazel.rc"):
        if os.path.exists(os.path.join(tree, name)):
            link(os.path.join(tree, name), os.path.join(home, name))
    write_python_repository(os.path.join(home, "python"))
    write(os.path.join(home, "WORKSPACE"), WORKSPACE)


def main(tree, home, device, origin):
    # type: (str, str, str, str) -> str
    """Stage the package and return its workspace."""
    package, apart = os.path.join(home, PACKAGE), origin == "distro"
    write_package(tree, package, device == "cuda", OWN_PYTHON_HEADERS if apart else python_headers(tree))
    if apart:
        write_workspace(tree, home)
        return home
    link(package, os.path.join(tree, PACKAGE))
    return tree


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
