// paddle_ext_conv2d and paddle_ext_conv2d_bias: a dense NCHW convolution.
#pragma once

#include "cpu/dense/planar.h"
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

class Convolution {
 public:
  Convolution(const Dims& x, const Dims& weight, const Attributes& attributes)
      : x_(x), weight_(weight) {
    require(x.size() == 4 && weight.size() == 4 && could_match(x[1], weight[1]) && weight[0] != 0,
            "x and weight must have shapes [N, C, H, W] and [filters, C, height, width], got ", x,
            " and ", weight);
    const ConvShape window(x, {x[1], 1, weight[2], weight[3]}, attributes.options);
    shape_ = {x[0], x[1], weight[0], window.height, window.width};
  }

  Dims output_dims() const {
    return {shape_.batch, shape_.outputs, shape_.height.out, shape_.width.out};
  }

  Tensor forward(const Tensor& x, const Tensor& weight, const Tensor& bias = {}) const {
    require_room(output_dims(), DataType::FLOAT32, phi::CPUPlace(),
                 "check padding, or use a smaller batch");
    const Tensor y = pooled_tensor(output_dims());
    if (shape_.batch > 0) {
      cpu::planar_forward(shape_, input(x), filters(weight), floats("bias", bias, {shape_.outputs}),
                          floats(y));
    }
    return y;
  }

  Tensor input_gradient(const Tensor& weight, const Tensor& dy) const {
    const Tensor dx = pooled_tensor(x_);
    if (shape_.batch > 0) {
      cpu::planar_input_gradient(shape_, filters(weight), upstream(dy), floats(dx));
    }
    return dx;
  }

  Tensor weight_gradient(const Tensor& x, const Tensor& dy) const {
    if (shape_.batch == 0) return zeros(weight_);
    const Tensor dweight = api::empty(weight_, DataType::FLOAT32, phi::CPUPlace());
    cpu::planar_weight_gradient(shape_, input(x), upstream(dy), floats(dweight));
    return dweight;
  }

  Tensor bias_gradient(const Tensor& dy) const {
    const Tensor dbias = zeros({shape_.outputs});
    if (shape_.batch > 0) cpu::planar_bias_gradient(shape_, upstream(dy), floats(dbias));
    return dbias;
  }

 private:
  const float* input(const Tensor& x) const { return floats("x", x, x_); }
  const float* filters(const Tensor& weight) const { return floats("weight", weight, weight_); }
  const float* upstream(const Tensor& dy) const {
    return floats("the output's gradient", dy, output_dims());
  }

  Dims x_, weight_;
  cpu::PlanarShape shape_;
};

// Inputs: x, weight, [bias].
inline Tensors forward(const Tensors& in, const Attributes& attributes) {
  const Convolution conv(in[0].shape(), in[1].shape(), attributes);
  return {conv.forward(in[0], in[1], in.size() > 2 ? in[2] : Tensor())};
}

// Inputs: x, weight, [bias], dy.
inline Tensors backward(const Tensors& in, const Attributes& attributes) {
  const Convolution conv(in[0].shape(), in[1].shape(), attributes);
  const Tensor dy = in.back().initialized() ? in.back() : zeros(conv.output_dims());
  Tensors gradients(in.size() - 1);
  if (is_wanted(attributes.wanted, 1)) gradients[1] = conv.weight_gradient(in[0], dy);
  if (is_wanted(attributes.wanted, 0)) gradients[0] = conv.input_gradient(in[1], dy);
  if (gradients.size() > 2 && is_wanted(attributes.wanted, 2))
    gradients[2] = conv.bias_gradient(dy);
  return only_wanted(gradients, in, attributes.wanted);
}

// Inputs: x, weight, dy, then the seeds of dx, dweight and [dbias]. The convolution is linear in x
// and in weight, so its own kernels give the second derivatives.
inline Tensors double_backward(const Tensors& in, const Attributes& attributes) {
  const Tensor &x = in[0], &weight = in[1];
  const Convolution conv(x.shape(), weight.shape(), attributes);
  const Tensor dy = in[2].initialized() ? in[2] : zeros(conv.output_dims());
  const auto seed = [&](size_t input) {
    return 3 + input < in.size() ? seed_of(in[3 + input], attributes.wanted, input) : Tensor();
  };
  const Tensor ddx = seed(0), ddweight = seed(1);
  const Tensor ddy = conv.forward(ddx.defined() ? ddx : zeros(x.shape()), weight, seed(2));
  Tensors out{ddweight.defined() ? conv.input_gradient(ddweight, dy) : zeros(x.shape()),
              ddx.defined() ? conv.weight_gradient(ddx, dy) : zeros(weight.shape())};
  if (in.size() > 5) out.push_back(zeros({weight.shape()[0]}));
  return out + Tensors{ddweight.defined() ? api::add(ddy, conv.forward(x, ddweight)) : ddy};
}

inline std::vector<Dims> output_shapes(const std::vector<Dims>& in, const Attributes& attributes) {
  return {Convolution(in[0], in[1], attributes).output_dims()};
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
}

}  // namespace paddle_ext::ops::dense_conv
