#ifdef __x86_64__

#include <immintrin.h>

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

#include "cpu/simd/kernels.h"

}  // namespace avx512

const Isa kAvx512{"avx512", avx512::kKernels<float>, avx512::kKernels<double>};

}  // namespace paddle_ext::cpu

#endif
