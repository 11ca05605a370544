// The geometry of 3x3 filters at stride 1 or 2. They do too little arithmetic to repay a copy of
// their input, so they have kernels that read the tensor where it lies. A block of output
// rows moves along the image, one vector of columns at a time:
//
//   0 0 0 0 0 0 0 0     a row of padding points at zeros
//   x[x x x x]x x x     two more input rows, each loaded at three offsets
//   ...           ->    lanes past a row's end are masked
#pragma once

#include <algorithm>

#include "core/range.h"
#include "cpu/depthwise/depthwise.h"

namespace paddle_ext::cpu {

constexpr int kWindowSide = 3, kWindowTaps = kWindowSide * kWindowSide;

// Tap k of target t reads source (t * down + k * spacing - pad) / up, where that is a whole number.
struct WindowAxis {
  int64_t sources, targets, down, up, spacing, pad;

  static WindowAxis forward(const ConvAxis& a) {
    return {a.in, a.out, a.stride, 1, a.dilation, a.pad_before};
  }
  // With the taps reversed.
  static WindowAxis input_gradient(const ConvAxis& a) {
    return {a.out, a.in, 1, a.stride, a.dilation, (kWindowSide - 1) * a.dilation - a.pad_before};
  }

  bool fits() const {
    const int64_t stride = down * up;
    return (stride == 1 || (stride == 2 && spacing == 1)) &&
           kWindowSide * spacing <= std::min(sources, targets);
  }

  // Whether every read lies in a row or in its neighbours, at a column that a lane can count to.
  bool reads_nearby() const {
    const int64_t last = ceil_div((targets - 1) * down + (kWindowSide - 1) * spacing - pad, up);
    return pad <= sources && last < 2 * sources && sources < 1 << 29;
  }
};

struct WindowPlan {
  // Target rows computed together: one for every four registers leaves room for the weights.
  static constexpr int rows_fitting(int registers) { return registers / 4; }
  static constexpr int kShortBlock = 4;
  // Rows in one partial sum of the filter's gradient. Short sums keep the rounding error low.
  static constexpr int64_t kBandRows = 128;

  int64_t batch, channels, multiplier;
  WindowAxis y, x;
  bool reversed;

  static WindowPlan forward(const ConvShape& s) {
    return {s.batch,
            s.out_channels,
            s.multiplier(),
            WindowAxis::forward(s.height),
            WindowAxis::forward(s.width),
            false};
  }
  static WindowPlan input_gradient(const ConvShape& s) {
    return {s.batch,
            s.channels,
            1,
            WindowAxis::input_gradient(s.height),
            WindowAxis::input_gradient(s.width),
            true};
  }

  int64_t planes() const { return batch * channels; }
  int64_t source_plane(int64_t plane) const { return multiplier == 1 ? plane : plane / multiplier; }
  int64_t source_pixels() const { return y.sources * x.sources; }
  int64_t target_pixels() const { return y.targets * x.targets; }
  double operations() const {
    return planes() * (source_pixels() + target_pixels() * (1.0 + kWindowTaps / (y.up * x.up)));
  }

  // Blocks start on a row whose first tap falls on a source, which may be the row above the image.
  int64_t first_row() const { return y.up == 2 && y.pad % 2 != 0 ? -1 : 0; }
  // A taller block loads less for each row, but only at stride 1, and unless it overhangs more.
  int block_rows(int registers) const {
    const int tall = rows_fitting(registers);
    const bool gains = y.down * y.up * x.down * x.up == 1 &&
                       blocks_of(tall) * tall == blocks_of(kShortBlock) * kShortBlock;
    return gains ? tall : kShortBlock;
  }
  int64_t blocks(int registers) const { return blocks_of(block_rows(registers)); }

 private:
  // A block's rows are `spacing` apart, so that they share their sources, and blocks interleave.
  int64_t blocks_of(int rows) const {
    return y.spacing * ceil_div(y.targets - first_row(), rows * y.spacing);
  }
};

}  // namespace paddle_ext::cpu
