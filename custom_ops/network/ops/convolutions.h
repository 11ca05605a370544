// Convolutions of every kind, with constant weights.
#pragma once

#include "cpu/dense/gapped.h"
#include "network/chain.h"
#include "network/model.h"
#include "network/ops/rules.h"

namespace paddle_ext::network::convolutions {

inline ConvOptions options_of(const Node& node, bool same_padding) {
  return window_options(node, node.integers("dilations"), same_padding);
}

inline void check_weights(const Node& node, const Dims& weight, const Dims& bias,
                          bool is_transposed) {
  const int64_t groups = node.integer("groups");
  require(weight.size() == 4 && count_elements(weight) > 0 && groups > 0 &&
              weight[0] % groups == 0 &&
              bias == Dims{is_transposed ? weight[1] * groups : weight[0]},
          "the stored graph is damaged: a ", node.op->name, " of ", groups,
          " groups has weights of shape ", weight, " and a bias of shape ", bias);
}

inline void check_channels(const Dims& x, int64_t channels) {
  require(x[1] == channels, "x must have ", channels, " channels, got ", x[1], " in shape ", x);
}

namespace plain {

inline std::shared_ptr<const void> pack(const Node& node, Packing& packing) {
  const Constant &weight = packing.constant(node.inputs[1]),
                 &bias = packing.constant(node.inputs[2]);
  check_weights(node, weight.dims, bias.dims, false);
  const Dims& dims = weight.dims;
  const int64_t groups = node.integer("groups");
  const Dims dilations = node.integers("dilations");
  const bool is_even = node.integers("strides") == Dims{1, 1} && dilations[0] == dilations[1];
  const cpu::Filters filters{weight.data,
                             bias.data,
                             dims[0],
                             dims[1],
                             dims[2],
                             dims[3],
                             groups,
                             is_even && !node.integer("direct") ? dilations[0] : 0,
                             packing.rounding(node, dims[1] * groups),
                             true};
  packing.spend(double(cpu::packed_taps(filters)) * dims[1] * groups, dims[0] / groups);
  return cpu::Convolution::pack(filters);
}

inline Layer layer(const Site& at) {
  const Dims &x = images_in(at), &weight = at.input(1);
  check_channels(x, weight[1] * at.node.integer("groups"));
  const ConvOptions options = options_of(at.node, at.node.integer("same"));
  return {&at.node.packed_as<cpu::Convolution>(),
          make_axis(0, x[2], weight[2], options),
          make_axis(1, x[3], weight[3], options),
          x[1],
          weight[0],
          at.node.function};
}

inline Shapes shape(const Site& at) { return layer(at).output_dims(at.input(0)[0]); }

inline bool takes_addend(const Node& node) {
  return node.packed_as<cpu::Convolution>().takes_addend();
}

inline Views plan(const Site& at, Layout& layout) {
  const View y = layout.result(kChannelsLast);
  add_chain(at, layout, y);
  return y;
}

}  // namespace plain

// It runs as a plain convolution of stride 1 that makes each phase of the stride a set of channels,
// [group, phase down, phase across, channel]. A copy then interleaves them.
namespace transposed {

inline std::shared_ptr<const void> pack(const Node& node, Packing& packing) {
  const Constant &weight = packing.constant(node.inputs[1]),
                 &bias = packing.constant(node.inputs[2]);
  check_weights(node, weight.dims, bias.dims, true);
  const int64_t groups = node.integer("groups"), inputs = weight.dims[0] / groups,
                outputs = weight.dims[1];
  const int64_t height = weight.dims[2], width = weight.dims[3];
  const Dims stride = node.integers("strides"), dilation = node.integers("dilations");
  const Dims taps{(height - 1) * dilation[0] / stride[0] + 1,
                  (width - 1) * dilation[1] / stride[1] + 1};
  const int64_t phases = stride[0] * stride[1];
  packing.spend(double(weight.dims[0]) * taps[0] * taps[1], double(phases) * outputs);

  std::vector<float> filters(groups * phases * outputs * inputs * taps[0] * taps[1]), biases;
  std::vector<bool> is_real(filters.size() / inputs);
  const float* from = weight.data;
  for (int64_t input = 0; input < weight.dims[0]; ++input) {
    for (int64_t output = 0; output < outputs; ++output) {
      for (int64_t tap = 0; tap < height * width; ++tap) {
        const int64_t y = tap / width * dilation[0], x = tap % width * dilation[1];
        const int64_t phase = y % stride[0] * stride[1] + x % stride[1];
        const int64_t filter = (input / inputs * phases + phase) * outputs + output;
        const int64_t flipped =
            (taps[0] - 1 - y / stride[0]) * taps[1] + taps[1] - 1 - x / stride[1];
        filters[(filter * inputs + input % inputs) * taps[0] * taps[1] + flipped] = *from++;
        is_real[filter * taps[0] * taps[1] + flipped] = true;
      }
    }
  }
  for (int64_t set = 0; set < groups * phases; ++set) {
    const float* const first = bias.data + set / phases * outputs;
    biases.insert(biases.end(), first, first + outputs);
  }
  const cpu::Filters by_phase{filters.data(),
                              biases.data(),
                              int64_t(biases.size()),
                              inputs,
                              taps[0],
                              taps[1],
                              groups,
                              !node.integer("direct"),
                              packing.rounding(node, weight.dims[0])};
  const bool has_gaps = height * width < phases * taps[0] * taps[1];
  std::shared_ptr<const cpu::Convolution> packed =
      has_gaps ? std::make_unique<cpu::GappedConvolution>(by_phase, std::move(is_real))
               : cpu::Convolution::pack(by_phase);
  return packed;
}

inline ConvAxis axis_at(const Site& at, size_t axis) {
  ConvAxis a = make_axis(axis, kUnknown, at.input(1)[2 + axis], options_of(at.node, false));
  a.in = images_in(at)[2 + axis];
  a.out = (a.in - 1) * a.stride + a.reach() - a.pad_before - a.pad_after +
          at.node.integer("output_pads", axis);
  require(a.out > 0, "the padding leaves nothing of an input of size ", a.in);
  return a;
}

inline Shapes shape(const Site& at) {
  const Dims& x = images_in(at);
  check_channels(x, at.input(1)[0]);
  return Dims{x[0], at.input(2)[0], axis_at(at, 0).out, axis_at(at, 1).out};
}

inline Layer layer(const Site& at) {
  const auto by_phase = [](const ConvAxis& a) {
    const int64_t taps = ceil_div(a.reach(), a.stride),
                  out = ceil_div(a.pad_before + a.out, a.stride);
    return ConvAxis{a.in, taps, 1, 1, taps - 1, std::max<int64_t>(out - a.in, 0), out};
  };
  const ConvAxis h = axis_at(at, 0), w = axis_at(at, 1);
  return {&at.node.packed_as<cpu::Convolution>(), by_phase(h),     by_phase(w), at.input(0)[1],
          at.result()[1] * h.stride * w.stride,   at.node.function};
}

inline Views plan(const Site& at, Layout& layout) {
  const ConvAxis h = axis_at(at, 0), w = axis_at(at, 1);
  const int64_t batch = at.result()[0], channels = at.result()[1],
                groups = at.node.integer("groups");
  const View phases = layout.temporary(layer(at).output_dims(batch), kChannelsLast);
  add_chain(at, layout, phases);
  const int64_t down = phases.dims[2], across = phases.dims[3];
  const View split =
      phases.reshaped({batch, groups, h.stride, w.stride, channels / groups, down, across})
          ->transposed({0, 1, 4, 5, 2, 6, 3});
  const View whole =
      layout.temporary({batch, channels, down * h.stride, across * w.stride}, kChannelsLast);
  layout.add_copy(split, whole.reshaped(split.dims).value());
  return whole.sliced(2, h.pad_before, h.out).sliced(3, w.pad_before, w.out);
}

}  // namespace transposed

inline constexpr Op kOps[] = {
    Op{"conv", "tccc*>t",
       "strides:pp dilations:pp pads:wwww same:b groups:n precision?float32|int16|int8 direct?b",
       plain::shape, plain::plan, plain::pack, Op::kEndsInFunction | Op::kFeedsChain}
        .with(&Op::takes_addend, plain::takes_addend)
        .with(&Op::layer, plain::layer),
    Op{"conv_transpose", "tccc*>t",
       "strides:pp dilations:pp pads:wwww output_pads:ww groups:n precision?float32|int16|int8 "
       "direct?b",
       transposed::shape, transposed::plan, transposed::pack, Op::kEndsInFunction}
        .with(&Op::layer, transposed::layer),
};

}  // namespace paddle_ext::network::convolutions
