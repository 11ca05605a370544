// A convolution or a linear layer whose weights change at every step, on channels-last images.
//
// A tensor crosses memory as seldom as it can. A layer normalises and activates its input as it
// loads it, a unit at a time, and takes the next norm's statistics as it writes its output:
//
//   forward    x --prologue--> [a] --weights--> z, and its moments
//   backward   du, z --the next norm--> [dz] --weights--> [da] --prologue--> dx, and its sums
//              x --prologue--> [a], [dz] --> dweights                        [ ]: in cache only
//
// The shape alone cuts the units into parts, whose sums are added in order. So no result depends on
// the number of threads. heavy.h has another way for layers with many weights.
#pragma once

#include "core/conv_shape.h"
#include "cpu/training/rows.h"

namespace paddle_ext::cpu {

// Each batch is a Matrix with a row for each pixel of each image.
struct TrainedLayer {
  int64_t batch, inputs, outputs, groups;
  ConvAxis height, width;
  const float* weights;  // [outputs, inputs / groups, height.taps, width.taps]
  bool is_linear;        // then they are [inputs, outputs]
  Prologue prologue;
  bool sums_directly = false;  // not by Winograd's method; each pass sets it, as exact_zeros.h says

  static constexpr ConvAxis kOnePixel{1, 1, 1, 1, 0, 0, 1};
  static TrainedLayer linear(int64_t rows, int64_t inputs, int64_t outputs, const float* weights,
                             Prologue prologue = {}) {
    return {rows, inputs, outputs, 1, kOnePixel, kOnePixel, weights, true, prologue};
  }

  int64_t taps() const { return height.taps * width.taps; }
  int64_t depth() const { return inputs / groups * taps(); }
  int64_t pixels() const { return batch * height.out * width.out; }
  double multiply_adds() const { return double(pixels()) * depth() * outputs; }
};

// `bias` and `moments` may be null.
void layer_forward(const TrainedLayer&, Matrix x, const float* bias, Matrix z, float* moments);

struct Upstream {
  Matrix du, z;  // without a norm, du is z's own gradient and z is not read
  NormGradient norm;
};

// What is not wanted is null. x is read for dweights, and for dx if there is a prologue. Where
// may_use_tiles_backward holds, it is also searched for windows of zeros, unless it is null.
struct LayerGradients {
  Matrix dx;  // of what the prologue's function is applied to
  float *dweights, *dbias;
  float* dnorm;  // as ChannelSums::write_gradients; it needs dx
};

void layer_backward(const TrainedLayer&, Matrix x, const Upstream&, const LayerGradients&);

}  // namespace paddle_ext::cpu
