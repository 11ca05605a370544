// paddle_ext_batch_norm, which may end in an activation.
#pragma once

#include "ops/norm/activation.h"

namespace paddle_ext::ops::batch_norm {

inline constexpr char kOp[] = "batch_norm";

struct Attributes {
  float momentum, epsilon;
  bool is_test, use_global_stats;  // Program.clone(for_test=True) sets the first by name
  activation::Attributes activation;
  int wanted;

  template <class Field>
  void list(Field field) {
    field("momentum", momentum);
    field("epsilon", epsilon);
    field("is_test", is_test);
    field("use_global_stats", use_global_stats);
    activation.list(field);
    field("wanted", wanted);
  }
};

// Statistics holds the mean, inverse deviation, scale and bias that were used.
constexpr int64_t kStatisticsRows = 4;

inline std::vector<Dims> output_shapes(const std::vector<Dims>& in, const Attributes& attributes) {
  attributes.activation.function();
  const Dims& x = in[0];
  require(x.size() == 4, "x must be 4-D (NCHW), got shape ", x);
  for (size_t i = 1; i < in.size(); ++i) {
    require(in[i].size() == 1 && could_match(in[i][0], x[1]), "x must have the layer's ", in[i],
            " channels, got shape ", x);
  }
  return {x, {kStatisticsRows, in[1][0]}};
}

// `in` starts with x, scale and bias.
inline cpu::BatchNorm describe(const Tensors& in, const Tensor& statistics,
                               const Attributes& attributes) {
  const Dims x = output_shapes({in[0].shape(), in[1].shape(), in[2].shape()}, attributes)[0];
  require(has_elements(x), "x must not be empty, got shape ", x);
  float* const mean = floats("the saved statistics", statistics, {kStatisticsRows, x[1]});
  return {x[0],
          x[1],
          x[2] * x[3],
          floats(in[1]),
          floats(in[2]),
          mean,
          mean + x[1],
          mean + 2 * x[1],
          mean + 3 * x[1],
          !attributes.is_test && !attributes.use_global_stats,
          attributes.activation.function()};
}

// Inputs: x, scale, bias, mean, variance. Like Paddle's op, it updates the last two in place.
inline Tensors forward(const Tensors& in, const Attributes& attributes) {
  std::vector<Dims> shapes;
  for (const Tensor& input : in) shapes.push_back(input.shape());
  shapes = output_shapes(shapes, attributes);
  const Tensor y = pooled_tensor(shapes[0]), statistics = pooled_tensor(shapes[1]);
  cpu::batch_norm_forward(describe(in, statistics, attributes),
                          {floats(in[3]), floats(in[4]), attributes.momentum, attributes.epsilon},
                          floats(in[0]), floats(y));
  return {y, statistics};
}

// What the op saves, in the order that its derivatives take it. dy comes next.
enum Saved { kX, kScale, kBias, kStatistics };

inline const float* like_x(const Tensors& in, const Tensor& gradient) {
  return floats("a gradient of x's size", gradient, in[kX].shape());
}

// The gradients of x, scale and bias. Those not wanted are undefined.
inline Tensors gradients(const Tensors& in, const Tensor& dy, const Attributes& attributes) {
  const cpu::BatchNorm norm = describe(in, in[kStatistics], attributes);
  const Tensors out{is_wanted(attributes.wanted, kX) ? pooled_tensor(in[kX].shape()) : Tensor(),
                    zeros({norm.channels}), zeros({norm.channels})};
  cpu::batch_norm_backward(norm, floats(in[kX]), like_x(in, dy),
                           {floats(out[kX]), floats(out[kScale]), floats(out[kBias])});
  return only_wanted(out, in, attributes.wanted);
}

// Inputs: those saved, dy.
inline Tensors backward(const Tensors& in, const Attributes& attributes) {
  const Tensor& dy = in.back();
  const Tensor unused = placeholder(in[kX]);
  return (dy.initialized() ? gradients(in, dy, attributes) : Tensors(3)) + Tensors{unused, unused};
}

// Inputs: those saved, dy, and the seeds of the first gradients. Returns the gradients of those
// saved and of dy. The gradient of Statistics is meaningless, but autograd waits for one.
inline Tensors double_backward(const Tensors& in, const Attributes& attributes) {
  constexpr int kDy = kStatistics + 1, kSeeds = kDy + 1;
  const cpu::BatchNorm norm = describe(in, in[kStatistics], attributes);
  const Dims dims = in[kX].shape();
  const Tensors out{zeros(dims), zeros({norm.channels}), zeros({norm.channels}),
                    zeros({kStatisticsRows, norm.channels}), zeros(dims)};
  if (!in[kDy].initialized()) return out;
  const auto seed = [&](int i) {
    return floats("a seed", seed_of(in[kSeeds + i], attributes.wanted, i), in[i].shape());
  };
  cpu::batch_norm_double_backward(
      norm, floats(in[kX]), like_x(in, in[kDy]), {seed(kX), seed(kScale), seed(kBias)},
      {floats(out[kX]), floats(out[kScale]), floats(out[kBias])}, floats(out.back()));
  return out;
}

inline void declare() {
  // Always present. Paddle lets a kernel leave out the gradient of an optional input only.
  const Names inputs{paddle::Optional("X"), paddle::Optional("Scale"), paddle::Optional("Bias")};
  const Names saved = inputs + Names{"Statistics"};
  Declaration<kOp, Attributes>("paddle_ext_batch_norm", inputs + Names{"Mean", "Variance"},
                               {"Out", "Statistics"})
      .forward<forward, output_shapes, all_float32<Attributes, 2>, 2>()
      .backward_from<backward>(saved, {"Out"})
      .double_backward_to<double_backward>(saved, saved);
  shape_gradients_like<kX, kScale, kBias, kBias, kBias>("paddle_ext_batch_norm");
}

}  // namespace paddle_ext::ops::batch_norm
