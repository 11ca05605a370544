// Data with steps between its elements, as the kernels of a network see it.
#pragma once

#include <cstdint>

#include "core/range.h"

namespace paddle_ext::cpu {

// A step of 0 repeats a row or a column.
template <class T>
struct MatrixOf {
  T* data = nullptr;
  int64_t row_step = 0, column_step = 1;

  T* row(int64_t index) const { return data + index * row_step; }
  T& at(int64_t r, int64_t c) const { return row(r)[c * column_step]; }
  MatrixOf from(int64_t r, int64_t c) const { return {&at(r, c), row_step, column_step}; }
  MatrixOf transposed() const { return {data, column_step, row_step}; }
};
using Matrix = MatrixOf<float>;

struct Extent {
  int64_t rows, columns;
};

// One image with each pixel's channels side by side, and its rows end to end. Between two layers
// that run a few rows at a time, only the last `rows_held` rows exist.
struct Image {
  float* data = nullptr;
  int64_t width = 0, pixel_step = 0, rows_held = 0;

  float* row(int64_t y) const {
    return data + (y < rows_held ? y : y % rows_held) * width * pixel_step;
  }
};

// The step between pixels that suits so many channels. At a multiple of 512 bytes, the pixels of a
// window would compete for a few of the cache's sets.
inline int64_t pixel_step_for(int64_t channels) {
  return channels % 128 == 0 ? channels + 16 : channels;
}

}  // namespace paddle_ext::cpu
