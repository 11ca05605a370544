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

// These two keep a NaN in `value`, which is the operand that the instruction falls back on.
PADDLE_EXT_INLINE __m256 at_least(__m256 value, __m256 low) { return _mm256_max_ps(low, value); }
PADDLE_EXT_INLINE __m256 at_most(__m256 value, __m256 high) { return _mm256_min_ps(high, value); }

PADDLE_EXT_INLINE __m256 square_root(__m256 x) { return _mm256_sqrt_ps(x); }

PADDLE_EXT_INLINE __m256i first_lanes(int count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

// The other lanes are zero, and their memory is not touched.
PADDLE_EXT_INLINE __m256 load_first(const float* from, int count) {
  return _mm256_maskload_ps(from, first_lanes(count));
}

// In pieces, because a masked store takes dozens of micro-operations on AMD.
[[gnu::noinline, maybe_unused]] void store_first(float* to, int count, __m256 value) {
  __m128 rest = _mm256_castps256_ps128(value);
  if (count & 4) {
    _mm_storeu_ps(std::exchange(to, to + 4), rest);
    rest = _mm256_extractf128_ps(value, 1);
  }
  if (count & 2) {
    _mm_storel_pi(reinterpret_cast<__m64*>(std::exchange(to, to + 2)), rest);
    rest = _mm_movehl_ps(rest, rest);
  }
  if (count & 1) _mm_store_ss(to, rest);
}
