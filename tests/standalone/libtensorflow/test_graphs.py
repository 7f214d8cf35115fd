"""Reading the operators of frozen graphs and SavedModels."""

import contextlib

import pytest
from hypothesis import given, strategies

from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.libtensorflow.kernels import read_model
from tests.support.graphs import DOUBLE, FLOAT, INT32, STRING, field, frozen, graph, node, saved_model


def test_types_come_from_single_listed_and_reference_attributes(tmp_path):
    nodes = node("Relu", T=FLOAT), node("Relu", T=DOUBLE + 100), node("IdentityN", T=[INT32, STRING])
    assert read_model(frozen(tmp_path / "g.pb", *nodes)) == {
        "Relu": {"float", "double"},
        "IdentityN": {"int32", "string"},
    }


def test_only_functions_that_can_be_called_count(tmp_path):
    branches = field(1, field(9, field(1, "branch")))
    model = graph(
        node("StatefulPartitionedCall", f="serve"),
        serve=[node("by_name"), node("Case", branches=branches), node("PartitionedCall", f="serve")],
        by_name=[node("Tanh", T=FLOAT)],
        branch=[node("Neg", T=INT32)],
        training=[node("Svd", T=FLOAT)],
    )
    folder = saved_model(tmp_path / "model", model, graph(node("Abs", T=FLOAT)))
    assert read_model(folder).keys() == {
        "StatefulPartitionedCall",
        "PartitionedCall",
        "Case",
        "Tanh",
        "Neg",
        "Abs",
    }
    assert read_model(f"{folder}/saved_model.pb") == read_model(folder)


def test_a_type_that_the_caller_gives_may_be_any_in_the_graph(tmp_path):
    model = frozen(tmp_path / "g.pb", node("generic", T=DOUBLE), generic=[node("Mul", T=field(9, "T"))])
    assert read_model(model) == {"Mul": {"double"}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\x1c\0\0\0TFL3" + bytes(20), "TensorFlow Lite model"),
        (b"\x89HDF\r\n", "Keras file"),
        (b"version https://git-lfs.example/spec/v1\n", "git lfs pull"),
        (b'# a graph\nnode {\n  op: "Const"\n}\n', "text format"),
        (graph(node("Relu", T=FLOAT))[:-6], "damaged"),
        (graph(node("Relu", T=60)), "newer than this release"),
        (b"hello, world", "not a frozen graph"),
    ],
)
def test_a_file_that_is_no_graph_is_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "model.pb").write_bytes(content)
    with pytest.raises(UsageError, match=rf"model\.pb: .*{cause}"):
        read_model(str(tmp_path / "model.pb"))


def test_a_folder_without_a_model(tmp_path):
    with pytest.raises(UsageError, match=r"has no saved_model\.pb"):
        read_model(str(tmp_path))


@given(at=strategies.integers(0, 80), junk=strategies.binary(min_size=1, max_size=4))
def test_damage_never_gives_a_traceback(tmp_path, at, junk):
    good = graph(node("PartitionedCall", f="body", Tin=[FLOAT]), body=[node("Relu", T=FLOAT)])
    (tmp_path / "g.pb").write_bytes(good[:at] + junk + good[at + len(junk) :])
    with contextlib.suppress(UsageError):
        assert read_model(str(tmp_path / "g.pb"))
