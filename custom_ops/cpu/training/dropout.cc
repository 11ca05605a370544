#include "cpu/training/dropout.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/training/dropout_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

void draw_mask(float rate, float gain, float* out, int64_t count) {
  // Paddle turns each 64-bit draw into a float32 below 1, and compares that with the rate. It is
  // quicker to find the least draw that is kept, once, and then compare integers.
  uint64_t least_kept = 0;
  for (uint64_t bit = uint64_t{1} << 63; bit; bit >>= 1) {
    if (float((least_kept | bit) - 1) * 0x1p-64f < rate) least_kept |= bit;
  }
  PADDLE_EXT_FOR_ACTIVE_ISA(draw)(*random_engine(), least_kept, gain, out, count);
}

}  // namespace paddle_ext::cpu
