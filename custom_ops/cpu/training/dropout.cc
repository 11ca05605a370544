#include "cpu/training/dropout.h"

namespace paddle_ext::cpu {

// Flattened, or the linker would take the engine's refill from Paddle, where it is not vectorised.
[[gnu::flatten]] void draw_mask(float rate, float gain, float* out, int64_t count) {
  // Paddle turns each draw into a float32 below 1. It is quicker to find, once, the draws that
  // lose.
  uint64_t least_kept = 0;
  for (uint64_t bit = uint64_t{1} << 63; bit; bit >>= 1) {
    if (float((least_kept | bit) - 1) * 0x1p-64f < rate) least_kept |= bit;
  }
  const std::shared_ptr<std::mt19937_64> engine = random_engine();
  const float choices[] = {0, gain};
  for (int64_t i = 0; i < count; ++i) out[i] = choices[(*engine)() >= least_kept];
}

}  // namespace paddle_ext::cpu
