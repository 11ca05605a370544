// What vector.h and transpose.h need of SSE2 and NEON, which every x86-64 and aarch64 has.

#ifdef __aarch64__
constexpr int kVectorBytes = 16, kVectorRegisters = 32;

PADDLE_EXT_INLINE float32x4_t multiply_add(float32x4_t a, float32x4_t b, float32x4_t c) {
  return vfmaq_f32(c, a, b);
}
PADDLE_EXT_INLINE float64x2_t multiply_add(float64x2_t a, float64x2_t b, float64x2_t c) {
  return vfmaq_f64(c, a, b);
}
#else
constexpr int kVectorBytes = 16, kVectorRegisters = 16;

template <class V>
PADDLE_EXT_INLINE V multiply_add(V a, V b, V c) {
  return a * b + c;
}
#endif

PADDLE_EXT_INLINE Block join_blocks(Block a) { return a; }

template <int kIndex>
PADDLE_EXT_INLINE Block block_of(Block v) {
  return v;
}
