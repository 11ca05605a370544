#include "npu/operators.h"

#include <algorithm>

#include "npu/call.h"

namespace paddle_ext::npu {

bool Convolution::is_within_limits() const {
  const auto largest = [](const Dims& values) {
    return *std::max_element(values.begin(), values.end());
  };
  return largest(strides) <= 63 && largest(paddings) <= 255 && largest(dilations) <= 255 &&
         channels <= 65535;
}

bool depthwise_forward(const Queue& queue, const Convolution& conv, const View& x,
                       const View& weight, const View& bias, const View& y) {
  const Dims kernel_size{weight.dims[2], weight.dims[3]};
  return call(cann().depthwise, queue, describe(x).get(), describe(weight).get(),
              describe(kernel_size).get(), describe(bias).get(), describe(conv.strides).get(),
              describe(conv.paddings).get(), describe(conv.dilations).get(), describe(y).get(),
              conv.cube_math);
}

bool depthwise_backward(const Queue& queue, const Convolution& conv, const View& x,
                        const View& weight, const View& dy, const bool (&wanted)[3], const View& dx,
                        const View& dweight, const View& dbias) {
  constexpr int64_t kMostTaps = 255;
  if (std::max(weight.dims[2], weight.dims[3]) > kMostTaps) return false;
  return call(cann().convolution_backward, queue, describe(dy).get(), describe(x).get(),
              describe(weight).get(), describe(dbias.dims).get(), describe(conv.strides).get(),
              describe(conv.paddings).get(), describe(conv.dilations).get(), /*transposed=*/false,
              /*output padding*/ describe(Dims{0, 0}).get(), int(conv.channels),
              describe(wanted).get(), conv.cube_math, describe(dx).get(), describe(dweight).get(),
              describe(dbias).get());
}

bool iou(const Queue& queue, const View& first, const View& second, bool over_second,
         bool pixel_offset, bool aligned, const View& out) {
  // CANN's "eps" is added to every width and height.
  return call(cann().iou, queue, describe(first).get(), describe(second).get(),
              over_second ? "iof" : "iou", pixel_offset ? 1.0f : 0.0f, aligned,
              describe(out).get());
}

}  // namespace paddle_ext::npu
