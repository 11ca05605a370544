// Convolutions and linear layers whose weights are inputs, and their gradients.
#pragma once

#include "cpu/training/exact_zeros.h"
#include "network/ops/trained/operands.h"

namespace paddle_ext::network::trained {

// Inputs: x, its norm's coefficients, and the weight, which for a linear layer has two axes.
inline cpu::TrainedLayer layer_at(const Site& at) {
  const Dims &x = at.input(0), &weight = at.input(2);
  const cpu::Prologue prologue{nullptr, function_of(at.node)};
  require(count_elements(weight) > 0 && (weight.size() == 2 || weight.size() == 4),
          "a weight cannot have shape ", weight);
  if (weight.size() == 2) {
    check_rows(x, weight[0]);
    require(at.input(1) == kAbsent, "a linear layer takes no norm");
    return cpu::TrainedLayer::linear(count_elements(x) / weight[0], weight[0], weight[1], nullptr,
                                     prologue);
  }
  const int64_t groups = at.node.integer("groups");
  require(groups > 0 && weight[0] % groups == 0 && images_in(at)[1] == weight[1] * groups,
          "x must have ", weight[1] * groups, " channels, got shape ", x);
  check_rows_of(at.input(1), cpu::kCoefficientRows, x[1]);
  const Dims &strides = at.node.integers("strides"), &dilations = at.node.integers("dilations");
  require(std::min({strides[0], strides[1], dilations[0], dilations[1]}) > 0,
          "a stride or a dilation is 0");
  const ConvOptions options = window_options(at.node, dilations, at.node.integer("same"));
  return {x[0],
          x[1],
          weight[0],
          groups,
          make_axis(0, x[2], weight[2], options),
          make_axis(1, x[3], weight[3], options),
          nullptr,
          false,
          prologue};
}

inline Dims output_of(const Site& at, const cpu::TrainedLayer& l) {
  if (!l.is_linear) return {l.batch, l.outputs, l.height.out, l.width.out};
  return Dims(at.input(0).begin(), at.input(0).end() - 1) + Dims{l.outputs};
}

inline void label(Plan::Entry& step, const cpu::TrainedLayer& l, const char* suffix) {
  const std::string kind =
      l.is_linear ? "linear"
                  : message(l.groups > 1 && l.groups == l.inputs ? "depthwise" : "conv",
                            l.height.taps, "x", l.width.taps);
  step.label = labelled(kind + suffix, {l.batch, l.inputs, l.outputs, l.height.out, l.width.out});
}

// Inputs: those of layer_at, and the bias. Results: z, and its mean and variance in each channel.
inline Shapes layer_shapes(const Site& at) {
  const cpu::TrainedLayer l = layer_at(at);
  require(at.input(3) == kAbsent || at.input(3) == Dims{l.outputs}, "the bias must have shape [",
          l.outputs, "], got ", at.input(3));
  return Shapes(std::vector<Dims>{output_of(at, l),
                                  at.node.integer("moments") ? Dims{2, l.outputs} : kAbsent});
}

inline Views layer(const Site& at, Layout& layout) {
  const cpu::TrainedLayer known = layer_at(at);
  const bool is_image = !known.is_linear;
  const View x = rows_at(at, layout, 0, is_image), coefficients = vector_at(at, layout, 1),
             weight = vector_at(at, layout, 2), bias = vector_at(at, layout, 3);
  const View z = is_image ? layout.result(kChannelsLast) : layout.plain_result(),
             moments = dense_result(at, layout, 1);
  const Step step = [=, rows = rows_of(z, is_image)](const Buffers& buffers) {
    cpu::TrainedLayer l = known;
    l.weights = weight.data(buffers), l.prologue.coefficients = data_of(coefficients, buffers);
    cpu::layer_forward(l, x.matrix(buffers), data_of(bias, buffers), rows.matrix(buffers),
                       data_of(moments, buffers));
  };
  label(layout.add_step(step, {z, moments, x, coefficients, weight, bias}, known.multiply_adds()),
        known, "");
  return Views(std::vector<View>{z, moments});
}

// Inputs 0 to 2 are those of layer_at. Input 3 is du, the gradient that reaches the layer, and 4 to
// 6 describe the batch norm after it, as FollowingNorm says. The results are the gradients of x, of
// x's norm, of the weight and of the bias. "wants" has three flags: for x, the weight and the bias.
inline Shapes layer_grad_shapes(const Site& at) {
  const cpu::TrainedLayer l = layer_at(at);
  require(at.input(3) == output_of(at, l), "its gradient must have shape ", output_of(at, l),
          ", got ", at.input(3));
  FollowingNorm::check(at, 4, at.input(3));
  const auto wants = [&](int index) { return at.node.integer("wants", index); };
  return Shapes(std::vector<Dims>{wants(0) ? at.input(0) : kAbsent,
                                  wants(0) && at.input(1) != kAbsent ? Dims{2, l.inputs} : kAbsent,
                                  wants(1) ? at.input(2) : kAbsent,
                                  wants(2) ? Dims{l.outputs} : kAbsent});
}

inline Views layer_grad(const Site& at, Layout& layout) {
  const cpu::TrainedLayer known = layer_at(at);
  const bool is_image = !known.is_linear, wants_dx = at.node.integer("wants", 0),
             wants_dw = at.node.integer("wants", 1);
  const View coefficients = vector_at(at, layout, 1), weight = vector_at(at, layout, 2);
  // A transposed convolution runs as this op's dx. Its x is then one number broadcast, which only
  // gives the shape, and must not be searched for windows of zeros.
  const bool searches_x =
      cpu::may_use_winograd_backward(known) && !layout.input(0).repeats_elements();
  const bool reads_x =
      wants_dw || searches_x || coefficients.exists() || !known.prologue.function.is_identity();
  const View x = reads_x ? rows_at(at, layout, 0, is_image) : View{},
             du = rows_at(at, layout, 3, is_image);
  const FollowingNorm norm(at, layout, 4);
  const View dx = wants_dx && is_image ? layout.result(kChannelsLast) : dense_result(at, layout, 0);
  const View dnorm = dense_result(at, layout, 1), dweight = dense_result(at, layout, 2),
             dbias = dense_result(at, layout, 3);
  const Step step = [=, rows = rows_of(dx, is_image)](const Buffers& buffers) {
    cpu::TrainedLayer l = known;
    l.weights = weight.data(buffers), l.prologue.coefficients = data_of(coefficients, buffers);
    cpu::layer_backward(l, matrix_of(x, buffers),
                        {du.matrix(buffers), matrix_of(norm.z, buffers), norm.at(buffers)},
                        {matrix_of(rows, buffers), data_of(dweight, buffers),
                         data_of(dbias, buffers), data_of(dnorm, buffers)});
  };
  label(layout.add_step(step,
                        {dx, dnorm, dweight, dbias, x, coefficients, weight, du, norm.z,
                         norm.coefficients, norm.gradients},
                        (wants_dx + wants_dw) * known.multiply_adds()),
        known, "_grad");
  return Views(std::vector<View>{dx, dnorm, dweight, dbias});
}

}  // namespace paddle_ext::network::trained
