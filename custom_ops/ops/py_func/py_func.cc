// paddle_ext_py_func_<inputs>_<outputs>: ops that hand their tensors to Python. There is one type
// for each arity, because an op with a list of outputs aborts under PIR.
//
// Tensors cross the boundary as a flat list of int64, read by paddle_ext/callbacks/bridge.py. Each
// is: address, type, rank, sizes..., LoD levels, and for each level its length and offsets.
#include <csignal>
#include <cstring>
#include <optional>
#include <utility>

#include "cpu/threads.h"
#include "ops/paddle/declare.h"

namespace paddle_ext::ops {

// One call in progress, which Python completes through the functions at the end of this file.
struct PythonCall {
  std::optional<Tensors> results;
  std::optional<std::string> failure;
};

using Dispatcher = void (*)(PythonCall*, const char* site, bool backward, const int64_t* tensors,
                            int64_t length);

inline std::atomic<Dispatcher> dispatcher{nullptr};

namespace {

constexpr char kOp[] = "py_func";
// Users get 16 inputs. One more keeps a call on constants from being folded.
constexpr int kMaxInputs = 17, kMaxOutputs = 8;

// A type's code is its index. Saved models hold the codes: only ever append.
const std::vector<DataType> kTypes{DataType::BOOL,    DataType::UINT8,     DataType::INT8,
                                   DataType::INT16,   DataType::INT32,     DataType::INT64,
                                   DataType::FLOAT16, DataType::BFLOAT16,  DataType::FLOAT32,
                                   DataType::FLOAT64, DataType::COMPLEX64, DataType::COMPLEX128};

struct Attributes {
  std::string site;          // JSON that only Python reads
  std::vector<int> outputs;  // each one's type, rank and sizes

  template <class Field>
  void list(Field field) {
    field("site", site);
    field("outputs", outputs);
  }

  std::pair<std::vector<DataType>, std::vector<Dims>> types_and_shapes() const {
    std::vector<DataType> types;
    std::vector<Dims> shapes;
    for (size_t at = 0; at < outputs.size();) {
      types.push_back(kTypes.at(outputs[at++]));
      shapes.emplace_back();
      for (int rank = outputs.at(at++); rank > 0; --rank) shapes.back().push_back(outputs.at(at++));
    }
    return {types, shapes};
  }
  std::vector<DataType> types() const { return types_and_shapes().first; }
};

// NumPy has no bfloat16. `keep` holds any copy for as long as the description is in use.
void describe(const Tensor& tensor, Dims& description, Tensors& keep) {
  Tensor host = tensor;
  if (tensor.numel() > 0) {
    host = on_place(tensor, phi::CPUPlace());
    if (host.dtype() == DataType::BFLOAT16) host = api::cast(host, DataType::FLOAT32);
  }
  keep.push_back(host);
  const auto type = std::find(kTypes.begin(), kTypes.end(), host.dtype());
  require(type != kTypes.end(), "NumPy has no counterpart of an input's dtype ", host.dtype());
  const Dims dims = tensor.shape();
  const auto& lod = dense(tensor).lod();
  description.push_back(host.numel() > 0 ? reinterpret_cast<intptr_t>(host.data()) : 0);
  description.push_back(type - kTypes.begin());
  description.push_back(dims.size());
  description.insert(description.end(), dims.begin(), dims.end());
  description.push_back(lod.size());
  for (const auto& level : lod) {
    description.push_back(level.size());
    description.insert(description.end(), level.begin(), level.end());
  }
}

// Copies the described tensor, and steps past its description.
Tensor materialise(const int64_t*& at) {
  const auto counted = [&at] {
    const int64_t* first = at + 1;
    at = first + *at;
    return Dims(first, at);
  };
  const void* data = reinterpret_cast<const void*>(*at++);
  const DataType type = kTypes.at(*at++);
  Tensor tensor = empty_tensor(counted(), type, phi::CPUPlace());
  if (tensor.numel() > 0) std::memcpy(tensor.data(), data, tensor.numel() * phi::SizeOf(type));
  std::vector<std::vector<size_t>> lod;
  for (int64_t levels = *at++; levels > 0; --levels) {
    const Dims offsets = counted();
    lod.emplace_back(offsets.begin(), offsets.end());
  }
  dense(tensor).ResetLoD(lod);
  return tensor;
}

Tensors call_python(const Tensors& in, const std::string& site, bool backward,
                    const std::vector<DataType>& types) {
  require(dispatcher != nullptr, "this model calls Python; call paddle_ext.load_ops() first");
  const phi::Place place = common_place(in);
  Dims description;
  Tensors keep;
  for (const Tensor& tensor : in) describe(tensor, description, keep);

  PythonCall call;
  cpu::stop_if_interrupted();
  dispatcher.load()(&call, site.c_str(), backward, description.data(), description.size());
  if (call.failure) throw std::runtime_error(*call.failure);
  if (!call.results) {
    // Ctrl-C. ctypes swallows a KeyboardInterrupt, so it is sent again for the caller to receive.
    std::raise(SIGINT);
    throw cpu::Interrupted();
  }
  cpu::stop_if_interrupted();

  Tensors results;
  for (const Tensor& host : *call.results) {
    const DataType type = types.at(results.size());
    results.push_back(host.numel() > 0 ? on_place(as_type(host, type), place)
                                       : empty_tensor(host.shape(), type, place));
    if (!dense(host).lod().empty()) dense(results.back()).ResetLoD(dense(host).lod());
  }
  return results;
}

Tensors forward(const Tensors& in, const Attributes& attributes) {
  return call_python(in, attributes.site, false, attributes.types());
}

// Inputs: the forward inputs, the outputs, and the outputs' gradients.
Tensors backward(const Tensors& in, const Attributes& attributes) {
  const size_t outputs = attributes.types().size(), inputs = in.size() - 2 * outputs;
  Tensors complete = in;
  for (size_t i = inputs; i < inputs + outputs; ++i) {
    Tensor& gradient = complete[i + outputs];
    if (!gradient.initialized())
      gradient = filled_tensor(in[i].shape(), 0, in[i].dtype(), phi::CPUPlace());
  }
  std::vector<DataType> types;
  for (size_t i = 0; i < inputs; ++i) types.push_back(in[i].dtype());
  return call_python(complete, attributes.site, true, types);
}

std::vector<Dims> output_shapes(const std::vector<Dims>&, const Attributes& attributes) {
  return attributes.types_and_shapes().second;
}

std::vector<DataType> output_types(const std::vector<DataType>&, const Attributes& attributes) {
  return attributes.types();
}

// All at once, because a saved model names its ops before any of our code sees it. Dygraph never
// runs them, and in its table they would add a quarter of a millisecond to every custom op.
void define_for_graphs() {
  for (int inputs = 1; inputs <= kMaxInputs; ++inputs) {
    for (int count = 1; count <= kMaxOutputs; ++count) {
      const Names outputs = numbered("Out", count);
      Declaration<kOp, Attributes>(message("paddle_ext_py_func_", inputs, "_", count),
                                   numbered("X", inputs), outputs)
          .forward<forward, output_shapes, output_types>()
          .backward<backward>(outputs, outputs);
    }
  }
  register_for_graphs_only();
}

}  // namespace

extern "C" {

void paddle_ext_connect_python(Dispatcher dispatch) {
  define_for_graphs();
  dispatcher = dispatch;
}

void paddle_ext_call_abandoned(PythonCall* call) { *call = {}; }

void paddle_ext_call_failed(PythonCall* call, const char* reason) { call->failure = reason; }

void paddle_ext_call_returned(PythonCall* call, const int64_t* tensors, int64_t length) {
  try {
    Tensors results;
    for (const int64_t* at = tensors; at < tensors + length;) results.push_back(materialise(at));
    call->results = results;
  } catch (const std::exception& error) {
    call->failure = error.what();
  }
}
}

}  // namespace paddle_ext::ops
