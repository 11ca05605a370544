// SSE2 on x86-64 and NEON on aarch64, which every such processor has.
#ifdef __aarch64__
#include <arm_neon.h>
#endif

#include "cpu/simd/prelude.h"

namespace paddle_ext::cpu {
namespace baseline {

constexpr int kVectorBytes = 16;

template <class V>
PADDLE_EXT_INLINE V multiply_add(V a, V b, V c) {
#ifdef __aarch64__
  if constexpr (sizeof a[0] == sizeof(float)) {
    return vfmaq_f32(c, a, b);
  } else {
    return vfmaq_f64(c, a, b);
  }
#else
  return a * b + c;
#endif
}

PADDLE_EXT_INLINE Block join_blocks(Block a) { return a; }

template <int kIndex>
PADDLE_EXT_INLINE Block block_of(Block v) {
  return v;
}

#include "cpu/simd/kernels.h"

}  // namespace baseline

const Isa kBaseline{"baseline", baseline::kKernels<float>, baseline::kKernels<double>};

}  // namespace paddle_ext::cpu
