// Lets Python read an op's schema, and call its kernel without Paddle's dispatch of custom ops,
// which takes longer than a small convolution. The caller sees to it that autograd has nothing to
// record.
#include "ops/paddle/declare.h"

// As in Python.h and Paddle's pybind headers, which would need Python's headers installed.
using PyObject = struct _object;

extern "C" {
struct _ts* PyEval_SaveThread();
void PyEval_RestoreThread(struct _ts*);
PyObject* PyDict_GetItemString(PyObject*, const char*);
PyObject* PyList_GetItem(PyObject*, ssize_t);
ssize_t PyList_Size(PyObject*);
}

namespace paddle::pybind {
bool PyCheckTensor(PyObject*);
Tensor& CastPyArg2Tensor(PyObject*, ssize_t position);
bool CastPyArg2AttrBoolean(PyObject*, ssize_t position);
int CastPyArg2AttrInt(PyObject*, ssize_t position);
float CastPyArg2AttrFloat(PyObject*, ssize_t position);
std::string CastPyArg2AttrString(PyObject*, ssize_t position);
std::vector<int> CastPyArg2VectorOfInt(PyObject*, size_t position);
PyObject* ToPyObject(const std::vector<Tensor>&, bool none_if_uninitialized);
void ThrowExceptionToPython(std::exception_ptr);
}  // namespace paddle::pybind

namespace paddle_ext::ops {
namespace {

namespace python = paddle::pybind;

// Empty unless all are plain CPU tensors of one floating-point type.
Tensors plain_tensors(PyObject* list, bool takes_views) {
  Tensors tensors;
  tensors.reserve(PyList_Size(list));
  for (ssize_t i = 0; i < PyList_Size(list); ++i) {
    PyObject* const item = PyList_GetItem(list, i);
    if (!python::PyCheckTensor(item)) return {};
    const Tensor& x = tensors.emplace_back(python::CastPyArg2Tensor(item, i));
    const bool is_plain =
        x.is_dense_tensor() && x.initialized() && x.numel() > 0 && has_cpu_kernel(x.place()) &&
        (takes_views || dense(x).meta().is_contiguous()) && x.layout() != phi::DataLayout::ONEDNN;
    if (!is_plain || !is_floating(x.dtype()) || x.dtype() != tensors[0].dtype()) return {};
  }
  return tensors;
}

paddle::any attribute(PyObject* value, AttributeType type, size_t position) {
  switch (type) {
    case AttributeType::kBool:
      return python::CastPyArg2AttrBoolean(value, position);
    case AttributeType::kInt:
      return value ? python::CastPyArg2AttrInt(value, position) : 0;
    case AttributeType::kFloat:
      return python::CastPyArg2AttrFloat(value, position);
    case AttributeType::kString:
      return python::CastPyArg2AttrString(value, position);
    default:
      return python::CastPyArg2VectorOfInt(value, position);
  }
}

}  // namespace

extern "C" {

const Schema* paddle_ext_find_op(const char* type) {
  const auto found = schemas().find(type);
  return found == schemas().end() ? nullptr : &found->second;
}

// Name `index` of the inputs (0), outputs (1) or attributes (2); null after the last.
const char* paddle_ext_name_in_schema(const Schema* schema, int list, size_t index) {
  const Names& names = list == 0   ? schema->inputs
                       : list == 1 ? schema->outputs
                                   : schema->attributes;
  return index < names.size() ? names[index].c_str() : nullptr;
}

// Takes a list of tensors, and a dict of every attribute but `wanted`. Returns a list of results,
// which is empty when the inputs need Paddle's dispatch to convert them.
PyObject* paddle_ext_run_directly(const Schema* schema, PyObject* inputs, PyObject* attributes) {
  Tensors tensors;
  Values values;
  std::exception_ptr failure;
  try {
    tensors = plain_tensors(inputs, schema->takes_views);
    values.reserve(schema->attributes.size());
    for (size_t i = 0; i < schema->attributes.size(); ++i) {
      PyObject* const value = PyDict_GetItemString(attributes, schema->attributes[i].c_str());
      values.push_back(attribute(value, schema->attribute_types[i], i));
    }
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  if (!failure && !tensors.empty()) {
    // Not in a destructor: taking the GIL back ends a daemon thread by unwinding it.
    auto* const thread = PyEval_SaveThread();
    try {
      tensors = schema->run(tensors, values);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    PyEval_RestoreThread(thread);
  }
  if (!failure) return python::ToPyObject(tensors, false);
  python::ThrowExceptionToPython(failure);
  return nullptr;
}
}

}  // namespace paddle_ext::ops
