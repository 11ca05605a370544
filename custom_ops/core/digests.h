// The digests by which stored weights are checked. A kernel has no library to ask for them.
#pragma once

#include <array>
#include <cstdint>

#include "core/range.h"

namespace paddle_ext {

// The sum of (2i + 1) times the bits of number i, modulo 2^64. It runs as fast as memory does.
uint64_t weighted_sum(const float* numbers, Range indices);

// Of a message that is a whole number of 64-byte blocks, by FIPS 180-4.
class Sha256 {
 public:
  Sha256();
  void add_blocks(const void* blocks, int64_t count);
  std::array<uint8_t, 32> finish();

 private:
  std::array<uint32_t, 8> state_;
  std::array<uint32_t, 64> round_constants_;
  uint64_t bits_ = 0;
};

}  // namespace paddle_ext
