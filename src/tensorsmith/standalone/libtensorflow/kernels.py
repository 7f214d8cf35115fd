"""Choose the operators, types and source files of a portable runtime that serves some models."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Dict, Set

from ..errors import Finding, UsageError
from ..session import Session
from .graphs import ModelError, model_operators

Operators = Dict[str, Set[str]]  # each operator's types
Files = Dict[str, Set[str]]  # each file's operators

KERNELS = "tensorflow/core/kernels"
# The runtime inserts these itself, when it feeds, fetches, folds constants and lowers If and While.
ALWAYS = (
    *("NoOp", "Const", "Identity", "IdentityN", "Placeholder", "PlaceholderWithDefault"),
    *("_Arg", "_Retval", "_DeviceArg", "_DeviceRetval", "_Send", "_Recv", "_HostSend", "_HostRecv"),
    *("Switch", "_SwitchN", "Merge", "Enter", "Exit", "NextIteration", "LoopCond"),
)
# `tensorsmith verify` computes with this one, whatever the models use.
FOR_VERIFY = {"AddV2": {"float"}}
REWRITTEN_TO = {"ParallelConcat": ("_ParallelConcatStart", "_ParallelConcatUpdate")}

# Kernels use these for shapes, indices and masks, whatever a graph says.
BASE_TYPES = ("float", "int32", "int64", "bool")
# The real type behind each complex one.
COMPONENT_TYPES = {"complex64": "float", "complex128": "double"}
# A file such as conv_ops_double.cc. Cast's files are all called, so none of them can be left out.
_FOR_ONE_TYPE = re.compile(
    r"(?<!cast_op_impl)_(u?int\d+|bool|float|double|half|bfloat16|complex\d+|variant)\.cc$"
)
# Large files that only one kernel calls into, and only for its own types.
PART_OF_ONE_KERNEL = re.compile(r"cast_op_impl_|slice_op_cpu_impl_|strided_slice_op_inst_")


class _Table(configparser.ConfigParser):
    def optionxform(self, optionstr: str) -> str:
        """Keep the case of keys, which are paths and operators."""
        return optionstr


def read_table(path: Path) -> dict[str, dict[str, list[str]]]:
    """The sections of kernels.ini or sources.ini, with each value split into words."""
    table = _Table(delimiters=("=",), interpolation=None)
    table.read_string(path.read_text())
    return {name: {key: value.split() for key, value in table[name].items()} for name in table.sections()}


def check_models(ctx: Session, table: str, models: Sequence[str]) -> None:
    """Refuse a model that cannot be read or served."""
    ctx.log(f"Operators: {' '.join(sorted(operators_for(Path(table), models)))}")


def operators_for(table: Path, models: Sequence[str]) -> Operators:
    """The operators to build for some models, with the types that the graphs name."""
    kernels = read_table(table)
    used = {name: set(types) for name, types in FOR_VERIFY.items()}
    refusals = []
    for model in models:
        operators = read_model(model)
        if lacking := _lacking(operators, kernels):
            refusals.append(f"{model} uses operators that the portable runtime lacks: {', '.join(lacking)}.")
        for operator, types in operators.items():
            for name in (operator, *REWRITTEN_TO.get(operator, ())):
                used.setdefault(name, set()).update(types)
    if refusals:
        fix = "Export the model without them, or leave out --ops-from to build the full library."
        findings = [Finding("portable-operator-unsupported", "error", text, fix) for text in refusals]
        raise UsageError(" ".join(refusals), fix, findings)
    return {**used, **dict.fromkeys(ALWAYS, types_of(used, used))}


def read_model(model: str) -> Operators:
    """A model's own operators and types."""
    try:
        return model_operators(Path(model))
    except (ModelError, OSError) as error:
        raise UsageError(
            f"--ops-from cannot use {model}: {error.strerror if isinstance(error, OSError) else error}.",
            "Give a frozen graph (.pb) or a SavedModel's folder.",
        ) from None


def _lacking(operators: Iterable[str], kernels: dict[str, dict[str, list[str]]]) -> list[str]:
    available = {name for names in kernels["operators"].values() for name in names}
    reasons = {name: f" ({why})" for why, names in kernels["left out"].items() for name in names}
    return [name + reasons.get(name, "") for name in sorted(set(operators) - available)]


def with_implied_types(tree: Path, named: Operators) -> Operators:
    """Add the types that each operator has always or by default, which a saved graph does not name."""
    listing = (tree / "tensorflow/core/ops/ops.pbtxt").read_text(encoding="utf-8")
    definitions = dict(re.findall(r'^op {\n  name: "(\w+)"\n(.*?)^}', listing, re.MULTILINE | re.DOTALL))
    used = {}
    for operator, names in named.items():
        fixed = re.sub(r"allowed_values {.*?\n    }", "", definitions.get(operator, ""), flags=re.DOTALL)
        types = {*names, *(name.lower() for name in re.findall(r"type: DT_(\w+)", fixed))}
        used[operator] = types | {COMPONENT_TYPES[name] for name in types if name in COMPONENT_TYPES}
    return used


def types_of(operators: Iterable[str], used: Operators) -> set[str]:
    """The types of some operators."""
    return {name for operator in operators for name in used[operator]}


def shared_types(used: Operators) -> set[str]:
    """The types for which the code that kernels share is compiled. They must be the same in every file."""
    return {*BASE_TYPES, *types_of(used, used)}


def kernel_files(table: Path, used: Operators) -> Files:
    """The files that register the operators' kernels, and all that those need.

    A file for one type that registers kernels is taken for an operator that has the type. One that only holds
    code for others is taken when any operator has it.
    """
    kernels, shared = read_table(table), shared_types(used)
    registers, needs = kernels["operators"], kernels["needs"]
    chosen: Files = {}
    for operator, types in used.items():
        waiting = [
            *(file for file, names in registers.items() if operator in names),
            *needs.get(operator, ()),
        ]
        seen = set()
        while waiting:
            file = waiting.pop()
            one_type = _FOR_ONE_TYPE.search(file)
            if file in seen or (one_type and one_type[1] not in (types if file in registers else shared)):
                continue
            seen.add(file)
            waiting += needs.get(file, ())
            served = chosen.setdefault(os.path.normpath(f"{KERNELS}/{file}"), set())
            if operator in registers.get(file, ()) or PART_OF_ONE_KERNEL.match(file):
                served.add(operator)
    return chosen


def definition_files(tree: Path, candidates: Iterable[str], used: Operators) -> Files:
    """Those of `candidates` that define one of the operators."""
    chosen = {}
    for file in candidates:
        defined = re.findall(r'REGISTER_\w*OP\("(\w+)"\)', (tree / file).read_text(encoding="utf-8"))
        if wanted := used.keys() & set(defined):
            chosen[file] = wanted
    return chosen
