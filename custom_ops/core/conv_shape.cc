#include "core/conv_shape.h"

#include <algorithm>

namespace paddle_ext {
namespace {

void check_list(const char* name, const std::vector<int>& values, size_t count, int least) {
  require(values.size() == count, name, " must hold ", count, " numbers, got ", values);
  require(*std::min_element(values.begin(), values.end()) >= least, name, " must be at least ",
          least, ", got ", values);
}

}  // namespace

ConvAxis make_axis(size_t index, int64_t in, int64_t taps, const ConvOptions& options) {
  const char* name = index == 0 ? "height" : "width";
  require(in != 0, "x must have a positive ", name, ", got 0");
  require(taps != 0, "weight must have a positive ", name, ", got 0");
  ConvAxis axis{in,
                taps,
                options.strides[index],
                options.dilations[index],
                options.paddings[2 * index],
                options.paddings[2 * index + 1],
                kUnknown};
  if (in == kUnknown || taps == kUnknown) return axis;

  const int64_t reach = axis.reach();
  if (options.same_padding) {
    const int64_t last_start = (in - 1) / axis.stride * axis.stride;
    const int64_t total = std::max<int64_t>(last_start + reach - in, 0);
    axis.pad_before = total / 2;
    axis.pad_after = total - axis.pad_before;
  }
  const int64_t padded = in + axis.pad_before + axis.pad_after;
  // Paddle rounds towards zero, which gives one output to a filter that overhangs by under a
  // stride.
  require(padded + axis.stride > reach, "x must cover the filter, got a padded ", name, " of ",
          padded, " where weight spans ", reach, " at dilation ", axis.dilation,
          "; add padding or use a larger input");
  axis.pad_after += std::max<int64_t>(reach - padded, 0);
  axis.out = (padded - reach) / axis.stride + 1;
  return axis;
}

ConvShape::ConvShape(const Dims& x, const Dims& weight, const ConvOptions& options)
    : channels_last(options.channels_last) {
  const char* format = channels_last ? "NHWC" : "NCHW";
  require(x.size() == 4, "x must be 4-D (", format, "), got shape ", x);
  require(weight.size() == 4 && could_match(weight[1], 1),
          "weight must have shape [channels * multiplier, 1, height, width], got ", weight);
  const bool fixes_channels = options.strides.size() == 3;
  check_list("stride", options.strides, 2 + fixes_channels, 1);
  check_list("padding", options.paddings, 4, 0);
  check_list("dilation", options.dilations, 2, 1);

  batch = x[0];
  channels = x[channels_last ? 3 : 1];
  out_channels = weight[0];
  require(channels != 0, "x must have at least one channel, got shape ", x);
  if (fixes_channels) {
    require(could_match(channels, options.strides[2]), "x must have the layer's ",
            options.strides[2], " channels, got ", channels, "; check that x, of shape ", x,
            ", is ", format);
  }
  require(channels == kUnknown || out_channels == kUnknown ||
              (out_channels > 0 && out_channels % channels == 0),
          "weight must hold a positive multiple of x's ", channels, " channels, got shape ", weight,
          "; check that x, of shape ", x, ", is ", format);
  height = make_axis(0, x[channels_last ? 1 : 2], weight[2], options);
  width = make_axis(1, x[channels_last ? 2 : 3], weight[3], options);
}

void ConvShape::check_bias(const Dims& bias) const {
  require(bias.size() == 1 && could_match(bias[0], out_channels), "bias must have shape [",
          out_channels, "], one value for each filter, got ", bias);
}

}  // namespace paddle_ext
