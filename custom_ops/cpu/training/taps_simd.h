// The microkernels of a depthwise layer's backward pass.

#include "cpu/simd/floats.h"

constexpr int kMostTaps = 9;  // of a depthwise filter, at a time

// filters[t] += the sum over pixels of sources[t] * dz
template <int kCount>
[[gnu::noinline]] void add_tap_sums(const Taps& taps, Matrix dz) {
  auto [ahead, ahead_step] = taps.ahead(kCount, kWidth);
  for (int64_t channel = 0; channel < taps.channels; channel += kWidth) {
    Lanes sums[kCount];
#pragma GCC unroll 16
    for (Lanes& sum : sums) sum = Lanes{};
    const float* gradient = dz.data + channel;
    for (int64_t at = channel, end = at + taps.pixels * taps.step; at != end;
         at += taps.step, gradient += dz.row_step) {
      const Lanes value = load(gradient);
      prefetch<Cache::kL2>(ahead += ahead_step);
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
  auto [ahead, ahead_step] = taps.ahead(kCount, kWidth);
  const float* sources[kCount];
  std::copy_n(taps.sources, kCount, sources);
  for (int64_t channel = 0, left = taps.channels; left > 0; channel += kWidth, left -= kWidth) {
    Lanes weights[kCount];
#pragma GCC unroll 16
    for (int t = 0; t < kCount; ++t) weights[t] = load(taps.filters[t] + channel);
    float* to = out.data + channel;
    for (int64_t at = channel, step = taps.step, end = at + taps.pixels * step; at != end;
         at += step, to += out.row_step) {
      prefetch<Cache::kL2>(ahead += ahead_step);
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
