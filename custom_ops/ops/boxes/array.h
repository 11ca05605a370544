// A whole tensor as the value type of the box maths in core/. Each operation is one of Paddle's
// ops.
#pragma once

#include <limits>
#include <utility>

#include "core/box_shape.h"
#include "ops/paddle/tensors.h"

namespace paddle_ext::ops::box_composed {

// Always [batch, first set, second set], with 1 where it does not vary.
struct Array {
  Tensor tensor;

  // The maths makes hundreds of temporaries, and inlining these for each takes seconds to compile.
  [[gnu::noinline]] Array() {}
  [[gnu::noinline]] Array(Tensor tensor) : tensor(std::move(tensor)) {}
  [[gnu::noinline]] Array(const Array&) = default;
  [[gnu::noinline]] Array& operator=(const Array&) = default;
  [[gnu::noinline]] ~Array() {}
};

inline Array operator+(const Array& a, const Array& b) { return {api::add(a.tensor, b.tensor)}; }
inline Array operator-(const Array& a, const Array& b) {
  return {api::subtract(a.tensor, b.tensor)};
}
inline Array operator*(const Array& a, const Array& b) {
  return {api::multiply(a.tensor, b.tensor)};
}
inline Array operator/(const Array& a, const Array& b) { return {api::divide(a.tensor, b.tensor)}; }
inline Array operator<(const Array& a, const Array& b) {
  return {api::less_than(a.tensor, b.tensor)};
}
// Paddle's equal has a tolerance of 1e-8, which would take a small area for zero.
inline Array operator==(const Array& a, const Array& b) {
  return {
      api::logical_and(api::less_equal(a.tensor, b.tensor), api::less_equal(b.tensor, a.tensor))};
}
inline Array lesser(const Array& a, const Array& b) { return {api::minimum(a.tensor, b.tensor)}; }
inline Array greater(const Array& a, const Array& b) { return {api::maximum(a.tensor, b.tensor)}; }
inline Array arctangent(const Array& a) { return {api::atan(a.tensor)}; }
inline Array sine(const Array& a) { return {api::sin(a.tensor)}; }
inline Array cosine(const Array& a) { return {api::cos(a.tensor)}; }

inline Array constant(const Array& like, double number) {
  return {api::full({1, 1, 1}, number, like.tensor.dtype(), like.tensor.place())};
}

inline Array epsilon(const Array& like) {
  return constant(like, like.tensor.dtype() == DataType::FLOAT64
                            ? std::numeric_limits<double>::epsilon()
                            : std::numeric_limits<float>::epsilon());
}

inline Tensor expanded(const Tensor& x, const Dims& dims) {
  return x.shape() == dims ? x : api::expand(x, dims);
}

inline Array choose(const Array& condition, const Array& a, const Array& b) {
  Dims dims = condition.tensor.shape();
  for (int axis = 0; axis < 3; ++axis) {
    dims[axis] = std::max({dims[axis], a.tensor.dims()[axis], b.tensor.dims()[axis]});
  }
  return {api::where(expanded(condition.tensor, dims), expanded(a.tensor, dims),
                     expanded(b.tensor, dims))};
}

#include "core/box_math.h"
#include "core/box_rotated_math.h"

}  // namespace paddle_ext::ops::box_composed
