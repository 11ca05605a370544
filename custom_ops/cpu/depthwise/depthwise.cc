#include "cpu/depthwise/depthwise.h"

#include "cpu/depthwise/tile_plan.h"
#include "cpu/depthwise/window_plan.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/depthwise/simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

template <class T>
void depthwise_forward(const ConvShape& shape, const T* x, const T* weight, const T* bias, T* y) {
  assert(x && weight && y && shape.batch > 0);
  PADDLE_EXT_FOR_ACTIVE_ISA(conv_forward<T>)(shape, x, weight, bias, y);
}

template <class T>
void depthwise_backward(const ConvShape& shape, const Backward<T>& tensors) {
  assert(tensors.dy && tensors.weight && shape.batch > 0);
  assert(!tensors.dweight || (tensors.x && tensors.dbias));
  PADDLE_EXT_FOR_ACTIVE_ISA(conv_backward<T>)(shape, tensors);
}

template void depthwise_forward(const ConvShape&, const float*, const float*, const float*, float*);
template void depthwise_forward(const ConvShape&, const double*, const double*, const double*,
                                double*);
template void depthwise_backward(const ConvShape&, const Backward<float>&);
template void depthwise_backward(const ConvShape&, const Backward<double>&);

}  // namespace paddle_ext::cpu
