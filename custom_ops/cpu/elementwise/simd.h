// The elementwise kernels.

#include "cpu/simd/activations.h"

template <class Body>
PADDLE_EXT_INLINE void for_each_vector(Extent extent, const Body& body) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t column = 0; column < extent.columns; column += kWidth) {
      body(row, column, extent.columns - column);
    }
  }
}

#define PADDLE_EXT_OF(...) [=](__VA_ARGS__) PADDLE_EXT_INLINE_LAMBDA

// The product is rounded before the shift is added, as Paddle's is.
template <Function::Kind kKind>
void apply_to_vectors(const Function f, Matrix x, Matrix out, Extent extent) {
  for_each_vector(
      extent, PADDLE_EXT_OF(int64_t row, int64_t column, int64_t left) {
        const Lanes y = Activation<kKind>{f}.value(load_some(x.row(row) + column, left));
        store_some(out.row(row) + column, left, y * f.scale + f.shift);
      });
}

void apply_function(const Function& f, Matrix x, Matrix out, Extent extent) {
  // The rare functions go to the C library, a number at a time.
  const auto apply_to_numbers = [&](auto of) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      for (int64_t i = 0; i < extent.columns; ++i)
        out.row(row)[i] = of(x.row(row)[i]) * f.scale + f.shift;
    }
  };
  if (f.kind == Function::kPower && std::abs(f.slope) != 0.5f)
    return apply_to_numbers([&](float v) { return std::pow(v, f.slope); });
  with_constant<Function::kKinds>(f.kind + 1, [&](auto number) {
    constexpr auto kKind = Function::Kind(number - 1);
    if constexpr (kKind == Function::kErf) {
      apply_to_numbers([](float v) { return std::erf(v); });
    } else if constexpr (kKind == Function::kLibrary) {
      static float (*const kFunctions[])(float) = {sinf,   cosf,  tanf,   asinf,  acosf,
                                                   atanf,  sinhf, coshf,  asinhf, acoshf,
                                                   atanhf, log2f, log10f, log1pf, expm1f};
      apply_to_numbers(kFunctions[int(f.slope)]);
    } else {
      apply_to_vectors<kKind>(f, x, out, extent);
    }
  });
}

[[gnu::noinline]] Lanes load_apart(const float* from, int64_t step, int64_t count) {
  Lanes value{};
  for (int lane = 0; lane < std::min<int64_t>(count, kWidth); ++lane)
    value[lane] = from[lane * step];
  return value;
}

PADDLE_EXT_INLINE Lanes load_from(Matrix x, int64_t row, int64_t column, int64_t left) {
  if (__builtin_expect(x.column_step == 1, true)) return load_some(x.row(row) + column, left);
  return x.column_step == 0 ? splat(*x.row(row))
                            : load_apart(&x.at(row, column), x.column_step, left);
}

void apply_operator(Operator op, Matrix a, Matrix b, Matrix out, Extent extent) {
  const int64_t quick =
      a.column_step == 1 && b.column_step == 1 ? extent.columns / kWidth * kWidth : 0;
  const auto map = [=](auto of) PADDLE_EXT_INLINE_LAMBDA {
    for (int64_t row = 0; row < extent.rows; ++row) {
      for (int64_t i = 0; i < quick; i += kWidth)
        store(out.row(row) + i, of(load(a.row(row) + i), load(b.row(row) + i)));
      for (int64_t i = quick, left = extent.columns - i; left > 0; i += kWidth, left -= kWidth)
        store_some(out.row(row) + i, left,
                   of(load_from(a, row, i, left), load_from(b, row, i, left)));
    }
  };
  const auto map_numbers = [=](float (*of)(float, float)) {
    for (int64_t row = 0; row < extent.rows; ++row) {
      for (int64_t i = 0; i < extent.columns; ++i) out.row(row)[i] = of(a.at(row, i), b.at(row, i));
    }
  };
  switch (op) {
    case Operator::kAdd:
      return map(PADDLE_EXT_OF(Lanes u, Lanes v) { return u + v; });
    case Operator::kSubtract:
      return map(PADDLE_EXT_OF(Lanes u, Lanes v) { return u - v; });
    case Operator::kMultiply:
      return map(PADDLE_EXT_OF(Lanes u, Lanes v) { return u * v; });
    case Operator::kDivide:
      return map(PADDLE_EXT_OF(Lanes u, Lanes v) { return u / v; });
    case Operator::kMaximum:
      return map(PADDLE_EXT_OF(Lanes u, Lanes v) { return larger(u, v); });
    case Operator::kMinimum:
      return map(PADDLE_EXT_OF(Lanes u, Lanes v) { return smaller(u, v); });
    case Operator::kPrelu:
      return map(PADDLE_EXT_OF(Lanes u, Lanes v) { return u > 0 ? u : u * v; });
    case Operator::kPower:
      return map_numbers(powf);
    case Operator::kRemainder:
      return map_numbers([](float u, float v) {  // with the divisor's sign, as in Python
        const float rest = std::fmod(u, v);
        return rest != 0 && (rest < 0) != (v < 0) ? rest + v : rest;
      });
    case Operator::kAtan2:
      return map_numbers(atan2f);
  }
}

#undef PADDLE_EXT_OF

// Squares of 16 bytes a side, in strips narrow enough that both matrices' lines stay in cache.
void transpose_matrix(Matrix x, Matrix out, Extent extent) {
  constexpr int kSide = kBlockLanes<float>;
  constexpr int64_t kStrip = 64;
  const RowOffsets<float> offsets = evenly_spaced<float>(x.column_step);
  for (int64_t top = 0; top < extent.rows; top += kStrip) {
    for (int64_t next = 0; next < extent.columns; next += kWidth) {
      const int64_t column = std::min(next, extent.columns - kWidth);
      for (int64_t at = top; at < std::min(top + kStrip, extent.rows); at += kSide) {
        const int64_t row = std::min(at, extent.rows - kSide);
        Lanes square[kSide];
        for (int i = 0; i < kSide; ++i)
          square[i] = load_blocks(&x.at(row, column), offsets.of + i, kBlocks);
        transpose_squares<float>(square);
        for (int i = 0; i < kSide; ++i) store(out.row(row + i) + column, square[i]);
      }
    }
  }
}

// From a picture's three planes to its pixels, as a stem reads them.
void interleave_colours(Matrix x, float* out, int64_t pixels) {
  for (int64_t next = 0; next < pixels; next += kWidth) {
    const int64_t first = std::min(next, pixels - kWidth);
    const Lanes red = load(&x.at(first, 0)), green = load(&x.at(first, 1)),
                blue = load(&x.at(first, 2));
#pragma GCC unroll 3
    for (int part = 0; part < 3; ++part) {
      const Mask<float> place = lane_numbers<float>() + part * kWidth, pixel = place / 3,
                        colour = place % 3;
      const auto spread = [=](Lanes plane)
                              PADDLE_EXT_INLINE_LAMBDA { return __builtin_shuffle(plane, pixel); };
      store(out + 3 * first + part * kWidth, colour == 0   ? spread(red)
                                             : colour == 1 ? spread(green)
                                                           : spread(blue));
    }
  }
}

void copy_matrix(Matrix x, Matrix out, Extent extent) {
  const auto [rows, columns] = extent;
  if (x.column_step == 1 && columns >= kWidth) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t next = 0; next < columns; next += kWidth) {
        const int64_t column = std::min(next, columns - kWidth);
        store(out.row(row) + column, load(x.row(row) + column));
      }
    }
  } else if (x.row_step == 1 && columns >= kWidth && rows >= kBlockLanes<float>) {
    transpose_matrix(x, out, extent);
  } else if (x.row_step == 1 && columns == 2 && out.row_step == 2 && rows >= kWidth) {
    for (int64_t next = 0; next < rows; next += kWidth) {  // a channel shuffle
      const int64_t row = std::min(next, rows - kWidth);
      store_interleaved(out.row(row), load(&x.at(row, 0)), load(&x.at(row, 1)));
    }
  } else if (x.row_step == 1 && columns == 3 && out.row_step == 3 && rows >= kWidth) {
    interleave_colours(x, out.data, rows);
  } else if (columns == 3) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int i = 0; i < 3; ++i) out.row(row)[i] = x.at(row, i);
    }
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; ++i) out.row(row)[i] = x.at(row, i);
    }
  }
}
