// Casts, comparisons, choices, integer arithmetic and running sums, over float, int32_t, int64_t
// and uint8_t, which holds a bool. Memory bounds them, so one instruction set serves.
//
// An output's column_step is 1. It may be one of the inputs, but must not otherwise overlap them.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "core/error.h"
#include "cpu/strided.h"

namespace paddle_ext::cpu {

enum class Relation { kEqual, kUnequal, kLess, kAtMost };

enum class Accumulation { kSum, kProduct, kMaximum, kMinimum };

enum class IntegerOperator {
  kAdd,
  kSubtract,
  kMultiply,
  kFloorDivide,
  kRemainder,
  kMaximum,
  kMinimum,
  kAnd,
  kOr,
  kXor
};

// As on x86, a float that an integer cannot hold becomes the least one.
template <class To, class From>
To converted(From x) {
  if constexpr (std::is_same_v<To, uint8_t> || std::is_same_v<From, uint8_t>) {
    return x != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
#ifdef __x86_64__
    if constexpr (sizeof(To) == 8) return _mm_cvttss_si64(_mm_set_ss(x));  // no vector does it
#endif
    constexpr To kLeast = std::numeric_limits<To>::min();
    return To(std::abs(x) < -From(kLeast) ? x : From(kLeast));
  } else {
    return To(x);
  }
}

// Overflow wraps round, and division is Python's. Throws BadArgument for a division by zero.
[[gnu::always_inline]] inline int64_t combined(IntegerOperator op, int64_t a, int64_t b) {
  switch (op) {
    case IntegerOperator::kAdd:
      return uint64_t(a) + b;
    case IntegerOperator::kSubtract:
      return uint64_t(a) - b;
    case IntegerOperator::kMultiply:
      return uint64_t(a) * b;
    case IntegerOperator::kFloorDivide:
    case IntegerOperator::kRemainder: {
      if (b == 0) throw BadArgument("an integer is divided by zero");
      const bool is_narrow = a == int32_t(a) && b == int32_t(b);  // which divides faster
      uint64_t quotient = b == -1 ? -uint64_t(a) : is_narrow ? int32_t(a) / int32_t(b) : a / b;
      const int64_t rest = a - quotient * b;
      quotient -= (rest != 0) & ((rest ^ b) < 0);
      return op == IntegerOperator::kRemainder ? a - quotient * b : quotient;
    }
    case IntegerOperator::kMaximum:
      return std::max(a, b);
    case IntegerOperator::kMinimum:
      return std::min(a, b);
    case IntegerOperator::kAnd:
      return a & b;
    case IntegerOperator::kOr:
      return a | b;
    case IntegerOperator::kXor:
      return a ^ b;
  }
  __builtin_unreachable();
}

template <class T>
struct Logic {
  using Rows = MatrixOf<T>;
  using Flags = MatrixOf<uint8_t>;

  static void cast(MatrixOf<float> x, Rows out, Extent);
  static void cast(MatrixOf<int32_t> x, Rows out, Extent);
  static void cast(MatrixOf<int64_t> x, Rows out, Extent);
  static void cast(Flags x, Rows out, Extent);

  static void compare(Relation, Rows a, Rows b, Flags out, Extent);
  static void choose(Flags condition, Rows a, Rows b, Rows out, Extent);
  // Does nothing for float.
  static void combine(IntegerOperator, Rows a, Rows b, Rows out, Extent);
  // Each row of `out` accumulates x's rows up to it. x's column_step must be 1 too.
  // With a row_step of 0, `out` keeps only the total.
  static void accumulate(Accumulation, Rows x, Rows out, Extent);
};

}  // namespace paddle_ext::cpu
