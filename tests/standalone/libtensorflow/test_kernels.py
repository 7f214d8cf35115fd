"""Choosing the portable runtime's files, with the tables that ship."""

import subprocess
from pathlib import Path

import pytest

from tensorsmith.products import libtensorflow
from tensorsmith.standalone.errors import UsageError
from tensorsmith.standalone.libtensorflow import kernels, units
from tests.support.graphs import FLOAT, frozen, node

WORKSPACE = Path(libtensorflow.__file__).with_name("workspace")
TABLE = WORKSPACE / "kernels.ini"


def stems(**used):
    return {
        Path(file).stem for file in kernels.kernel_files(TABLE, {k: set(v.split()) for k, v in used.items()})
    }


def test_every_lacking_operator_of_every_model_is_named(tmp_path):
    first = frozen(tmp_path / "a.pb", node("Relu", T=FLOAT), node("Svd"), node("DecodeJpeg"))
    second = frozen(tmp_path / "b.pb", node("MyCustomOp"))
    with pytest.raises(UsageError) as refusal:
        kernels.operators_for(TABLE, [first, second])
    assert (
        "a.pb uses operators that the portable runtime lacks: DecodeJpeg (it needs an image codec), Svd."
        in str(refusal.value)
    )
    assert "b.pb uses operators that the portable runtime lacks: MyCustomOp." in str(refusal.value)


def test_the_operators_that_the_runtime_adds_have_kernels():
    available = {name for names in kernels.read_table(TABLE)["operators"].values() for name in names}
    rewritten = [name for names in kernels.REWRITTEN_TO.values() for name in names]
    assert available >= {*kernels.ALWAYS, *kernels.FOR_VERIFY, *rewritten}


def test_a_kernel_brings_its_helpers_and_only_its_own_types():
    assert stems(Conv2D="float") == {"conv_ops", "conv_ops_float", "deep_conv2d", "fill_functor"}
    assert "conv_ops_double" in stems(Conv2D="double")
    assert "conv_ops_double" not in stems(Conv2D="float", Relu="double")


def test_a_helper_that_dispatches_on_types_has_all_that_any_operator_uses():
    chosen = stems(Tile="float", Relu="double")
    assert {"tile_functor_cpu_double", "tile_functor_cpu_int64", "tile_ops_cpu_impl_7"} <= chosen
    assert "tile_functor_cpu_half" not in chosen


def test_variables_bring_gather_nd_only_where_it_is_used():
    assert "gather_nd_op_cpu_impl_1" not in stems(ReadVariableOp="float")
    assert "gather_nd_op_cpu_impl_1" in stems(ResourceGatherNd="float")


def test_default_and_fixed_types_count_and_allowed_ones_do_not(tmp_path):
    (listing := tmp_path / "tensorflow/core/ops/ops.pbtxt").parent.mkdir(parents=True)
    listing.write_text(
        'op {\n  name: "Spectrum"\n  input_arg {\n    type: DT_UINT8\n  }\n'
        "  attr {\n    default_value {\n      type: DT_COMPLEX128\n    }\n"
        "    allowed_values {\n      list {\n        type: DT_HALF\n      }\n    }\n  }\n}\n"
    )
    used = kernels.with_implied_types(tmp_path, {"Spectrum": {"int8"}})
    assert used == {"Spectrum": {"int8", "uint8", "complex128", "double"}}


def test_plain_compiles_the_same_sources_one_by_one():
    listed = list(units.listed_units(WORKSPACE / "sources.ini"))
    chosen = kernels.kernel_files(TABLE, {"Relu": {"float"}, "Softmax": {"float"}, "TopKV2": {"float"}})
    tuned, plain = (units.chosen_units(listed, chosen, plain=flag) for flag in (False, True))
    sources = [file for unit in tuned for file in unit.sources if not file.endswith(".inc")]
    assert sorted(unit.sources for unit in plain) == sorted([file] for file in sources)
    assert len({unit.path for unit in plain}) == len(plain) > 10 * len(tuned)
    assert chosen.keys() <= set(sources)


def test_the_compiler_registers_only_what_a_unit_lists(tmp_path):
    (tmp_path / "kernel.cc").write_text(
        '#include "ops_to_register.h"\n'
        'static_assert(SHOULD_REGISTER_OP("Relu") && !SHOULD_REGISTER_OP("Relu6") && !SHOULD_REGISTER_OP("elu"));\n'
        'static_assert(SHOULD_REGISTER_OP_KERNEL("ReluOp<CPUDevice, ::tensorflow::uint8>"));\n'
        'static_assert(SHOULD_REGISTER_OP_KERNEL("NoOp"));\n'
        'static_assert(!SHOULD_REGISTER_OP_KERNEL("ReluOp<CPUDevice, ::tensorflow::int8>"));\n'
        'static_assert(!SHOULD_REGISTER_OP_KERNEL("Op<functor::add<std::complex<uint8>>>"));\n'
    )
    unit = units.Unit("definitions", "one", ["kernel.cc"], [], [])
    (tmp_path / "unit.cc").write_text(
        units.unit_text(unit, {"kernel.cc": {"Relu"}}, {"Relu": {"uint8"}, "Add": {"int8"}}, plain=True)
    )
    command = ["g++", "-std=c++17", "-fsyntax-only", f"-I{WORKSPACE}", "unit.cc"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
