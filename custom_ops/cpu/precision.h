// The numbers in which a matrix product multiplies. What goes in and comes out is float32.
#pragma once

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

}  // namespace paddle_ext::cpu
