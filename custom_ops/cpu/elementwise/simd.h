// The elementwise kernels.

#include "cpu/simd/floats.h"

// 1 + e^-x, which sigmoid and its kin divide by.
PADDLE_EXT_INLINE Lanes sigmoid_divisor(Lanes x) {
  return 1 + power_of_two(clamped(x, splat(-88.f), splat(86.f)), -kLog2E);
}

// x * Φ(x) is max(x, 0) - |x| * Φ(-|x|), and that tail is 2 to a polynomial, within 2e-7.
PADDLE_EXT_INLINE Lanes gelu(Lanes x) {
  const Lanes distance = at_most(magnitude(x), splat(5.7f));
  const Lanes tail =
      power_of_two(polynomial(distance, -0.999999549f, -1.15112883f, -0.459014127f, -0.0530702204f,
                              0.00785373843f, -0.000699145024f, 2.50320352e-05f));
  return multiply_add(-distance, tail, at_least(x, Lanes{}));
}

// Near 0 the quotient cancels, so the series takes over.
PADDLE_EXT_INLINE Lanes hyperbolic_tangent(Lanes x) {
  const Lanes series = x * polynomial(x * x, 1, -1.f / 3, 2.f / 15, -17.f / 315, 62.f / 2835);
  return magnitude(x) < 0.3f ? series : 2 / sigmoid_divisor(2 * x) - 1;
}

// The rare functions go to the C library, a number at a time.
[[gnu::noinline]] float apply_rare(const Function& f, float x) {
  switch (f.kind) {
    case Function::kExp:
      return std::exp(x);
    case Function::kPower:
      return f.slope == 0.5f ? std::sqrt(x) : std::pow(x, f.slope);
    case Function::kErf:
      return std::erf(x);
    case Function::kLog:
      return std::log(x);
    default:
      return x * std::tanh(x > 20 ? x : std::log1p(std::exp(x)));
  }
}

template <class Body>
PADDLE_EXT_INLINE void for_each_vector(Extent extent, const Body& body) {
  for (int64_t row = 0; row < extent.rows; ++row) {
    for (int64_t column = 0; column < extent.columns; column += kWidth) {
      body(row, column, extent.columns - column);
    }
  }
}

#define PADDLE_EXT_OF(...) [=](__VA_ARGS__) PADDLE_EXT_INLINE_LAMBDA

void apply_function(const Function& function, Matrix x, Matrix out, Extent extent) {
  const Function f = function;  // a copy, which no store can change
  const auto map = [=](auto of) PADDLE_EXT_INLINE_LAMBDA {
    for_each_vector(
        extent, PADDLE_EXT_OF(int64_t row, int64_t column, int64_t left) {
          const Lanes y = of(load_some(x.row(row) + column, left));
          store_some(out.row(row) + column, left, multiply_add(y, splat(f.scale), splat(f.shift)));
        });
  };
  const auto ramp = PADDLE_EXT_OF(Lanes v) {
    return clamped(multiply_add(v, splat(f.slope), splat(f.offset)), splat(f.low), splat(f.high));
  };
  switch (f.kind) {
    case Function::kIdentity:
      return map(PADDLE_EXT_OF(Lanes v) { return v; });
    case Function::kClamp:
    case Function::kHardSigmoid:
      return map(ramp);
    case Function::kHardSwish:
      return map(PADDLE_EXT_OF(Lanes v) { return v * ramp(v); });
    case Function::kLeakyRelu:
      return map(PADDLE_EXT_OF(Lanes v) { return v < 0 ? v * f.slope : v; });
    case Function::kSigmoid:
      return map(PADDLE_EXT_OF(Lanes v) { return 1 / sigmoid_divisor(v); });
    case Function::kSwish:
      return map(PADDLE_EXT_OF(Lanes v) { return v / sigmoid_divisor(v); });
    case Function::kGelu:
      return map(PADDLE_EXT_OF(Lanes v) { return gelu(v); });
    case Function::kGeluTanh:
      return map(PADDLE_EXT_OF(Lanes v) {
        return v / sigmoid_divisor(v * polynomial(v * v, 1.59576912f, 0.0713548163f));
      });
    case Function::kTanh:
      return map(PADDLE_EXT_OF(Lanes v) { return hyperbolic_tangent(v); });
    case Function::kAbs:
      return map(PADDLE_EXT_OF(Lanes v) { return magnitude(v); });
    default:
      for (int64_t row = 0; row < extent.rows; ++row) {
        for (int64_t i = 0; i < extent.columns; ++i) {
          out.row(row)[i] = apply_rare(f, x.row(row)[i]) * f.scale + f.shift;
        }
      }
  }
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
  const auto map = [=](auto of) PADDLE_EXT_INLINE_LAMBDA {
    for_each_vector(
        extent, PADDLE_EXT_OF(int64_t row, int64_t column, int64_t left) {
          store_some(out.row(row) + column, left,
                     of(load_from(a, row, column, left), load_from(b, row, column, left)));
        });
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
  } else if (columns == 3) {  // a picture's colours
    for (int64_t row = 0; row < rows; ++row) {
      for (int i = 0; i < 3; ++i) out.row(row)[i] = x.at(row, i);
    }
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < columns; ++i) out.row(row)[i] = x.at(row, i);
    }
  }
}
