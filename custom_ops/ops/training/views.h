// Dygraph's transposes and slices are views, which Paddle copies a number at a time: when an op
// reads one, and again for its gradient. These do both by vectors.
#pragma once

#include "network/loops.h"
#include "ops/training/arguments.h"

namespace paddle_ext::ops::view {

inline constexpr char kOp[] = "view";

// Of buffer 0. Buffer 1 holds the same numbers, row-major.
inline network::View strided(int64_t offset, const Dims& dims, const Dims& steps) {
  return {0, network::Type::kFloat32, offset, dims, steps};
}
inline network::View packed(const Dims& dims) {
  return network::View::dense(1, network::Type::kFloat32, dims, network::plain_order(dims.size()));
}

inline Tensor gathered(const Tensor& whole, const network::View& part) {
  const Tensor out = pooled_tensor(part.dims);
  network::copy_step(part, packed(part.dims))({floats(whole), floats(out)});
  return out;
}

// paddle_ext_contiguous. It exists only for the direct entry, since dispatch would copy x first.
inline Tensors contiguous(const Tensors& in, const NoAttributes&) {
  const auto steps = dense(in[0]).strides();
  return {
      gathered(in[0], strided(0, in[0].shape(), Dims(steps.Get(), steps.Get() + steps.size())))};
}

// paddle_ext_view only records a gradient. Python then points its result at the view's memory.
struct Attributes {
  std::vector<int> whole, dims, steps;  // the steps are those in a row-major x
  int offset;

  template <class Field>
  void list(Field field) {
    field("whole", whole);
    field("dims", dims);
    field("steps", steps);
    field("offset", offset);
  }

  network::View part() const {
    return strided(offset, {dims.begin(), dims.end()}, {steps.begin(), steps.end()});
  }
};

inline Tensor cleared(const Tensor& x) {
  cpu::in_parallel(x.numel(), x.numel(), [data = floats(x)](Range part) {
    std::fill_n(data + part.begin, part.size(), 0.f);
  });
  return x;
}

inline Tensors forward(const Tensors&, const Attributes& attributes) {
  const Tensor y = pooled_tensor(attributes.part().dims);
  return {checks_for_nan() ? cleared(y) : y};
}

// Inputs: dy.
inline Tensors backward(const Tensors& in, const Attributes& attributes) {
  const network::View part = attributes.part();
  const Tensor dx = pooled_tensor({attributes.whole.begin(), attributes.whole.end()});
  float* const dy = floats("the output's gradient", in[0], part.dims);
  if (!dy || part.count() < dx.numel()) cleared(dx);
  if (dy) network::copy_step(packed(part.dims), part)({floats(dx), dy});
  return {dx};
}

// Inputs: dy, the seed of dx.
inline Tensors double_backward(const Tensors& in, const Attributes& attributes) {
  const network::View part = attributes.part();
  const bool has_seed =
      floats("the seed", in[1], {attributes.whole.begin(), attributes.whole.end()});
  return {has_seed ? gathered(in[1], part) : zeros(part.dims)};
}

inline std::vector<Dims> output_shapes(const std::vector<Dims>&, const Attributes& attributes) {
  return {attributes.part().dims};
}

inline void declare() {
  Declaration<kOp, NoAttributes>("paddle_ext_contiguous", {"X"}, {"Out"}).direct_only<contiguous>();
  Declaration<kOp, Attributes>("paddle_ext_view", {"X"}, {"Out"})
      .forward<forward, output_shapes, all_float32<Attributes>>()
      .backward_from<backward>({}, {"Out"})
      .double_backward_to<double_backward>({}, {});
}

}  // namespace paddle_ext::ops::view
