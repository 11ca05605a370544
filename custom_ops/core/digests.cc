#include "core/digests.h"

#include <cmath>
#include <cstring>

namespace paddle_ext {
namespace {

uint32_t rotated(uint32_t x, int by) { return x >> by | x << (32 - by); }

uint32_t fraction_bits(double x) { return uint32_t((x - std::floor(x)) * 0x1p32); }

}  // namespace

uint64_t weighted_sum(const float* numbers, Range indices) {
  uint64_t sum = 0;
  for (int64_t i = indices.begin; i < indices.end; ++i) {
    uint32_t bits;
    std::memcpy(&bits, numbers + i, sizeof bits);
    sum += uint64_t(2 * i + 1) * bits;
  }
  return sum;
}

// The constants are the fractions of the square and cube roots of the first primes.
Sha256::Sha256() {
  for (size_t found = 0, n = 2; found < round_constants_.size(); ++n) {
    size_t divisor = 2;
    while (n % divisor != 0) ++divisor;
    if (divisor < n) continue;
    if (found < state_.size()) state_[found] = fraction_bits(std::sqrt(n));
    round_constants_[found++] = fraction_bits(std::cbrt(n));
  }
}

void Sha256::add_blocks(const void* blocks, int64_t count) {
  bits_ += 512 * count;
  for (auto* block = static_cast<const char*>(blocks); count-- > 0; block += 64) {
    uint32_t w[64];
    std::memcpy(w, block, 64);
    for (int i = 0; i < 16; ++i) w[i] = __builtin_bswap32(w[i]);
    for (int i = 16; i < 64; ++i) {
      const uint32_t far = w[i - 15], near = w[i - 2];
      w[i] = w[i - 16] + (rotated(far, 7) ^ rotated(far, 18) ^ far >> 3) + w[i - 7] +
             (rotated(near, 17) ^ rotated(near, 19) ^ near >> 10);
    }
    std::array<uint32_t, 8> v = state_;
#pragma GCC unroll 8
    for (int i = 0; i < 64; ++i) {
      const auto [a, b, c, d, e, f, g, h] = v;
      const uint32_t choice = h + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) +
                              ((e & f) ^ (~e & g)) + round_constants_[i] + w[i];
      const uint32_t majority =
          (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      v = {choice + majority, a, b, c, d + choice, e, f, g};
    }
    for (int i = 0; i < 8; ++i) state_[i] += v[i];
  }
}

std::array<uint8_t, 32> Sha256::finish() {
  const uint64_t padding[8] = {0x80, 0, 0, 0, 0, 0, 0, __builtin_bswap64(bits_)};
  add_blocks(padding, 1);
  std::array<uint8_t, 32> digest;
  for (int i = 0; i < 32; ++i) digest[i] = state_[i / 4] >> (24 - i % 4 * 8);
  return digest;
}

}  // namespace paddle_ext
