#include "cpu/depthwise/depthwise.h"

#include "cpu/depthwise/rings.h"
#include "cpu/depthwise/window_plan.h"
#include "cpu/elementwise/elementwise.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/depthwise/simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

template <class T>
void depthwise_forward(const ConvShape& shape, const T* x, const T* weight, const T* bias, T* y) {
  assert(x && weight && y && shape.batch > 0);
  PADDLE_EXT_FOR_ACTIVE_ISA(run_correlation<Direction::kForward, T>)(shape, x, weight, bias, y);
}

template <class T>
void depthwise_backward(const ConvShape& shape, const Backward<T>& tensors) {
  assert(tensors.dy && tensors.weight && shape.batch > 0);
  assert(!tensors.dweight || (tensors.x && tensors.dbias));
  PADDLE_EXT_FOR_ACTIVE_ISA(conv_backward<T>)(shape, tensors);
}

RingGradients::RingGradients(const ConvShape& shape, const float* weights, int64_t x_rows,
                             int64_t dy_rows)
    : packed_({weights, nullptr, shape.channels, 1, shape.height.taps, shape.width.taps,
               shape.channels, 0}),
      channels_(shape.channels),
      taps_(shape.taps()) {
  const Registers registers = *PADDLE_EXT_FOR_ISA(packed_.isa(), kRegisters<float>);
  const int64_t step = pixel_step_for(shape.channels);
  const int64_t x_row = shape.width.in * step, dy_ring = dy_rows * shape.width.out * step;
  of_filters_ = plan_channels(Correlation::forward(shape), step, step, registers);
  of_filters_.wrap_lines(x_rows * x_row, dy_ring);
  of_input_ = plan_channels(Correlation::input_gradient(shape), step, step, registers);
  of_input_.wrap_lines(dy_ring, x_row);
}

void RingGradients::add_to_filters(int64_t row, const float* x, const float* dy,
                                   float* sums) const {
  PADDLE_EXT_FOR_ISA(packed_.isa(), differentiate_ring)(of_filters_, row, channels_, taps_, x, dy,
                                                        sums);
}

void RingGradients::make_dx(int64_t row, const float* dy, float* dx) const {
  PADDLE_EXT_FOR_ISA(packed_.isa(), correlate_ring)(of_input_, row, channels_, taps_, dy,
                                                    packed_.filters().as<float>(), dx);
}

void RingGradients::unpack(float* sums, float* dweights) const {
  const int64_t lanes = float_lanes(packed_.isa());
  for (int64_t next = 0; next < channels_; next += lanes, sums += (1 + taps_) * lanes)
    copy({sums + lanes, 1, lanes}, {dweights + std::min(next, channels_ - lanes) * taps_, taps_},
         {lanes, taps_});
}

template void depthwise_forward(const ConvShape&, const float*, const float*, const float*, float*);
template void depthwise_forward(const ConvShape&, const double*, const double*, const double*,
                                double*);
template void depthwise_backward(const ConvShape&, const Backward<float>&);
template void depthwise_backward(const ConvShape&, const Backward<double>&);

}  // namespace paddle_ext::cpu
