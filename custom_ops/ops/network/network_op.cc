// paddle_ext_network_<inputs>_<outputs>: a region of a model, as one op. There is a type for each
// arity, because an op with a list of outputs aborts under PIR.
#include "ops/network/fresh_copy.h"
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

// Paddle's own ops take int32 ids where a model declares int64, and tokenisers give those.
Tensor as_declared(const Tensor& x, network::Type type) {
  const bool is_narrow = x.dtype() == DataType::INT32 && type == network::Type::kInt64;
  check_tensor(x, is_narrow ? network::Type::kInt32 : type);
  return is_narrow && x.numel() > 0 ? as_type(x, DataType::INT64) : x;
}

// Paddle may declare a loop's counter to have no axis, and then give it one, or the reverse.
Dims declared_shape(const Tensor& x, const network::Graph& graph, size_t input) {
  if (x.numel() != 1 || x.dims().size() > 1) return x.shape();
  const auto node = std::find_if(graph.nodes.begin(), graph.nodes.end(), [&](const auto& each) {
    return !each.results.empty() && each.results[0] == graph.inputs[input];
  });
  const size_t rank = node->integers("shape").size();
  return rank <= 1 ? Dims(rank, 1) : x.shape();
}

// Inputs: the weights, then the graph's own.
Tensors forward(const Tensors& in, const Attributes& attributes) {
  check_tensor(in[0], network::Type::kFloat32);
  require(in[0].initialized() && in[0].numel() > 0, "the model's weights have not been loaded");
  const auto session = Sessions::of(in[0], attributes.graph);
  if (threads_wanted > 0) session->set_threads(threads_wanted);
  make_room_for(session->context().threads);
  const network::Graph& graph = session->model().graph();
  require(graph.inputs.size() == in.size() - 1, "the stored graph takes ", graph.inputs.size(),
          " inputs, got ", in.size() - 1);
  std::vector<Dims> shapes;
  Tensors given, results;
  const void* inputs[kMaxInputs];
  for (size_t i = 1; i < in.size(); ++i) {
    shapes.push_back(declared_shape(in[i], graph, i - 1));
    given.push_back(as_declared(in[i], graph.values[graph.inputs[i - 1]].type));
    inputs[i - 1] = in[i].numel() > 0 ? given.back().data() : nullptr;
  }
  session->run(shapes, inputs, [&](network::Type type, const Dims& dims) {
    require(results.size() < kMaxOutputs, "the stored graph has too many outputs");
    return results.emplace_back(empty_tensor(dims, kTypes[int(type)], phi::CPUPlace())).data();
  });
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
  fresh_copy::declare();
  register_for_graphs_only();
}

void paddle_ext_release_scratch() {
  for (const auto& session : Sessions::all()) session->release_scratch();
}

size_t paddle_ext_count_packed_models() { return network::Model::count_alive(); }

void paddle_ext_make_room_for(int threads) { make_room_for(threads); }

void paddle_ext_want_threads(int count) { threads_wanted = count; }
}

}  // namespace paddle_ext::ops
