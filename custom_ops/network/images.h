// A view of NHWC images, from which a step takes one cpu::Image at a time.
#pragma once

#include "network/view.h"

namespace paddle_ext::network {

struct Images {
  int buffer = -1;
  int64_t offset = 0, height = 0, width = 0, channels = 0, pixel_step = 0;

  Images() = default;
  explicit Images(const View& view) : buffer(view.buffer), offset(view.offset) {
    if (!view.exists()) return;
    check_element<float>(view.type);
    channels = view.dims[1], height = view.dims[2], width = view.dims[3];
    pixel_step = view.transposed(kChannelsLast).as_rows().value().steps[0];
  }

  cpu::Image at(const Buffers& buffers, int64_t image) const {
    if (buffer < 0) return {};
    return {static_cast<float*>(buffers[buffer]) + offset + image * height * width * pixel_step,
            width, pixel_step, height};
  }
};

}  // namespace paddle_ext::network
