// The numbers in which a matrix product multiplies. What goes in and comes out is float32.
#pragma once

#include <atomic>
#include <cstdint>

namespace paddle_ext::cpu {

// Widest first.
enum class Precision { kFloat32, kInt16, kInt8 };

// What a layer allows. Each array has a number for each input channel, or is null.
struct Rounding {
  Precision narrowest = Precision::kFloat32;
  const float* gains = nullptr;  // a channel is multiplied by its gain, and its weights divided
  const float* means = nullptr;  // of the integers that int8 makes of it, less their zero
};

// Whether a product is large enough to repay turning its rows into integers.
constexpr bool gains_from_integers(int64_t depth, int64_t columns) {
  return depth >= 16 && columns >= 16 && depth * columns >= 1024;
}

// Without VNNI, int8 is no faster than int16, which then runs in its place. While this is set, a
// slow kernel gives int8's own results on any processor, so that their error can be measured.
inline std::atomic<bool> insists_on_int8{false};

}  // namespace paddle_ext::cpu
