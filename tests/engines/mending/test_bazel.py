"""Mending under a real Bazel."""

import subprocess

import pytest

from tensorsmith.engines.bazel import bazel_build
from tensorsmith.standalone.errors import CommandError
from tests.support import faults
from tests.support.bazel import choices_for, use_real_bazel, workspace

pytestmark = pytest.mark.real
VERSION = "6.6.0"
TOOL = """cc_binary(name = "tool", srcs = ["tool,1.cc"])
genrule(name = "made", outs = ["made.cc"], tools = [":tool"], cmd = "$(location :tool) >$@")
"""


def test_each_kind_is_mended_and_an_unknown_fault_loses_nothing(ctx, real_cache, tmp_path):
    flags = faults.flags_by_file(tmp_path)
    units = [name for name in faults.SOURCES if name.endswith(".cc")]
    rules = [f"cc_library(name='{n[:-3]}', srcs=['{n}', 'sizes.h'], copts={flags.get(n, [])})" for n in units]
    rules.append(f"cc_binary(name='main', srcs=['main.cc', 'made.cc'], deps={[n[:-3] for n in units[::-1]]})")
    files = {
        "BUILD": TOOL + "\n".join(rules),
        "main.cc": "}\n",
        "tool,1.cc": 'int main() { printf("int x;"); }',
    }
    root = workspace(ctx, faults.SOURCES | files)
    use_real_bazel(ctx, real_cache, VERSION)
    action = bazel_build(choices_for(VERSION), ["//:main"], ["--spawn_strategy=local"])

    with pytest.raises(CommandError, match=r"1 file does not compile.*\n  main\.cc: unknown$"):
        action.run(ctx)

    main = '#include <cstdio>\nextern "C" int total();\nint main() { std::printf("%d", total()); }\n'
    (root / "main.cc").write_text(main)
    action.run(ctx)
    assert subprocess.check_output(root / "bazel-bin/main", text=True) == str(faults.TOTAL)
    in_tool = ("missing-std-header", "tool,1.cc [for tool]", "-include cstdio", "")
    assert faults.recorded(ctx) == {*faults.MENDS, in_tool}
    assert ctx.records["checks"]["bazel //:main"]["actions"]["local"] == 2, "one compile and the link"


def test_kernels_that_the_compiler_lacks_are_switched_off(ctx, real_cache):
    """The repository stands in for XNNPACK, with a switch of the same name."""
    kernels = """config_setting(name="off", define_values={"xnn_enable_avx512amx": "false"})
cc_library(name="amx", srcs=["amx.c"], copts=["-mamx-absent"])
cc_library(name="all", deps=select({":off": [], "//conditions:default": [":amx"]}), visibility=["//visibility:public"])
"""
    files = {
        "BUILD": "cc_binary(name='main', srcs=['main.c'], deps=['@XNNPACK//:all'])",
        "main.c": "int main() {}",
    }
    root = workspace(ctx, files | {"x/WORKSPACE": "", "x/BUILD": kernels, "x/amx.c": "#error needs AMX"})
    use_real_bazel(ctx, real_cache, VERSION)
    bazel_build(choices_for(VERSION), ["//:main"], repos={"XNNPACK": str(root / "x")}).run(ctx)

    (mend,) = ctx.records["mends"].values()
    assert mend["options"] == ["--define=xnn_enable_avx512amx=false"] and "left out" in mend["effect"]
