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
#pragma once

#include "core/conv_shape.h"

namespace paddle_ext::cpu {

// No size is 0. The weights are [outputs, inputs, height.taps, width.taps].
struct PlanarShape {
  int64_t batch, inputs, outputs;
  ConvAxis height, width;
};

// `bias` may be null.
void planar_forward(const PlanarShape&, const float* x, const float* weights, const float* bias,
                    float* y);
void planar_input_gradient(const PlanarShape&, const float* weights, const float* dy, float* dx);
void planar_weight_gradient(const PlanarShape&, const float* x, const float* dy, float* dweights);
void planar_bias_gradient(const PlanarShape&, const float* dy, float* dbias);

}  // namespace paddle_ext::cpu
