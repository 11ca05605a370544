// The aclnn operators, on device pointers. Each only queues work: none waits for the stream.
// Each returns false, having queued nothing, when this chip or this CANN cannot do the job.
#pragma once

#include <functional>
#include <memory>

#include "core/conv_shape.h"
#include "npu/acl.h"

namespace paddle_ext::npu {

struct Queue {
  acl::Stream stream;
  // Memory that may be released as soon as the work that uses it is on the stream.
  std::function<std::shared_ptr<void>(uint64_t bytes)> allocate;
};

// A dense tensor. A null `data` stands for an absent one.
struct View {
  const void* data;
  Dims dims;
  acl::DataType type;
};

// Images are NCHW, and the padding is the same on both sides of an axis.
struct Convolution {
  Dims strides, paddings, dilations;
  int64_t channels;
  acl::CubeMath cube_math;

  bool is_within_limits() const;
};

bool depthwise_forward(const Queue&, const Convolution&, const View& x, const View& weight,
                       const View& bias, const View& y);

// All three gradients must be real tensors, wanted or not, for older CANN.
bool depthwise_backward(const Queue&, const Convolution&, const View& x, const View& weight,
                        const View& dy, const bool (&wanted)[3], const View& dx,
                        const View& dweight, const View& dbias);

// How many boxes to pad aclnnIou's second set to. The source of CANN 9.0 appears to mishandle a
// last, partial block of 64 once the set outgrows one tile, of about 5,056 boxes.
inline int64_t safe_iou_count(int64_t boxes) {
  return boxes > 4096 ? (boxes + 63) / 64 * 64 : boxes;
}

// Corner boxes. `over_second` divides by the second set's area instead of the union. Nothing is
// clamped: the result for an empty box is meaningless.
bool iou(const Queue&, const View& first, const View& second, bool over_second, bool pixel_offset,
         bool aligned, const View& out);

}  // namespace paddle_ext::npu
