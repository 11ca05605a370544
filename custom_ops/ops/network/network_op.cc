// paddle_ext_network_<inputs>_<outputs>: a region of a model, as one op. There is a type for each
// arity, because an op with a list of outputs aborts under PIR.
#include <cstring>

#include "network/network.h"
#include "ops/paddle/declare.h"

namespace paddle_ext::ops {
namespace {

constexpr char kOp[] = "network";
constexpr int kMaxInputs = 16, kMaxOutputs = 16;

struct Attributes {
  std::string graph;
  std::vector<int> outputs;  // each one's rank and sizes

  template <class Field>
  void list(Field field) {
    field("graph", graph);
    field("outputs", outputs);
  }
};

// The networks whose weights are alive. Cloned predictors share their weights, and so a network.
class Networks {
 public:
  std::shared_ptr<const network::Network> of(const Tensor& weights, const std::string& text) {
    const std::shared_ptr<phi::Allocation>& memory = memory_of(weights);
    const float* const data = weights.data<float>();
    const std::vector<uint32_t> sample = sample_of(data, weights.numel());
    const std::lock_guard lock(mutex_);
    // An address alone is no key: the next model may be loaded there, or into the same tensor.
    entries_.remove_if([&](const Entry& e) {
      return e.memory.expired() || (e.data == data && e.sample != sample);
    });
    for (const Entry& entry : entries_) {
      if (entry.data == data && entry.text == text) return entry.network;
    }
    auto made = std::make_shared<const network::Network>(text, data, weights.numel());
    return entries_.emplace_back(Entry{memory, data, sample, text, std::move(made)}).network;
  }

  size_t drop_the_dead() {
    const std::lock_guard lock(mutex_);
    entries_.remove_if([](const Entry& entry) { return entry.memory.expired(); });
    return entries_.size();
  }

 private:
  struct Entry {
    std::weak_ptr<phi::Allocation> memory;
    const float* data;
    std::vector<uint32_t> sample;
    std::string text;
    std::shared_ptr<const network::Network> network;
  };

  // The weights start with a digest of the rest, so their first line tells two sets apart.
  static std::vector<uint32_t> sample_of(const float* data, int64_t count) {
    std::vector<uint32_t> bits(std::min<int64_t>(count, 16));
    std::memcpy(bits.data(), data, bits.size() * sizeof(float));
    bits.push_back(count);
    return bits;
  }

  std::mutex mutex_;
  std::list<Entry> entries_;
};

// Never destroyed: a daemon thread may still be running a model at exit.
Networks& networks = *new Networks;
std::atomic<network::Observer> observer{nullptr};

// Inputs: the weights, then the graph's own.
Tensors forward(const Tensors& in, const Attributes& attributes) {
  std::vector<Dims> shapes;
  std::vector<const float*> inputs;
  for (const Tensor& x : in) {
    require(x.numel() == 0 || x.is_cpu(),
            "an optimised model runs on the CPU only, got a tensor on ", x.place(),
            "; use the original model there");
    require(x.dtype() == DataType::FLOAT32, "an optimised model takes float32, got ", x.dtype(),
            "; cast the input, and leave the model's weights as they are");
    if (&x == &in[0]) continue;
    shapes.push_back(x.shape());
    inputs.push_back(x.numel() > 0 ? x.data<float>() : nullptr);
  }
  const auto model = networks.of(in[0], attributes.graph);
  const auto plan = model->plan(shapes);
  Tensors results;
  std::vector<float*> outputs;
  for (const Dims& dims : plan->outputs) {
    outputs.push_back(
        results.emplace_back(empty_tensor(dims, DataType::FLOAT32, phi::CPUPlace())).data<float>());
  }
  network::run(*plan, in[0].data<float>(), inputs, outputs, observer);
  return results;
}

std::vector<Dims> output_shapes(const std::vector<Dims>&, const Attributes& attributes) {
  std::vector<Dims> shapes;
  for (auto at = attributes.outputs.begin(), end = attributes.outputs.end(); at != end;) {
    const int rank =
        std::clamp<int64_t>(*at, 0, std::min<int64_t>(end - at - 1, network::kMostAxes));
    shapes.emplace_back(at + 1, at + 1 + rank);
    at += 1 + rank;
  }
  return shapes;
}

std::vector<DataType> output_types(const std::vector<DataType>&, const Attributes& attributes) {
  return std::vector<DataType>(output_shapes({}, attributes).size(), DataType::FLOAT32);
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

// Frees what was packed from weights that are gone, and returns how many networks remain.
size_t paddle_ext_trim_networks() { return networks.drop_the_dead(); }

void paddle_ext_observe_networks(network::Observer function) { observer = function; }
}

}  // namespace paddle_ext::ops
