#include "cpu/dense/integers.h"

#include "cpu/elementwise/elementwise.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/dense/integer_tile.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

void round_panel(const PackedMatrix& matrix, const PackedMatrix::Panel& panel, float* floats,
                 const float* means) {
  PADDLE_EXT_FOR_ISA(matrix.isa(), round_columns)(matrix, panel, floats, means);
}

void multiply_integers(const LeftRows& left, const PackedMatrix& right, Range panels,
                       const Result& result) {
  PADDLE_EXT_FOR_ISA(right.isa(), round_and_multiply)(left, right, panels, result);
}

}  // namespace paddle_ext::cpu
