// The transforms of one Winograd tile, a vector of channels at a time. The last vector overlaps
// its neighbour. Row i of `points` holds point i's channels.

#include "cpu/simd/activations.h"

constexpr float kNear = WinogradConvolution::kNear, kFar = WinogradConvolution::kFar;

#include "cpu/dense/winograd_filter.h"

PADDLE_EXT_INLINE Lanes plus(Lanes a, float factor, Lanes b) {
  return multiply_add(splat(factor), b, a);
}

// Calls put(point, value) for the inputs along one axis.
template <int kOutputs, class Get, class Put>
PADDLE_EXT_INLINE void to_points(const Get& get, const Put& put) {
  if constexpr (kOutputs == 3) {  // at 0, 1, -1, 2 and infinity
    const Lanes d1 = get(1), d2 = get(2), d3 = get(3), odd = d3 - d1;
    put(0, plus(odd, 2, get(0) - d2));
    put(1, plus(d3 - d2, -2, d1));
    put(2, plus(plus(d3, -3, d2), 2, d1));
    put(3, odd);
    put(4, plus(get(4) - d2, -2, odd));
    return;
  }
  constexpr float kNear2 = kNear * kNear, kFar2 = kFar * kFar;
  const Lanes d1 = get(1), d2 = get(2), d3 = get(3), d4 = get(4);
  const Lanes near_even = plus(d4, -kFar2, d2), near_odd = plus(d3, -kFar2, d1);
  const Lanes far_even = plus(d4, -kNear2, d2), far_odd = plus(d3, -kNear2, d1);
  put(0, plus(plus(d4, -kNear2 - kFar2, d2), kNear2 * kFar2, get(0)));
  put(1, plus(near_even, kNear, near_odd));
  put(2, plus(near_even, -kNear, near_odd));
  put(3, plus(far_even, kFar, far_odd));
  put(4, plus(far_even, -kFar, far_odd));
  put(5, plus(plus(get(5), -kNear2 - kFar2, d3), kNear2 * kFar2, d1));
}

template <class Get>
PADDLE_EXT_INLINE void to_outputs(const Get& get, Lanes (&y)[3]) {
  const Lanes even = get(1) + get(2), odd = get(1) - get(2), far = get(3);
  y[0] = get(0) + even + far;
  y[1] = plus(odd, 2, far);
  y[2] = plus(even + get(4), 4, far);
}

template <class Get>
PADDLE_EXT_INLINE void to_outputs(const Get& get, Lanes (&y)[4]) {
  const Lanes near_even = get(1) + get(2), near_odd = get(1) - get(2);
  const Lanes far_even = get(3) + get(4), far_odd = get(3) - get(4);
  y[0] = get(0) + near_even + far_even;
  y[1] = plus(near_odd * kNear, kFar, far_odd);
  y[2] = plus(near_even * (kNear * kNear), kFar * kFar, far_even);
  y[3] = plus(plus(get(5), kNear * kNear * kNear, near_odd), kFar * kFar * kFar, far_odd);
}

template <int kOutputs, int kInputs = kOutputs + 2>
void transform_inputs(const ConvRows& job, int64_t top, int64_t left, const float* zeros,
                      int64_t channels, Matrix points) {
  const float* pixels[kInputs][kInputs];
  for (int i = 0; i < kInputs; ++i) {
    const uint64_t y = top + i * job.height.dilation - job.height.pad_before;
    const float* const row = y < uint64_t(job.height.in) ? job.x.row(y) : nullptr;
    for (int j = 0; j < kInputs; ++j) {
      const uint64_t x = left + j * job.width.dilation - job.width.pad_before;
      pixels[i][j] = row && x < uint64_t(job.width.in) ? row + x * job.x.pixel_step : zeros;
    }
  }
  constexpr int kShares = kVectorBytes < 64 ? 2 : 1;
  const int64_t ahead = kOutputs * job.width.dilation * job.x.pixel_step * sizeof(float);
  for (int64_t next = 0; next < channels; next += kWidth) {
    const int64_t channel = std::min(next, channels - kWidth);
    Lanes half[kInputs][kInputs];
#pragma GCC unroll 1
    for (int i = 0; i < kInputs; ++i) {
      // The next tile's new pixels. Two vectors may share a line.
#pragma GCC unroll 4
      for (int j = kShares == 1 ? 2 : 2 + next / kWidth % 2, n = 0; n < kOutputs / kShares;
           ++n, j += kShares)
        prefetch<Cache::kL2>(reinterpret_cast<uintptr_t>(pixels[i][j] + channel) + ahead);
      to_points<kOutputs>([&](int j)
                              PADDLE_EXT_INLINE_LAMBDA { return load(pixels[i][j] + channel); },
                          [&](int j, Lanes value) PADDLE_EXT_INLINE_LAMBDA { half[j][i] = value; });
    }
#pragma GCC unroll 1
    for (int j = 0; j < kInputs; ++j) {
      to_points<kOutputs>([&](int i) PADDLE_EXT_INLINE_LAMBDA { return half[j][i]; },
                          [&](int i, Lanes value) PADDLE_EXT_INLINE_LAMBDA {
                            store(points.row(i * kInputs + j) + channel, value);
                          });
    }
  }
}

// Returns whether the tile's sums are finite.
template <int kOutputs, int kInputs = kOutputs + 2>
bool transform_outputs(const ConvRows& job, int64_t top, int64_t left, const float* bias,
                       int64_t channels, Matrix points) {
  const int64_t spacing = job.width.dilation, out_step = spacing * job.y.pixel_step;
  const auto count_from = [=](int64_t first, int64_t end) {
    int count = 0;
    while (count < kOutputs && first + count * spacing < end) ++count;
    return count;
  };
  const int columns = count_from(left, job.width.out),
            rows = columns ? count_from(top, job.rows.end) : 0;
  const auto corner = [&](const Image& image, int i) {
    return image.row(top + i * spacing) + left * image.pixel_step;
  };
  const Epilogue epilogue(job.function);
  Lanes total{};
  for (int64_t next = 0; next < channels; next += kWidth) {
    const int64_t channel = std::min(next, channels - kWidth);
    Lanes half[kInputs][kOutputs];
#pragma GCC unroll 1
    for (int j = 0; j < kInputs; ++j) {
      to_outputs(
          [&](int i)
              PADDLE_EXT_INLINE_LAMBDA { return load(points.row(i * kInputs + j) + channel); },
          half[j]);
    }
#pragma GCC unroll 1
    for (int i = 0; i < rows; ++i) {
      Lanes y[kOutputs];
      to_outputs([&](int j) PADDLE_EXT_INLINE_LAMBDA { return half[j][i]; }, y);
      total += (y[0] + y[1]) + (y[2] + y[kOutputs - 1]);
      const float* const addend = job.addend.data ? corner(job.addend, i) + channel : nullptr;
#pragma GCC unroll 4
      for (int j = 0; j < kOutputs; ++j) {
        y[j] += load(bias + channel);
        if (addend && j < columns) y[j] += load(addend + j * spacing * job.addend.pixel_step);
      }
      epilogue.apply(y);
      float* const out = corner(job.y, i) + channel;
#pragma GCC unroll 4
      for (int j = 0; j < kOutputs; ++j) {
        if (j < columns) store(out + j * out_step, y[j]);
      }
    }
  }
  for (int i = 0; i < rows && !Epilogue::takes(job.function); ++i) {
    const Matrix out{corner(job.y, i), out_step};
    apply(job.function, out, out, {columns, channels});
  }
  return std::isfinite(sum_of_lanes<float>(total));
}

// The transpose of to_outputs.
template <class Get, class Put>
PADDLE_EXT_INLINE void from_outputs(const Get& get, const Put& put) {
  const Lanes y0 = get(0), y1 = get(1), y2 = get(2), y3 = get(3);
  const auto put_pair = [&](int point, float place) PADDLE_EXT_INLINE_LAMBDA {
    const Lanes even = plus(y0, place * place, y2), odd = plus(y1, place * place, y3);
    put(point, plus(even, place, odd)), put(point + 1, plus(even, -place, odd));
  };
  put(0, y0), put_pair(1, kNear), put_pair(3, kFar), put(5, y3);
}

void spread_outputs(const ConvRows& job, int64_t top, int64_t left, const float* zeros,
                    int64_t channels, Matrix points) {
  constexpr int kOutputs = WinogradConvolution::kOutputs, kInputs = WinogradConvolution::kInputs;
  const float* pixels[kOutputs][kOutputs];
  for (int i = 0; i < kOutputs; ++i) {
    for (int j = 0; j < kOutputs; ++j) {
      const bool is_inside = top + i < job.height.out && left + j < job.width.out;
      pixels[i][j] = is_inside ? job.y.row(top + i) + (left + j) * job.y.pixel_step : zeros;
    }
  }
  for (int64_t next = 0; next < channels; next += kWidth) {
    const int64_t channel = std::min(next, channels - kWidth);
    Lanes half[kInputs][kOutputs];
#pragma GCC unroll 1
    for (int i = 0; i < kOutputs; ++i) {
      from_outputs([&](int j) PADDLE_EXT_INLINE_LAMBDA { return load(pixels[i][j] + channel); },
                   [&](int j, Lanes value) PADDLE_EXT_INLINE_LAMBDA { half[j][i] = value; });
    }
#pragma GCC unroll 1
    for (int j = 0; j < kInputs; ++j) {
      from_outputs([&](int i) PADDLE_EXT_INLINE_LAMBDA { return half[j][i]; },
                   [&](int i, Lanes value) PADDLE_EXT_INLINE_LAMBDA {
                     store(points.row(i * kInputs + j) + channel, value);
                   });
    }
  }
}
