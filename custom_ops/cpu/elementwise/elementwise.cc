#include "cpu/elementwise/elementwise.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/elementwise/simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {
namespace {

// Rows that lie end to end are one long row.
template <class... Matrices>
Extent joined(Extent extent, const Matrices&... matrices) {
  const bool adjoin = ((matrices.row_step == matrices.column_step * extent.columns) && ...);
  return adjoin ? Extent{1, extent.rows * extent.columns} : extent;
}

}  // namespace

void apply(const Function& function, Matrix x, Matrix out, Extent extent) {
  assert(x.column_step == 1 && out.column_step == 1);
  PADDLE_EXT_FOR_ACTIVE_ISA(apply_function)(function, x, out, joined(extent, x, out));
}

void combine(Operator op, Matrix a, Matrix b, Matrix out, Extent extent) {
  assert(out.column_step == 1);
  PADDLE_EXT_FOR_ACTIVE_ISA(apply_operator)(op, a, b, out, joined(extent, a, b, out));
}

void copy(Matrix x, Matrix out, Extent extent) {
  assert(out.column_step == 1);
  PADDLE_EXT_FOR_ACTIVE_ISA(copy_matrix)(x, out, joined(extent, x, out));
}

}  // namespace paddle_ext::cpu
