// The ops that only move elements, of any type. Most make a new view, and no step.
#pragma once

#include <numeric>

#include "network/ops/rules.h"

namespace paddle_ext::network::moves {

// Paddle's rules. A 0 stands for x's own size along that axis, unless x is empty: then it is a
// size, and a -1 takes what the other sizes leave of x's, leaving out every 0.
inline Shapes reshape_shape(const Site& at) {
  const Dims &x = at.input(0), asked = at.sizes_from(1);
  const auto zeros = [](const Dims& dims) { return std::count(dims.begin(), dims.end(), 0); };
  const auto without_zeros = [](Dims dims) {
    std::replace(dims.begin(), dims.end(), 0, 1);
    return count_elements(dims);
  };
  Dims dims = asked;
  const auto free = std::find(dims.begin(), dims.end(), -1);
  if (zeros(x) == 0 || (free != dims.end() && zeros(dims) > zeros(x))) {
    for (size_t axis = 0; axis < std::min(x.size(), dims.size()); ++axis) {
      if (dims[axis] == 0) dims[axis] = x[axis];
    }
  }
  if (free != dims.end()) {
    *free = 1;
    *free = zeros(x) > zeros(dims) ? 0 : without_zeros(x) / without_zeros(dims);
  }
  require(count_elements(dims) == count_elements(x), "shape ", x, " cannot become ", asked);
  return dims;
}

// When a copy is needed, images stay channels-last if they can, as after a channel shuffle.
inline View reshaped(const View& x, const Dims& dims, Layout& layout) {
  if (const std::optional<View> view = x.reshaped(dims)) return *view;
  const bool stays = dims.size() == 4 && x.order().back() + 1 != int64_t(x.dims.size()) &&
                     View::dense(0, x.type, dims, kChannelsLast).reshaped(x.dims);
  const View out = layout.temporary(dims, stays ? kChannelsLast : plain_order(dims.size()), x.type);
  layout.add_copy(x, out.reshaped(x.dims).value());
  return out;
}

inline Views reshape(const Site& at, Layout& layout) {
  return reshaped(layout.input(0), at.result(), layout);
}

// As in Paddle, each of the axes goes only if its size is 1.
inline Shapes drop_ones_shape(const Site& at) {
  const Dims &x = at.input(0), axes = at.node.integers("axes");
  Dims dims;
  for (int64_t axis = 0; axis < int64_t(x.size()); ++axis) {
    if (x[axis] != 1 || !std::count(axes.begin(), axes.end(), axis)) dims.push_back(x[axis]);
  }
  return dims;
}

inline Shapes transpose_shape(const Site& at) {
  const Dims &x = at.input(0), order = at.node.integers("order");
  Dims dims = plain_order(x.size());
  require(std::is_permutation(order.begin(), order.end(), dims.begin(), dims.end()), order,
          " is not an order of the axes of ", x);
  for (size_t i = 0; i < x.size(); ++i) dims[i] = x[order[i]];
  return dims;
}

inline Views transpose(const Site& at, Layout& layout) {
  return layout.input(0).transposed(at.node.integers("order"));
}

// The first index that a slice takes, and how many: Python's rules, for a positive step.
inline std::pair<int64_t, int64_t> taken(int64_t size, Range bounds, int64_t step, bool picks) {
  const auto index = [=](int64_t i) { return std::clamp<int64_t>(i < 0 ? i + size : i, 0, size); };
  const auto [begin, end] = bounds;
  // Paddle reads x[i] as the slice from i to i + 1, which for -1 ends at 0.
  if (picks) {
    require(begin >= -size && begin < size, "index ", begin, " is out of range for a size of ",
            size);
    return {index(begin), 1};
  }
  return {index(begin), std::max<int64_t>(ceil_div(index(end) - index(begin), step), 0)};
}

inline std::pair<int64_t, int64_t> taken_by(const Site& at) {
  return taken(at.input(0)[axis_of(at.input(0), at.node.integer("axis"))], {at.size(1), at.size(2)},
               at.node.integer("step"), at.node.integer("picks"));
}

inline Shapes slice_shape(const Site& at) {
  Dims dims = at.input(0);
  const int64_t count = taken_by(at).second;
  dims[at.node.integer("axis")] = count;
  return dims;
}

inline Views slice(const Site& at, Layout& layout) {
  const auto [first, count] = taken_by(at);
  return layout.input(0).sliced(at.node.integer("axis"), first, count, at.node.integer("step"));
}

inline Shapes expand_shape(const Site& at) {
  Dims dims = at.sizes_from(1);
  std::replace(dims.begin(), dims.end(), -1, 1);
  count_elements(dims);
  return broadcast(at.input(0), dims);
}

inline Views expand(const Site& at, Layout& layout) {
  return layout.input(0).broadcast(at.result());
}

inline Dims side_by_side(Dims dims, const Dims& next, int64_t axis) {
  Dims part = next;
  const int64_t own = dims[axis_of(dims, axis)];
  const int64_t length = std::exchange(part[axis_of(part, axis)], own);
  require(part == dims, "the shapes ", dims, " and ", next, " may differ only along axis ", axis);
  dims[axis] += length;
  return dims;
}

inline Shapes concat_shape(const Site& at) {
  Dims dims = at.input(0);
  const int64_t axis = axis_of(dims, at.node.integer("axis"));
  for (size_t i = 1; i < at.node.inputs.size(); ++i) dims = side_by_side(dims, at.input(i), axis);
  return dims;
}

// An input that Layout::result placed inside this concat needs no copy.
inline Views concat(const Site& at, Layout& layout) {
  const size_t parts = at.node.inputs.size(), axis = at.node.integer("axis");
  size_t largest = 0;
  for (size_t i = 1; i < parts; ++i) {
    if (at.input(i)[axis] > at.input(largest)[axis]) largest = i;
  }
  const View out = layout.result(layout.input(largest).order());
  for (int64_t i = 0, first = 0; i < int64_t(parts); first += at.input(i++)[axis])
    layout.add_copy(layout.input(i), out.sliced(axis, first, at.input(i)[axis]));
  return out;
}

// They are an attribute, or else sizes.
inline Dims pads_of(const Site& at) { return at.node.integers("pads") + at.sizes_from(1); }

inline Shapes pad_shape(const Site& at) {
  Dims dims = at.input(0);
  const Dims pads = pads_of(at);
  require(pads.size() == 2 * dims.size() &&
              std::all_of(pads.begin(), pads.end(), [](int64_t pad) { return pad >= 0; }),
          "it needs two pads, from 0 up, for each axis of ", dims, ", got ", pads);
  for (size_t i = 0; i < dims.size(); ++i) dims[i] += pads[2 * i] + pads[2 * i + 1];
  return dims;
}

inline Views pad(const Site& at, Layout& layout) {
  const View &x = layout.input(0), out = layout.result(x.order());
  const Dims pads = pads_of(at);
  View inner = out;
  for (size_t axis = 0; axis < x.dims.size(); ++axis) {
    const int64_t before = pads[2 * axis], after = pads[2 * axis + 1];
    layout.add_fill(at.node.number("value"), inner.sliced(axis, 0, before));
    layout.add_fill(at.node.number("value"), inner.sliced(axis, before + x.dims[axis], after));
    inner = inner.sliced(axis, before, x.dims[axis]);
  }
  layout.add_copy(x, inner);
  return out;
}

enum Edge { kReflect, kReplicate, kCircular };

inline Shapes pad_edges_shape(const Site& at) {
  const Shapes shape = pad_shape(at);
  const Dims &x = at.input(0), pads = pads_of(at);
  const int64_t mode = at.node.integer("mode");
  for (size_t i = 0; i < pads.size(); ++i) {
    const int64_t size = x[i / 2],
                  most = mode == kReplicate && size > 0 ? pads[i] : size - (mode == kReflect);
    require(pads[i] == 0 || pads[i] <= most, "shape ", x, " is too small for the pads ", pads);
  }
  return shape;
}

// Axis by axis, each margin is a copy of what is already in place.
inline Views pad_edges(const Site& at, Layout& layout) {
  const View &x = layout.input(0), out = layout.result(x.order());
  const Dims pads = pads_of(at);
  const int64_t mode = at.node.integer("mode");
  const auto inner_from = [&](size_t first) {
    View inner = out;
    for (size_t i = first; i < x.dims.size(); ++i) inner = inner.sliced(i, pads[2 * i], x.dims[i]);
    return inner;
  };
  layout.add_copy(x, inner_from(0));
  for (size_t axis = 0; axis < x.dims.size(); ++axis) {
    const View whole = inner_from(axis + 1);
    const int64_t before = pads[2 * axis], end = before + x.dims[axis];
    const int64_t sources[][3] = {
        {2 * before, end - 2, -1}, {before, end - 1, 0}, {end - before, before, 1}};
    for (int side : {0, 1}) {
      const int64_t count = pads[2 * axis + side];
      layout.add_copy(whole.sliced(axis, sources[mode][side], count, sources[mode][2]),
                      whole.sliced(axis, side * end, count));
    }
  }
  return out;
}

inline constexpr Op kOps[] = {
    {"reshape", "xs*>x", "", reshape_shape, reshape},
    {"drop_ones", "x>x", "axes:n*", drop_ones_shape, reshape},
    {"transpose", "x>x", "order:n*", transpose_shape, transpose},
    {"slice", "xss>x", "axis:n step:p picks?b", slice_shape, slice},
    {"expand", "xs*>x", "", expand_shape, expand},
    {"concat", "xx*>x", "axis:n", concat_shape, concat, nullptr, Op::kJoins},
    {"pad", "ts*>t", "value:f pads:w*", pad_shape, pad},
    {"pad_edges", "ts*>t", "mode:reflect|replicate|circular pads:w*", pad_edges_shape, pad_edges},
};

}  // namespace paddle_ext::network::moves
