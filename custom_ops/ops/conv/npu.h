// Depthwise convolution through aclnn, or tap by tap where aclnn cannot do it.
#pragma once

#include <optional>

#include "npu/chip.h"
#include "ops/conv/by_taps.h"
#include "ops/paddle/npu_device.h"

namespace paddle_ext::ops::conv_npu {

using conv_composed::PlainForm;

// Empty when aclnn is not to be asked.
inline std::optional<npu::Convolution> plan(const ConvCall& call, const PlainForm& form,
                                            DataType type) {
  const auto wide = [](const std::vector<int>& values) {
    return Dims(values.begin(), values.end());
  };
  npu::Convolution conv{
      wide(form.strides()), wide(form.paddings()), wide(form.dilations()), call.shape.channels, {}};
  if (type == DataType::FLOAT64 || !conv.is_within_limits()) return {};
  const npu::Chip chip = npu::Chip::current();
  if (!chip.has_convolution()) return {};
  conv.cube_math = chip.cube_math(call.cube_math_type, acl_type(type));
  return conv;
}

inline Tensor forward(const ConvCall& call, const Tensor& x, const Tensor& weight,
                      const Tensor& bias) {
  const NpuDevice device(x.place());
  const PlainForm form(call.shape);
  if (const auto conv = plan(call, form, x.dtype())) {
    const Tensor input = form.input(x), y = api::empty(form.output_dims(), x.dtype(), x.place());
    if (npu::depthwise_forward(device.queue(), *conv, view_of(input), view_of(weight),
                               view_of(bias), view_of(y))) {
      return form.from_nchw(y);
    }
  }
  return conv_by_taps::forward(call, x, weight, bias);
}

inline ConvGradients backward(const ConvCall& call, const Tensor& x, const Tensor& weight,
                              const Tensor& dy, WantedConvGradients wanted) {
  const NpuDevice device(x.place());
  const PlainForm form(call.shape);
  if (const auto conv = plan(call, form, x.dtype())) {
    const auto allocate = [&](const Dims& dims) { return api::empty(dims, x.dtype(), x.place()); };
    const Tensor input = form.input(x), upstream = form.to_nchw(dy);
    const Tensor dx = allocate(input.shape()), dweight = allocate(weight.shape());
    const Tensor dbias = allocate({call.shape.out_channels});
    if (npu::depthwise_backward(device.queue(), *conv, view_of(input), view_of(weight),
                                view_of(upstream), {wanted.x, wanted.weight, wanted.bias},
                                view_of(dx), view_of(dweight), view_of(dbias))) {
      return {wanted.x ? form.input_gradient(dx) : Tensor(), dweight, dbias};
    }
  }
  return conv_by_taps::backward(call, x, weight, dy, wanted);
}

inline constexpr ConvBackend kBackend{forward, backward};

}  // namespace paddle_ext::ops::conv_npu
