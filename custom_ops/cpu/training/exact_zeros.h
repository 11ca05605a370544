// Keeps Winograd's rounding out of masks and partial convolutions.
//
// That method mixes a tile's pixels, so each output is off by a little of its neighbours' size. A
// direct sum over a window of zeros is exactly the bias, and `conv(mask) > 0` or
// `conv(x * mask) / (conv(mask) + 1e-8)` relies on it. Dygraph does not show what reads a result,
// so the kernels go by their inputs:
//
//   filters that count or average    every pass sums directly
//   a window of zeros in x           its output is put back to the bias, and the backward pass sums
//                                    directly, since that output's gradient may be 1e8 times others
//   a window of zeros in dz          its dx is put back to 0
#pragma once

#include "cpu/training/layer.h"

namespace paddle_ext::cpu {

// Whether the layer's shape lets its backward pass use Winograd's method.
bool may_use_winograd_backward(const TrainedLayer&);

// Whether the filters look made to count or average: no two weights have opposite signs, or all are
// multiples of 1/256. Learned weights fail both tests within their first few, so this is cheap.
bool has_counting_filters(const TrainedLayer&);

// Whether some window of x holds only zeros, after the prologue.
bool has_zero_window(const TrainedLayer&, Matrix x);

// For one image, after y = x * filters + bias at stride 1. A null bias is 0.
void restore_zero_windows(const ConvAxis& height, const ConvAxis& width, Image x, int64_t inputs,
                          const float* bias, Image y, int64_t outputs);

}  // namespace paddle_ext::cpu
