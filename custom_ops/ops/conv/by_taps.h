// Depthwise convolution as a sum over the filter's taps, from slices and elementwise ops alone.
// It is for an npu whose CANN cannot convolve: Paddle's convolution there calls the same operators
// and ignores their status, so it would return memory that nothing wrote.
#pragma once

#include "ops/conv/composed.h"

namespace paddle_ext::ops::conv_by_taps {

using conv_composed::PlainForm;

// Along one axis, the `count` outputs from `out` on are those at which a tap misses the padding.
// They read the inputs from `in` on, `step` apart.
struct Reach {
  int64_t out, in, step, count;

  Reach(const ConvAxis& axis, int64_t tap) {
    const int64_t shift = tap * axis.dilation - axis.pad_before;
    const auto first_to_reach = [&](int64_t input) {
      return std::clamp<int64_t>((input - shift + axis.stride - 1) / axis.stride, 0, axis.out);
    };
    out = first_to_reach(0);
    count = first_to_reach(axis.in) - out;
    in = out * axis.stride + shift;
    step = count > 1 ? axis.stride : 1;
  }

  int64_t span() const { return (count - 1) * step + 1; }
};

// One position of the filter. Images are [batch, channels, multiplier or 1, height, width].
class Tap {
 public:
  Tap(const ConvShape& shape, int64_t index)
      : shape_(shape),
        index_(index),
        h_(shape.height, index / shape.width.taps),
        w_(shape.width, index % shape.width.taps) {}

  bool reads_only_padding() const { return h_.count == 0 || w_.count == 0; }

  Tensor of_weight(const Tensor& weight) const {
    const Tensor flat = api::reshape(weight, {1, shape_.channels, -1, 1, shape_.taps()});
    return api::slice(flat, {4}, {index_}, {index_ + 1}, {1}, {});
  }
  Tensor of_input(const Tensor& x) const {
    return api::strided_slice(x, {3, 4}, {h_.in, w_.in}, {h_.in + h_.span(), w_.in + w_.span()},
                              {h_.step, w_.step});
  }
  Tensor of_output(const Tensor& y) const {
    return api::slice(y, {3, 4}, {h_.out, w_.out}, {h_.out + h_.count, w_.out + w_.count}, {1, 1},
                      {});
  }

  // The reverse of of_output and of_input: each puts a part in its place, among zeros.
  Tensor as_output(const Tensor& part) const {
    return placed(part, h_.out, w_.out, shape_.height.out, shape_.width.out);
  }
  Tensor as_input(const Tensor& part) const {
    const Tensor cells = api::pad(api::reshape(part, {-1, h_.count, 1, w_.count, 1}),
                                  {0, 0, 0, 0, 0, int(h_.step - 1), 0, 0, 0, int(w_.step - 1)}, 0);
    const Tensor spread = api::reshape(
        cells, {shape_.batch, shape_.channels, 1, h_.count * h_.step, w_.count * w_.step});
    return placed(api::slice(spread, {3, 4}, {0, 0}, {h_.span(), w_.span()}, {1, 1}, {}), h_.in,
                  w_.in, shape_.height.in, shape_.width.in);
  }

 private:
  static Tensor placed(const Tensor& part, int top, int left, int height, int width) {
    const int bottom = height - top - part.dims()[3], right = width - left - part.dims()[4];
    return api::pad(part, {0, 0, 0, 0, 0, 0, top, bottom, left, right}, 0);
  }

  const ConvShape& shape_;
  int64_t index_;
  Reach h_, w_;
};

// Half precision is summed in float32, and rounded once.
inline Tensor widened(const Tensor& x) {
  return is_half(x.dtype()) ? api::cast(x, DataType::FLOAT32) : x;
}

inline Tensor by_channel(const ConvShape& shape, const Tensor& image) {
  const Tensor nchw = PlainForm(shape).to_nchw(widened(image));
  return api::reshape(nchw, {shape.batch, shape.channels, -1, nchw.dims()[2], nchw.dims()[3]});
}

inline Tensor as_image(const ConvShape& shape, const Tensor& x, DataType type) {
  const Tensor nchw = api::reshape(x, {shape.batch, -1, x.dims()[3], x.dims()[4]});
  return as_type(PlainForm(shape).from_nchw(nchw), type);
}

inline Tensor forward(const ConvCall& call, const Tensor& x, const Tensor& weight,
                      const Tensor& bias) {
  const ConvShape& shape = call.shape;
  const Tensor input = by_channel(shape, x), filters = widened(weight);
  Tensor y = filled_tensor(
      {shape.batch, shape.channels, shape.multiplier(), shape.height.out, shape.width.out}, 0,
      input.dtype(), x.place());
  for (int64_t index = 0; index < shape.taps(); ++index) {
    const Tap tap(shape, index);
    if (tap.reads_only_padding()) continue;
    y = api::add(y, tap.as_output(api::multiply(tap.of_input(input), tap.of_weight(filters))));
  }
  if (bias.defined()) y = api::add(y, api::reshape(widened(bias), {1, shape.channels, -1, 1, 1}));
  return as_image(shape, y, x.dtype());
}

inline ConvGradients backward(const ConvCall& call, const Tensor& x, const Tensor& weight,
                              const Tensor& dy, WantedConvGradients wanted) {
  const ConvShape& shape = call.shape;
  const Tensor input = by_channel(shape, x), upstream = by_channel(shape, dy);
  const Tensor filters = widened(weight);
  const auto zeros = [&](const Dims& dims) {
    return filled_tensor(dims, 0, input.dtype(), x.place());
  };
  const auto per_filter = [](const Tensor& image) { return api::sum(image, {0, 3, 4}); };

  Tensor dx = wanted.x ? zeros(input.shape()) : Tensor();
  Tensors dtaps(shape.taps(), zeros({shape.channels, shape.multiplier()}));
  for (int64_t index = 0; index < shape.taps(); ++index) {
    const Tap tap(shape, index);
    if (tap.reads_only_padding()) continue;
    const Tensor reached = tap.of_output(upstream);
    if (wanted.x) {
      const Tensor each = api::multiply(reached, tap.of_weight(filters));
      dx = api::add(dx, tap.as_input(api::sum(each, {2})));
    }
    if (wanted.weight) dtaps[index] = per_filter(api::multiply(reached, tap.of_input(input)));
  }

  const auto finished = [&](const Tensor& sums, const Dims& dims) {
    return as_type(api::reshape(sums, dims), x.dtype());
  };
  return {wanted.x ? as_image(shape, dx, x.dtype()) : Tensor(),
          wanted.weight ? finished(api::stack(dtaps, 2), shape.weight_dims()) : Tensor(),
          wanted.bias ? finished(per_filter(upstream), {shape.out_channels}) : Tensor()};
}

}  // namespace paddle_ext::ops::conv_by_taps
