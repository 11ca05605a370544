// The shape of every value of a graph, and every check that depends on one.
#pragma once

#include "core/conv_shape.h"
#include "network/graph.h"

namespace paddle_ext::network {

// A size's entry holds the size itself. Throws BadArgument.
std::vector<Dims> infer_shapes(const Graph&, const std::vector<Dims>& inputs);

// The geometry of axis 0 (height) or 1 (width) of a node that slides a window over `in` inputs.
ConvAxis conv_axis(const Node&, size_t axis, int64_t in, int64_t taps);
ConvAxis transposed_axis(const Node&, size_t axis, int64_t in, int64_t taps);
ConvAxis pool_axis(const Node&, size_t axis, int64_t in);

// The indices that a slice takes: Python's rules, for a positive step.
struct Stretch {
  int64_t first, count;
};
Stretch slice_of(int64_t size, int64_t begin, int64_t end, int64_t step);

}  // namespace paddle_ext::network
