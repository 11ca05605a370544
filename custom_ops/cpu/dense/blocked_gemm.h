// A GEMM of two matrices that both change between calls, so that neither can be packed beforehand.
#pragma once

#include "cpu/strided.h"

namespace paddle_ext::cpu {

// Either matrix may be transposed: then its row_step is 1.
struct Product {
  Matrix left, right;
  int64_t rows, depth, columns;
  const float* bias = nullptr;
};

// The right matrix is packed a piece at a time, by the thread that uses the piece, so no packed
// copy goes out to memory. The depth alone decides the order of each sum.
void blocked_gemm(const Product&, Matrix out, bool adds_to_out = false);

}  // namespace paddle_ext::cpu
