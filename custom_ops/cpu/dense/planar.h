// Dense convolution of NCHW images, and its gradients, as matrix products with pixels in the lanes.
//
//                     a block of pixels
//                    [ x  x  x  x  x ]   a row for each channel, and for each tap of a wider filter
//                    [ x  x  x  x  x ]
//   [ w  w ]         [ y  y  y  y  y ]   y  = w  x
//   [ w  w ]         [ y  y  y  y  y ]   dx = w' dy
//   [ w  w ]         [ y  y  y  y  y ]   dw = dy x', summed over the blocks
//
// A block is part of one image, or several whole images when they are small. The shape alone fixes
// the blocks and the order of every sum.
//
// That suits 1x1 filters and stems. Other layers repay a transposition to channels-last and back,
// and run as cpu/training/layer.h says.
#pragma once

#include "core/conv_shape.h"

namespace paddle_ext::cpu {

// No size is 0. The weights are [outputs, inputs / groups, height.taps, width.taps].
struct PlanarShape {
  int64_t batch, inputs, outputs;
  ConvAxis height, width;
  int64_t groups = 1;
};

// `bias` may be null.
void planar_forward(const PlanarShape&, const float* x, const float* weights, const float* bias,
                    float* y);

// Each may be null.
struct PlanarGradients {
  float *dx, *dweights, *dbias;
};
void planar_backward(const PlanarShape&, const float* x, const float* weights, const float* dy,
                     const PlanarGradients&);

}  // namespace paddle_ext::cpu
