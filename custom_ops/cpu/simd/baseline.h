// What vector.h and transpose.h need of SSE2 and NEON, which every x86-64 and aarch64 has.

#ifdef __aarch64__
constexpr int kVectorBytes = 16, kVectorRegisters = 32;

PADDLE_EXT_INLINE float32x4_t multiply_add(float32x4_t a, float32x4_t b, float32x4_t c) {
  return vfmaq_f32(c, a, b);
}
PADDLE_EXT_INLINE float64x2_t multiply_add(float64x2_t a, float64x2_t b, float64x2_t c) {
  return vfmaq_f64(c, a, b);
}

PADDLE_EXT_INLINE Block at_least(Block value, Block low) { return vmaxq_f32(value, low); }
PADDLE_EXT_INLINE Block at_most(Block value, Block high) { return vminq_f32(value, high); }
PADDLE_EXT_INLINE Block square_root(Block x) { return vsqrtq_f32(x); }
#else
constexpr int kVectorBytes = 16, kVectorRegisters = 16;

template <class V>
PADDLE_EXT_INLINE V multiply_add(V a, V b, V c) {
  return a * b + c;
}

PADDLE_EXT_INLINE Block at_least(Block value, Block low) { return _mm_max_ps(low, value); }
PADDLE_EXT_INLINE Block at_most(Block value, Block high) { return _mm_min_ps(high, value); }
PADDLE_EXT_INLINE Block square_root(Block x) { return _mm_sqrt_ps(x); }
#endif

[[gnu::noinline, maybe_unused]] Block load_first(const float* from, int count) {
  return Block{from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

[[gnu::noinline, maybe_unused]] void store_first(float* to, int count, Block value) {
  to[0] = value[0];
  if (count > 1) to[1] = value[1];
  if (count > 2) to[2] = value[2];
}

PADDLE_EXT_INLINE Block join_blocks(Block a) { return a; }

template <int kIndex>
PADDLE_EXT_INLINE Block block_of(Block v) {
  return v;
}
