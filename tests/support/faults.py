"""A small library with one fault of each kind that a build mends, for CMake and for Bazel.

The crash and the kill are sent to the real cc1plus by a script that GCC's `-wrapper` runs in its place.
"""

SOURCES = {
    "sizes.h": "extern uint32_t size;\ninline int one() { return std::numeric_limits<int>::digits - 30; }\n",
    "header.cc": '#include "sizes.h"\nint header() { return one(); }\n',
    "warning.cc": "int warning() { int unused; return 10; }\n",
    "flag.cc": "int flag() { return 100; }\n",
    "crash.cc": "int crash() { return 1000; }\n",
    "memory.cc": "int memory() { return 10000; }\n",
    "fine.cc": "int header(), warning(), flag(), crash(), memory();\n"
    'extern "C" int total() { return header() + warning() + flag() + crash() + memory(); }\n',
}
TOTAL = 11111
WRAPPER = """signal=$1 cure=$2
shift 2
case "$*" in *cc1plus*"$cure"*) ;; *cc1plus*) kill -"$signal" $$ ;; esac
exec "$@"
"""
MENDS = {
    ("missing-std-header", "header.cc", "-include cstdint", ""),
    ("missing-std-header", "header.cc", "-include limits", ""),
    ("warning-as-error", "warning.cc", "-Wno-error=unused-variable", ""),
    ("compiler-flag-unsupported", "flag.cc", "", "-mavx99"),
    ("compiler-flag-unsupported", "flag.cc", "", "-fno-such-pass"),
    ("compiler-crash", "crash.cc", "-fno-tree-vectorize", ""),
    ("compiler-crash", "crash.cc", "-O1", ""),
    ("out-of-memory", "memory.cc", "", ""),
    ("out-of-memory", "memory.cc", "--param=ggc-min-expand=10 --param=ggc-min-heapsize=32768", ""),
}


def flags_by_file(folder):
    """The flags that plant the faults. The wrapper is written into `folder`."""
    (wrapper := folder / "wrapper.sh").write_text(WRAPPER)
    return {
        "warning.cc": ["-Wall", "-Werror"],
        "flag.cc": ["-mavx99", "-fno-such-pass"],
        "crash.cc": ["-wrapper", f"sh,{wrapper},SEGV,-O1"],
        "memory.cc": ["-wrapper", f"sh,{wrapper},KILL,ggc-min"],
    }


def recorded(ctx):
    """The mends that a compile recorded, in the form of MENDS."""
    return {
        (mend["cause"], file, " ".join(mend["flags"]), " ".join(mend["removed"]))
        for mend in ctx.records.get("mends", {}).values()
        for file in mend["files"]
    }
