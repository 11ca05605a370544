// Dense convolution of NCHW images, and its gradients, as im2col and GEMM with pixels in the lanes.
//
//                     a block of pixels
//                    [ x  x  x  x  x ]   a row for each channel, and for each tap of a wider filter
//                    [ x  x  x  x  x ]
//   [ w  w ]         [ y  y  y  y  y ]   y  = w  x
//   [ w  w ]         [ y  y  y  y  y ]   dx = w' dy
//   [ w  w ]         [ y  y  y  y  y ]   dw = dy x', summed over the blocks
//
// A block is part of one image, or several whole images when they are small. The shape alone fixes
// the blocks and the order of every sum. Layers with few weights have microkernels of their own,
// in nchw_gemm_simd.h.
#pragma once

#include "cpu/training/nchw.h"

namespace paddle_ext::cpu {

// For a layer without groups.
void nchw_gemm_forward(const TrainedLayer&, const float* x, const float* bias, float* y);
void nchw_gemm_backward(const TrainedLayer&, const float* x, const float* dy, const NchwGradients&);

}  // namespace paddle_ext::cpu
