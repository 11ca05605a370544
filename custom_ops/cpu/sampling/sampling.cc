#include "cpu/sampling/sampling.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/sampling/simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

void pool_row(bool takes_max, Image x, int64_t channels, Window down,
              const std::vector<Window>& across, Matrix out) {
  assert(down.inputs.end <= x.rows_held && out.column_step == 1);
  (takes_max ? PADDLE_EXT_FOR_ACTIVE_ISA(pool<true>) : PADDLE_EXT_FOR_ACTIVE_ISA(pool<false>))(
      x, channels, down, across, out);
}

void pick_row(Image x, int64_t channels, Blend down, const std::vector<Blend>& across, Matrix out) {
  assert(out.column_step == 1);
  PADDLE_EXT_FOR_ACTIVE_ISA(resize<false>)(x, channels, down, across, out);
}

void blend_row(Image x, int64_t channels, Blend down, const std::vector<Blend>& across,
               Matrix out) {
  assert(out.column_step == 1);
  PADDLE_EXT_FOR_ACTIVE_ISA(resize<true>)(x, channels, down, across, out);
}

void unpool_row(bool takes_max, Image x, Image dx, int64_t channels, Window down,
                const std::vector<Window>& across, Matrix dy) {
  PADDLE_EXT_FOR_ACTIVE_ISA(unpool)(takes_max, x, dx, channels, down, across, dy);
}

void unblend_row(bool blends, Image dx, int64_t channels, Blend down,
                 const std::vector<Blend>& across, Matrix dy) {
  PADDLE_EXT_FOR_ACTIVE_ISA(unblend)(blends, dx, channels, down, across, dy);
}

void sample_points(const GridRules& rules, Image x, Matrix points, Matrix out, Extent extent) {
  assert(out.column_step == 1 && points.column_step == 1);
  PADDLE_EXT_FOR_ACTIVE_ISA(sample)(rules, x, points, out, extent);
}

}  // namespace paddle_ext::cpu
