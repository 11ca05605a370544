// Turns a convolution's geometry into the index tables that the SIMD kernels walk.
//
// The forward pass and the input's gradient are both a correlation, made of 1-D passes along each
// axis: one for the forward pass, and one for each phase of the stride for the gradient. A kernel
// slides along one axis, and steps across the other:
//
//   inputs   i0 i1 i2 i3 i4 i5 i6 i7 i8 i9     each is loaded once
//            w0 w1 w2                          a Run: taps whose inputs are one output apart
//               w0 w1 w2 ...
//   outputs  o0 o1 o2 o3 o4 o5 o6 o7           a Tile: outputs that are summed in registers
//
// Across that axis, a Line is one output position and a Tap is one filter position. Padding along
// the sliding axis is a bit mask, and taps that meet only padding are dropped.
#pragma once

#include <cstdint>
#include <vector>

#include "core/range.h"
#include "cpu/depthwise/depthwise.h"

namespace paddle_ext::cpu {

// What the plan needs to know of the kernel that will walk it.
struct Registers {
  int64_t lanes, element_bytes, count;

  // Eight accumulators hide the FMA latency, and five weights fit beside them in sixteen
  // registers. float64 gets smaller tiles, which are much quicker to compile.
  constexpr int tile_outputs() const { return element_bytes == 4 ? 8 : 4; }
  // With 32 registers there is one more size. Networks' planes are mostly multiples of it.
  constexpr int long_tile() const {
    return count == 32 && element_bytes == 4 ? 14 : tile_outputs();
  }
  constexpr int run_taps() const { return element_bytes == 4 ? 5 : 2; }
};

// A 1-D correlation. Output o, stored at first_target + o * target_step, sums over taps t
//   source[origin + o * stride + t * spacing] * filter[first_weight + t * weight_step].
// Sources outside [0, source_size) count as zero.
struct Pass {
  int64_t outputs, first_target, target_step;
  int64_t origin, stride, source_size;
  int64_t taps, spacing, first_weight, weight_step;
};

// Element offsets in an image tensor.
struct Layout {
  int64_t channels, height, width;
  int64_t image_step, channel_step, row_step, pixel_step;

  int64_t pixels() const { return height * width; }
  int64_t plane(int64_t image, int64_t channel) const {
    return image * image_step + channel * channel_step;
  }
};

// The forward convolution and its input gradient, described alike. Target channel c sums `fan_in`
// terms; term j applies filter(c, j) to source_channel(c, j).
struct Correlation {
  int64_t batch, fan_in, fan_out, filter_width, taps;
  Layout source, target;
  std::vector<Pass> vertical, horizontal;

  static Correlation forward(const ConvShape& shape);
  static Correlation input_gradient(const ConvShape& shape);

  int64_t filter(int64_t channel, int64_t term) const { return channel * fan_in + term; }
  int64_t source_channel(int64_t channel, int64_t term) const {
    return fan_out == 1 ? filter(channel, term) : channel / fan_out;  // dividing is slow
  }
  // Taps that one output reads, on average, along an axis.
  static double mean_taps(const std::vector<Pass>& axis);
  double operations() const;
  // Prefetching pays only when the tensors come from beyond the core's share of the cache.
  bool outgrows_cache(int64_t element_bytes) const {
    return batch * (source.image_step + target.image_step) * element_bytes > 4 << 20;
  }
};

// Taps whose inputs are one output apart, so that each load serves up to `taps` outputs.
struct Run {
  int64_t source, weight;
  int taps;
  uint32_t live;  // bit i: input i lies inside the image
};

// Outputs along the sliding axis that are accumulated in registers together.
struct Tile {
  int64_t target;
  int outputs;
  Range runs;
};

// One filter position across the sliding axis.
struct Tap {
  int64_t source, weight;
};

// One output position across the sliding axis.
struct Line {
  int64_t source, target;
  Range taps;
};

// What one step along an axis is worth in each buffer.
struct Pitch {
  int64_t source, target, weight;
};

struct Stencil {
  std::vector<Tile> tiles;
  std::vector<Run> runs;
  std::vector<Line> lines;
  std::vector<Tap> taps;
  Pitch step{};  // between a tile's successive inputs, its outputs, and a run's weights

  // A guess at the sizes: for a small layer, growing the tables costs as much as the arithmetic.
  void reserve(const std::vector<Pass>& along, const std::vector<Pass>& across,
               Registers registers);
  // Tiles the targets in `targets` along the sliding axis. Returns the sources that they read.
  Range add_tiles(const std::vector<Pass>& axis, Range targets, Pitch pitch, Registers registers);
  // One line for each target across the sliding axis, its taps clipped to the image.
  void add_lines(const std::vector<Pass>& axis, Pitch pitch);
  // Has the lines wrap round, for buffers that are rings of so many elements.
  void wrap_lines(int64_t source_size, int64_t target_size);
};

// With channels in the lanes: slides along rows, one line a row. `source_pixel` and `target_pixel`
// are the distances between neighbouring pixels.
Stencil plan_channels(const Correlation& job, int64_t source_pixel, int64_t target_pixel,
                      Registers registers);

// Every `stride`-th pixel of a row from `first`, stored side by side at `offset` in a scratch row.
struct Strip {
  int64_t first, stride, count, offset;
};

// With columns in the lanes: slides down the plane, over rows copied into scratch with their
// horizontal padding and split by stride, so that every tap is one contiguous load.
struct ColumnPlan {
  struct Band {
    Range source_rows, target_rows, tiles;
  };

  Stencil stencil;
  std::vector<Band> bands;  // a few rows each, so that scratch stays in the first-level cache
  std::vector<Strip> source_strips, target_strips;
  int64_t source_pitch = 0, target_pitch = 0;
  int64_t source_rows = 0, target_rows = 0;  // of the largest band
  int64_t line_width = 0;
  bool stages_target;  // if not, the kernel addresses the tensor itself

  ColumnPlan(const Correlation& job, Registers registers, bool always_stage);

  int64_t source_size() const { return source_rows * source_pitch; }
  int64_t target_size() const { return stages_target ? target_rows * target_pitch : 0; }

 private:
  void lay_out_target(const Correlation& job, int64_t lanes);
  void lay_out_source(const Correlation& job, int64_t lanes);
  void split_into_bands(const Correlation& job, Registers registers);
};

// The filter's gradient walks the tensors as the forward pass does, so it counts as that.
enum class Direction { kForward, kInputGradient };

// From the table in choice.cc. The shape and the instruction set decide, and never the threads.
DepthwiseKernel choose_kernel(const ConvShape&, Direction, Registers);

}  // namespace paddle_ext::cpu
