"""Packing the wheel, and choosing operators for --ops-from."""

import base64
import csv
import hashlib
import zipfile

import pytest
from packaging.metadata import Metadata
from packaging.utils import parse_wheel_filename

from tensorsmith.products.lite.source import CheckModels
from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.lite import pack, select_ops
from tensorsmith.standalone.verification.flatbuffer import Table, byte, serialize


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize("metrics", ["metrics/", ""], ids=["later layout", "early layout"])
def test_the_wheel_is_valid_complete_and_repeatable(tmp_path, metrics):
    python = "tree/tensorflow/lite/python"
    names = ["tree/LICENSE", "deps/eigen/COPYING.MPL2", "deps/eigen/README", "deps/sources.cmake", "_m.so"]
    names += [
        f"{python}/interpreter.py",
        *(f"{python}/{metrics}metrics_{n}.py" for n in ("interface", "portable")),
    ]
    write(tmp_path, dict.fromkeys(names, "text"))
    arguments = [f"--tree={tmp_path}/tree", f"--library={tmp_path}/_m.so", f"--dependencies={tmp_path}/deps"]
    arguments += ["--name=My.Lite", "--version=2.9.0rc2", "--tag=cp39-cp39-linux_aarch64", "--description=d"]
    for out in "ab":
        pack.main([*arguments, "--requires=numpy>=1", f"--out={tmp_path}/{out}"])
    (first,), (second,) = (tmp_path / "a").iterdir(), (tmp_path / "b").iterdir()
    assert first.read_bytes() == second.read_bytes()
    assert parse_wheel_filename(first.name)[0] == "my-lite"

    wheel, info = zipfile.ZipFile(first), "my_lite-2.9.0rc2.dist-info"
    metadata = Metadata.from_email(wheel.read(f"{info}/METADATA"))
    assert {"tensorflow/LICENSE", "eigen/COPYING.MPL2"} <= set(metadata.license_files)
    assert "eigen/README" not in metadata.license_files
    assert [str(each) for each in metadata.requires_dist] == ["numpy>=1"]
    assert {"tflite_runtime/_m.so", "tflite_runtime/metrics_portable.py"} <= set(wheel.namelist())
    *rows, _ = csv.reader(wheel.read(f"{info}/RECORD").decode().splitlines())
    assert [name for name, _, _ in rows] == wheel.namelist()[:-1]
    for name, digest, _ in rows:
        assert (
            base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=")
            == hashlib.sha256(wheel.read(name)).digest()
        )


def model(path, *codes):
    path.write_bytes(serialize(Table(3, list(codes)), b"TFL3"))
    return path


STAND_IN_TREE = {
    "schema/schema_generated.h": "BuiltinOperator_ADD = 0,\nBuiltinOperator_LSTM = 16,\n"
    "BuiltinOperator_GELU = 150,\n",
    "core/kernels/register.cc": """AddBuiltin(BuiltinOperator_ADD, Register_ADD(), 1, 4);
        AddBuiltin(BuiltinOperator_LSTM,
                   Register_LSTM());
        AddBuiltin(BuiltinOperator_GELU, Register_GELU());
        AddCustom("Mfcc", tflite::ops::custom::Register_MFCC());""",
    "kernels/add.cc": '#include "lite/kernels/util.h"\nTfLiteRegistration* Register_ADD() {',
    "kernels/gelu.cc": "TfLiteRegistration* Register_GELU() {",
    "kernels/mfcc.cc": "TfLiteRegistration* Register_MFCC() {",
    "kernels/lstm.cc": '#include "lite/kernels/util.h"\n#include "lite/kernels/lstm_eval.h"\n'
    "TfLiteRegistration* Register_LSTM() {",
    "kernels/lstm_eval.cc": '#include "lite/kernels/lstm_eval.h"',
    "kernels/util.cc": '#include "lite/kernels/util.h"',
}


def test_only_files_that_no_model_needs_are_left_out(tmp_path, capsys):
    write(tmp_path / "tensorflow/lite", STAND_IN_TREE)
    first = model(tmp_path / "a", Table(), Table(byte(127), None, 1, 150))
    second = model(tmp_path / "b", Table(byte(32), "Mfcc"), Table(byte(32), 'edge"tpu'))
    select_ops.main(tmp_path, tmp_path / "out", [first, second])
    assert (tmp_path / "out/unneeded.txt").read_text().split() == [
        "*/lite/kernels/lstm.cc",
        "*/lite/kernels/lstm_eval.cc",
    ]
    header = (tmp_path / "out/selection.h").read_text()
    assert "{-1, 0, 150}" in header
    assert '{"", "Mfcc"}' in header
    assert "custom operator 'edge\"tpu'" in capsys.readouterr().out


def test_a_model_newer_than_the_release_is_named(tmp_path):
    write(tmp_path / "tensorflow/lite", STAND_IN_TREE)
    with pytest.raises(SystemExit, match="new uses operator 200, which this release lacks"):
        select_ops.main(tmp_path, tmp_path, [model(tmp_path / "new", Table(byte(127), None, 1, 200))])


@pytest.mark.parametrize(
    "content", [b"", b"not a model", b"\xff\xff\xff\x7fTFL3", b"\x08\0\0\0TFL3\xff\xff\0\0"]
)
def test_what_is_not_a_model_is_refused(ctx, tmp_path, content):
    (tmp_path / "m").write_bytes(content)
    with pytest.raises(UsageError, match="Cannot read the operators of"):
        CheckModels((str(tmp_path / "m"),)).run(ctx)
