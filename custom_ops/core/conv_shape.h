// The validated geometry of a convolution, shared by shape inference and every back end.
#pragma once

#include <vector>

#include "core/error.h"

namespace paddle_ext {

struct ConvOptions {
  // Height and width. A third number is the channels that x must have: the released op had no
  // attribute for it, and the weight's shape fixes only a multiple.
  std::vector<int> strides;
  std::vector<int> paddings;   // top, bottom, left, right
  std::vector<int> dilations;  // height, width
  bool same_padding = false;   // derive the pads from the input's size instead
  bool channels_last = false;
};

struct ConvAxis {
  int64_t in, taps, stride, dilation, pad_before, pad_after, out;

  int64_t reach() const { return (taps - 1) * dilation + 1; }
};

// Axis 0 is the height and 1 the width. The options must have been checked. Throws BadArgument.
ConvAxis make_axis(size_t index, int64_t in, int64_t taps, const ConvOptions& options);

struct ConvShape {
  int64_t batch, channels, out_channels;
  ConvAxis height, width;
  bool channels_last;

  // Throws BadArgument. Sizes that are kUnknown pass the checks and propagate.
  ConvShape(const Dims& x, const Dims& weight, const ConvOptions& options);
  // NHWC without a multiplier, from axes that make_axis has checked.
  ConvShape(int64_t batch, int64_t channels, const ConvAxis& height, const ConvAxis& width)
      : batch(batch),
        channels(channels),
        out_channels(channels),
        height(height),
        width(width),
        channels_last(true) {}

  void check_bias(const Dims& bias) const;

  int64_t multiplier() const { return out_channels / channels; }
  int64_t taps() const { return height.taps * width.taps; }
  Dims input_dims() const { return image_dims(channels, height.in, width.in); }
  Dims output_dims() const { return image_dims(out_channels, height.out, width.out); }
  Dims weight_dims() const { return {out_channels, 1, height.taps, width.taps}; }

 private:
  Dims image_dims(int64_t c, int64_t h, int64_t w) const {
    return channels_last ? Dims{batch, h, w, c} : Dims{batch, c, h, w};
  }
};

}  // namespace paddle_ext
