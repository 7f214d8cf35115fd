// The Python extension `tensorsmith_canary`.

#include <Python.h>

#include "tensorsmith_canary/generated.h"
#include "tensorsmith_canary/runtime.h"
#ifdef CANARY_CUDA
#include "tensorsmith_canary/kernel.h"
#endif

static_assert(CANARY_GENERATED_SUM == 328350, "a program built for this machine computed a wrong sum");

namespace {

#ifdef __clang__
const char kCompiler[] = "clang " __clang_version__;
#else
const char kCompiler[] = "gcc " __VERSION__;
#endif

PyObject* BuiltWith(PyObject*, PyObject*) {
  return Py_BuildValue("{s:s,s:(ii)}", "compiler", kCompiler, "python", PY_MAJOR_VERSION, PY_MINOR_VERSION);
}

PyObject* SumOnCpu(PyObject*, PyObject* arguments) {
  int count;
  if (!PyArg_ParseTuple(arguments, "i", &count)) return nullptr;
  return PyLong_FromLongLong(SumOfSquares(count));
}

#ifdef CANARY_CUDA
PyObject* Cuda(PyObject*, PyObject*) {
  int count = 0;
  const char* status = CountDevices(&count);
  return Py_BuildValue("{s:s,s:i,s:i,s:i}", "status", status, "devices", count, "cuda", CudaVersion(),
                       "cudnn", CudnnVersion());
}

PyObject* SumOnGpu(PyObject*, PyObject* arguments) {
  int device, count;
  if (!PyArg_ParseTuple(arguments, "ii", &device, &count)) return nullptr;
  KernelRun run = {};
  const char* status = RunKernel(device, count, &run);
  return Py_BuildValue("{s:s,s:s,s:(ii),s:i,s:K}", "status", status, "name", run.name, "capability",
                       run.major, run.minor, "code", run.code, "sum", run.sum);
}
#endif

PyMethodDef methods[] = {
    {"built_with", BuiltWith, METH_NOARGS, nullptr},
    {"sum_on_cpu", SumOnCpu, METH_VARARGS, nullptr},
#ifdef CANARY_CUDA
    {"cuda", Cuda, METH_NOARGS, nullptr},
    {"sum_on_gpu", SumOnGpu, METH_VARARGS, nullptr},
#endif
    {nullptr, nullptr, 0, nullptr},
};

}  // namespace

#define CANARY_EXPORT extern "C" __attribute__((visibility("default")))

#if PY_MAJOR_VERSION >= 3
CANARY_EXPORT PyObject* PyInit_tensorsmith_canary() {
  static PyModuleDef definition = {
      PyModuleDef_HEAD_INIT, "tensorsmith_canary", nullptr, -1, methods, nullptr, nullptr, nullptr, nullptr,
  };
  return PyModule_Create(&definition);
}
#else
CANARY_EXPORT void inittensorsmith_canary() { Py_InitModule("tensorsmith_canary", methods); }
#endif
