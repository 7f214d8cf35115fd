"""A real C library of one function, which takes the libraries' shared steps. --copt spoils it."""

from tensorsmith.plan.actions import Bind, MakeDir, Run, WriteFile
from tensorsmith.plan.model import Step
from tensorsmith.plan.placeholders import CC, SOURCE, WORK
from tensorsmith.products import libraries

CODE = """\
#ifndef ERROR
#define ERROR 0
#endif
#ifdef LEAK
int helper(void) { return 1; }
#endif
int adder_add(int a, int b) { return a + b + ERROR; }
"""


def steps(choices):
    stage = WORK / "stage"
    shared = stage / f"lib/libadder.so.{choices.version}"
    files = (
        WriteFile(WORK / "adder.c", CODE),
        WriteFile(WORK / "tree/LICENSE", "Free.\n"),
        WriteFile(stage / "include/adder.h", "int adder_add(int a, int b);\n"),
    )
    build = (
        Bind(CC, "cc"),
        MakeDir(stage / "lib"),
        Run((CC, *choices.request.copts, "-fPIC", "-c", "adder.c"), cwd=WORK),
        Run((CC, "-shared", "-Wl,-soname,libadder.so.2", "adder.o", "-o", shared), cwd=WORK),
        Run(("ar", "rcs", stage / "lib/libadder.a", "adder.o"), cwd=WORK),
    )
    return (
        Step("source", files),
        Step("compile", build),
        libraries.package_step(choices, stage, before=[Bind(SOURCE, WORK / "tree")]),
        libraries.audit_step(choices),
        libraries.verify_step(choices, ["adder"], static=True),
    )


def features(version, arch):
    return {}
