// What a device must provide for boxes. Tensors are checked, dense, not empty, on one place, and
// either both float32 or both float64.
#pragma once

#include "core/box_shape.h"
#include "ops/paddle/tensors.h"

namespace paddle_ext::ops {

struct BoxCall {
  BoxShape shape;
  BoxOptions options;
  Tensor boxes1, boxes2;
};

struct BoxBackend {
  Tensor (*similarity)(const BoxCall&);
  // The best values and their indices. Pairs with a NaN never win; NaN and -1 when all have one.
  Tensors (*match)(const BoxCall&);
  // The gradient of one set for each entry of the broadcast batch: [batches, boxes, numbers].
  Tensor (*gradient)(const BoxCall&, bool of_first, const Tensor& dy);
};

}  // namespace paddle_ext::ops
