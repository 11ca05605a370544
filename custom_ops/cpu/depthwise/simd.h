// The convolution's entry points: each hands its pass to the kernel that choice.cc picks.

// clang-format off
#include "cpu/simd/floats.h"
#include "cpu/depthwise/tile.h"
#include "cpu/depthwise/flat.h"
#include "cpu/depthwise/columns.h"
#include "cpu/depthwise/channels.h"
#include "cpu/depthwise/window_block.h"
#include "cpu/depthwise/window.h"
// clang-format on

// The forward pass, or the input's gradient with dy as the source.
template <Direction kDirection, class T>
void run_correlation(const ConvShape& shape, const T* source, const T* weight, const T* bias,
                     T* target) {
  constexpr bool kIsBack = kDirection == Direction::kInputGradient;
  const DepthwiseKernel kernel = choose_kernel(shape, kDirection, kRegisters<T>);
  if constexpr (std::is_same_v<T, float>) {
    if (kernel == DepthwiseKernel::kFlat)
      return correlate_flat(shape, source, weight, kIsBack, bias, target);
    if (kernel == DepthwiseKernel::kWindows) {
      const auto plan = kIsBack ? WindowPlan::input_gradient(shape) : WindowPlan::forward(shape);
      return correlate_windows<kIsBack>(plan, source, weight, bias, target);
    }
  }
  const auto job = kIsBack ? Correlation::input_gradient(shape) : Correlation::forward(shape);
  (kernel == DepthwiseKernel::kChannels ? correlate_nhwc<T>
   : kernel == DepthwiseKernel::kTransposed
       ? correlate_transposed<T>
       : correlate_columns<T>)(job, source, weight, bias, target);
}

// Returns whether it computed the input's gradient on the way.
template <class T>
bool conv_filter_gradient(const ConvShape& shape, const Backward<T>& t) {
  const DepthwiseKernel kernel = choose_kernel(shape, Direction::kForward, kRegisters<T>);
  if constexpr (std::is_same_v<T, float>) {
    if (kernel == DepthwiseKernel::kFlat) {
      differentiate_flat(shape, t);
      return true;
    }
    if (kernel == DepthwiseKernel::kWindows) {
      const auto back = WindowPlan::input_gradient(shape);
      // With the two gradients in one loop, threads can share out only channels.
      const bool fuses = t.dx && shape.out_channels >= thread_count() &&
                         choose_kernel(shape, Direction::kInputGradient, kRegisters<T>) == kernel;
      differentiate_windows(WindowPlan::forward(shape), fuses ? &back : nullptr, t);
      return fuses;
    }
  }
  const Correlation job = Correlation::forward(shape);
  if (kernel == DepthwiseKernel::kTransposed) {
    const Correlation back = Correlation::input_gradient(shape);
    const bool fuses = t.dx && shape.multiplier() == 1;
    differentiate_transposed(job, fuses ? &back : nullptr, t);
    return fuses;
  }
  (kernel == DepthwiseKernel::kColumns ? differentiate_columns<T>
                                       : differentiate_nhwc<T>)(job, t.x, t.dy, t.dweight, t.dbias);
  return false;
}

template <class T>
void conv_backward(const ConvShape& shape, const Backward<T>& t) {
  const bool has_dx = t.dweight && conv_filter_gradient(shape, t);
  if (t.dx && !has_dx)
    run_correlation<Direction::kInputGradient, T>(shape, t.dy, t.weight, nullptr, t.dx);
}
