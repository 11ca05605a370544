// paddle_ext_activation, paddle_ext_clamp, and the attributes by which other ops name an
// activation.
#pragma once

#include <algorithm>
#include <cmath>

#include "cpu/norm/batch_norm.h"
#include "ops/training/arguments.h"

namespace paddle_ext::ops::activation {

inline constexpr char kOp[] = "activation";

struct Attributes {
  std::string name;
  float slope, offset;  // hardsigmoid's

  template <class Field>
  void list(Field field) {
    field("activation", name);
    field("slope", slope);
    field("offset", offset);
  }

  Function function() const {
    static const Names kNames{"identity", "relu", "relu6", "hardsigmoid", "hardswish", "swish"};
    const Function functions[] = {{},
                                  {Function::kClamp, 1, 0, 0, INFINITY},
                                  {Function::kClamp, 1, 0, 0, 6},
                                  {Function::kHardSigmoid, slope, offset},
                                  {Function::kHardSwish, 1.f / 6, 0.5f},
                                  {Function::kSwish}};
    return functions[position("activation", name, kNames)];
  }

  // For a clamp or a hardsigmoid: a function whose derivative at y is this one's at x.
  Function seen_from_output() const {
    const Function f = function();
    if (f.kind != Function::kHardSigmoid) return f;
    return {f.kind, slope, 0, std::min(0.f, slope), std::max(0.f, slope)};
  }
};

using Derivative = Function (Attributes::*)() const;

// Inputs: x, and any others, which are ignored.
inline Tensors forward(const Tensors& in, const Attributes& attributes) {
  const Tensor y = pooled_tensor(in[0].shape());
  cpu::activation_forward(attributes.function(), floats(in[0]), floats(y), y.numel());
  return {y};
}

// Inputs: x or y, dy.
template <Derivative kFunction>
Tensors backward(const Tensors& in, const Attributes& attributes) {
  const Dims dims = in[0].shape();
  if (!in[1].initialized()) return {zeros(dims)};
  const Tensor dx = pooled_tensor(dims);
  cpu::activation_backward((attributes.*kFunction)(), floats(in[0]),
                           floats("the output's gradient", in[1], dims), floats(dx), dx.numel());
  return {dx};
}

// Inputs: x or y, dy, the seed of dx.
template <Derivative kFunction>
Tensors double_backward(const Tensors& in, const Attributes& attributes) {
  const Dims dims = in[0].shape();
  const Tensor dx = zeros(dims), ddy = zeros(dims);
  if (in[1].initialized() && in[2].initialized()) {
    cpu::activation_double_backward((attributes.*kFunction)(), floats(in[0]),
                                    floats("dy", in[1], dims), floats("the seed", in[2], dims),
                                    floats(dx), floats(ddy), dx.numel());
  }
  return {dx, ddy};
}

inline std::vector<Dims> output_shapes(const std::vector<Dims>& in, const Attributes& attributes) {
  attributes.function();
  return {in[0]};
}

inline void declare() {
  Declaration<kOp, Attributes>("paddle_ext_activation", {"X"}, {"Out"})
      .forward<forward, output_shapes, all_float32<Attributes>>()
      .backward<backward<&Attributes::function>>({"Out"})
      .double_backward<double_backward<&Attributes::function>>({"X"});
  // A clamp's derivative follows from its output, which the next layer saves in any case.
  Declaration<kOp, Attributes>("paddle_ext_clamp", {"X"}, {"Out"})
      .forward<forward, output_shapes, all_float32<Attributes>>()
      .backward_from<backward<&Attributes::seen_from_output>>({"Out"}, {"Out"})
      .double_backward_to<double_backward<&Attributes::seen_from_output>>({"Out"}, {"Out"});
  shape_gradients_like<0>("paddle_ext_clamp");
}

}  // namespace paddle_ext::ops::activation
