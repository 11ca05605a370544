// paddle_ext_conv2d and paddle_ext_linear, each also with _bias: a dense or grouped NCHW
// convolution, and a product with a weight of shape [inputs, outputs].
#pragma once

#include <numeric>

#include "cpu/training/nchw.h"
#include "ops/training/arguments.h"

namespace paddle_ext::ops::dense_conv {

inline constexpr char kOp[] = "conv2d";

struct Attributes {
  ConvOptions options;
  int wanted;

  template <class Field>
  void list(Field field) {
    field("strides", options.strides);
    field("paddings", options.paddings);
    field("dilations", options.dilations);
    field("same_padding", options.same_padding);
    field("wanted", wanted);
  }
};

// A linear layer if the weight has two axes, and otherwise a convolution. There is no attribute for
// the groups: they are the channels of x over those of a filter.
class Product {
 public:
  Product(const Dims& x, const Dims& weight, const Attributes& attributes)
      : x_(x), weight_(weight), y_(x) {
    if (is_linear()) {
      require(!x.empty() && could_match(x.back(), weight[0]) && has_elements(weight),
              "x must end in the ", weight[0], " inputs of a weight of shape ", weight,
              ", got shape ", x);
      y_.back() = weight[1];
      return;
    }
    const bool is_4d = x.size() == 4 && weight.size() == 4 && has_elements(weight);
    const int64_t groups = is_4d && x[1] > 0 && weight[1] > 0 ? x[1] / weight[1] : 1;
    require(
        is_4d && could_match(x[1], groups * weight[1]) && (groups == 1 || weight[0] % groups == 0),
        "x and weight must have shapes [N, C, H, W] and [filters, C / groups, height, width], got ",
        x, " and ", weight);
    const ConvShape window(x, {x[1], 1, weight[2], weight[3]}, attributes.options);
    convolution_ = {x[0], x[1], weight[0], groups, window.height, window.width, nullptr, false, {}};
    y_ = {x[0], weight[0], window.height.out, window.width.out};
  }

  const Dims& output_dims() const { return y_; }
  int64_t outputs() const { return weight_[is_linear()]; }

  Tensor forward(const Tensor& x, const Tensor& weight, const Tensor& bias = {}) const {
    require_room(y_, DataType::FLOAT32, phi::CPUPlace(), "check padding, or use a smaller batch");
    const Tensor y = pooled_tensor(y_);
    const float* const shift = floats("bias", bias, {outputs()});
    if (y.numel() > 0 && is_linear()) {
      cpu::layer_forward(layer_with(weight), {floats("x", x, x_), weight_[0]}, shift,
                         {floats(y), outputs()}, nullptr);
    } else if (y.numel() > 0) {
      cpu::nchw_forward(layer_with(weight), floats("x", x, x_), shift, floats(y));
    }
    return y;
  }

  // Of x, the weight and the bias. Those that `wanted` lacks are undefined.
  Tensors gradients(const Tensor& x, const Tensor& weight, const Tensor& dy, int wanted) const {
    const Dims shapes[] = {x_, weight_, {outputs()}};
    Tensors out(3);
    for (size_t i = 0; i < 3; ++i) {
      if (is_wanted(wanted, i))
        out[i] = has_elements(y_) ? pooled_tensor(shapes[i]) : zeros(shapes[i]);
    }
    float* const upstream = floats("the output's gradient", dy, y_);
    if (upstream && is_linear()) {
      cpu::layer_backward(layer_with(weight), {floats("x", x, x_), weight_[0]},
                          {{upstream, outputs()}, {}, {}},
                          {{floats(out[0]), weight_[0]}, floats(out[1]), floats(out[2]), nullptr});
    } else if (upstream) {
      cpu::nchw_backward(layer_with(weight), floats("x", x, x_), upstream,
                         {floats(out[0]), floats(out[1]), floats(out[2])});
    }
    return out;
  }

 private:
  bool is_linear() const { return weight_.size() == 2; }
  cpu::TrainedLayer layer_with(const Tensor& weight) const {
    const int64_t rows = std::accumulate(x_.begin(), x_.end() - 1, int64_t{1}, std::multiplies<>());
    cpu::TrainedLayer layer = is_linear()
                                  ? cpu::TrainedLayer::linear(rows, weight_[0], weight_[1], nullptr)
                                  : convolution_;
    layer.weights = floats("weight", weight, weight_);
    return layer;
  }

  Dims x_, weight_, y_;
  cpu::TrainedLayer convolution_{};
};

// Inputs: x, weight, [bias].
inline Tensors forward(const Tensors& in, const Attributes& attributes) {
  const Product conv(in[0].shape(), in[1].shape(), attributes);
  return {conv.forward(in[0], in[1], in.size() > 2 ? in[2] : Tensor())};
}

// Inputs: x, weight, [bias], dy.
inline Tensors backward(const Tensors& in, const Attributes& attributes) {
  const Product conv(in[0].shape(), in[1].shape(), attributes);
  const Tensor dy = in.back().initialized() ? in.back() : zeros(conv.output_dims());
  Tensors gradients = conv.gradients(in[0], in[1], dy, attributes.wanted);
  gradients.resize(in.size() - 1);
  return only_wanted(gradients, in, attributes.wanted);
}

// Inputs: x, weight, dy, then the seeds of dx, dweight and [dbias]. The convolution is linear in x
// and in weight, so its own kernels give the second derivatives.
inline Tensors double_backward(const Tensors& in, const Attributes& attributes) {
  const Tensor &x = in[0], &weight = in[1];
  const Product conv(x.shape(), weight.shape(), attributes);
  const Tensor dy = in[2].initialized() ? in[2] : zeros(conv.output_dims());
  const auto seed = [&](size_t input) {
    return 3 + input < in.size() ? seed_of(in[3 + input], attributes.wanted, input) : Tensor();
  };
  const Tensor ddx = seed(0), ddweight = seed(1);
  const Tensor ddy = conv.forward(ddx.defined() ? ddx : zeros(x.shape()), weight, seed(2));
  Tensors out{ddweight.defined() ? conv.gradients(x, ddweight, dy, 1)[0] : zeros(x.shape()),
              ddx.defined() ? conv.gradients(ddx, weight, dy, 2)[1] : zeros(weight.shape())};
  if (in.size() > 5) out.push_back(zeros({conv.outputs()}));
  return out + Tensors{ddweight.defined() ? api::add(ddy, conv.forward(x, ddweight)) : ddy};
}

inline std::vector<Dims> output_shapes(const std::vector<Dims>& in, const Attributes& attributes) {
  return {Product(in[0], in[1], attributes).output_dims()};
}

inline void declare(const char* type, const Names& inputs) {
  Declaration<kOp, Attributes>(type, inputs, {"Out"})
      .forward<forward, output_shapes, all_float32<Attributes>>()
      .backward<backward>({"Out"})
      .double_backward<double_backward>({"X", "Weight"});
}

inline void declare() {
  declare("paddle_ext_conv2d", {"X", "Weight"});
  declare("paddle_ext_conv2d_bias", {"X", "Weight", "Bias"});
  declare("paddle_ext_linear", {"X", "Weight"});
  declare("paddle_ext_linear_bias", {"X", "Weight", "Bias"});
}

}  // namespace paddle_ext::ops::dense_conv
