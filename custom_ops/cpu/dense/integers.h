// The GEMM in int16 and int8. Each left row is rounded just before it is used, with a
// scale of its own, and each column was when it was packed. So no result depends on another row.
//
//   x --(x * gains / scale + zero)--> [k0 k1][k2 k3] ...        a word: two int16, or four int8
//                                         |
//   panel: [bias] [scales] [sums] [lost] [word 0] [word 1] ...  each a vector of columns
//
//   out = ((the sum of products - zero * sums) * scales + lost) * scale + bias
//
// int16: a row's Euclidean norm becomes 32767, and a column's about 65535. By Cauchy and Schwarz no
// sum can then pass 2^31, at any depth. `zero` and `lost` are 0.
// int8: a row is unsigned, from its least number to its greatest, and a column lies within ±127.
// `lost` corrects the bias for what the weights' rounding takes from an average row. It goes with
// the row's scale, so that a row of zeros still gives the bias itself.
#pragma once

#include "cpu/dense/gemm.h"

namespace paddle_ext::cpu {

// Beyond it, 255 * 127 * depth would overflow.
constexpr int64_t kMostIntegerDepth = 65536;

// The rows of a panel.
enum { kBiasRow, kScalesRow, kSumsRow, kLostRow, kFirstWords };

// An even number, since the microkernel takes two at a time.
inline int64_t words_in(int64_t depth, Precision type) {
  return round_up(ceil_div(depth, type == Precision::kInt8 ? 4 : 2), 2);
}

// Fills a panel from its float32 form, which is spoilt. `means` is as in PackedMatrix::pack.
void round_panel(const PackedMatrix&, const PackedMatrix::Panel&, float* floats,
                 const float* means);

void multiply_integers(const LeftRows&, const PackedMatrix& right, Range panels, const Result&);

}  // namespace paddle_ext::cpu
