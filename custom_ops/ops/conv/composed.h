// Depthwise convolution through Paddle's own ops, for devices without a kernel of ours.
#pragma once

#include "ops/conv/backend.h"

namespace paddle::experimental {
// Paddle 2.6 to 3.3 export this, but their wheels leave out its header.
void depthwise_conv2d_grad(const Tensor& input, const Tensor& filter, const Tensor& out_grad,
                           const std::vector<int>& strides, const std::vector<int>& paddings,
                           const std::string& padding_algorithm, int groups,
                           const std::vector<int>& dilations, const std::string& data_format,
                           Tensor* input_grad, Tensor* filter_grad);
}  // namespace paddle::experimental

namespace paddle_ext::ops::conv_composed {

// Restates a convolution in NCHW with even padding, the only form that every device gets right.
class PlainForm {
 public:
  explicit PlainForm(const ConvShape& shape) : shape_(shape) {}

  std::vector<int> strides() const { return {int(shape_.height.stride), int(shape_.width.stride)}; }
  std::vector<int> paddings() const { return {even_pad(shape_.height), even_pad(shape_.width)}; }
  std::vector<int> dilations() const {
    return {int(shape_.height.dilation), int(shape_.width.dilation)};
  }
  Dims output_dims() const {
    return {shape_.batch, shape_.out_channels, shape_.height.out, shape_.width.out};
  }

  Tensor to_nchw(const Tensor& image) const {
    return shape_.channels_last ? api::transpose(image, {0, 3, 1, 2}) : image;
  }
  Tensor from_nchw(const Tensor& image) const {
    return shape_.channels_last ? api::transpose(image, {0, 2, 3, 1}) : image;
  }

  Tensor input(const Tensor& x) const {
    if (is_even()) return to_nchw(x);
    const ConvAxis &h = shape_.height, &w = shape_.width;
    return api::pad(to_nchw(x), {0, 0, 0, 0, before(h), after(h), before(w), after(w)}, 0);
  }

  Tensor input_gradient(const Tensor& dx) const {
    if (is_even()) return from_nchw(dx);
    const ConvAxis &h = shape_.height, &w = shape_.width;
    return from_nchw(api::slice(dx, {2, 3}, {before(h), before(w)},
                                {before(h) + h.in, before(w) + w.in}, {1, 1}, {}));
  }

 private:
  static int even_pad(const ConvAxis& axis) { return std::min(axis.pad_before, axis.pad_after); }
  static int before(const ConvAxis& axis) { return axis.pad_before - even_pad(axis); }
  static int after(const ConvAxis& axis) { return axis.pad_after - even_pad(axis); }
  bool is_even() const {
    return shape_.height.pad_before == shape_.height.pad_after &&
           shape_.width.pad_before == shape_.width.pad_after;
  }

  const ConvShape& shape_;
};

inline Tensor forward(const ConvCall& call, const Tensor& x, const Tensor& weight,
                      const Tensor& bias) {
  const PlainForm form(call.shape);
  const Tensor y = api::depthwise_conv2d(form.input(x), weight, form.strides(), form.paddings(),
                                         "EXPLICIT", call.shape.channels, form.dilations(), "NCHW");
  return form.from_nchw(bias.defined() ? api::add(y, api::reshape(bias, {1, -1, 1, 1})) : y);
}

inline ConvGradients backward(const ConvCall& call, const Tensor& x, const Tensor& weight,
                              const Tensor& dy, WantedConvGradients wanted) {
  const PlainForm form(call.shape);
  const Tensor upstream = form.to_nchw(dy);
  ConvGradients result;
  if (wanted.x || wanted.weight) {
    api::depthwise_conv2d_grad(form.input(x), weight, upstream, form.strides(), form.paddings(),
                               "EXPLICIT", call.shape.channels, form.dilations(), "NCHW",
                               wanted.x ? &result.x : nullptr,
                               wanted.weight ? &result.weight : nullptr);
  }
  if (wanted.x) result.x = form.input_gradient(result.x);
  if (wanted.bias) result.bias = api::sum(upstream, {0, 2, 3});
  return result;
}

inline constexpr ConvBackend kBackend{forward, backward};

}  // namespace paddle_ext::ops::conv_composed
