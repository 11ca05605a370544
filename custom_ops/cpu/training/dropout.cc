#include "cpu/training/dropout.h"

#define PADDLE_EXT_SIMD_SOURCE "cpu/training/dropout_simd.h"
#include "cpu/simd/for_each_isa.h"

namespace paddle_ext::cpu {

// Paddle turns each 64-bit draw into a float32 below 1, and compares that with the rate. It is
// quicker to find the least draw that is kept, once, and then compare integers.
static uint64_t least_kept_at(float rate) {
  uint64_t least_kept = 0;
  for (uint64_t bit = uint64_t{1} << 63; bit; bit >>= 1) {
    if (float((least_kept | bit) - 1) * 0x1p-64f < rate) least_kept |= bit;
  }
  return least_kept;
}

void draw_mask(float rate, float gain, float* out, int64_t count) {
  PADDLE_EXT_FOR_ACTIVE_ISA(draw)(*random_engine(), least_kept_at(rate), gain, out, count);
}

void draw_bits(float rate, void* words, Extent extent) {
  PADDLE_EXT_FOR_ACTIVE_ISA(draw_words)(*random_engine(), least_kept_at(rate),
                                        static_cast<char*>(words), extent);
}

}  // namespace paddle_ext::cpu
