// What the shape rules of several families share.
#pragma once

#include "core/conv_shape.h"
#include "network/layout.h"

namespace paddle_ext::network {

inline Shapes same_shape(const Site& at) { return at.input(0); }

inline bool always(const Node&) { return true; }

inline Dims broadcast(const Dims& a, const Dims& b) {
  Dims dims = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = dims[dims.size() - shorter.size() + i];
    require(size == shorter[i] || size == 1 || shorter[i] == 1, "the shapes ", a, " and ", b,
            " do not broadcast");
    if (size == 1) size = shorter[i];
  }
  return dims;
}

inline Shapes broadcast_shape(const Site& at) {
  Dims dims;
  for (size_t i = 0; i < at.node.inputs.size(); ++i) dims = broadcast(dims, at.input(i));
  return dims;
}

inline int64_t axis_of(const Dims& x, int64_t axis) {
  require(axis < int64_t(x.size()), "shape ", x, " has no axis ", axis);
  return axis;
}

inline Shapes rows_shape(const Site& at) {
  axis_of(at.input(0), 0);
  return at.input(0);
}

inline const Dims& images_in(const Site& at) {
  const Dims& x = at.input(0);
  require(x.size() == 4 && x[2] > 0 && x[3] > 0, "x must be images of shape [N, C, H, W], got ", x);
  return x;
}

inline void check_rows(const Dims& x, int64_t columns) {
  require(!x.empty() && x.back() == columns, "x must have ", columns,
          " numbers along its last axis, got shape ", x);
}

// For a dense view, whose last axis may lie anywhere in memory: it is a stack of planes, in which
// that axis runs down and neighbours in memory across. Calls body(plane, its columns) over all
// threads.
template <class Body>
void by_planes(const View& x, const Body& body) {
  in_parallel(x.count() / x.dims.back(), kMove * x.count(),
              [&](Range items) { for_each_group(items, x.steps.back(), body); });
}

// Of a node that slides a window.
inline ConvOptions window_options(const Node& node, const Dims& dilations, bool same_padding) {
  const auto list = [](const Dims& dims) { return std::vector<int>(dims.begin(), dims.end()); };
  return {list(node.integers("strides")), list(node.integers("pads")), list(dilations),
          same_padding};
}

}  // namespace paddle_ext::network
