"""Laying the libraries out for packing."""

import pytest

from tensorsmith.standalone.errors import TensorsmithError
from tensorsmith.standalone.files import write_file
from tensorsmith.standalone.libtensorflow.stage import stage_full, stage_portable


def listing(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_the_portable_runtime_has_just_the_headers_that_its_api_includes(ctx, tmp_path):
    texts = {
        "bazel-bin/libtensorflow.so": "",
        "operators.txt": "Relu float\n",
        "tensorflow/c/c_api.h": '#include <stdint.h>\n#include "tensorflow/c/tf_status.h"\n',
        "tensorflow/c/tf_status.h": '#include "tensorflow/c/c_api.h"\n',
        "tensorflow/c/c_api_internal.h": "",
    }
    for name, text in texts.items():
        write_file(tmp_path / "workspace" / name, text)
    write_file(tmp_path / "stage/left-over", "")
    stage_portable(
        ctx, tmp_path / "stage", tmp_path / "workspace", tmp_path, "2.14.1", ["tensorflow/c/c_api.h"]
    )
    assert listing(tmp_path / "stage") == {
        "lib/libtensorflow.so.2.14.1",
        "include/tensorflow/c/c_api.h",
        "include/tensorflow/c/tf_status.h",
        "share/libtensorflow/operators.txt",
    }


def test_nested_headers_move_to_where_they_are_included_from(ctx, tmp_path):
    for name in (
        "tensorflow/c/c_api.h",
        "src/google/protobuf/map.h",
        "_virtual_includes/float8/ml_dtypes/float8.h",
    ):
        write_file(tmp_path / "built/include" / name, "")
    with pytest.raises(TensorsmithError, match=r"left no .*libtensorflow\.so"):
        stage_full(ctx, tmp_path / "stage", tmp_path / "built", "2.19.0", ["tensorflow"])
    write_file(tmp_path / "built/libtensorflow.so", "")
    stage_full(ctx, tmp_path / "stage", tmp_path / "built", "2.19.0", ["tensorflow"])
    assert listing(tmp_path / "stage/include") == {
        "tensorflow/c/c_api.h",
        "google/protobuf/map.h",
        "ml_dtypes/float8.h",
    }
