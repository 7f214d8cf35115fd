"""The provided cross compilers and emulators, tried on small programs."""

from dataclasses import replace

import pytest

from tensorsmith.catalog import boards
from tensorsmith.checks.audit import audit
from tensorsmith.host.probe import probe
from tensorsmith.plan.placeholders import CXX, WORK
from tensorsmith.products.lite.cross import TryCompiler
from tensorsmith.resolve.board import board_host
from tensorsmith.standalone import versions
from tensorsmith.standalone.errors import TensorsmithError
from tensorsmith.system.template import cat
from tensorsmith.toolchain.board_python import board_python
from tensorsmith.toolchain.cross import compiler_actions
from tests.support.planning import plan
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

MODULE = r"""
#include <Python.h>
#include <numpy/arrayobject.h>
#include <stdexcept>
#include <string>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "m"};
PyMODINIT_FUNC PyInit_m() {
  import_array();
  PyObject* module = PyModule_Create(&definition);
  npy_intp size = 3;
  PyModule_AddObject(module, "zeros", PyArray_ZEROS(1, &size, NPY_INT64, 0));
  try {
    throw std::runtime_error(std::to_string(8 * sizeof(void*)));
  } catch (const std::exception& error) {
    PyModule_AddStringConstant(module, "bits", error.what());
  }
  return module;
}
"""


@pytest.fixture
def provide(ctx, real_cache):
    ctx.cache = real_cache

    def run(board, system=None, glibc=None):
        host = probe()
        host = replace(host, os="fedora 41", glibc=glibc or host.glibc)
        choices = plan("2.14.1", host, "lite", board=board, target_os=system, sources="upstream")
        series = versions.series(choices.python.version)
        python = board_python(host.arch, choices.board.board, series, choices.board.python_from)
        for action in (*compiler_actions(choices, choices.board), *python.actions):
            action.run(ctx)
        return choices, python

    return run


def compile_module(ctx, python, flags):
    (ctx.path(WORK) / "m.cc").write_text(MODULE)
    includes = [cat("-I", folder) for _, folder in sorted(python.headers.items())]  # NumPy's first
    ctx.run([CXX, *flags, *python.flags, *includes, "-w", "-shared", "-fPIC", "m.cc", "-o", "m.so"], cwd=WORK)
    return (ctx.path(WORK) / "m.so").read_bytes()


def causes(folder, module, board, system=None):
    wheel = make_wheel(folder, {"m.so": module}, tag=f"py3-none-linux_{board.arch}", requires=["numpy"])
    return [finding.cause for finding in audit(wheel, board_host(board, system)).findings]


@pytest.mark.parametrize(
    ("board", "system", "glibc", "bits"),
    [
        ("rpi5", "trixie", None, "64"),
        ("armv7", "bookworm", None, "32"),
        ("rpi3-64", "bullseye", None, "64"),
        ("rpi4-64", "bookworm", "2.28", "64"),  # conda-forge's compiler, with Debian's Python
        ("rpi4-64", "jammy", "2.28", "64"),  # all from conda-forge
    ],
)
def test_a_module_compiles_and_imports_on_the_emulated_board(
    board, system, glibc, bits, provide, ctx, tmp_path
):
    choices, python = provide(board, system, glibc)
    static = ["-static-libstdc++", "-static-libgcc"] if choices.static_libstdcxx else []
    module = compile_module(ctx, python, [*choices.cpu_flags, *static])
    assert causes(tmp_path, module, choices.board.board, choices.board.system) == []
    program = "import m, sys; print(m.bits, m.zeros.nbytes, '%d.%d' % sys.version_info[:2])"
    ran = ctx.run([*python.launcher, python.path, "-c", program], cwd=WORK, env=python.env)
    assert ran.output.split()[-3:] == [bits, "24", choices.board.system.python]


def test_debians_compiler_cannot_serve_armv6_whatever_its_flags(provide, ctx, tmp_path):
    _, python = provide("rpi4")
    zero, four = boards.board("rpi0"), boards.board("rpi4")
    TryCompiler(four.arch, four.flags).run(ctx)
    with pytest.raises(TensorsmithError, match="holds ARMv7 code"):
        TryCompiler(zero.arch, zero.flags).run(ctx)
    with pytest.raises(TensorsmithError, match="does not build for aarch64"):
        TryCompiler("aarch64", boards.board("rpi5").flags).run(ctx)
    assert causes(tmp_path, compile_module(ctx, python, zero.flags), zero) == ["cpu-instruction-unsupported"]
    assert (
        causes(tmp_path, compile_module(ctx, python, [*zero.flags, "-nostdlib"]), zero).count(
            "cpu-instruction-unsupported"
        )
        == 0
    )
