// paddle_ext_region_<inputs>_<outputs>: part of a model that trains, forward and backward in the
// network runtime. Its last output is all that the forward pass leaves for the backward one, so any
// number of passes may be alive at once. No saved model holds it.
#pragma once

#include <deque>

#include "cpu/training/dropout.h"
#include "network/plans.h"
#include "network/text.h"
#include "ops/training/arguments.h"
#include "paddle/phi/core/generator.h"

namespace paddle_ext::ops::region {

inline constexpr char kOp[] = "region";

// It holds no tensor, and is never freed: nothing tells when the last graph that names it dies.
struct Region {
  std::string text;
  std::vector<float> constants;
  network::Graph graph;
  network::Plans plans;
};

inline std::deque<Region>& regions() {
  static auto* const all = new std::deque<Region>;
  return *all;
}

struct Attributes {
  int region;
  std::vector<int> outputs;  // each one's rank and sizes
  std::vector<int> wanted;   // the inputs whose gradients are the graph's later outputs

  template <class Field>
  void list(Field field) {
    field("region", region);
    field("outputs", outputs);
    field("gradients", wanted);
  }
};

// One pass. `in` starts with the graph's inputs.
class Pass {
 public:
  Pass(const Tensors& in, const Attributes& attributes) : region_(find(attributes.region)) {
    std::vector<Dims> shapes;
    for (size_t i = 0; i < region_.graph.inputs.size(); ++i) {
      shapes.push_back(in.at(i).shape());
      inputs_.push_back(floats(in[i]));
    }
    plan_ = region_.plans.get(region_.graph, shapes);
    inputs_.resize(inputs_.size() + plan_->first_gradient);
    outputs_.resize(plan_->outputs.size());
  }

  const network::Plan& plan() const { return *plan_; }
  // Paddle hands over anything at all for an output that has no gradient.
  bool reads_gradient(size_t output) const {
    return std::any_of(plan_->buffers.begin(), plan_->buffers.end(), [&](const auto& buffer) {
      return buffer.home == buffer.kInput && size_t(buffer.place) == plan_->inputs.size() + output;
    });
  }
  void set_gradient(size_t output, const Tensor& dy) {
    inputs_[region_.graph.inputs.size() + output] =
        floats("an output's gradient", dy, plan_->outputs[output].dims);
  }

  Tensors run(Range steps, Range outputs, const Tensor& saved) {
    Tensors results;
    for (int64_t i = outputs.begin; i < outputs.end; ++i)
      outputs_[i] = floats(results.emplace_back(pooled_tensor(plan_->outputs[i].dims)));
    const Tensor arena = room_for(plan_->arena_bytes);
    network::Buffers buffers;
    plan_->locate({inputs_.data(), outputs_.data(), region_.constants.data(), start_of(arena),
                   start_of(saved)},
                  buffers);
    plan_->run(steps, buffers);
    return results;
  }

  static Tensor room_for(int64_t bytes) { return pooled_tensor({bytes / 4 + 16}); }

 private:
  static Region& find(size_t index) {
    const std::lock_guard lock(fork_safe_mutex<Region>());
    require(index < regions().size(),
            "the graph was made by another process; a graph that trains cannot be saved");
    return regions()[index];
  }
  static char* start_of(const Tensor& room) { return reinterpret_cast<char*>(floats(room)); }

  Region& region_;
  std::shared_ptr<const network::Plan> plan_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

inline Tensors forward(const Tensors& in, const Attributes& attributes) {
  Pass pass(in, attributes);
  const Tensor saved = Pass::room_for(pass.plan().saved_bytes);
  return pass.run({0, pass.plan().turn}, {0, pass.plan().first_gradient}, saved) + Tensors{saved};
}

// Inputs: the op's own, what it saved, and the gradient of each other output.
inline Tensors backward(const Tensors& in, const Attributes& attributes) {
  Pass pass(in, attributes);
  const network::Plan& plan = pass.plan();
  const size_t count = plan.inputs.size();
  Tensors upstream(in.begin() + count + 1, in.end());
  for (size_t i = 0; i < upstream.size(); ++i) {
    if (!pass.reads_gradient(i)) continue;
    if (!upstream[i].initialized()) upstream[i] = zeros(plan.outputs[i].dims);
    pass.set_gradient(i, upstream[i]);
  }
  require(in[count].initialized() && in[count].numel() * 4 >= plan.saved_bytes,
          "a second backward pass needs what the first has freed; to_static does that even under "
          "retain_graph=True, so add the losses up, or train in dygraph");
  const Tensors made = pass.run({plan.turn, int64_t(plan.steps.size())},
                                {plan.first_gradient, int64_t(plan.outputs.size())}, in[count]);
  Tensors gradients(count);
  for (size_t i = 0; i < made.size(); ++i) gradients.at(attributes.wanted.at(i)) = made[i];
  for (size_t i = 0; i < count; ++i) {
    if (!gradients[i].defined()) gradients[i] = placeholder(in[i]);
  }
  return gradients;
}

inline std::vector<Dims> output_shapes(const std::vector<Dims>&, const Attributes& attributes) {
  std::vector<Dims> shapes;
  for (auto at = attributes.outputs.begin(); at != attributes.outputs.end(); at += 1 + *at)
    shapes.emplace_back(at + 1, at + 1 + *at);
  return shapes + std::vector<Dims>{{kUnknown}};
}

inline std::vector<DataType> output_types(const std::vector<DataType>&,
                                          const Attributes& attributes) {
  return std::vector<DataType>(output_shapes({}, attributes).size(), DataType::FLOAT32);
}

inline void declare(int inputs, int outputs) {
  const std::string type = message("paddle_ext_region_", inputs, "_", outputs);
  Declaration<kOp, Attributes>(type, numbered("X", inputs),
                               numbered("Out", outputs) + Names{"Saved"})
      .forward<forward, output_shapes, output_types>()
      .backward<backward>(numbered("Out", outputs), {"Saved"})
      .refuse_second_derivatives();
}

// Dygraph sees only the ops that were declared while the library loaded.
inline void declare() {
  for (int inputs : {1, 2, 3, 4}) declare(inputs, 1);
  cpu::random_engine = [] { return phi::DefaultCPUGenerator()->GetCPUEngine(); };
}

// Returns its number, or -1 with the reason in shape_error.
inline int define(const char* text, const float* constants, int64_t count, int inputs,
                  int outputs) try {
  const std::lock_guard lock(fork_safe_mutex<Region>());
  Region& region = regions().emplace_back(Region{text, {constants, constants + count}, {}, {}});
  region.graph = network::read_graph(region.text, true);
  if (!schemas().count(message("paddle_ext_region_", inputs, "_", outputs))) {
    declare(inputs, outputs);
    register_for_graphs_only();
  }
  return regions().size() - 1;
} catch (const BadArgument& error) {
  shape_error = error.what();
  return -1;
}

}  // namespace paddle_ext::ops::region
