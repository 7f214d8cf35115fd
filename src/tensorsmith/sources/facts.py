"""Read what a TensorFlow tree says about itself. Nothing in the tree is run."""

import re
from pathlib import Path

from tensorsmith.plan.choices import TreeFacts
from tensorsmith.standalone import versions
from tensorsmith.standalone.tensorflow.tree import file_code, first_match, tree_version

_NUMBER = r"\d{1,4}(?:\.\d{1,4}){1,3}"
_CONFIG = re.compile(r"^[ \t]*(?:common|build|always):([\w.+-]+)(?=\s|$)", re.MULTILINE)
_IMPORT = re.compile(r"^[ \t]*(?:try-)?import[ \t]+%workspace%/(\S+)", re.MULTILINE)
_OUTSIDE_CUDA_RULES = re.compile(r"@rules_ml_toolchain//[\w/]*:cuda_json_init_repository\.bzl")
_GENERATED = ".tf_configure.bazelrc"
_REDIST_FILES = (
    "third_party/gpus/cuda/hermetic/cuda_redist_versions.bzl",
    "third_party/xla/third_party/gpus/cuda/hermetic/cuda_redist_versions.bzl",
    "third_party/xla/third_party/tsl/third_party/gpus/cuda/hermetic/cuda_redist_versions.bzl",
)


def read(tree: Path) -> TreeFacts:
    """The facts of the tree in that folder. What a tree does not say is left empty."""
    configure = file_code(tree / "configure.py")
    bazelrc = _bazelrc(tree)
    redist = next(filter(None, (file_code(tree / name) for name in _REDIST_FILES)), "")
    if _OUTSIDE_CUDA_RULES.search(file_code(tree / "WORKSPACE")):
        redist = ""  # the tree's copy is no longer read, and has fallen behind
    libraries = _block(file_code(tree / "third_party/systemlibs/syslibs_configure.bzl"), "VALID_LIBS")
    build = file_code(tree / "tensorflow/tools/pip_package/BUILD")
    bazel_min, bazel_max = _bazel_range(configure)
    return TreeFacts(
        version=tree_version(tree),
        bazel=first_match(rf"\A\s*({_NUMBER}(?:rc\d+)?)\s", file_code(tree / ".bazelversion") + "\n"),
        bazel_min=bazel_min,
        bazel_max=bazel_max,
        pythons=_pythons(tree),
        configs=frozenset(_CONFIG.findall(bazelrc)),
        configure_variables=frozenset(re.findall(r"""['"]([A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)['"]""", configure)),
        wheel_targets=frozenset(re.findall(r'^\w+\(\s*name\s*=\s*"([^"\n]+)"', build, re.MULTILINE)),
        system_libs=frozenset(re.findall(r'"([\w.-]+)"', libraries)),
        cuda=_default(bazelrc, "HERMETIC_CUDA_VERSION"),
        cudnn=_default(bazelrc, "HERMETIC_CUDNN_VERSION"),
        cuda_downloads=_keys(_block(redist, "CUDA_REDIST_JSON_DICT")),
        cudnn_downloads=_keys(_block(redist, "CUDNN_REDIST_JSON_DICT")),
    )


def _bazelrc(tree: Path) -> str:
    """.bazelrc and the files of the tree that it imports, except the one that configure writes."""
    names, texts = [".bazelrc"], []
    for name in names:
        texts.append(file_code(tree / name))
        for imported in _IMPORT.findall(texts[-1]):
            if imported not in (*names, _GENERATED) and re.fullmatch(r"[\w.-][\w./-]{0,200}", imported):
                names.append(imported)
    return "\n".join(texts)


def _default(bazelrc: str, variable: str) -> str | None:
    """A variable's value in the plainest config that sets it; others are for upstream's own machines."""
    pattern = rf"""^\w+(?::([\w.+-]+))?[ \t].*?\b{variable}=["']?({_NUMBER})"""
    found = re.findall(pattern, bazelrc, re.MULTILINE)
    order = {"": 0, "cuda": 1, "cuda_version": 2, "cuda_clang": 3}
    return min(found, key=lambda row: order.get(row[0], len(order)))[1] if found else None


def _bazel_range(configure: str) -> tuple[str | None, str | None]:
    """From the constants of 1.14 and later, or the arguments of check_bazel_version before that."""
    quoted = rf"""['"]({_NUMBER})['"]"""
    oldest = first_match(rf"^_TF_MIN_BAZEL_VERSION = {quoted}", configure)
    newest = first_match(rf"^_TF_MAX_BAZEL_VERSION = {quoted}", configure)
    return (
        oldest or first_match(rf"check_bazel_version\(\s*{quoted}", configure),
        newest or first_match(rf"check_bazel_version\(\s*'[\d.]+',\s*{quoted}", configure),
    )


def _pythons(tree: Path) -> tuple[str, ...]:
    names = (re.fullmatch(r"requirements_lock_(\d)_(\d{1,2})\.txt", path.name) for path in tree.glob("req*"))
    return tuple(sorted((f"{name[1]}.{name[2]}" for name in names if name), key=versions.key))


def _block(text: str, name: str) -> str:
    """The list or dictionary that is assigned to `name`, up to its closing line."""
    return first_match(rf"^{name} = [\[{{]([\s\S]*?)(?:^[\]}}]|\Z)", text) or ""


def _keys(block: str) -> tuple[str, ...]:
    return tuple(re.findall(rf'"({_NUMBER})"\s*:', block))
