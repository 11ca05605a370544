// Depthwise convolution on our CPU kernels.
#pragma once

#include "cpu/isa.h"
#include "ops/conv_backend.h"

namespace paddle_ext::ops::conv_cpu {

// Half precision is computed in float32 and rounded once.
inline Tensor widened(const Tensor& x) {
  return x.defined() && is_half(x.dtype()) ? api::cast(x, DataType::FLOAT32) : x;
}

inline Tensor forward(const ConvCall& call, const Tensor& x, const Tensor& weight,
                      const Tensor& bias) {
  const Tensor in = widened(x), filters = widened(weight), offsets = widened(bias);
  Tensor y = api::empty(call.shape.output_dims(), in.dtype(), in.place());
  with_element_type(in, [&](auto element) {
    using T = decltype(element);
    cpu::active_isa().kernels<T>().conv_forward(call.shape, in.data<T>(), filters.data<T>(),
                                                bias.defined() ? offsets.data<T>() : nullptr,
                                                y.data<T>());
  });
  return as_type(y, x.dtype());
}

inline ConvGradients backward(const ConvCall& call, const Tensor& x, const Tensor& weight,
                              const Tensor& dy, WantedConvGradients wanted) {
  const ConvShape& shape = call.shape;
  const Tensor upstream = widened(dy);
  const auto allocate = [&](const Dims& dims) {
    return api::empty(dims, upstream.dtype(), upstream.place());
  };
  ConvGradients result;
  with_element_type(upstream, [&](auto element) {
    using T = decltype(element);
    const cpu::Kernels<T>& kernels = cpu::active_isa().kernels<T>();
    if (wanted.weight || wanted.bias) {
      Tensor dweight = allocate(shape.weight_dims()), dbias = allocate({shape.out_channels});
      kernels.conv_filter_gradient(shape, widened(x).data<T>(), upstream.data<T>(),
                                   dweight.data<T>(), dbias.data<T>());
      result.weight = as_type(dweight, x.dtype());
      result.bias = as_type(dbias, x.dtype());
    }
    if (wanted.x) {
      Tensor dx = allocate(shape.input_dims());
      kernels.conv_input_gradient(shape, upstream.data<T>(), widened(weight).data<T>(),
                                  dx.data<T>());
      result.x = as_type(dx, x.dtype());
    }
  });
  return result;
}

inline constexpr ConvBackend kBackend{forward, backward};

}  // namespace paddle_ext::ops::conv_cpu
