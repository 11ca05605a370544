// Dropout's masks. They are those that Paddle's kernel would draw, so a seeded run stays the same.
#pragma once

#include <memory>
#include <random>

#include "cpu/strided.h"

namespace paddle_ext::cpu {

// Gives the generator that paddle.seed sets.
inline std::shared_ptr<std::mt19937_64> (*random_engine)() = nullptr;

// Each number is 0 with probability `rate`, which is below 1, and otherwise `gain`.
void draw_mask(float rate, float gain, float* out, int64_t count);

// The same draws, with a bit for each number that is kept. Each row starts a word of 32 bits.
void draw_bits(float rate, void* words, Extent);

}  // namespace paddle_ext::cpu
