// Each activation's formula, for every kernel that applies or differentiates one.

#include "cpu/simd/floats.h"

// 1 + e^-x, which sigmoid and its kin divide by. It stays finite.
constexpr float kLeastGate = -88;
PADDLE_EXT_INLINE Lanes sigmoid_divisor(Lanes x) {
  return 1 + power_of_two(clamped(x, splat(kLeastGate), splat(86.f)), -kLog2E);
}

// x * sigmoid(gate), for a gate that falls at least as fast as x does.
PADDLE_EXT_INLINE Lanes gated(Lanes x, Lanes gate) {
  return at_least(x, splat(kLeastGate)) / sigmoid_divisor(gate);
}

// Φ(-distance), up to 5.7, as 2 to a polynomial.
PADDLE_EXT_INLINE Lanes normal_tail(Lanes distance) {
  return power_of_two(polynomial(distance, -0.999999549f, -1.15112883f, -0.459014127f,
                                 -0.0530702204f, 0.00785373843f, -0.000699145024f,
                                 2.50320352e-05f));
}

// x * Φ(x) is max(x, 0) - |x| * Φ(-|x|), here within 2e-7.
PADDLE_EXT_INLINE Lanes gelu(Lanes x) {
  const Lanes distance = at_most(magnitude(x), splat(5.7f));
  return multiply_add(-distance, normal_tail(distance), at_least(x, Lanes{}));
}

// Near 0 the quotient cancels, so the series takes over.
PADDLE_EXT_INLINE Lanes hyperbolic_tangent(Lanes x) {
  const Lanes series = x * polynomial(x * x, 1, -1.f / 3, 2.f / 15, -17.f / 315, 62.f / 2835);
  return magnitude(x) < 0.3f ? series : 2 / sigmoid_divisor(2 * x) - 1;
}

// x * tanh(log(1 + e^x)), in which the logarithm and the tangent cancel.
PADDLE_EXT_INLINE Lanes mish(Lanes x) {
  const Lanes e = exponential(at_most(x, splat(20.f))), n = e * (e + 2);
  return x * (n / (n + 2));
}

PADDLE_EXT_INLINE Lanes rounded(Lanes x, Function::Rounding way) {
  constexpr float kWhole = 0x1p23f;  // and so is every larger number
  const Lanes size = magnitude(x), even = size < kWhole ? size + kWhole - kWhole : size;
  const Lanes inner = even > size ? even - 1 : even, outer = even < size ? even + 1 : even;
  const Lanes result = way == Function::kToEven ? even
                       : way == Function::kAway ? (size - even == 0.5f ? outer : even)
                       : way == Function::kDown ? (x < 0 ? outer : inner)
                       : way == Function::kUp   ? (x < 0 ? inner : outer)
                                                : inner;
  return x < 0 ? -result : result;
}

// A Function of a known kind, before its scale and shift.
template <Function::Kind kKind>
struct Activation {
  Function f;

  PADDLE_EXT_INLINE Lanes line(Lanes x) const {
    return multiply_add(x, splat(f.slope), splat(f.offset));
  }
  PADDLE_EXT_INLINE Lanes bounded(Lanes x) const { return clamped(x, splat(f.low), splat(f.high)); }
  PADDLE_EXT_INLINE Lanes ramp(Lanes x) const { return bounded(line(x)); }

  PADDLE_EXT_INLINE Lanes value(Lanes x) const {
    if constexpr (kKind == Function::kIdentity) return x;
    if constexpr (kKind == Function::kClamp) return bounded(x);
    if constexpr (kKind == Function::kHardSigmoid) return ramp(x);
    if constexpr (kKind == Function::kHardSwish) return x * ramp(x);
    if constexpr (kKind == Function::kLeakyRelu) return x < 0 ? x * f.slope : x;
    if constexpr (kKind == Function::kSigmoid) return 1 / sigmoid_divisor(x);
    if constexpr (kKind == Function::kSwish) return gated(x, x);
    if constexpr (kKind == Function::kGelu) return gelu(x);
    if constexpr (kKind == Function::kGeluTanh)
      return gated(x, x * polynomial(x * x, 1.59576912f, 0.0713548163f));
    if constexpr (kKind == Function::kTanh) return hyperbolic_tangent(x);
    if constexpr (kKind == Function::kAbs) return magnitude(x);
    if constexpr (kKind == Function::kExp) return exponential(x);
    if constexpr (kKind == Function::kLog) return logarithm(x);
    if constexpr (kKind == Function::kPower)
      return f.slope > 0 ? square_root(x) : 1 / square_root(x);  // of ±0.5 only
    if constexpr (kKind == Function::kRound) return rounded(x, Function::Rounding(f.slope));
    if constexpr (kKind == Function::kMish) return mish(x);
    if constexpr (kKind == Function::kElu) return x > 0 ? x : f.slope * (exponential(x) - 1);
    if constexpr (kKind == Function::kSoftplus) {
      const Lanes u = x * f.slope;
      return u > f.offset
                 ? x
                 : (at_least(u, Lanes{}) + log_of_one_plus(exponential(-magnitude(u)))) / f.slope;
    }
    if constexpr (kKind == Function::kQuantise) {
      const Lanes u = bounded(x * f.slope), even = nearest_integer(u);
      return magnitude(u - even) * f.offset == 0.5f ? u + (u < 0 ? splat(-0.5f) : splat(0.5f))
                                                    : even;
    }
  }

  // As in Paddle, a corner belongs to the flat side of the ramp.
  PADDLE_EXT_INLINE Lanes ramp_slope(Lanes x) const {
    return keep<float>((line(x) > f.low) & (line(x) < f.high), splat(f.slope));
  }

  PADDLE_EXT_INLINE Lanes derivative(Lanes x) const {
    if constexpr (kKind == Function::kIdentity) return splat(1.f);
    if constexpr (kKind == Function::kHardSigmoid) return ramp_slope(x);
    if constexpr (kKind == Function::kHardSwish) return multiply_add(x, ramp_slope(x), ramp(x));
    if constexpr (kKind == Function::kSwish) {
      const Lanes gate = 1 / sigmoid_divisor(x);
      return multiply_add(at_least(x, splat(kLeastGate)) * gate, 1 - gate, gate);
    }
    if constexpr (kKind == Function::kClamp)
      return keep<float>((x > f.low) & (x < f.high), splat(1.f));
    if constexpr (kKind == Function::kLeakyRelu) return x < 0 ? splat(f.slope) : splat(1.f);
    if constexpr (kKind == Function::kSigmoid) return value(x) * (1 - value(x));
    if constexpr (kKind == Function::kTanh) return 1 - value(x) * value(x);
    if constexpr (kKind == Function::kGelu) {  // Φ(x) + x * φ(x)
      const Lanes distance = at_most(magnitude(x), splat(5.7f));
      const Lanes below =
          multiply_add(distance * -0.39894228f, power_of_two(distance * distance, -kLog2E / 2),
                       normal_tail(distance));
      return x < 0 ? below : 1 - below;
    }
  }

  PADDLE_EXT_INLINE Lanes second_derivative(Lanes x) const {
    if constexpr (kKind == Function::kIdentity || kKind == Function::kHardSigmoid) return Lanes{};
    if constexpr (kKind == Function::kHardSwish) return 2 * ramp_slope(x);
    if constexpr (kKind == Function::kSwish) {
      const Lanes gate = 1 / sigmoid_divisor(x);
      return gate * (1 - gate) * (2 + at_least(x, splat(kLeastGate)) * (1 - 2 * gate));
    }
  }
};

// The functions that are cheap enough for a microkernel to apply to its sums, in registers.
struct Epilogue {
  Function f;

  // Otherwise this epilogue does nothing, and the caller applies the function afterwards.
  static bool takes(const Function& f) {
    return f.kind == Function::kHardSwish || (f.kind <= Function::kClamp && !f.is_scaled());
  }

  explicit Epilogue(const Function& function) : f(takes(function) ? function : Function{}) {
    // Hardswish's scale moves inside its ramp.
    if (f.scale < 0) std::swap(f.low, f.high);
    f.slope *= f.scale, f.offset *= f.scale, f.low *= f.scale, f.high *= f.scale;
  }

  // An array of Lanes. g++ 9 refuses to bind `Lanes (&)[1]` under a target pragma.
  template <class Sums>
  PADDLE_EXT_INLINE void apply(Sums& sums) const {
    if (f.kind == Function::kClamp) {
#pragma GCC unroll 32
      for (Lanes& sum : sums) sum = Activation<Function::kClamp>{f}.value(sum);
    } else if (f.kind == Function::kHardSwish) {
#pragma GCC unroll 32
      for (Lanes& sum : sums)
        sum = multiply_add(sum, Activation<Function::kHardSwish>{f}.ramp(sum), splat(f.shift));
    }
  }
};
