#ifdef __x86_64__

// g++ 12 takes the undefined vectors inside its own intrinsics for uninitialised variables.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "cpu/simd/prelude.h"

#pragma GCC target("avx2,fma,avx512f,avx512dq,avx512vl,avx512bw")

namespace paddle_ext::cpu {
namespace avx512 {

constexpr int kVectorBytes = 64;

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

#include "cpu/simd/kernels.h"

}  // namespace avx512

const Isa kAvx512{"avx512", avx512::kKernels<float>, avx512::kKernels<double>};

}  // namespace paddle_ext::cpu

#endif
