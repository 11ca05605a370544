// The gradients of the kChannels kernel for a trained layer: a row at a time, on the calling
// thread, and from rings that hold only the latest rows of x and dy. Pixels lie
// pixel_step_for(channels) apart.
#pragma once

#include "cpu/depthwise/packed.h"
#include "cpu/depthwise/tile_plan.h"

namespace paddle_ext::cpu {

class RingGradients {
 public:
  // The shape is NHWC, with no multiplier and at least four channels. The rings hold so many rows.
  RingGradients(const ConvShape&, const float* weights, int64_t x_rows, int64_t dy_rows);

  // The floats in a set of sums for the filters' gradient. They must start on a cache line.
  int64_t sums_size() const { return packed_.filters().size() / sizeof(float); }
  // Adds what one row of dy contributes.
  void add_to_filters(int64_t row, const float* x, const float* dy, float* sums) const;
  // Puts the sums in the order of the weights.
  void unpack(float* sums, float* dweights) const;

  // `dx` is that one row.
  void make_dx(int64_t row, const float* dy, float* dx) const;

 private:
  PackedDepthwise packed_;
  int64_t channels_, taps_;
  Stencil of_filters_, of_input_;
};

}  // namespace paddle_ext::cpu
