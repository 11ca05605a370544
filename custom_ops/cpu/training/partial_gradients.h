// The weights' gradient of a pointwise or dense layer, as one partial gradient for each part of its
// work items. They are added in order, so the result is the same on any number of threads.
#pragma once

#include "cpu/training/passes.h"

namespace paddle_ext::cpu {

// totals[r][c] += the sum over pixels p of windows[p][first + r] * dz[p][c]
// It is a GEMM with its left side transposed and neither side packed. Whole vectors of dz are read,
// and of totals written.
void add_outer_products(const float* const* windows, int64_t first, Matrix dz, int64_t pixels,
                        Matrix totals, Extent, Lookahead* = nullptr);

// Calls body(part, its items, its partial gradient) in parallel, and writes their sum to dweights
// if that is wanted. A partial gradient starts as zeros. It has a row for each group, tap and
// input, in that order, and a column for each output of a group.
void with_partial_gradients(const BackwardPass&, Callback<void(int64_t, Range, Matrix)> body);

}  // namespace paddle_ext::cpu
