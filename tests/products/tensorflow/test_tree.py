"""The recipe on the real 2.14.1 tree, up to its configuration."""

import shutil
import sys
import tarfile
from dataclasses import replace

import pytest

from tensorsmith.catalog import eras
from tensorsmith.catalog.faults import fix_named
from tensorsmith.engines.bazel import bazel_build
from tensorsmith.plan import placeholders
from tensorsmith.plan.choices import Choice
from tensorsmith.products.tensorflow import recipe
from tensorsmith.products.tensorflow.configure import BAZELRC
from tensorsmith.sources import facts
from tensorsmith.sources.changes import fix_actions, pin_action
from tensorsmith.sources.tree import tree_actions
from tensorsmith.standalone.errors import NoPlanError, TensorsmithError
from tensorsmith.standalone.files import write_file
from tensorsmith.standalone.tensorflow import repin
from tensorsmith.standalone.tensorflow.checks import assignments
from tensorsmith.system.context import Context
from tensorsmith.toolchain.cuda import cuda_actions
from tests.support.bazel import use_real_bazel
from tests.support.tensorflow import choices

pytestmark = pytest.mark.real

CUDA = {
    "cuda": Choice("cuda", "11.8", "download"),
    "cudnn": Choice("cudnn", "8.9.7", "conda"),
    "cuda_compiler": "nvcc",
    "gpu_archs": ("7.5", "9.0"),
}


@pytest.fixture(scope="module")
def tree(real_cache, tmp_path_factory):
    work = tmp_path_factory.mktemp("work")
    ctx = Context(real_cache, {"work": str(work)}, sources="distro")
    for action in tree_actions(choices("2.14.1")):
        action.run(ctx)
    yield ctx.path(placeholders.SOURCE)
    shutil.rmtree(work)


@pytest.fixture
def configure(ctx, real_cache, tree):
    use_real_bazel(ctx, real_cache, "6.1.0")
    for placeholder, value in (
        (placeholders.SOURCE, tree),
        (placeholders.PYTHON, sys.executable),
        (placeholders.CC, shutil.which("gcc")),
    ):
        ctx.bind(placeholder, value)

    def run(planned):
        planned = replace(planned, tree=facts.read(tree))
        for action in (
            *(cuda_actions(planned) if planned.cuda else ()),
            *recipe.configure_step(planned).actions,
        ):
            action.run(ctx)
        return ctx.path(BAZELRC).read_text()

    return run


def test_cpu(configure, tree, monkeypatch):
    monkeypatch.setenv("PREFIX", "/stray")
    written = configure(choices("2.14.1", request={"without_features": ("xla",)}))
    assert assignments(written)["PYTHON_BIN_PATH"] == sys.executable
    assert "with_xla_support=false" in written
    assert "_mm_loadu_ps" in (tree / fix_named("neon2sse-unaligned").edits[0].files[0]).read_text()
    assert not [word for word in ("stray", "cuda", "march") if word in written]


@pytest.mark.slow
def test_cuda_and_a_capability_that_configure_would_swap(configure):
    written = configure(replace(choices("2.14.1"), **CUDA))
    assert assignments(written)["TF_CUDA_COMPUTE_CAPABILITIES"] == "sm_75,compute_75,sm_90,compute_90"
    with pytest.raises(TensorsmithError, match="Invalid compute capability: sm_x"):
        configure(replace(choices("2.14.1"), **CUDA | {"gpu_archs": ("x",)}))


def test_every_choice_fits_the_tree_and_a_later_era_does_not(tree):
    read = facts.read(tree)
    for name, feature in eras.features("2.14.1").items():
        if not feature.fixed and name != "tensorrt":
            asked = {"without_features" if feature.default else "with_features": (name,)}
            for compiler in ("gcc", "clang"):
                recipe.steps(choices("2.14.1", cuda="host", compiler=compiler, request=asked, tree=read))
    with pytest.raises(NoPlanError, match=r"no config cuda_wheel.*HERMETIC_CUDA_VERSION"):
        recipe.steps(choices("2.19.1", cuda="hermetic", tree=read))


@pytest.mark.parametrize("id", ["avx512-fixedpoint", "shared-alignment", "cub-volatile", "cub-iterators"])
def test_edits_match_the_tree(ctx, tree, id):
    ctx.bind(placeholders.SOURCE, tree)
    files = [tree / name for edit in fix_named(id).edits for name in edit.files if (tree / name).exists()]
    before = [file.read_text() for file in files]
    for action in fix_actions(fix_named(id)):
        action.run(ctx)
    assert all(file.read_text() != text for file, text in zip(files, before, strict=True))


def test_the_trees_own_rule_takes_a_pinned_archive(ctx, configure, tree, tmp_path):
    assert repin.url_for(tree, "absl", "1.0").endswith("/abseil-cpp/archive/1.0.tar.gz")
    write_file(tmp_path / "FP16-9/include/fp16.h", "// pinned\n")
    with tarfile.open(tmp_path / "fp16.tar.gz", "w:gz") as tar:
        tar.add(tmp_path / "FP16-9", "FP16-9")
    pin = f"FP16={tmp_path / 'fp16.tar.gz'}"
    pin_action(pin).run(ctx)
    small = tmp_path / "small"
    for name in ("BUILD", "repo.bzl", "FP16/BUILD", "FP16/FP16.BUILD", "FP16/workspace.bzl"):
        write_file(small / "third_party" / name, (tree / "third_party" / name).read_text())
    write_file(small / "WORKSPACE", 'load("//third_party/FP16:workspace.bzl", "repo")\nrepo()\n')
    write_file(
        small / "BUILD",
        'genrule(name = "a", srcs = ["@FP16"], outs = ["b"], cmd = "cat external/FP16/*/*.h > $@")',
    )
    planned = choices("2.14.1", request={"pin_deps": (pin,)})
    options = [option for option in recipe.build_options(planned) if option != "--config=opt"]
    bazel_build(planned, ["//:a"], [*options, "--spawn_strategy=local"], workspace=str(small)).run(ctx)
    assert (small / "bazel-bin/b").read_text() == "// pinned\n"
