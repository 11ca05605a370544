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

void softmax_backward(Matrix y, Matrix dy, Matrix dx, Extent extent) {
  PADDLE_EXT_FOR_ACTIVE_ISA(pass_softmax)(y, dy, dx, extent);
}

void layer_norm_backward(Matrix x, const float* scale, float epsilon, Matrix dy, Matrix dx,
                         double* sums, Extent extent) {
  const Scratch<float> short_sums(2 * extent.columns);
  for_each_block({0, extent.rows}, 256, [&](Range rows) {
    std::fill_n(short_sums.data(), 2 * extent.columns, 0.f);
    PADDLE_EXT_FOR_ACTIVE_ISA(pass_layer_norm)(x.from(rows.begin, 0), scale, epsilon,
                                               dy.from(rows.begin, 0), dx.from(rows.begin, 0),
                                               short_sums.data(), {rows.size(), extent.columns});
    for (int64_t i = 0; i < 2 * extent.columns; ++i) sums[i] += short_sums[i];
  });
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
