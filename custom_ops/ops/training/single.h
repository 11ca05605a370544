// paddle_ext_single_*: one of Paddle's ops in dygraph, as three small graphs of the runtime.
//
//   forward    x...                      -> y
//   backward   x..., y, dy               -> the wanted dx...
//   second     x..., y, dy, a seed a dx  -> the gradients of what was kept, and of dy
//
// Like Paddle's own ops, each keeps for its backward pass only what that reads: its inputs, its
// output, or nothing. A graph gets only the shapes of the rest. No saved model holds these ops.
#pragma once

#include "ops/training/passes.h"

namespace paddle_ext::ops::single {

inline constexpr char kOp[] = "accelerate";

enum class Kept { kInputs, kOutput, kNothing };

struct Attributes {
  std::vector<int> graphs;  // the three above; -1 for one that does not exist
  std::vector<int> shapes;  // of the inputs
  std::vector<int> wanted;  // the inputs that have gradients

  template <class Field>
  void list(Field field) {
    field("graphs", graphs);
    field("shapes", shapes);
    field("gradients", wanted);
  }
};

// An input that is undefined counts as zeros, if it is read at all.
inline Tensors run(int graph, const std::vector<Dims>& shapes, Tensors in) {
  Pass pass(graph, shapes);
  for (size_t i = 0; i < in.size(); ++i) {
    if (!pass.reads(i)) continue;
    if (!in[i].initialized()) in[i] = zeros(shapes[i]);
    pass.set(i, in[i]);
  }
  return pass.run({0, int64_t(pass.plan().steps.size())}, {0, int64_t(pass.plan().outputs.size())},
                  {});
}

inline Tensors forward(const Tensors& in, const Attributes& attributes) {
  return run(attributes.graphs.at(0), unpack_shapes(attributes.shapes), in);
}

// Runs graph 1 or 2. `in` holds what was kept, then dy, and then a seed for each input.
template <Kept kKept>
Tensors differentiate(int order, const Tensors& in, const Attributes& attributes) {
  std::vector<Dims> shapes = unpack_shapes(attributes.shapes);
  const size_t count = shapes.size();
  const size_t kept = kKept == Kept::kInputs ? count : kKept == Kept::kOutput;
  const Dims y = Pass(attributes.graphs.at(0), shapes).plan().outputs.at(0).dims;
  Tensors given(count + 1);
  std::copy_n(in.begin(), kept, given.begin() + (kKept == Kept::kOutput ? count : 0));
  given.push_back(in.at(kept)), shapes.insert(shapes.end(), 2, y);
  for (int input : order == 2 ? attributes.wanted : std::vector<int>{})
    given.push_back(in.at(kept + 1 + input)), shapes.push_back(Dims(shapes[input]));
  return run(attributes.graphs.at(order), shapes, given);
}

template <Kept kKept>
Tensors backward(const Tensors& in, const Attributes& attributes) {
  return spread(differentiate<kKept>(1, in, attributes), attributes.wanted,
                unpack_shapes(attributes.shapes).size());
}

template <Kept kKept>
Tensors double_backward(const Tensors& in, const Attributes& attributes) {
  require(attributes.graphs.at(2) >= 0,
          "second derivatives are not available; detach the first gradient");
  return differentiate<kKept>(2, in, attributes);
}

inline std::vector<Dims> output_shapes(const std::vector<Dims>&, const Attributes&) {
  return {{kUnknown}};  // no graph holds it
}

template <Kept kKept>
void declare(const char* type, const Names& kept) {
  Declaration<kOp, Attributes>(type, {paddle::Vec("X")}, {"Out"})
      .forward<forward, output_shapes, all_float32<Attributes>>()
      .template backward_from<backward<kKept>>(kept, {"Out"})
      .template double_backward_to<double_backward<kKept>>(kept, kept);
}

inline void declare() {
  declare<Kept::kInputs>("paddle_ext_single_keeping_inputs", {paddle::Vec("X")});
  declare<Kept::kOutput>("paddle_ext_single_keeping_output", {"Out"});
  declare<Kept::kNothing>("paddle_ext_single_keeping_nothing", {});
}

}  // namespace paddle_ext::ops::single
