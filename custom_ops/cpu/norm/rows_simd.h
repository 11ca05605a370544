// The kernels of rows.h.

#include "cpu/norm/long_sums_simd.h"
#include "cpu/simd/floats.h"

// The lanes past `count` hold `filler`.
PADDLE_EXT_INLINE Lanes filled(Lanes value, int64_t count, float filler) {
  return count >= kWidth ? value : lane_numbers<float>() < int(count) ? value : splat(filler);
}

// Adds up term(index, how many numbers are left) over the vectors of a row.
template <class Total = float, class Term>
PADDLE_EXT_INLINE Total sum_over(int64_t count, const Term& term) {
  constexpr int64_t kShortSum = 64 * kWidth, kStretch = 4 * kShortSum;
  const auto sum_of_stretch = [&](int64_t first) PADDLE_EXT_INLINE_LAMBDA {
    Lanes total{};
    for (int64_t start = first; start < std::min(first + kStretch, count); start += kShortSum) {
      Lanes sum{}, other{};  // two chains, to hide the latency of adding
      for (int64_t i = start; i < std::min(start + kShortSum, count); i += kWidth) {
        const Lanes next = sum + filled(term(i, count - i), count - i, 0);
        sum = other, other = next;
      }
      total += sum + other;
    }
    return total;
  };
  if (__builtin_expect(count <= kStretch, true)) return sum_of_lanes<float>(sum_of_stretch(0));
  Sum sum;
  for (int64_t first = 0; first < count; first += kStretch)
    sum.recent = sum_of_stretch(first), sum.carry();
  return sum.result();
}

// The largest of sign * x, times sign.
float extreme_of(const float* x, int64_t count, float sign) {
  Lanes best = splat(sign * x[0]);
  for (int64_t i = 0; i < count; i += kWidth) {
    best = larger(sign * filled(load_some(x + i, count - i), count - i, x[0]), best);
  }
  for (int lane = 1; lane < kWidth; ++lane) best = larger(best, splat(best[lane]));
  return sign * best[0];
}

float reduce_row(Reduction reduction, const float* x, int64_t count) {
  if (reduction >= Reduction::kMax)
    return extreme_of(x, count, reduction == Reduction::kMax ? 1 : -1);
  const double sum = sum_over<double>(count, [=](int64_t i, int64_t left) PADDLE_EXT_INLINE_LAMBDA {
    return load_some(x + i, left);
  });
  return reduction == Reduction::kMean ? sum / count : sum;
}

void softmax_rows(Matrix x, Matrix out, Extent extent) {
  const int64_t count = extent.columns;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float* const from = x.row(row);
    float* const to = out.row(row);
    const float peak = extreme_of(from, count, 1);
    const float share = 1 / sum_over(count, [=](int64_t i, int64_t left) PADDLE_EXT_INLINE_LAMBDA {
                          const Lanes below = load_some(from + i, left) - peak;
                          const Lanes weight =
                              power_of_two(at_least(below, splat(kLeastLogit)), kLog2E);
                          store_some(to + i, left, weight);
                          return weight;
                        });
    for (int64_t i = 0; i < count; i += kWidth)
      store_some(to + i, count - i, load_some(to + i, count - i) * share);
  }
}

void pass_softmax(Matrix y, Matrix dy, Matrix dx, Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const float *const probabilities = y.row(row), *const given = dy.row(row);
    const float mean =
        sum_over(extent.columns, [=](int64_t i, int64_t left) PADDLE_EXT_INLINE_LAMBDA {
          return load_some(probabilities + i, left) * load_some(given + i, left);
        });
    for (int64_t i = 0, left = extent.columns; left > 0; i += kWidth, left -= kWidth)
      store_some(dx.row(row) + i, left,
                 load_some(probabilities + i, left) * (load_some(given + i, left) - mean));
  }
}

// A row, with a mean of 0 and a variance of 1.
struct NormalRow {
  const float* x;
  float mean, gain;

  NormalRow(const float* row, int64_t count, float epsilon)
      : x(row), mean(reduce_row(Reduction::kMean, row, count)), gain(1) {
    const float squares = sum_over(count, [this](int64_t i, int64_t left) PADDLE_EXT_INLINE_LAMBDA {
      return at(i, left) * at(i, left);
    });
    gain = 1 / std::sqrt(squares / count + epsilon);
  }
  PADDLE_EXT_INLINE Lanes at(int64_t i, int64_t left) const {
    return (load_some(x + i, left) - mean) * gain;
  }
};

void normalise_rows(Matrix x, const float* scale, const float* bias, float epsilon, Matrix out,
                    Extent extent) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    const NormalRow normal(x.row(row), extent.columns, epsilon);
    for (int64_t i = 0, left = extent.columns; left > 0; i += kWidth, left -= kWidth) {
      store_some(
          out.row(row) + i, left,
          multiply_add(normal.at(i, left), load_some(scale + i, left), load_some(bias + i, left)));
    }
  }
}

void pass_layer_norm(Matrix x, const float* scale, float epsilon, Matrix dy, Matrix dx, float* sums,
                     Extent extent) {
  const int64_t count = extent.columns;
  for (int64_t row = 0; row < extent.rows; ++row) {
    const NormalRow normal(x.row(row), count, epsilon);
    const float* const given = dy.row(row);
    // Each adds its term to the sums of a parameter, and returns that term times the scale.
    const auto mean_of = [=](float* to, const auto& term) PADDLE_EXT_INLINE_LAMBDA {
      return sum_over(count,
                      [=](int64_t i, int64_t left) PADDLE_EXT_INLINE_LAMBDA {
                        const Lanes value = term(i, left);
                        store_some(to + i, left, load_some(to + i, left) + value);
                        return value * load_some(scale + i, left);
                      }) /
             count;
    };
    const float offset = mean_of(sums, [=](int64_t i, int64_t left) PADDLE_EXT_INLINE_LAMBDA {
      return load_some(given + i, left);
    });
    const float slope =
        mean_of(sums + count, [=](int64_t i, int64_t left) PADDLE_EXT_INLINE_LAMBDA {
          return load_some(given + i, left) * normal.at(i, left);
        });
    for (int64_t i = 0, left = count; left > 0; i += kWidth, left -= kWidth) {
      const Lanes scaled = load_some(given + i, left) * load_some(scale + i, left);
      store_some(dx.row(row) + i, left,
                 (scaled - offset - normal.at(i, left) * slope) * normal.gain);
    }
  }
}

// A few rows at a time, so that memory is read nearly in order.
constexpr int64_t kFewRows = 16;

// Joins each few rows, and calls take(the first of them, column, how many are left, the result).
template <class Join, class Take>
PADDLE_EXT_INLINE void fold_down(Matrix x, Extent extent, const Join& join, const Take& take) {
  for (int64_t top = 0; top < extent.rows; top += kFewRows) {
    for (int64_t i = 0, left = extent.columns; left > 0; i += kWidth, left -= kWidth) {
      Lanes value = load_some(x.row(top) + i, left);
      for (int64_t row = top + 1; row < std::min(top + kFewRows, extent.rows); ++row) {
        value = join(value, load_some(x.row(row) + i, left));
      }
      take(top, i, left, value);
    }
  }
}

void reduce_down(Reduction reduction, Matrix x, float* out, Extent extent) {
  const auto fold_into_out = [=](const auto& join) PADDLE_EXT_INLINE_LAMBDA {
    fold_down(x, extent, join,
              [=](int64_t top, int64_t i, int64_t left, Lanes value) PADDLE_EXT_INLINE_LAMBDA {
                store_some(out + i, left, top == 0 ? value : join(value, load_some(out + i, left)));
              });
  };
  if (reduction == Reduction::kMax)
    return fold_into_out([=](Lanes a, Lanes b) PADDLE_EXT_INLINE_LAMBDA { return larger(a, b); });
  if (reduction == Reduction::kMin)
    return fold_into_out([=](Lanes a, Lanes b) PADDLE_EXT_INLINE_LAMBDA { return smaller(a, b); });

  const auto add = [=](Lanes a, Lanes b) PADDLE_EXT_INLINE_LAMBDA { return a + b; };
  if (extent.rows <= 4 * kFewRows) {
    fold_into_out(add);
    for (int64_t i = 0; reduction == Reduction::kMean && i < extent.columns; ++i)
      out[i] /= extent.rows;
    return;
  }
  const int64_t padded = round_up(extent.columns, kWidth);
  const Scratch<double> room(padded);
  double* const totals = room.data();
  clear(totals, padded);
  fold_down(x, extent, add, [=](int64_t, int64_t i, int64_t, Lanes value) PADDLE_EXT_INLINE_LAMBDA {
    add_widened(totals + i, value);
  });
  const double factor = reduction == Reduction::kMean ? 1.0 / extent.rows : 1;
  for (int64_t i = 0; i < extent.columns; ++i) out[i] = totals[i] * factor;
}
