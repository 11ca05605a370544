// Which inputs each output of a pool or a resize reads along one axis, by Paddle's rules.
#pragma once

#include "cpu/sampling/sampling.h"
#include "network/shapes.h"

namespace paddle_ext::network {

inline std::vector<cpu::Window> pool_windows(const Node& node, size_t axis, int64_t in,
                                             int64_t out) {
  std::vector<cpu::Window> windows(out);
  if (node.op == Op::kAdaptivePool) {
    for (int64_t i = 0; i < out; ++i) {
      const Range inputs{i * in / out, ceil_div((i + 1) * in, out)};
      windows[i] = {inputs, inputs.size()};
    }
    return windows;
  }
  const ConvAxis a = pool_axis(node, axis, in);
  const bool counts_padding = !node.integer(10);
  for (int64_t i = 0; i < out; ++i) {
    const int64_t begin = i * a.stride - a.pad_before,
                  end = std::min(begin + a.taps, in + a.pad_before);
    const Range inputs{std::max<int64_t>(begin, 0), std::min(end, in)};
    windows[i] = {inputs, counts_padding ? end - begin : inputs.size()};
  }
  return windows;
}

// In float32, where Paddle rounds: a nearest neighbour depends on it.
inline std::vector<cpu::Blend> resize_blends(const Node& node, size_t axis, int64_t in,
                                             int64_t out) {
  const float scale = node.numbers[axis];
  const bool aligns_corners = node.integer(2), is_centred = node.integer(3), blends = node.variant;
  const float ratio = out == 1         ? 0
                      : aligns_corners ? float(in - 1) / (out - 1)
                      : scale > 0      ? float(1.0 / scale)
                                       : float(in) / out;
  std::vector<cpu::Blend> table(out);
  for (int64_t i = 0; i < out; ++i) {
    const float at = is_centred ? std::max(ratio * (i + 0.5) - 0.5, 0.0) : ratio * i;
    const int64_t first = std::min<int64_t>(aligns_corners && !blends ? at + 0.5 : at, in - 1);
    table[i] = {first, std::min(first + 1, in - 1), at - first};
  }
  return table;
}

}  // namespace paddle_ext::network
