// A trained convolution on dense NCHW tensors, which is how dygraph holds them. It runs either in
// that layout (nchw_gemm.h), or transposed to NHWC and back (layer.h).
#pragma once

#include "cpu/training/layer.h"

namespace paddle_ext::cpu {

// The layer has no prologue, and no size is 0. `bias` may be null.
void nchw_forward(const TrainedLayer&, const float* x, const float* bias, float* y);

// Each may be null.
struct NchwGradients {
  float *dx, *dweights, *dbias;
};
void nchw_backward(const TrainedLayer&, const float* x, const float* dy, const NchwGradients&);

}  // namespace paddle_ext::cpu
