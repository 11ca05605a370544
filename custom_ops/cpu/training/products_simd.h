// The microkernels of the backward pass.

#include "cpu/simd/floats.h"

// totals[r][c] += the sum over pixels p of windows[p][first + r] * dz[p][c]
struct OuterJob {
  const float* const* windows;
  Matrix dz;
  int64_t pixels;
};

template <int kRows, int kVectors>
[[gnu::noinline]] void add_outer_tile(const OuterJob& job, int64_t first, int64_t column,
                                      Matrix totals) {
  Lanes sums[kRows * kVectors];
#pragma GCC unroll 32
  for (Lanes& sum : sums) sum = Lanes{};
  const float* right = job.dz.data + column;
  const int64_t step = job.dz.row_step;
  for (const float *const *window = job.windows, *const *const end = window + job.pixels;
       window != end; ++window, right += step) {
    const float* const left = *window + first;
#pragma GCC unroll 32
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i] =
          multiply_add(splat(left[i / kVectors]), load(right + i % kVectors * kWidth), sums[i]);
  }
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    float* const to = totals.row(i / kVectors) + column + i % kVectors * kWidth;
    store(to, load(to) + sums[i]);
  }
}

// Whole vectors of dz are read, and of totals written.
void add_outer_products(const float* const* windows, int64_t first, Matrix dz, int64_t pixels,
                        Matrix totals, Extent extent) {
  const OuterJob job{windows, dz, pixels};
  const int64_t vectors = ceil_div(extent.columns, kWidth);
  const int64_t panels =
      kVectorRegisters == 32 ? ceil_div(vectors, 3) : std::max<int64_t>(vectors / 2, 1);
  for (int64_t panel = 0; panel < panels; ++panel) {
    const Range own = share({0, vectors}, panel, panels);
    with_constant<3>(own.size(), [&](auto width) {
      constexpr int kTall = kVectorRegisters == 32 || width == 1 ? 8 : width == 2 ? 6 : 4;
      int64_t row = 0;
      const auto run = [&](auto height, int64_t leaving) {
        for (; extent.rows - row >= height && extent.rows - row - height != leaving; row += height)
          add_outer_tile<height, width>(job, first + row, own.begin * kWidth, totals.from(row, 0));
      };
      run(std::integral_constant<int, kTall>{}, kTall == 6 ? 2 : -1);  // 4 + 4 beats 6 + 2
      run(std::integral_constant<int, 4>{}, -1);
      run(std::integral_constant<int, 3>{}, -1);
      run(std::integral_constant<int, 1>{}, -1);
    });
  }
}

constexpr int kMostTaps = 9;  // of a depthwise filter, at a time

// filters[t] += the sum over pixels of sources[t] * dz
template <int kCount>
[[gnu::noinline]] void add_tap_sums(const Taps& taps, Matrix dz) {
  for (int64_t channel = 0; channel < taps.channels; channel += kWidth) {
    Lanes sums[kCount];
#pragma GCC unroll 16
    for (Lanes& sum : sums) sum = Lanes{};
    const float* gradient = dz.data + channel;
    for (int64_t at = channel, end = at + taps.pixels * taps.step; at != end;
         at += taps.step, gradient += dz.row_step) {
      const Lanes value = load(gradient);
#pragma GCC unroll 16
      for (int t = 0; t < kCount; ++t)
        sums[t] = multiply_add(load(taps.sources[t] + at), value, sums[t]);
    }
#pragma GCC unroll 16
    for (int t = 0; t < kCount; ++t)
      store(taps.filters[t] + channel, load(taps.filters[t] + channel) + sums[t]);
  }
}

// out (+)= the sum over taps of sources[t] * filters[t]
template <int kCount>
[[gnu::noinline]] void weigh_taps(const Taps& taps, Matrix out, bool adds) {
  const float* sources[kCount];
  std::copy_n(taps.sources, kCount, sources);
  for (int64_t channel = 0, left = taps.channels; left > 0; channel += kWidth, left -= kWidth) {
    Lanes weights[kCount];
#pragma GCC unroll 16
    for (int t = 0; t < kCount; ++t) weights[t] = load(taps.filters[t] + channel);
    float* to = out.data + channel;
    for (int64_t at = channel, step = taps.step, end = at + taps.pixels * step; at != end;
         at += step, to += out.row_step) {
      Lanes sums[2] = {adds ? load_some(to, left) : Lanes{}, Lanes{}};
#pragma GCC unroll 16
      for (int t = 0; t < kCount; ++t)
        sums[t % 2] = multiply_add(load(sources[t] + at), weights[t], sums[t % 2]);
      store_some(to, left, sums[0] + sums[1]);
    }
  }
}

void sum_taps(const Taps& list, Matrix dz) {
  for_each_block({0, list.count}, kMostTaps, [&](Range some) {
    with_constant<kMostTaps>(some.size(),
                             [&](auto count) { add_tap_sums<count>(list.from(some.begin), dz); });
  });
}

void apply_taps(const Taps& list, Matrix out) {
  for_each_block({0, list.count}, kMostTaps, [&](Range some) {
    with_constant<kMostTaps>(some.size(), [&](auto count) {
      weigh_taps<count>(list.from(some.begin), out, some.begin > 0);
    });
  });
}
