// Depthwise convolution of NCHW or NHWC tensors. Five kernels differ in what a vector holds:
//
//   kFlat, kWindows, kColumns   kChannels                   kTransposed
//   columns of one row          channels of one pixel       one pixel of several planes
//   . [a b c d] . .             [c0 c1 c2 c3] c4 ...        plane 0  . a . .
//   .  . . . .  . .                                         plane 1  . b . .  ->  [a b c d]
//
//   kFlat         3x3 filters at stride 1 on small float32 NCHW planes, each as one long row
//   kWindows      3x3 filters on wide float32 NCHW planes, read where they lie
//   kColumns      anything, through a band of padded rows in scratch
//   kChannels     NHWC without a multiplier, read where it lies
//   kTransposed   small NCHW planes, transposed into scratch and back
//
// choice.cc has the table that chooses among them. A network, whose filters are packed once, uses
// packed.h instead.
//
// Tensors are dense, and outputs need not be initialised. T is float or double.
#pragma once

#include "core/conv_shape.h"

namespace paddle_ext::cpu {

enum class DepthwiseKernel { kBest, kWindows, kColumns, kChannels, kTransposed, kFlat };

// The tensors of a convolution's backward pass. dx may be null; so may dweight and dbias, together.
template <class T>
struct Backward {
  const T *x, *weight, *dy;
  T *dx, *dweight, *dbias;
};

// `bias` may be null.
template <class T>
void depthwise_forward(const ConvShape&, const T* x, const T* weight, const T* bias, T* y);

template <class T>
void depthwise_backward(const ConvShape&, const Backward<T>&);

}  // namespace paddle_ext::cpu
