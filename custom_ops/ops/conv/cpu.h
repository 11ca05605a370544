// Depthwise convolution on our CPU kernels.
#pragma once

#include "cpu/depthwise/depthwise.h"
#include "ops/conv/backend.h"
#include "ops/paddle/pooled.h"

namespace paddle_ext::ops::conv_cpu {

// Half precision is computed in float32 and rounded once.
inline Tensor widened(const Tensor& x) {
  return x.defined() && is_half(x.dtype()) ? api::cast(x, DataType::FLOAT32) : x;
}

template <class T, class MaybeConstTensor>
auto* data_or_null(MaybeConstTensor& x) {
  return x.defined() ? x.template data<T>() : nullptr;
}

inline Tensor forward(const ConvCall& call, const Tensor& x, const Tensor& weight,
                      const Tensor& bias) {
  const Tensor in = widened(x), filters = widened(weight), offsets = widened(bias);
  Tensor y = pooled_tensor(call.shape.output_dims(), in.dtype());
  with_element_type(in, [&](auto element) {
    using T = decltype(element);
    cpu::depthwise_forward<T>(call.shape, in.data<T>(), filters.data<T>(), data_or_null<T>(offsets),
                              y.data<T>());
  });
  return as_type(y, x.dtype());
}

inline ConvGradients backward(const ConvCall& call, const Tensor& x, const Tensor& weight,
                              const Tensor& dy, WantedConvGradients wanted) {
  const ConvShape& shape = call.shape;
  const Tensor upstream = widened(dy);
  const auto allocate = [&](bool is_wanted, const Dims& dims) {
    return is_wanted ? api::empty(dims, upstream.dtype(), upstream.place()) : Tensor();
  };
  const bool wants_filter = wanted.weight || wanted.bias;
  Tensor dx = wanted.x ? pooled_tensor(shape.input_dims(), upstream.dtype()) : Tensor();
  Tensor dweight = allocate(wants_filter, shape.weight_dims());
  Tensor dbias = allocate(wants_filter, {shape.out_channels});
  const Tensor in = wants_filter ? widened(x) : Tensor(), filters = widened(weight);
  with_element_type(upstream, [&](auto element) {
    using T = decltype(element);
    cpu::depthwise_backward<T>(
        shape, {data_or_null<T>(in), filters.data<T>(), upstream.data<T>(), data_or_null<T>(dx),
                data_or_null<T>(dweight), data_or_null<T>(dbias)});
  });
  const auto rounded = [&](const Tensor& d) { return d.defined() ? as_type(d, x.dtype()) : d; };
  return {rounded(dx), rounded(dweight), rounded(dbias)};
}

inline constexpr ConvBackend kBackend{forward, backward};

}  // namespace paddle_ext::ops::conv_cpu
