// The convolution's entry points: describe the job, then hand it to the layout that suits it.
#pragma once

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
  run_correlation(Correlation::forward(shape), x, weight, bias, y);
}

template <class T>
void conv_input_gradient(const ConvShape& shape, const T* dy, const T* weight, T* dx) {
  run_correlation<T>(Correlation::input_gradient(shape), dy, weight, nullptr, dx);
}

template <class T>
void conv_filter_gradient(const ConvShape& shape, const T* x, const T* dy, T* dweight, T* dbias) {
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
