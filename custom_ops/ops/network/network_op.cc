// paddle_ext_network_<inputs>_<outputs>: a region of a model, as one op. There is a type for each
// arity, because an op with a list of outputs aborts under PIR.
#include "ops/network/sessions.h"
#include "ops/paddle/declare.h"

namespace paddle_ext::ops {
namespace {

constexpr char kOp[] = "network";
constexpr int kMaxInputs = 16, kMaxOutputs = 16, kTypeStep = 16;
// In the order of network::Type.
constexpr DataType kTypes[] = {DataType::FLOAT32, DataType::INT32, DataType::INT64, DataType::BOOL};

struct Attributes {
  std::string graph;
  std::vector<int> outputs;  // each one's rank, plus kTypeStep times its type, and its sizes

  template <class Field>
  void list(Field field) {
    field("graph", graph);
    field("outputs", outputs);
  }
};

// What the caller of a predictor wants of the sessions that it runs; 0 leaves them alone.
thread_local int threads_wanted = 0;

void check_tensor(const Tensor& x, network::Type type) {
  require(x.numel() == 0 || x.is_cpu(), "an optimised model runs on the CPU only, got a tensor on ",
          x.place(), "; use the original model there");
  require(x.dtype() == kTypes[int(type)], "an optimised model takes ", name_of(type), ", got ",
          x.dtype(), "; cast the input, and leave the model's weights as they are");
}

// Inputs: the weights, then the graph's own.
Tensors forward(const Tensors& in, const Attributes& attributes) {
  check_tensor(in[0], network::Type::kFloat32);
  require(in[0].initialized() && in[0].numel() > 0, "the model's weights have not been loaded");
  const auto session = Sessions::of(in[0], attributes.graph);
  if (threads_wanted > 0) session->set_threads(threads_wanted);
  std::vector<Dims> shapes;
  for (size_t i = 1; i < in.size(); ++i) shapes.push_back(in[i].shape());
  const auto plan = session->plan(shapes);
  require(plan->outputs.size() <= kMaxOutputs, "the stored graph has too many outputs");

  const network::Graph& graph = session->model().graph();
  const void* inputs[kMaxInputs];
  for (size_t i = 1; i < in.size(); ++i) {
    check_tensor(in[i], graph.values[graph.inputs[i - 1]].type);
    inputs[i - 1] = in[i].numel() > 0 ? in[i].data() : nullptr;
  }
  Tensors results;
  void* outputs[kMaxOutputs];
  for (const auto& [type, dims] : plan->outputs) {
    results.push_back(empty_tensor(dims, kTypes[int(type)], phi::CPUPlace()));
    outputs[results.size() - 1] = results.back().data();
  }
  session->run(*plan, inputs, outputs);
  return results;
}

std::vector<std::pair<DataType, Dims>> declared_outputs(const Attributes& attributes) {
  std::vector<std::pair<DataType, Dims>> outputs;
  for (auto at = attributes.outputs.begin(), end = attributes.outputs.end(); at != end;) {
    const unsigned code = *at++;
    const int64_t rank = std::min<int64_t>({code % kTypeStep, end - at, network::kMostAxes});
    outputs.emplace_back(kTypes[code / kTypeStep % std::size(kTypes)], Dims(at, at + rank));
    at += rank;
  }
  return outputs;
}

std::vector<Dims> output_shapes(const std::vector<Dims>&, const Attributes& attributes) {
  std::vector<Dims> shapes;
  for (const auto& output : declared_outputs(attributes)) shapes.push_back(output.second);
  return shapes;
}

std::vector<DataType> output_types(const std::vector<DataType>&, const Attributes& attributes) {
  std::vector<DataType> types;
  for (const auto& output : declared_outputs(attributes)) types.push_back(output.first);
  return types;
}

}  // namespace

extern "C" {

// All at once, because a saved model names its ops before any of our code sees it.
void paddle_ext_define_networks() {
  for (int inputs = 1; inputs <= kMaxInputs; ++inputs) {
    for (int outputs = 1; outputs <= kMaxOutputs; ++outputs) {
      Declaration<kOp, Attributes>(message("paddle_ext_network_", inputs, "_", outputs),
                                   Names{"Weights"} + numbered("X", inputs),
                                   numbered("Out", outputs))
          .forward<forward, output_shapes, output_types>();
    }
  }
  register_for_graphs_only();
}

size_t paddle_ext_count_packed_models() { return network::Model::count_alive(); }

void paddle_ext_watch_networks(network::Watcher function) { network::watcher = function; }

void paddle_ext_insist_on_int8(bool insists) { cpu::insists_on_int8 = insists; }

bool paddle_ext_gains_from_integers(int depth, int columns) {
  return cpu::gains_from_integers(depth, columns);
}

void paddle_ext_want_threads(int count) { threads_wanted = count; }

void paddle_ext_observe_networks(network::Observer function) { network::observer = function; }
}

}  // namespace paddle_ext::ops
