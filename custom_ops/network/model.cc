#include "network/model.h"

#include <map>

#include "core/fork_safe_mutex.h"
#include "core/memory.h"
#include "cpu/threads.h"
#include "network/op.h"
#include "network/text.h"

namespace paddle_ext::network {
namespace {

struct Loaded {
  Weights::Digest digest;
  std::pair<const cpu::InstructionSet*, bool> kernels;  // what it was packed for
  std::weak_ptr<const Model> model;
};

// Never destroyed: a daemon thread may still be running a model at exit.
std::vector<Loaded>& loaded = *new std::vector<Loaded>;

void forget_the_dead() {
  const auto is_dead = [](const Loaded& entry) { return entry.model.expired(); };
  loaded.erase(std::remove_if(loaded.begin(), loaded.end(), is_dead), loaded.end());
}

// Equal for the nodes of one layer that is called many times.
std::string identity_of(const Node& node, const Packing& packing) {
  std::ostringstream words;
  words << node.op->name << std::hexfloat;
  for (const Attribute& attribute : *node.attributes) words << attribute.numbers;
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    const Constant& constant = packing.constant(node.inputs[i]);
    words << static_cast<const void*>(constant.data) << constant.dims;
  }
  return words.str();
}

}  // namespace

Packing::Packing(const Graph& graph, Weights weights) : constants_(graph.values.size()) {
  const Op* const constant = find_op("constant");
  for (const Node& node : graph.nodes) {
    if (node.op != constant) continue;
    const int64_t offset = node.integer("offset"),
                  each = bytes_of(graph.values[node.results[0]].type);
    const Dims dims = node.integers("shape");
    require(offset * 4 % each == 0 && offset * 4 + count_elements(dims) * each <= weights.count * 4,
            "the stored graph is damaged: a constant of shape ", dims, " lies beyond the ",
            weights.count, " weights; the parameters may be another model's");
    constants_[node.results[0]] = {weights.data + offset, dims};
  }
}

cpu::Rounding Packing::rounding(const Node& node, int64_t channels) const {
  const auto narrowest = cpu::Precision(node.integer("precision"));
  if (node.inputs.size() == 3) return {narrowest};
  const Constant& statistics = constant(node.inputs[3]);
  require(node.inputs.size() == 4 && statistics.dims == Dims{2, channels},
          "the stored graph is damaged: a layer of ", channels,
          " channels has statistics of shape ", statistics.dims);
  return {narrowest, statistics.data, statistics.data + channels};
}

void Packing::spend(double rows, double columns) {
  bytes_ += (rows + 1) * (columns + cpu::float_lanes(cpu::Isa::kAvx512)) * sizeof(float);
  require_room({1}, std::min(bytes_, 0x1p60), host_memory_bytes(),
               "the stored graph's weights do not fit");
}

static Graph packed(Graph graph, Weights weights) {
  cpu::Context alone = cpu::context();
  alone.threads = 1;
  cpu::ScratchStack stack;  // so that what packing borrows goes when it ends
  const cpu::Scope scope(alone, &stack);
  Packing packing(graph, weights);
  std::map<std::string, std::shared_ptr<const void>> layers;
  for (Node& node : graph.nodes) {
    if (!node.op->pack) continue;
    const auto [layer, is_new] = layers.try_emplace(identity_of(node, packing));
    if (is_new) layer->second = node.op->pack(node, packing);
    node.packed = layer->second;
    if (const Constant& weight = packing.constant(node.inputs[1]); weights.mapping)
      weights.mapping->evict(weight.data, weight.data + count_elements(weight.dims));
  }
  return graph;
}

Model::Model(const std::string& text, Weights weights)
    : text_(text), graph_(packed(read_graph(text_), weights)), program_(graph_) {}

std::shared_ptr<const Model> Model::load(const std::string& text, Weights weights) {
  cpu::stop_if_interrupted();  // asking now lets the run see a Ctrl-C made while packing
  weights.verify(version_of(text));
  // Held while packing, so that clones that start together pack once.
  const std::lock_guard lock(fork_safe_mutex<Model>());
  forget_the_dead();
  const Weights::Digest digest = weights.digest();
  const cpu::Context context = cpu::context();
  const std::pair kernels(context.instruction_set, context.diagnostics.insists_on_int8);
  for (const Loaded& entry : loaded) {
    if (entry.digest != digest || entry.kernels != kernels) continue;
    if (auto model = entry.model.lock(); model && model->text() == text) return model;
  }
  const auto model = std::make_shared<const Model>(text, weights);
  loaded.push_back({digest, kernels, model});
  return model;
}

size_t Model::count_alive() {
  const std::lock_guard lock(fork_safe_mutex<Model>());
  forget_the_dead();
  return loaded.size();
}

}  // namespace paddle_ext::network
