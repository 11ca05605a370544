// What vector.h and transpose.h need of AVX2.

constexpr int kVectorBytes = 32, kVectorRegisters = 16;

PADDLE_EXT_INLINE __m256 multiply_add(__m256 a, __m256 b, __m256 c) {
  return _mm256_fmadd_ps(a, b, c);
}
PADDLE_EXT_INLINE __m256d multiply_add(__m256d a, __m256d b, __m256d c) {
  return _mm256_fmadd_pd(a, b, c);
}

PADDLE_EXT_INLINE __m256 join_blocks(Block a, Block b) { return _mm256_set_m128(b, a); }

template <int kIndex>
PADDLE_EXT_INLINE Block block_of(__m256 v) {
  return _mm256_extractf128_ps(v, kIndex);
}
