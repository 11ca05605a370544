// The kernels at AVX-512's width on plain instructions, so that any machine checks their indexing.
#include "cpu/simd/prelude.h"

namespace paddle_ext::cpu {
namespace wide {

constexpr int kVectorBytes = 64;

template <class V>
V multiply_add(V a, V b, V c) {
  return a * b + c;
}

typedef float Whole __attribute__((vector_size(kVectorBytes)));

inline Whole join_blocks(Block a, Block b, Block c, Block d) {
  const Block blocks[] = {a, b, c, d};
  Whole whole;
  __builtin_memcpy(&whole, blocks, sizeof whole);
  return whole;
}

template <int kIndex>
Block block_of(Whole v) {
  return Block{v[4 * kIndex], v[4 * kIndex + 1], v[4 * kIndex + 2], v[4 * kIndex + 3]};
}

#include "cpu/simd/kernels.h"

}  // namespace wide

extern const Isa kWide{"emulated-512-bit", wide::kKernels<float>, wide::kKernels<double>};

}  // namespace paddle_ext::cpu
