// What vector.h and transpose.h need of AVX-512.

constexpr int kVectorBytes = 64, kVectorRegisters = 32;

#ifdef PADDLE_EXT_EMULATE_AVX512
#include PADDLE_EXT_EMULATE_AVX512  // the tests' stand-ins, so that any machine checks this width
#else

PADDLE_EXT_INLINE __m512 multiply_add(__m512 a, __m512 b, __m512 c) {
  return _mm512_fmadd_ps(a, b, c);
}
PADDLE_EXT_INLINE __m512d multiply_add(__m512d a, __m512d b, __m512d c) {
  return _mm512_fmadd_pd(a, b, c);
}

PADDLE_EXT_INLINE __m512 join_blocks(Block a, Block b, Block c, Block d) {
  const __m512 half = _mm512_insertf32x4(_mm512_castps128_ps512(a), b, 1);
  return _mm512_insertf32x4(_mm512_insertf32x4(half, c, 2), d, 3);
}

template <int kIndex>
PADDLE_EXT_INLINE Block block_of(__m512 v) {
  return _mm512_extractf32x4_ps(v, kIndex);
}

PADDLE_EXT_INLINE __m512 at_least(__m512 value, __m512 low) { return _mm512_max_ps(low, value); }
PADDLE_EXT_INLINE __m512 at_most(__m512 value, __m512 high) { return _mm512_min_ps(high, value); }

PADDLE_EXT_INLINE __m512 square_root(__m512 x) { return _mm512_sqrt_ps(x); }

PADDLE_EXT_INLINE __m512 load_first(const float* from, int count) {
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
}

PADDLE_EXT_INLINE void store_first(float* to, int count, __m512 value) {
  _mm512_mask_storeu_ps(to, (1u << count) - 1, value);
}

#endif
