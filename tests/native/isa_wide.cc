// The kernels at AVX-512's width on plain instructions, so that any machine checks their indexing.
#include "cpu/simd/prelude.h"

namespace paddle_ext::cpu {
namespace wide {

constexpr int kVectorBytes = 64;

template <class V>
V multiply_add(V a, V b, V c) {
  return a * b + c;
}

#include "cpu/simd/kernels.h"

}  // namespace wide

extern const Isa kWide{"emulated-512-bit", wide::kKernels<float>, wide::kKernels<double>};

}  // namespace paddle_ext::cpu
