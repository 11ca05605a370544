// Functions, operators and copies over matrices of float32. A vector holds neighbouring columns:
//
//   out  [o0 o1 o2 o3] o4 ...     column_step is 1
//   a    [a0 a1 a2 a3] a4 ...     column_step is 1, 0 to repeat a value, or anything at a cost
//
// An output may be one of the inputs, but must not otherwise overlap them.
#pragma once

#include "core/function.h"
#include "cpu/strided.h"

namespace paddle_ext::cpu {

// x's column_step must be 1.
void apply(const Function&, Matrix x, Matrix out, Extent);

void combine(Operator, Matrix a, Matrix b, Matrix out, Extent);

// Also quick when x's row_step is 1, which transposes it.
void copy(Matrix x, Matrix out, Extent);

}  // namespace paddle_ext::cpu
