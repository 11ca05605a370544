// Turns the rows and the columns of a product into integers. See integers.h.

constexpr float kRowNorm = 32767, kMostByte = 255;

void round_columns(const PackedMatrix& matrix, const PackedMatrix::Panel& panel, float* floats,
                   const float* means) {
  const int64_t depth = matrix.depth(), width = panel.vectors * kWidth;
  const bool is_int8 = matrix.type() == Precision::kInt8;
  const int per_word = is_int8 ? 4 : 2, bits = 32 / per_word;
  // Rounding lengthens a vector by up to half the root of its depth, and its norm is inexact.
  const float slack = 0.5f * std::sqrt(float(depth)),
              norm = 0x1p31f / (kRowNorm + slack) * 0.999f - slack;
  const float* const gains = matrix.gains();
  for (int64_t lane = 0; lane < width; lane += kWidth) {
    const Matrix from{floats + width + lane, width}, to{panel.data + lane, width};
    Lanes peak = splat(1e-30f), squares{}, sums{}, lost{};
    for (int64_t k = 0; k < depth; ++k) {
      if (gains) store(from.row(k), load(from.row(k)) / gains[k]);
      peak = larger(magnitude(load(from.row(k))), peak);
    }
    const Lanes unit = 1 / (peak * 0.25f);  // 1 / peak could be denormal
    for (int64_t k = 0; k < depth && !is_int8; ++k) {
      const Lanes value = load(from.row(k)) * unit;
      squares = multiply_add(value, value, squares);
    }
    const Lanes levels =
        is_int8 ? splat(127.f / 4) : at_most(norm / square_root(squares), splat(32767.f / 4));
    const Lanes scales = 1 / levels / unit;
    for (int64_t word = 0; word < matrix.panel_rows() - kFirstWords; ++word) {
      Vec<uint32_t> joined{};
      for (int64_t i = 0, k = word * per_word; i < per_word && k < depth; ++i, ++k) {
        const Lanes value = load(from.row(k)), whole = nearest_integer(value * unit * levels);
        joined |= (Vec<uint32_t>(to_integers(whole)) & ((1u << bits) - 1)) << int(i * bits);
        sums += whole;
        if (means) lost += (value - whole * scales) * means[k];
      }
      store(to.row(kFirstWords + word), Lanes(joined));
    }
    store(to.row(kBiasRow), load(floats + lane));
    store(to.row(kLostRow), lost);
    store(to.row(kScalesRow), scales);
    store(to.row(kSumsRow), sums);
  }
}

struct IntegerRows {
  int32_t* words;
  int64_t step, word_count, count;
  float *scales, *zeros;  // with room for a whole vector past the last row
};

// A row whose size the quick way cannot take: it is all but 0, huge, or not finite. Infinities
// become ±127 at an infinite scale, and the rest 0, so that the signs come out as in float32.
template <class Int>
[[gnu::noinline]] void round_odd_row(const float* row, int64_t depth, const float* gains, Int* to,
                                     float& scale, float& zero) {
  const Scratch<float> x(depth);
  for (int64_t k = 0; k < depth; ++k) x[k] = gains ? row[k] * gains[k] : row[k];
  double squares = 0, peak = 0;
  for (int64_t k = 0; k < depth; ++k)
    squares += double(x[k]) * x[k], peak = std::max<double>(peak, std::abs(x[k]));
  const double step = sizeof(Int) == 1 ? peak / 127 : std::sqrt(squares) / kRowNorm;
  scale = std::isnan(squares) ? NAN : step, zero = sizeof(Int) == 1 ? 128 : 0;
  for (int64_t k = 0; k < depth; ++k) {
    const double level = std::isinf(x[k]) ? std::copysign(127, x[k]) : scale > 0 ? x[k] / step : 0;
    const Int rounded = std::nearbyint(level) + zero;
    __builtin_memcpy(to + k, &rounded, sizeof rounded);
  }
}

bool is_all_zeros(const float* x, int64_t depth) {
  Lanes total{};
  for (int64_t k = 0; k < depth; k += kWidth) total += magnitude(load_some(x + k, depth - k));
  return sum_of_lanes<float>(total) == 0;
}

// Lane r of the result is all the lanes of `rows[r]`, joined.
template <class Join>
PADDLE_EXT_INLINE Lanes join_across(const Lanes* rows, const Join& join) {
  static constexpr RowOffsets<float> kOffsets = evenly_spaced<float>(kWidth);
  Lanes columns[kWidth];
  rows_to_lanes(reinterpret_cast<const float*>(rows), kOffsets, kWidth, columns);
#pragma GCC unroll 4
  for (int half = kWidth / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < half; ++i) columns[i] = join(columns[i], columns[i + half]);
  }
  return columns[0];
}

// Rows are taken four at a time, which shares the cost of a short loop, and each of the three
// phases runs over a whole group, so that nothing waits for a root or a division.
constexpr int kTogether = 4, kMostGroupRows = 48;
#define PADDLE_EXT_EACH_ROW(r) _Pragma("GCC unroll 4") for (int r = 0; r < kTogether; ++r)

// `rows` is filled up to a multiple of kTogether. A last vector steps back over its neighbour,
// which can only overstate a norm.
template <class Int, bool kHasGains>
void round_rows(const float* const* rows, int count, int64_t depth, const float* gains,
                const IntegerRows& out, int64_t first) {
  constexpr bool kIsByte = sizeof(Int) == 1;
  const auto read = [=](const float* row, int64_t k) PADDLE_EXT_INLINE_LAMBDA {
    return kHasGains ? load(row + k) * load(gains + k) : load(row + k);
  };
  const int64_t last = depth - kWidth;
  Lanes squares[kMostGroupRows], lows[kMostGroupRows], highs[kMostGroupRows];
  for (int top = 0; top < count; top += kTogether) {
    Lanes square[kTogether], low[kTogether], high[kTogether];
    PADDLE_EXT_EACH_ROW(r) square[r] = low[r] = high[r] = Lanes{};
    const auto measure = [&](int64_t k) PADDLE_EXT_INLINE_LAMBDA {
      PADDLE_EXT_EACH_ROW(r) {
        Lanes x = read(rows[top + r], k);
        keep_in_register(x);
        square[r] = multiply_add(x, x, square[r]);
        if constexpr (kIsByte) low[r] = at_most(low[r], x), high[r] = at_least(high[r], x);
      }
    };
    for (int64_t k = 0; k < last; k += kWidth) measure(k);
    measure(last);
    PADDLE_EXT_EACH_ROW(r) {
      squares[top + r] = square[r];
      if constexpr (kIsByte) lows[top + r] = low[r], highs[top + r] = high[r];
    }
  }
  for (int r = count; r % kWidth; ++r) squares[r] = lows[r] = highs[r] = splat(1.f);

  float factors[kMostGroupRows], *const scales = out.scales + first,
                                        *const zeros = out.zeros + first;
  Mask<float> are_usual = ~Mask<float>{};
  for (int top = 0; top < count; top += kWidth) {
    const Lanes size = join_across(
        squares + top, [=](Lanes a, Lanes b) PADDLE_EXT_INLINE_LAMBDA { return a + b; });
    const Mask<float> is_usual = (size > 1e-25f) & (size < 1e38f);
    Lanes scale, low{};
    if constexpr (kIsByte) {
      low = join_across(lows + top,
                        [=](Lanes a, Lanes b) PADDLE_EXT_INLINE_LAMBDA { return at_most(a, b); });
      scale = join_across(
          highs + top, [=](Lanes a, Lanes b) PADDLE_EXT_INLINE_LAMBDA { return at_least(a, b); });
      scale = (scale - low) * (1 / kMostByte);
    } else {
      scale = square_root(size) * (1 / kRowNorm);
    }
    const Lanes factor = keep<float>(is_usual, 1 / scale);
    store(factors + top, factor), store(scales + top, scale);
    if constexpr (kIsByte) store(zeros + top, nearest_integer(-low * factor));
    are_usual &= is_usual | (lane_numbers<float>() >= count - top);
  }

  const auto target = [words = out.words + first * out.step, step = out.step](int row) {
    return reinterpret_cast<Int*>(words + row * step);
  };
  for (int top = 0; top < count; top += kTogether) {
    const float* from[kTogether];
    Lanes factor[kTogether], zero[kTogether];
    PADDLE_EXT_EACH_ROW(r) {
      from[r] = rows[top + r], factor[r] = splat(factors[top + r]);
      if constexpr (kIsByte) zero[r] = splat(zeros[top + r]);
    }
    const auto level = [&](int r, int64_t k) PADDLE_EXT_INLINE_LAMBDA {
      const Lanes x = read(from[r], k);
      return to_integers(kIsByte ? Lanes(multiply_add(x, factor[r], zero[r])) : x * factor[r]);
    };
    int64_t k = 0;
    for (; k + kWidth <= last; k += 2 * kWidth) {
      PADDLE_EXT_EACH_ROW(r) store_narrowed(target(top + r) + k, level(r, k), level(r, k + kWidth));
    }
    for (; k < depth; k += kWidth) {
      const int64_t at = std::min(k, last);
      PADDLE_EXT_EACH_ROW(r) store_narrowed(target(top + r) + at, level(r, at), Ints{});
    }
  }

  if (sum_of_lanes<float>(keep<float>(~are_usual, splat(1.f))) == 0) return;
  for (int r = 0; r < count; ++r) {
    if (factors[r] == 0 && !is_all_zeros(rows[r], depth))
      round_odd_row(rows[r], depth, gains, target(r), scales[r], zeros[r]);
  }
}

#undef PADDLE_EXT_EACH_ROW

// A row in segments is first copied into one piece. Its norm is then summed in the
// same order however the row was split.
template <class Int>
void round_left(const LeftRows& left, const float* gains, const IntegerRows& out) {
  const int64_t length = left.length, depth = left.segment_count * length;
  const bool is_staged = left.segment_count > 1;
  const int64_t stage_step = round_up(depth, kWidth) + kWidth;
  constexpr int64_t kFloatsInCache = 4096;
  const int64_t group =
      std::min<int64_t>(round_up(kFloatsInCache / depth + 1, kWidth), kMostGroupRows);
  const Scratch<float> stage(is_staged ? group * stage_step : 0);
  for (int64_t first = 0; first < left.count; first += group) {
    const int count = std::min(group, left.count - first);
    const float* rows[kMostGroupRows];
    for (int r = 0; r < count; ++r) {
      rows[r] = is_staged ? &stage[r * stage_step] : left.rows[first + r] + left.segments[0];
      for (int64_t segment = 0; is_staged && segment < left.segment_count; ++segment) {
        const float* const from = left.rows[first + r] + left.segments[segment];
        for (int64_t i = 0, k = segment * length; i < length; i += kWidth, k += kWidth)
          store(&stage[r * stage_step + k], load_some(from + i, length - i));
      }
    }
    for (int r = count; r % kTogether; ++r) rows[r] = rows[0];
    (gains ? round_rows<Int, true> : round_rows<Int, false>)(rows, count, depth, gains, out, first);
  }
}
