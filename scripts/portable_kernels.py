"""Print kernels.ini, the table of the portable runtime's kernels, for a TensorFlow tree.

Usage: python -m scripts.portable_kernels TREE > src/tensorsmith/products/libtensorflow/workspace/kernels.ini

The files are those of upstream's :portable_tensorflow_kernels. Which operators a file registers is read from
the C preprocessor's output, because most registrations are made by macros. What a file needs at link time is
taken from the kernel headers that it includes.
"""

import ast
import functools
import re
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path

KERNELS = "tensorflow/core/kernels"
GROUPS = tuple(
    f"//{KERNELS}:{name}" for name in ("mobile_srcs", "portable_core_ops", "portable_extended_ops")
)
# Files of upstream's list that are not built, and why.
LEFT_OUT = {
    "it needs an image codec": r"image/(decode_image|encode_jpeg|encode_png)_op",
    "it needs ICU": r"unicode_ops|string_lower_op",
    "tf.data is not built": r"/data/(?!optional_ops(_util)?\.cc)",
}
# These register through the C API, where no macro shows it. The others there only serve TensorBoard.
C_KERNELS = {"../../c/kernels/bitcast_op.cc": ["Bitcast"]}
# A header's code is in the file of the same name and its numbered or per-type parts, except for these.
DEFINED_IN = {
    "cast_op_impl.h": r"cast_op_impl_\w+",
    "concat_lib.h": r"concat_lib_cpu",
    "gather_nd_op.h": r"gather_nd_op_cpu_impl_\d",
    "split_lib.h": r"split_lib_cpu",
    "transpose_functor.h": r"transpose_functor_cpu",
    **dict.fromkeys(("avgpooling_op.h", "cast_op.h", "maxpooling_op.h", "slice_op.h", "variable_ops.h"), ""),
}
# Files that declare for themselves what others define.
ALSO_NEEDS = {
    "conv_grad_filter_ops": r"conv_grad_filter_ops_launcher",
    "depthwise_conv_grad_op": r"conv_grad_filter_ops_launcher|conv_grad_input_ops(_double|_float|_half)?",
    "slice_op": r"slice_op_cpu_impl_\d",
    "tile_ops": r"tile_(functor_cpu|ops_cpu_impl)_\w+",
}
# Large files of upstream's runtime that only these kernels use.
OUTSIDE = {
    **dict.fromkeys(
        ("fifo_queue", "map_kernels", "padding_fifo_queue", "queue_base"), ("../util/batch_util.cc",)
    ),
    "example_parsing_ops": ("../example/feature_util.cc", "../util/example_proto_fast_parsing.cc"),
}
# What a file needs for only one of its operators. Every SavedModel uses this file.
ONLY_FOR = {"resource_variable_ops": ("ResourceGatherNd", r"gather_nd_op_cpu_impl_\d")}
_PARTS = r"(_cpu|_impl|_inst)*(_\d|_(u?int\d+|bool|float|double|half|bfloat16|complex\d+|tstring|variant))?"
_INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.*)[">].*$', re.MULTILINE)
_KEPT = re.compile(rf"{KERNELS}/|tensorflow/core/framework/register_types\.h")
_MARKER = re.compile(r'@kernel\s+Name\(\s*((?:"\w*"\s*)+|[\w:]+)\s*\)([^@]*)@([^@]*)@')
_DEFINES = [
    *("-DIS_MOBILE_PLATFORM", "-DSUPPORT_SELECTIVE_REGISTRATION"),
    *(
        f"-DREGISTER_{kind}KERNEL_BUILDER(builder,...)=@kernel builder @ __VA_ARGS__ @"
        for kind in ("", "SYSTEM_")
    ),
]


class Tree:
    """Reads the filegroups of a tree's BUILD files."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def sources(self, label: str, package: str = "") -> Iterator[str]:
        """The files behind a label."""
        if label.startswith("//"):
            package, _, label = label[2:].partition(":")
        name = label.lstrip(":")
        if name not in (rules := _rules(self.root / package / "BUILD")):
            yield f"{package}/{name}"
        elif "srcs" in rules[name]:
            for inner in self._labels(rules[name]["srcs"], package):
                yield from self.sources(inner, package)

    def _labels(self, node: ast.expr, package: str) -> list[str]:
        if isinstance(node, ast.BinOp):
            return self._labels(node.left, package) + self._labels(node.right, package)
        if isinstance(node, ast.Call):  # glob(), whose exclusions are tests and GPU code
            folder = self.root / package
            found = (file for pattern in ast.literal_eval(node.args[0]) for file in folder.glob(pattern))
            return [file.name for file in found if not re.search(r"test|\.cu\.", file.name)]
        return list(ast.literal_eval(node))


@functools.cache
def _rules(build_file: Path) -> dict[str, dict[str | None, ast.expr]]:
    calls = (node for node in ast.walk(ast.parse(build_file.read_text())) if isinstance(node, ast.Call))
    rules = ({keyword.arg: keyword.value for keyword in call.keywords} for call in calls)
    return {str(name.value): rule for rule in rules if isinstance(name := rule.get("name"), ast.Constant)}


def preprocessed(root: Path, files: list[str]) -> dict[str, str]:
    """Each file after the preprocessor, with a marker for each registration and only the kernels' headers."""
    with tempfile.TemporaryDirectory() as folder:
        headers = [str(header.relative_to(root)) for header in (root / KERNELS).rglob("*.h")]
        for name in (*files, *headers, "tensorflow/core/framework/register_types.h"):
            copy = Path(folder, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(
                _INCLUDE.sub(lambda m: m[0] if _KEPT.match(m[1]) else "", (root / name).read_text())
            )
        command = ["cpp", "-w", "-undef", "-nostdinc", "-I.", *_DEFINES]
        return {
            file: subprocess.run(
                [*command, file], cwd=folder, capture_output=True, text=True, check=False
            ).stdout
            for file in files
        }


def operators(text: str) -> list[str]:
    """The operators for which a preprocessed file registers a kernel on the CPU."""
    names = set()
    for name, builder, _ in _MARKER.findall(text):
        if "DEVICE_CPU" not in builder and "DEVICE_DEFAULT" not in builder:
            continue
        if not name.startswith('"'):  # a constant, such as kArgOp for "_Arg"
            name = {"Gradient": "SymbolicGradient"}.get(name[1:-2], f"_{name[1:-2]}").replace("Ret", "Retval")
        names.add(re.sub(r'["\s]', "", name))
    return sorted(names)


def needs(file: str, text: str, files: list[str]) -> list[str]:
    """The files that hold the code of the kernel headers that `file` includes."""
    stem = Path(file).stem
    patterns = [rf"{KERNELS}/({ALSO_NEEDS.get(stem, '')})"]
    for header in map(Path, set(re.findall(rf'^# 1 "\./({KERNELS}/\S+\.h)"', text, re.MULTILINE))):
        stems = DEFINED_IN.get(header.name, header.stem + _PARTS)
        if re.search(r"_\d$|^cast_op_impl|^tile_functor", stem) and re.fullmatch(stems, stem):
            continue  # the parts of one kernel do not need each other
        patterns.append(rf"{header.parent}/({stems})")
    wanted = re.compile(rf"({'|'.join(patterns)})\.cc")
    return [*(other for other in files if other != file and wanted.fullmatch(other)), *OUTSIDE.get(stem, ())]


def all_needs(texts: Mapping[str, str], files: list[str]) -> dict[str, list[str]]:
    """What each file needs, and what single operators need."""
    rows = {file: needs(file, texts[file], files) for file in files}
    for stem, (operator, pattern) in ONLY_FOR.items():
        file = f"{KERNELS}/{stem}.cc"
        rows[operator] = [other for other in rows[file] if re.fullmatch(pattern, Path(other).stem)]
        rows[file] = [other for other in rows[file] if other not in rows[operator]]
    return rows


def section(title: str, rows: Mapping[str, list[str]]) -> str:
    """One section of the table. Paths are given from the kernels' folder."""
    lines = (f"{key} = {' '.join(words)}".replace(f"{KERNELS}/", "") for key, words in rows.items() if words)
    wrapped = (textwrap.fill(line, 110, subsequent_indent="    ", break_long_words=False) for line in lines)
    return "\n".join([f"[{title}]", *wrapped, ""])


def table(root: Path) -> str:
    """The text of kernels.ini."""
    listed = {file for group in GROUPS for file in Tree(root).sources(group)}
    files = sorted(file for file in listed if file.startswith(KERNELS) and file.endswith(".cc"))
    texts = preprocessed(root, files)
    registers = {file: operators(text) for file, text in texts.items()}
    left_out = {
        why: [file for file in files if re.search(pattern, file)] for why, pattern in LEFT_OUT.items()
    }
    built = [file for file in files if not any(file in group for group in left_out.values())]
    lacking = {
        why: sorted({name for file in group for name in registers[file]}) for why, group in left_out.items()
    }
    return "\n".join(
        [
            "# The kernels of the portable runtime. Written by scripts/portable_kernels.py; do not edit.\n",
            section("operators", {**C_KERNELS, **{file: registers[file] for file in built}}),
            section("needs", all_needs(texts, built)),
            section("left out", lacking),
        ]
    )


if __name__ == "__main__":
    print(table(Path(sys.argv[1])), end="")
