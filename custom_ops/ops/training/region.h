// paddle_ext_region_<inputs>_<outputs>: part of a model that trains, forward and backward in the
// network runtime. Its last output is all that the forward pass leaves for the backward one, so any
// number of passes may be alive at once. No saved model holds it.
#pragma once

#include "ops/training/passes.h"

namespace paddle_ext::ops::region {

inline constexpr char kOp[] = "region";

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

// `in` starts with the graph's inputs.
inline Pass pass_on(const Tensors& in, const Attributes& attributes) {
  std::vector<Dims> shapes(Pass::count_inputs(attributes.region));
  for (size_t i = 0; i < shapes.size(); ++i) shapes[i] = in.at(i).shape();
  Pass pass(attributes.region, shapes);
  for (size_t i = 0; i < shapes.size(); ++i) pass.set(i, in[i]);
  return pass;
}

inline Tensors forward(const Tensors& in, const Attributes& attributes) {
  Pass pass = pass_on(in, attributes);
  const Tensor saved = Pass::room_for(pass.plan().saved_bytes);
  return pass.run({0, pass.plan().turn}, {0, pass.plan().first_gradient}, saved) + Tensors{saved};
}

// Inputs: the op's own, what it saved, and the gradient of each other output.
inline Tensors backward(const Tensors& in, const Attributes& attributes) {
  Pass pass = pass_on(in, attributes);
  const network::Plan& plan = pass.plan();
  const size_t count = plan.inputs.size();
  Tensors upstream(in.begin() + count + 1, in.end());
  for (size_t i = 0; i < upstream.size(); ++i) {
    // Paddle hands over anything at all for an output that has no gradient.
    if (!pass.reads(count + i)) continue;
    if (!upstream[i].initialized()) upstream[i] = zeros(plan.outputs[i].dims);
    pass.set(count + i, upstream[i]);
  }
  require(in[count].initialized() && in[count].numel() * 4 >= plan.saved_bytes,
          "a second backward pass needs what the first has freed; to_static does that even under "
          "retain_graph=True, so add the losses up, or train in dygraph");
  const Tensors made = pass.run({plan.turn, int64_t(plan.steps.size())},
                                {plan.first_gradient, int64_t(plan.outputs.size())}, in[count]);
  return spread(made, attributes.wanted, count);
}

inline std::vector<Dims> output_shapes(const std::vector<Dims>&, const Attributes& attributes) {
  return unpack_shapes(attributes.outputs) + std::vector<Dims>{{kUnknown}};
}

inline std::vector<DataType> output_types(const std::vector<DataType>&,
                                          const Attributes& attributes) {
  return std::vector<DataType>(output_shapes({}, attributes).size(), DataType::FLOAT32);
}

// Each number of inputs and outputs needs an op of its own, which is declared when first needed.
inline void declare(int inputs, int outputs) {
  const std::lock_guard lock(fork_safe_mutex<Attributes>());
  const std::string type = message("paddle_ext_region_", inputs, "_", outputs);
  if (schemas().count(type)) return;
  Declaration<kOp, Attributes>(type, numbered("X", inputs),
                               numbered("Out", outputs) + Names{"Saved"})
      .forward<forward, output_shapes, output_types>()
      .backward<backward>(numbered("Out", outputs), {"Saved"})
      .refuse_second_derivatives();
  register_for_graphs_only();
}

}  // namespace paddle_ext::ops::region
