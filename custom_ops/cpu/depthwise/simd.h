// The convolution's entry points: describe the job, then hand it to the layout that suits it.

// clang-format off
#include "cpu/simd/floats.h"
#include "cpu/depthwise/tile.h"
#include "cpu/depthwise/flat.h"
#include "cpu/depthwise/columns.h"
#include "cpu/depthwise/channels.h"
#include "cpu/depthwise/window_block.h"
#include "cpu/depthwise/window.h"
// clang-format on

// float64 goes without, to keep the build short.
template <class T>
constexpr bool kHasWindows = std::is_same_v<T, float>;

template <class T>
void run_correlation(const Correlation& job, const T* source, const T* weight, const T* bias,
                     T* target) {
  switch (choose_kernel(job, kRegisters<T>)) {
    case DepthwiseKernel::kChannels:
      return correlate_interleaved(job, source, weight, bias, target);
    case DepthwiseKernel::kTransposed:
      return correlate_transposed(job, source, weight, bias, target);
    default:
      return correlate_columns(job, source, weight, bias, target);
  }
}

template <class T>
void conv_forward(const ConvShape& shape, const T* x, const T* weight, const T* bias, T* y) {
  if constexpr (kHasWindows<T>) {
    if (FlatPlanes::is_chosen(shape)) return correlate_flat(shape, x, weight, false, bias, y);
    if (const auto plan = WindowPlan::forward(shape); plan.is_chosen(kLanes<T>)) {
      return correlate_windows<false>(plan, x, weight, bias, y);
    }
  }
  run_correlation(Correlation::forward(shape), x, weight, bias, y);
}

template <class T>
void conv_input_gradient(const ConvShape& shape, const T* dy, const T* weight, T* dx) {
  if constexpr (kHasWindows<T>) {
    if (FlatPlanes::is_chosen(shape)) return correlate_flat(shape, dy, weight, true, nullptr, dx);
    if (const auto plan = WindowPlan::input_gradient(shape); plan.is_chosen(kLanes<T>)) {
      return correlate_windows<true, T>(plan, dy, weight, nullptr, dx);
    }
  }
  run_correlation<T>(Correlation::input_gradient(shape), dy, weight, nullptr, dx);
}

// Returns whether it computed the input's gradient on the way.
template <class T>
bool conv_filter_gradient(const ConvShape& shape, const Backward<T>& t) {
  if constexpr (kHasWindows<T>) {
    if (FlatPlanes::is_chosen(shape)) {
      differentiate_flat(shape, t);
      return true;
    }
    if (const auto plan = WindowPlan::forward(shape); plan.is_chosen(kLanes<T>)) {
      const auto back = WindowPlan::input_gradient(shape);
      // Fused, threads can share out only channels.
      const bool fuses = t.dx && back.is_chosen(kLanes<T>) && plan.channels >= thread_count();
      differentiate_windows(plan, fuses ? &back : nullptr, t);
      return fuses;
    }
  }
  const Correlation job = Correlation::forward(shape);
  const DepthwiseKernel kernel = choose_kernel(job, kRegisters<T>);
  if (kernel == DepthwiseKernel::kTransposed) {
    const Correlation back = Correlation::input_gradient(shape);
    const bool fuses = t.dx && shape.multiplier() == 1;
    differentiate_transposed(job, fuses ? &back : nullptr, t);
    return fuses;
  }
  (kernel == DepthwiseKernel::kColumns
       ? differentiate_columns<T>
       : differentiate_interleaved<T>)(job, t.x, t.dy, t.dweight, t.dbias);
  return false;
}

template <class T>
void conv_backward(const ConvShape& shape, const Backward<T>& t) {
  const bool has_dx = t.dweight && conv_filter_gradient(shape, t);
  if (t.dx && !has_dx) conv_input_gradient(shape, t.dy, t.weight, t.dx);
}
