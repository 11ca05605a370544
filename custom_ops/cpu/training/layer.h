// A convolution or a linear layer whose weights change at every step, on NHWC images.
//
// A tensor crosses memory as seldom as it can. A layer applies the batch norm and the activation
// before it (its prologue) while it loads its input, and takes the statistics for the norm after it
// while it writes its output. A name that starts with d is a gradient; rows.h draws a, u and z.
//
//   forward    x --prologue--> [a] --weights--> z, and its moments
//   backward   du, z --the next norm--> [dz] --weights--> [da] --prologue--> dx, and its sums
//              x --prologue--> [a], [dz] --> dweights                        [ ]: in cache only
//
// layer.cc has the table of kernels. No result depends on the number of threads.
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

// The gradient that reaches a layer, through the batch norm after it if there is one.
struct Upstream {
  Matrix du, z;  // without a norm, du is z's own gradient and z is not read
  NormGradient norm;
};

// What is not wanted is null.
struct LayerGradients {
  Matrix dx;  // of x, or if the prologue has a norm, of that norm's output
  float *dweights, *dbias;
  float* dnorm;  // of that norm's bias and scale, as two rows; it needs dx
};

// x is read for dweights, and for dx if there is a prologue. Otherwise it may be null; if it is
// not, a layer that may use Winograd's method searches it for windows of zeros (exact_zeros.h).
void layer_backward(const TrainedLayer&, Matrix x, const Upstream&, const LayerGradients&);

}  // namespace paddle_ext::cpu
