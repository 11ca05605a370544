// The convolution's entry points: describe the job, then hand it to the layout that suits it.
#pragma once

// float64 goes without, to keep the build short.
template <class T>
constexpr bool kHasWindows = std::is_same_v<T, float>;

template <class T>
void run_correlation(const Correlation& job, const T* source, const T* weight, const T* bias,
                     T* target) {
  switch (choose_lanes(job, kRegisters<T>)) {
    case Lanes::kColumns:
      return correlate_columns(job, source, weight, bias, target);
    case Lanes::kChannels:
      return correlate_interleaved(job, source, weight, bias, target);
    case Lanes::kTransposedChannels:
      return correlate_transposed(job, source, weight, bias, target);
  }
}

template <class T>
void conv_forward(const ConvShape& shape, const T* x, const T* weight, const T* bias, T* y) {
  if constexpr (kHasWindows<T>) {
    if (const auto plan = WindowPlan::forward(shape); plan.fits(kLanes<T>)) {
      return correlate_windows<false>(plan, x, weight, bias, y);
    }
  }
  run_correlation(Correlation::forward(shape), x, weight, bias, y);
}

template <class T>
void conv_input_gradient(const ConvShape& shape, const T* dy, const T* weight, T* dx) {
  if constexpr (kHasWindows<T>) {
    if (const auto plan = WindowPlan::input_gradient(shape); plan.fits(kLanes<T>)) {
      return correlate_windows<true, T>(plan, dy, weight, nullptr, dx);
    }
  }
  run_correlation<T>(Correlation::input_gradient(shape), dy, weight, nullptr, dx);
}

template <class T>
void conv_filter_gradient(const ConvShape& shape, const T* x, const T* dy, T* dweight, T* dbias) {
  if constexpr (kHasWindows<T>) {
    if (const auto plan = WindowPlan::forward(shape); plan.fits(kLanes<T>)) {
      return differentiate_windows(plan, x, dy, dweight, dbias);
    }
  }
  const Correlation job = Correlation::forward(shape);
  switch (choose_lanes(job, kRegisters<T>)) {
    case Lanes::kColumns:
      return differentiate_columns(job, x, dy, dweight, dbias);
    case Lanes::kChannels:
      return differentiate_interleaved(job, x, dy, dweight, dbias);
    case Lanes::kTransposedChannels:
      return differentiate_transposed(job, x, dy, dweight, dbias);
  }
}
