#include "cpu/norm/rows.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/norm/rows_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

void softmax(Matrix x, Matrix out, Extent extent) {
  assert(x.column_step == 1 && out.column_step == 1 && extent.columns > 0);
  PADDLE_EXT_FOR_ACTIVE_ISA(softmax_rows)(x, out, extent);
}

void layer_norm(Matrix x, const float* scale, const float* bias, float epsilon, Matrix out,
                Extent extent) {
  assert(x.column_step == 1 && out.column_step == 1 && extent.columns > 0);
  PADDLE_EXT_FOR_ACTIVE_ISA(normalise_rows)(x, scale, bias, epsilon, out, extent);
}

void reduce_rows(Reduction reduction, Matrix x, float* out, Extent extent) {
  assert(x.column_step == 1 && extent.columns > 0);
  const auto reduce = PADDLE_EXT_FOR_ACTIVE_ISA(reduce_row);
  for (int64_t row = 0; row < extent.rows; ++row) {
    out[row] = reduce(reduction, x.row(row), extent.columns);
  }
}

void reduce_columns(Reduction reduction, Matrix x, float* out, Extent extent) {
  assert(x.column_step == 1 && extent.rows > 0);
  PADDLE_EXT_FOR_ACTIVE_ISA(reduce_down)(reduction, x, out, extent);
}

}  // namespace paddle_ext::cpu
