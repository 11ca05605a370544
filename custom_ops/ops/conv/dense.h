// paddle_ext_conv2d: a dense NCHW convolution with no bias.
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

  Tensor forward(const Tensor& x, const Tensor& weight) const {
    require_room(output_dims(), DataType::FLOAT32, phi::CPUPlace(),
                 "check padding, or use a smaller batch");
    const Tensor y = pooled_tensor(output_dims());
    if (shape_.batch > 0) cpu::planar_forward(shape_, input(x), filters(weight), floats(y));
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

 private:
  const float* input(const Tensor& x) const { return floats("x", x, x_); }
  const float* filters(const Tensor& weight) const { return floats("weight", weight, weight_); }
  const float* upstream(const Tensor& dy) const {
    return floats("the output's gradient", dy, output_dims());
  }

  Dims x_, weight_;
  cpu::PlanarShape shape_;
};

// Inputs: x, weight.
inline Tensors forward(const Tensors& in, const Attributes& attributes) {
  return {Convolution(in[0].shape(), in[1].shape(), attributes).forward(in[0], in[1])};
}

// Inputs: x, weight, dy.
inline Tensors backward(const Tensors& in, const Attributes& attributes) {
  const Convolution conv(in[0].shape(), in[1].shape(), attributes);
  const Tensor dy = in[2].initialized() ? in[2] : zeros(conv.output_dims());
  Tensors gradients(2);
  if (is_wanted(attributes.wanted, 1)) gradients[1] = conv.weight_gradient(in[0], dy);
  if (is_wanted(attributes.wanted, 0)) gradients[0] = conv.input_gradient(in[1], dy);
  return only_wanted(gradients, in, attributes.wanted);
}

// Inputs: x, weight, dy, then the seeds of dx and dweight. The convolution is linear in x and in
// weight, so its own kernels give the second derivatives.
inline Tensors double_backward(const Tensors& in, const Attributes& attributes) {
  const Tensor &x = in[0], &weight = in[1];
  const Convolution conv(x.shape(), weight.shape(), attributes);
  const Tensor dy = in[2].initialized() ? in[2] : zeros(conv.output_dims());
  const Tensor ddx = seed_of(in[3], attributes.wanted, 0);
  const Tensor ddweight = seed_of(in[4], attributes.wanted, 1);
  const Tensor ddy = ddx.defined() ? conv.forward(ddx, weight) : zeros(conv.output_dims());
  return {ddweight.defined() ? conv.input_gradient(ddweight, dy) : zeros(x.shape()),
          ddx.defined() ? conv.weight_gradient(ddx, dy) : zeros(weight.shape()),
          ddweight.defined() ? api::add(ddy, conv.forward(x, ddweight)) : ddy};
}

inline std::vector<Dims> output_shapes(const std::vector<Dims>& in, const Attributes& attributes) {
  return {Convolution(in[0], in[1], attributes).output_dims()};
}

inline void declare() {
  Declaration<kOp, Attributes>("paddle_ext_conv2d", {"X", "Weight"}, {"Out"})
      .forward<forward, output_shapes, all_float32<Attributes>>()
      .backward<backward>({"Out"})
      .double_backward<double_backward>({"X", "Weight"});
}

}  // namespace paddle_ext::ops::dense_conv
