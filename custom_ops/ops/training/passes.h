// The graphs that Python defines for training, and one pass through such a graph.
#pragma once

#include <deque>

#include "network/plans.h"
#include "network/text.h"
#include "ops/training/arguments.h"

namespace paddle_ext::ops {

// It holds no tensor, and is never freed: nothing tells when the last op that names it dies.
struct Definition {
  std::string text;
  std::vector<float> constants;
  network::Graph graph;
  network::Plans plans;
};

inline std::deque<Definition>& definitions() {
  static auto* const all = new std::deque<Definition>;
  return *all;
}

// Returns its number. Throws BadArgument.
inline int define_graph(const char* text, const float* constants, int64_t count) {
  const std::lock_guard lock(fork_safe_mutex<Definition>());
  Definition& made =
      definitions().emplace_back(Definition{text, {constants, constants + count}, {}, {}});
  made.graph = network::read_graph(made.text, true);
  return definitions().size() - 1;
}

// Each shape is its rank, and then its sizes.
inline std::vector<Dims> unpack_shapes(const std::vector<int>& packed) {
  std::vector<Dims> shapes;
  for (auto at = packed.begin(); at != packed.end(); at += 1 + *at)
    shapes.emplace_back(at + 1, at + 1 + *at);
  return shapes;
}

class Pass {
 public:
  Pass(int graph, const std::vector<Dims>& shapes)
      : definition_(find(graph)),
        plan_(definition_.plans.get(definition_.graph, shapes)),
        inputs_(shapes.size() + plan_->first_gradient),
        outputs_(plan_->outputs.size()) {}

  static size_t count_inputs(int graph) { return find(graph).graph.inputs.size(); }
  const network::Plan& plan() const { return *plan_; }

  // The gradients of the outputs follow the graph's own inputs. What is not read need not be set.
  bool reads(size_t input) const {
    return std::any_of(plan_->buffers.begin(), plan_->buffers.end(), [&](const auto& buffer) {
      return buffer.home == buffer.kInput && size_t(buffer.place) == input &&
             buffer.first_step >= 0;
    });
  }
  void set(size_t input, const Tensor& x) {
    const size_t count = plan_->inputs.size();
    const bool is_mask =
        input < count &&
        definition_.graph.values[definition_.graph.inputs[input]].type == network::Type::kBool;
    if (is_mask) {
      require(x.is_cpu() && x.dtype() == DataType::BOOL, "a mask must be bool on the CPU");
      inputs_[input] = x.numel() > 0 ? x.data() : nullptr;
    } else {
      inputs_[input] = floats(
          "a tensor", x, input < count ? plan_->inputs[input] : plan_->outputs[input - count].dims);
    }
  }

  Tensors run(Range steps, Range outputs, const Tensor& saved) {
    Tensors results;
    for (int64_t i = outputs.begin; i < outputs.end; ++i)
      outputs_[i] = floats(results.emplace_back(pooled_tensor(plan_->outputs[i].dims)));
    const Tensor arena = plan_->arena_bytes > 0 ? room_for(plan_->arena_bytes) : Tensor();
    network::Buffers buffers;
    plan_->locate({inputs_.data(), outputs_.data(), definition_.constants.data(), start_of(arena),
                   start_of(saved)},
                  buffers);
    plan_->run(steps, buffers);
    return results;
  }

  static Tensor room_for(int64_t bytes) { return pooled_tensor({bytes / 4 + 16}); }

 private:
  static Definition& find(size_t index) {
    const std::lock_guard lock(fork_safe_mutex<Definition>());
    require(index < definitions().size(),
            "the graph was made by another process; a graph that trains cannot be saved");
    return definitions()[index];
  }
  static char* start_of(const Tensor& room) { return reinterpret_cast<char*>(floats(room)); }

  Definition& definition_;
  std::shared_ptr<const network::Plan> plan_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

// A gradient for each input: `made` at the indices in `wanted`, and placeholders elsewhere.
inline Tensors spread(const Tensors& made, const std::vector<int>& wanted, size_t inputs) {
  Tensors gradients(inputs);
  for (size_t i = 0; i < wanted.size(); ++i) gradients.at(wanted[i]) = made.at(i);
  for (Tensor& gradient : gradients) {
    if (!gradient.defined()) gradient = zeros({1});
  }
  return gradients;
}

}  // namespace paddle_ext::ops
