// Boxes on our CPU kernels.
#pragma once

#include "cpu/boxes/rotated.h"
#include "ops/boxes/backend.h"

namespace paddle_ext::ops::box_cpu {

template <class T>
const cpu::BoxKernels<T>& kernels(const BoxCall& call) {
  return call.options.rotated() ? cpu::rotated_box_kernels<T>() : cpu::box_kernels<T>();
}

inline Tensor allocate(const BoxCall& call, const Dims& dims) {
  return api::empty(dims, call.boxes1.dtype(), call.boxes1.place());
}

inline Tensor similarity(const BoxCall& call) {
  Tensor out = allocate(call, call.shape.output_dims());
  with_element_type(out, [&](auto element) {
    using T = decltype(element);
    kernels<T>(call).similarity(call.shape, call.options, call.boxes1.data<T>(),
                                call.boxes2.data<T>(), out.data<T>());
  });
  return out;
}

inline Tensors match(const BoxCall& call) {
  Tensor values = allocate(call, call.shape.row_dims());
  Tensor indices = api::empty(call.shape.row_dims(), DataType::INT64, values.place());
  with_element_type(values, [&](auto element) {
    using T = decltype(element);
    kernels<T>(call).match(call.shape, call.options, call.boxes1.data<T>(), call.boxes2.data<T>(),
                           values.data<T>(), indices.data<int64_t>());
  });
  return {values, indices};
}

inline Tensor gradient(const BoxCall& call, bool of_first, const Tensor& dy) {
  const BoxShape& shape = call.shape;
  Tensor out = allocate(
      call, {shape.batches(), (of_first ? shape.first : shape.second).count, shape.numbers});
  with_element_type(out, [&](auto element) {
    using T = decltype(element);
    kernels<T>(call).gradient(shape, call.options, of_first, call.boxes1.data<T>(),
                              call.boxes2.data<T>(), dy.data<T>(), out.data<T>());
  });
  return out;
}

inline constexpr BoxBackend kBackend{similarity, match, gradient};

}  // namespace paddle_ext::ops::box_cpu
