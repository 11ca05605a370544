// paddle_ext_depthwise_conv2d and paddle_ext_depthwise_conv2d_bias. They are two ops because an
// absent optional input breaks Paddle's static backward.
#include "ops/conv/composed.h"
#include "ops/conv/cpu.h"
#include "ops/conv/npu.h"
#include "ops/paddle/declare.h"

namespace paddle_ext::ops {
namespace {

constexpr char kOp[] = "depthwise_conv2d";

struct Attributes {
  ConvOptions options;
  int cube_math_type, wanted;

  template <class Field>
  void list(Field field) {
    field("strides", options.strides);
    field("paddings", options.paddings);
    field("dilations", options.dilations);
    field("same_padding", options.same_padding);
    field("channels_last", options.channels_last);
    field("cube_math_type", cube_math_type);
    field("wanted", wanted);
  }
};

// One checked convolution, bound to the back end of its inputs' device.
class Convolution {
 public:
  // `inputs` starts with x and weight, and lists every other tensor of the call after them.
  Convolution(const Tensors& inputs, const Attributes& attributes)
      : call_{{inputs[0].shape(), inputs[1].shape(), attributes.options},
              attributes.cube_math_type},
        type_(inputs[0].dtype()),
        place_(common_place(inputs)) {
    require(is_floating(type_), "x must be a floating-point tensor, got ", type_);
    check_type("weight", inputs[1]);
  }

  Tensor forward(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
    if (bias.defined()) {
      call_.shape.check_bias(bias.shape());
      check_type("bias", bias);
    }
    const Dims dims = call_.shape.output_dims();
    if (call_.shape.batch == 0) return empty_tensor(dims, type_, place_);
    require_room(dims, type_, place_, "check padding, or use a smaller batch");
    return backend().forward(call_, here(x), here(weight), here(bias));
  }

  ConvGradients backward(const Tensor& x, const Tensor& weight, const Tensor& dy,
                         WantedConvGradients wanted) const {
    const ConvShape& shape = call_.shape;
    if (shape.batch == 0) {
      return {empty_tensor(shape.input_dims(), type_, place_), zeros(shape.weight_dims()),
              zeros({shape.out_channels})};
    }
    require(dy.shape() == shape.output_dims(), "the output's gradient must have shape ",
            shape.output_dims(), ", got ", dy.shape());
    return backend().backward(call_, here(x), here(weight), as_type(here(dy), type_), wanted);
  }

  Tensor zeros(const Dims& dims) const { return filled_tensor(dims, 0, type_, place_); }

 private:
  void check_type(const char* name, const Tensor& tensor) const {
    require(tensor.dtype() == type_, name, " must have x's dtype ", type_, ", got ", tensor.dtype(),
            "; cast one of them");
  }

  Tensor here(const Tensor& tensor) const { return on_place(tensor, place_); }

  const ConvBackend& backend() const {
    if (has_cpu_kernel(place_)) return conv_cpu::kBackend;
    return is_npu(place_) ? conv_npu::kBackend : conv_composed::kBackend;
  }

  ConvCall call_;
  DataType type_;
  phi::Place place_;
};

// Inputs: x, weight, [bias].
Tensors forward(const Tensors& in, const Attributes& attributes) {
  return {Convolution(in, attributes).forward(in[0], in[1], in.size() > 2 ? in[2] : Tensor())};
}

// Inputs: x, weight, [bias], dy.
Tensors backward(const Tensors& in, const Attributes& attributes) {
  const int wanted = attributes.wanted;
  const bool has_bias = in.size() > 3;
  const auto [dx, dweight, dbias] =
      Convolution(in, attributes)
          .backward(in[0], in[1], in.back(),
                    {is_wanted(wanted, 0), is_wanted(wanted, 1), has_bias && is_wanted(wanted, 2)});
  Tensors gradients{dx, dweight, dbias};
  gradients.resize(in.size() - 1);
  return only_wanted(gradients, in, wanted);
}

// Inputs: x, weight, dy, then the gradients of dx, dweight and [dbias], any of them undefined.
// The convolution is linear in x and in weight, so its own kernels give the second derivatives.
Tensors double_backward(const Tensors& in, const Attributes& attributes) {
  const Convolution conv(in, attributes);
  const auto given = [&](size_t input, const Dims& dims) {
    const bool is_given =
        3 + input < in.size() && is_wanted(attributes.wanted, input) && in[3 + input].initialized();
    return is_given ? in[3 + input] : conv.zeros(dims);
  };
  const Tensor &x = in[0], &weight = in[1], &dy = in[2];
  const Tensor ddx = given(0, x.shape()), ddweight = given(1, weight.shape());
  const Tensor ddbias = given(2, {weight.shape()[0]});
  const ConvGradients crossed = conv.backward(ddx, ddweight, dy, {true, true, false});
  const Tensor ddy = api::add(conv.forward(ddx, weight, ddbias), conv.forward(x, ddweight, {}));
  if (in.size() == 5) return {crossed.x, crossed.weight, ddy};
  return {crossed.x, crossed.weight, conv.zeros(ddbias.shape()), ddy};
}

std::vector<Dims> output_shapes(const std::vector<Dims>& in, const Attributes& attributes) {
  const ConvShape shape(in[0], in[1], attributes.options);
  if (in.size() > 2) shape.check_bias(in[2]);
  return {shape.output_dims()};
}

std::vector<DataType> output_types(const std::vector<DataType>& in, const Attributes&) {
  return {in[0]};
}

bool define(const std::string& type, const Names& inputs) {
  Declaration<kOp, Attributes>(type, inputs, {"Out"})
      .forward<forward, output_shapes, output_types>()
      .backward<backward>({"Out"})
      .double_backward<double_backward>({"X", "Weight"});
  return true;
}

[[maybe_unused]] const bool kDefined[] = {
    define("paddle_ext_depthwise_conv2d", {"X", "Weight"}),
    define("paddle_ext_depthwise_conv2d_bias", {"X", "Weight", "Bias"})};

}  // namespace
}  // namespace paddle_ext::ops
