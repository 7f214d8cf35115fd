"""The source fixes. Those for CUDA are compiled against the real headers in test_fixes_real.py."""

import ast
import shutil
import subprocess

import pytest
from packaging.requirements import Requirement

from tensorsmith.catalog.faults import fix_named, fixes
from tensorsmith.plan import placeholders
from tensorsmith.products.tensorflow import recipe
from tensorsmith.products.tensorflow.settings import settings_for
from tensorsmith.sources.changes import fix_actions
from tensorsmith.standalone.errors import TensorsmithError
from tensorsmith.standalone.files import write_file
from tests.support.tensorflow import choices

needs_gcc = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")


def apply(ctx, tree, id):
    ctx.bind(placeholders.SOURCE, tree)
    for action in fix_actions(fix_named(id)):
        action.run(ctx)


@pytest.mark.parametrize(
    ("id", "before", "after"),
    [
        ("nccl-prune", "    output.append(outputs)\n", "    outputs.append(output)\n"),
        (
            "nccl-bin2c",
            '  "--bin2c-path=%s" % b,\n  "-c",\n',
            '  # fatbinary finds bin2c by itself.\n  "-c",\n',
        ),
        (
            "shared-alignment",
            "GPU_DYNAMIC_SHARED_MEM_DECL(sizeof(T), c, m)",
            "GPU_DYNAMIC_SHARED_MEM_DECL(16, c, m)",
        ),
        (
            "nccl-system-build",
            "@local_xla//tensorflow/platform/default:cuda_build_defs.bzl",
            "@local_tsl//tsl/platform/default:cuda_build_defs.bzl",
        ),
        (
            "api-generator-environment",
            "  ctx.actions.run(\n      a,\n",
            "  ctx.actions.run(\n      use_default_shell_env = True,\n      a,\n",
        ),
    ],
)
def test_an_edit_does_its_work_once(ctx, tmp_path, id, before, after):
    file = tmp_path / fix_named(id).edits[0].files[0]
    write_file(file, before)
    for _ in range(2):
        apply(ctx, tmp_path, id)
        assert file.read_text() == after


@pytest.mark.parametrize(
    "id", [id for id in fixes().by_name if any(not e.optional for e in fix_named(id).edits)]
)
def test_an_edit_that_does_not_match_stops_the_build(ctx, tmp_path, id):
    for edit in fix_named(id).edits:
        write_file(tmp_path / edit.files[0], "something else\n")
    with pytest.raises(TensorsmithError, match=f"Fix {id}"):
        apply(ctx, tmp_path, id)


def test_fixes_are_made_before_configure_runs():
    planned = choices("2.19.1", cuda="conda", fixes=("gcc-inherited-constructor",))
    first, *_ = recipe.configure_step(planned).actions
    assert (first.url.rpartition("/tensorflow/")[2], len(first.sha256)) == (
        "pull/90558.patch?full_index=1",
        64,
    )


def compiles(source, flags):
    command = ["g++", "-fsyntax-only", "-xc++", *flags, "-"]
    return subprocess.run(command, input=source, text=True, capture_output=True).returncode == 0


@needs_gcc
def test_grpcs_gettid_no_longer_meets_glibcs():
    source = "#include <unistd.h>\nstatic long gettid(void) { return 1; }\nlong f() { return gettid(); }\n"
    if compiles(source, []):
        pytest.skip("this glibc has no gettid")
    assert compiles(source, fix_named("grpc-gettid").options[0].partition("@")[2].split(","))


@needs_gcc
@pytest.mark.parametrize(
    ("id", "source"), [("missing-limits", "std::numeric_limits<int> x;"), ("missing-cstdint", "uint64_t x;")]
)
def test_a_missing_header_is_supplied(id, source):
    assert not compiles(source, [])
    assert compiles(source, [fix_named(id).options[0].removeprefix("--cxxopt=")])


@pytest.mark.parametrize(
    ("version", "needed"), [("1.11.0", False), ("1.12.0", True), ("1.13.1", True), ("1.14.0", False)]
)
def test_icu_gets_the_checksum_of_the_archive_that_is_served(version, needed):
    assert (fix_named("icu-checksum") in settings_for(choices(version)).fixes) == needed


@pytest.mark.parametrize(
    ("python", "wanted"),
    [("3.8", ["h5py~=2.10.0", "grpcio~=1.32.0"]), ("3.9", ["h5py~=3.1.0", "grpcio~=1.34.0"])],
)
def test_2_4_requires_what_has_wheels_for_its_python(ctx, tmp_path, python, wanted):
    assert fix_named("python39-requirements") in settings_for(choices("2.4.0rc2")).fixes
    setup = tmp_path / "tensorflow/tools/pip_package/setup.py"
    write_file(setup, "[\n    'h5py ~= 2.10.0',\n    'grpcio ~= 1.32.0',\n]\n")
    for _ in range(2):
        apply(ctx, tmp_path, "python39-requirements")
    listed = map(Requirement, ast.literal_eval(setup.read_text()))
    assert [
        f"{r.name}{r.specifier}" for r in listed if r.marker.evaluate({"python_version": python})
    ] == wanted
