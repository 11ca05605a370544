// What a device must provide for depthwise convolution. Tensors are checked, dense, not empty, of
// one dtype and on one place.
#pragma once

#include "core/conv_shape.h"
#include "ops/paddle/tensors.h"

namespace paddle_ext::ops {

struct ConvCall {
  ConvShape shape;
  int cube_math_type;
};

struct WantedConvGradients {
  bool x, weight, bias;
};

// Those not wanted may be left undefined.
struct ConvGradients {
  Tensor x, weight, bias;
};

struct ConvBackend {
  // `bias` may be undefined.
  Tensor (*forward)(const ConvCall&, const Tensor& x, const Tensor& weight, const Tensor& bias);
  ConvGradients (*backward)(const ConvCall&, const Tensor& x, const Tensor& weight,
                            const Tensor& dy, WantedConvGradients);
};

}  // namespace paddle_ext::ops
