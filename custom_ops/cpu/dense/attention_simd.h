// What attention does to a block of scores between its two products. Rows are padded, so that whole
// vectors are read and written.

#include "cpu/simd/floats.h"

// `changed(lanes of x, lanes of the mask)` gives x's new lanes.
template <class Change>
PADDLE_EXT_INLINE void change_by_mask(Matrix mask, Matrix x, Extent extent, Change changed) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* const from = mask.row(row);
    for (int64_t i = 0; i < extent.columns; i += kWidth) {
      const Lanes value = mask.column_step ? load_some(from + i, extent.columns - i) : splat(*from);
      store(x.row(row) + i, changed(load(x.row(row) + i), value));
    }
  }
}

void apply_mask(Attention::Mask mask, Matrix scores, Extent extent) {
  change_by_mask(mask.values, scores, extent,
                 [=](Lanes score, Lanes value) PADDLE_EXT_INLINE_LAMBDA {
                   return !mask.replaces ? score + value : value != 0 ? value : score;
                 });
}

void clear_where(Matrix mask, Matrix x, Extent extent) {
  change_by_mask(mask, x, extent, [](Lanes own, Lanes value) PADDLE_EXT_INLINE_LAMBDA {
    return keep<float>(value == 0, own);
  });
}

// The row's first `seen` scores stay as they are.
void mask_future(float* scores, int64_t count, int64_t seen, float amount) {
  for (int64_t i = std::max<int64_t>(seen, 0) / kWidth * kWidth; i < count; i += kWidth) {
    const Mask<float> is_future = lane_numbers<float>() >= int(std::max<int64_t>(seen - i, 0));
    store(scores + i, load(scores + i) + keep<float>(is_future, splat(amount)));
  }
}

// A peak of -inf would make NaN of a block that is wholly masked, though a later one is not.
PADDLE_EXT_INLINE float finite_below(float peak) { return std::max(peak, -FLT_MAX); }

PADDLE_EXT_INLINE Lanes weight_of(Lanes score, float peak) {
  return power_of_two(at_least(score - peak, splat(kLeastLogit)), kLog2E);
}

// Turns scores into weights, and carries each row's peak, sum and output over to this block.
void weigh(Matrix scores, Extent extent, float* peaks, float* sums, Matrix out, int64_t width) {
  const int64_t last = (extent.columns - 1) / kWidth * kWidth;
  const Mask<float> is_real = lane_numbers<float>() < int(extent.columns - last);
  float shrinks[kMostQueries];
  // A NaN may miss the peak, but it reaches the sum.
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* const own = scores.row(row);
    Lanes best = splat(peaks[row]), other = is_real ? load(own + last) : best;
    for (int64_t i = 0; i < last; i += kWidth)
      best = std::exchange(other, at_least(best, load(own + i)));
    best = at_least(best, other);
    float peak = best[0];
    for (int lane = 1; lane < kWidth; ++lane) peak = std::max(peak, best[lane]);
    shrinks[row] = peak == peaks[row] ? 0 : peaks[row] - peak;
    peaks[row] = peak;
  }
  for (int64_t row = 0; row < extent.rows; ++row) {
    float* const own = scores.row(row);
    const float peak = finite_below(peaks[row]);
    Lanes total = keep<float>(is_real, weight_of(load(own + last), peak));
    store(own + last, total);
#pragma GCC unroll 4
    for (int64_t i = 0; i < last; i += kWidth) {
      const Lanes weight = weight_of(load(own + i), peak);
      store(own + i, weight), total += weight;
    }
    if (sums[row] != 0 && shrinks[row] != 0) {
      const Lanes shrink = weight_of(splat(shrinks[row]), 0);
      sums[row] *= shrink[0];
      for (int64_t i = 0; i < width; i += kWidth)
        store(out.row(row) + i, load(out.row(row) + i) * shrink);
    }
    sums[row] += sum_of_lanes<float>(total);
  }
}

void divide_row(const float* from, float divisor, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kWidth)
    store_some(to + i, count - i, load(from + i) * (1 / divisor));
}

// The gain where dropout keeps a weight, and elsewhere 0.
PADDLE_EXT_INLINE Lanes dropout_at(const float* bits, int64_t i, float gain) {
  uint32_t word;
  __builtin_memcpy(&word, bits + i / 32, sizeof word);
  static constexpr int32_t kLaneBits[] = {1,   2,   4,    8,    16,   32,   64,    128,
                                          256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
  Mask<float> own;
  __builtin_memcpy(&own, kLaneBits, sizeof own);
  return keep<float>((own & int32_t(word >> i % 32)) != 0, splat(gain));
}

void drop(Matrix weights, Extent extent, Matrix kept, float gain) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t i = 0; i < extent.columns; i += kWidth)
      store(weights.row(row) + i, load(weights.row(row) + i) * dropout_at(kept.row(row), i, gain));
  }
}

// Turns scores into their weights after dropout, and those weights' gradients into the scores'.
// `means` has the mean of a row's gradients under its weights.
void pass_back(Matrix scores, Matrix gradients, Extent extent, Matrix statistics,
               const float* means, Matrix kept, float gain) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    float *const own = scores.row(row), *const given = gradients.row(row);
    const float peak = statistics.at(row, 0), share = 1 / statistics.at(row, 1), mean = means[row];
    for (int64_t i = 0; i < extent.columns; i += kWidth) {
      const Lanes weight = weight_of(load(own + i), peak) * share;
      const Lanes factor = kept.data ? dropout_at(kept.row(row), i, gain) : splat(1.f);
      store(own + i, weight * factor);
      store(given + i, weight * multiply_add(load(given + i), factor, splat(-mean)));
    }
  }
}
