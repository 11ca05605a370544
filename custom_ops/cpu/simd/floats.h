// Vectors of float32: ragged ends of rows, and the functions that every family shares.

using Lanes = Vec<float>;
constexpr int kWidth = kLanes<float>;

// `count` may exceed the lanes.
PADDLE_EXT_INLINE Lanes load_some(const float* from, int64_t count) {
  return count >= kWidth ? load(from) : Lanes(load_first(from, count));
}

PADDLE_EXT_INLINE void store_some(float* to, int64_t count, Lanes value) {
  count >= kWidth ? store(to, value) : store_first(to, count, value);
}

PADDLE_EXT_INLINE Lanes clamped(Lanes x, Lanes low, Lanes high) {
  return at_most(at_least(x, low), high);
}

// A NaN in either gives NaN.
PADDLE_EXT_INLINE Lanes larger(Lanes a, Lanes b) {
  return Lanes(Mask<float>(at_least(a, b)) | (b != b));
}
PADDLE_EXT_INLINE Lanes smaller(Lanes a, Lanes b) {
  return Lanes(Mask<float>(at_most(a, b)) | (b != b));
}

PADDLE_EXT_INLINE Lanes magnitude(Lanes x) { return Lanes(Mask<float>(x) & 0x7fffffff); }

// The coefficients start with the constant.
template <class... Rest>
PADDLE_EXT_INLINE Lanes polynomial(Lanes x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return multiply_add(polynomial(x, rest...), x, splat(first));
  }
}

// 2^(x * rate) to a relative 2e-7, for exponents within [-125, 127]. The polynomial is in pairs of
// terms, which do not wait for each other.
PADDLE_EXT_INLINE Lanes power_of_two(Lanes x, float rate = 1) {
  constexpr float kRounder = 0x1.8p23f + 127;  // leaves the biased exponent in the low bits
  const Lanes rounded = multiply_add(x, splat(rate), splat(kRounder));
  const Lanes f = multiply_add(x, splat(rate), kRounder - rounded), square = f * f;
  const Lanes high = multiply_add(polynomial(f, 0.00967152273f, 0.00132646903f), square,
                                  polynomial(f, 0.240222419f, 0.0555073392f));
  return Lanes(Vec<uint32_t>(rounded) << 23) *
         multiply_add(high, square, polynomial(f, 1, 0.693146977f));
}

constexpr float kLog2E = 1.44269504f;

// The square of a half power, which reaches both 0 and infinity.
PADDLE_EXT_INLINE Lanes exponential(Lanes x) {
  const Lanes root = power_of_two(clamped(x, splat(-110.f), splat(90.f)), kLog2E / 2);
  return root * root;
}

// log(1 + x) for x within [-0.3, 1], by the series of 2 atanh(x / (2 + x)).
PADDLE_EXT_INLINE Lanes log_of_one_plus(Lanes x) {
  const Lanes s = x / (2 + x);
  return s * polynomial(s * s, 2, 2.f / 3, 2.f / 5, 2.f / 7, 2.f / 9, 2.f / 11, 2.f / 13);
}

PADDLE_EXT_INLINE Lanes logarithm(Lanes x) {
  constexpr int32_t kRootOfAHalf = 0x3f3504f3;
  const Mask<float> exponent = Mask<float>(Vec<uint32_t>(x) - kRootOfAHalf) >> 23;
  const Lanes rest = Lanes(Vec<uint32_t>(x) - (Vec<uint32_t>(exponent) << 23));
  const Lanes usual = multiply_add(__builtin_convertvector(exponent, Lanes), splat(0.693147181f),
                                   log_of_one_plus(rest - 1));
  return (x > 0) & (x < INFINITY) ? usual : x == 0 ? splat(-INFINITY) : x < 0 ? splat(NAN) : x;
}

// Of a number below 2^22. Ties go to even.
PADDLE_EXT_INLINE Lanes nearest_integer(Lanes x) { return x + 0x1.8p23f - 0x1.8p23f; }
