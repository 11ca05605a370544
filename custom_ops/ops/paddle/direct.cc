// Lets Python call a kernel on CPU tensors without Paddle's dispatch of custom ops, which takes
// longer than a small convolution. The caller sees to it that autograd has nothing to record.
#pragma once

#include <initializer_list>

#include "ops/paddle/tensors.h"

// As in Python.h and paddle/utils/pybind.h. Including them would need Python's headers installed.
using PyObject = struct _object;

extern "C" {
struct _ts* PyEval_SaveThread();
void PyEval_RestoreThread(struct _ts*);
}

namespace paddle::pybind {
bool PyCheckTensor(PyObject*);
Tensor& CastPyArg2Tensor(PyObject*, ssize_t position);
PyObject* ToPyObject(const Tensor&, bool none_if_uninitialized);
}  // namespace paddle::pybind

namespace paddle_ext::ops {

inline bool is_ready_for_cpu_kernel(const Tensor& x) {
  return x.is_dense_tensor() && x.initialized() && x.numel() > 0 && is_floating(x.dtype()) &&
         has_cpu_kernel(x.place()) && dense(x).meta().is_contiguous();
}

// Returns compute(tensors), skipping null arguments. For anything unusual or wrong it returns None,
// and the caller runs the registered op, which converts its inputs or explains what is amiss.
template <class Compute>
PyObject* run_directly(std::initializer_list<PyObject*> arguments, const Compute& compute) {
  Tensor result;
  Tensors inputs;
  inputs.reserve(arguments.size());
  for (PyObject* argument : arguments) {
    if (!argument) continue;
    if (!paddle::pybind::PyCheckTensor(argument) ||
        !is_ready_for_cpu_kernel(
            inputs.emplace_back(paddle::pybind::CastPyArg2Tensor(argument, 0)))) {
      return paddle::pybind::ToPyObject(result, true);
    }
  }
  // Not in a destructor: taking the GIL back ends a daemon thread by unwinding it.
  auto* const python = PyEval_SaveThread();
  try {
    result = compute(inputs);
  } catch (const std::exception&) {
  }
  PyEval_RestoreThread(python);
  return paddle::pybind::ToPyObject(result, true);
}

}  // namespace paddle_ext::ops
