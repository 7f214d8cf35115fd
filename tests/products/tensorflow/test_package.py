"""Each era's options and packaging, with its real Bazel, on a small stand-in for the tree of that shape."""

import shutil
import sys
import zipfile

import pytest

from tensorsmith.plan import placeholders
from tensorsmith.plan.choices import Choice
from tensorsmith.products.tensorflow import recipe
from tensorsmith.products.tensorflow.cuda import FinishCudaWheel
from tensorsmith.products.tensorflow.settings import settings_for
from tensorsmith.sources.changes import fix_actions
from tensorsmith.standalone.files import write_file
from tests.support.bazel import use_real_bazel, workspace
from tests.support.tensorflow import choices

PACKAGE = "tensorflow/tools/pip_package"

# The configs set what upstream's set, in the same order.
BAZELRC = """
build --spawn_strategy=standalone
build:opt --copt=-Wno-sign-compare
build:nogcp --define=no_gcp_support=true
build:cuda --define=cuda_libs=true
build:cuda_wheel --define=cuda_libs=false
build:cuda_clang --config=cuda
build:cuda_clang --repo_env=HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_60,compute_90
build:clang_local --noincompatible_enable_cc_toolchain_resolution
"""
SEEN = """
NAMES = ["WHEEL_NAME", "HERMETIC_PYTHON_VERSION", "HERMETIC_CUDA_COMPUTE_CAPABILITIES", "ML_WHEEL_TYPE"]
def _seen(ctx):
    ctx.file("BUILD", "")
    ctx.file("env.bzl", "ENV = %r" % {name: ctx.os.environ.get(name, "") for name in NAMES})
seen = repository_rule(_seen, environ = NAMES)
"""
SCRIPT = """#!/bin/sh -e
test -d bazel-bin/tensorflow
cd "$(mktemp -d)" && patchelf > made
python -m zipfile -c "$1/${3:-tensorflow}-2-cp311-cp311-linux_x86_64.whl" made
"""
RULE = """
load("@seen//:env.bzl", "ENV")
def _wheel(ctx):
    name = "%s-2-cp%s-x.whl" % (ENV["WHEEL_NAME"], ENV["HERMETIC_PYTHON_VERSION"].replace(".", ""))
    output = DECLARE
    executable = ctx.executable.tool
    ctx.actions.run(
        arguments = [FOLDER + "/" + name, ENV["HERMETIC_CUDA_COMPUTE_CAPABILITIES"], ctx.var["cuda_libs"]],
        outputs = [output],
        executable = executable,
    )
    return [DefaultInfo(files = depset([output]))]
wheel = rule(_wheel, attrs = {
    "tool": attr.label(
        default = "//PACKAGE:tool.sh", allow_single_file = True, executable = True, cfg = "exec",
    ),
})
""".replace("PACKAGE", PACKAGE)
TOOL = '#!/bin/sh -e\necho "$(patchelf) $2 $3" > made\npython -m zipfile -c "$1" made\n'
GRPC = "#include <unistd.h>\nstatic long gettid(void) { return 1; }\nlong f() { return gettid(); }\n"
FILES = {
    "WORKSPACE": 'load("//:seen.bzl", "seen")\nseen(name = "seen")\n'
    + "".join(
        f'local_repository(name = "{name}", path = "{name}")\n' for name in ("grpc", "local_config_cuda")
    ),
    "BUILD": "",
    "seen.bzl": SEEN,
    "grpc/WORKSPACE": "",
    "grpc/log.cc": GRPC,
    "grpc/BUILD": 'cc_library(name = "grpc", srcs = ["log.cc"], visibility = ["//visibility:public"])',
    "local_config_cuda/WORKSPACE": "",
    "local_config_cuda/crosstool/BUILD": 'alias(name = "toolchain", actual = "@local_config_cc//:toolchain")',
}


def native_rules_cc(folder):
    """A stand-in that hands every rule to Bazel's own."""
    rules = [
        "cc_binary",
        "cc_import",
        "cc_library",
        "cc_proto_library",
        "cc_test",
        "cc_toolchain",
        "cc_toolchain_suite",
    ]
    defs = "".join(f"def {rule}(**given):\n    native.{rule}(**given)\n" for rule in rules)
    own = 'load("@bazel_tools//tools/cpp:{0}.bzl", _{0} = "{0}")\n'
    extras = ("cc_flags_supplier", "compiler_flag")
    loads, names = "".join(map(own.format, extras)), "".join(f"{name} = _{name}\n" for name in extras)
    for name, text in {"WORKSPACE": "", "cc/BUILD": "", "cc/defs.bzl": loads + names + defs}.items():
        write_file(folder / name, text)
    return folder


def build(ctx, real_cache, planned, files):
    """Run the fixes, compile and package; return the wheel's name and what the packer saw."""
    ctx.write_log = print  # shown when the test fails
    use_real_bazel(ctx, real_cache, planned.bazel.version)
    bzlmod = "common --noenable_bzlmod\n" * planned.bazel.version.startswith("7")
    root = workspace(ctx, FILES | {".bazelrc": BAZELRC + bzlmod} | files)
    for script in root.rglob("*.sh"):
        script.chmod(0o755)
    write_file(ctx.path(placeholders.ENV_BIN / "patchelf"), "#!/bin/sh\necho patched\n", executable=True)
    ctx.path(placeholders.ENV_BIN / "python").symlink_to(sys.executable)
    ctx.bind(placeholders.PYTHON, sys.executable)
    ctx.bind(placeholders.CC, shutil.which("gcc"))
    steps = {step.name: step.actions for step in recipe.steps(planned)}
    edits = [
        action for fix in settings_for(planned).fixes if "wheel" in fix.id for action in fix_actions(fix)
    ]
    for action in (*edits, *steps["compile"]):
        action.run(ctx)
    if (house := root / "bazel-bin" / PACKAGE / "wheel_house").exists():
        house.chmod(0o755)
        write_file(house / "my_tf-2-cp39-x.whl", "left by a build for another Python")
    for action in steps["package"]:
        if not isinstance(action, FinishCudaWheel):  # the stand-in for the wheel holds no TensorFlow
            action.run(ctx)
    with zipfile.ZipFile(ctx.path(placeholders.ARTIFACT)) as wheel:
        return ctx.path(placeholders.ARTIFACT).name, wheel.read("made").decode().split()


@pytest.mark.slow
@pytest.mark.parametrize(("release", "bazel"), [("2.8.4", "4.2.1"), ("2.13.1", "5.3.0"), ("2.16.2", "6.5.0")])
def test_packaging_by_script(ctx, real_cache, release, bazel):
    request = {"name": "my_tf", "cxx_abi": "0", "cxx_std": "17", "without_features": ("gcp",)}
    if bazel.startswith("4"):  # Debian's rules_cc is too new for it
        request["override_repos"] = (f"rules_cc={native_rules_cc(ctx.path(placeholders.WORK / 'rules_cc'))}",)
    repairs = ("missing-limits", "missing-cstdint", *["grpc-gettid"] * bazel.startswith("4"))
    planned = choices(release, bazel=Choice("bazel", bazel, "conda"), request=request, fixes=repairs)
    data = '["@grpc"]' if "grpc-gettid" in repairs else "[]"
    files = {
        f"{PACKAGE}/BUILD": f'sh_binary(name = "build_pip_package", srcs = ["pack.sh"], data = {data})',
        f"{PACKAGE}/pack.sh": SCRIPT,
    }
    assert build(ctx, real_cache, planned, files) == ("my_tf-2-cp311-cp311-linux_x86_64.whl", ["patched"])
    assert not ctx.path(placeholders.WORK / "stage").exists()


@pytest.mark.parametrize(
    ("release", "bazel"),
    [
        pytest.param("2.18.1", "6.5.0", marks=pytest.mark.real),
        pytest.param("2.22.0", "7.7.0", marks=pytest.mark.slow),
    ],
)
def test_packaging_by_rule(ctx, real_cache, release, bazel):
    if release == "2.18.1":  # a folder of unknown content, made in an empty environment
        rule = RULE.replace("DECLARE", 'ctx.actions.declare_directory("wheel_house")').replace(
            "FOLDER", "output.path"
        )
    else:
        rule = RULE.replace("DECLARE", 'ctx.actions.declare_file("wheel_house/" + name)')
        rule = rule.replace("FOLDER", "output.dirname").replace(
            "outputs =", "use_default_shell_env = True, outputs ="
        )
    planned = choices(
        release,
        cuda="hermetic",
        compiler="clang",
        bazel=Choice("bazel", bazel, "conda"),
        request={"name": "My-TF"},
    )
    files = {
        f"{PACKAGE}/BUILD": f'load("//{PACKAGE}:utils/tf_wheel.bzl", "wheel")\nwheel(name = "wheel")\n'
        'exports_files(["tool.sh"])',
        f"{PACKAGE}/utils/tf_wheel.bzl": rule,
        f"{PACKAGE}/tool.sh": TOOL,
    }
    assert build(ctx, real_cache, planned, files) == (
        "my_tf-2-cp311-x.whl",
        ["patched", "sm_89,compute_89,sm_120,compute_120", "false"],
    )
