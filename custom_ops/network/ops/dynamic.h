// Eager ops whose sizes or places depend on data, and so cannot be planned.
#pragma once

#include "cpu/logic/logic.h"
#include "network/ops/moves.h"

namespace paddle_ext::network::dynamic {

// The views are of buffers 0 and 1.
inline void copy(const Tensor& source, const View& from, const Tensor& target, const View& to) {
  if (to.count() == 0) return;
  cpu::poll_interrupt(kMove * to.count());
  copy_step(from, to)({source.data, target.data});
}

inline Each<Tensor> read_size(const Site& at, Tensors& in) {
  const int64_t index = at.node.integer("index");
  require(index < in[0].count(), "shape ", in[0].dims, " has no element ", index);
  return Tensor::size(with_type(in[0].type, [&](auto zero) {
    return cpu::converted<int64_t>(in[0].as<decltype(zero)>()[index]);
  }));
}

// The node's inputs from `first` on are a begin and an end for each of its axes.
inline View part_of(View x, const Site& at, size_t first) {
  const Dims axes = at.node.integers("axes"), steps = at.node.integers("steps"),
             picks = at.node.integers("picks");
  require(steps.size() == axes.size() && picks.size() == axes.size() &&
              at.node.inputs.size() == first + 2 * axes.size(),
          "it needs two bounds, a step and a pick for each axis");
  for (size_t i = 0; i < axes.size(); ++i) {
    const auto [begin, count] =
        moves::taken(x.dims[axis_of(x.dims, axes[i])],
                     {at.size(first + 2 * i), at.size(first + 2 * i + 1)}, steps[i], picks[i]);
    x = x.sliced(axes[i], begin, count, steps[i]);
  }
  return x;
}

inline Each<Tensor> read_slice(const Site& at, Tensors& in) {
  const View part = part_of(in[0].view(0), at, 1);
  const Tensor out = Tensor::of(part.type, part.dims);
  copy(in[0], part, out, out.view(1));
  return out;
}

// In place if it can be, so that filling a buffer step by step takes linear time.
inline Each<Tensor> write_slice(const Site& at, Tensors& in) {
  const Tensor &x = in[0], &values = in[1];
  const View part = part_of(x.view(1), at, 2);
  require(broadcast(values.dims, part.dims) == part.dims, "values of shape ", values.dims,
          " do not fit a slice of shape ", part.dims);
  const Tensor out = x.owner.use_count() == 1 ? x : Tensor::of(x.type, x.dims);
  if (out.owner != x.owner) copy(x, x.view(0), out, out.view(1));
  copy(values, values.view(0).broadcast(part.dims), out, part);
  return out;
}

// A row of indices for each element that is true.
inline Each<Tensor> nonzero(const Site& at, Tensors& in) {
  require(at.result_type() == Type::kInt64, "its result is int64");
  const Dims& dims = in[0].dims;
  const uint8_t* const flags = in[0].as<uint8_t>();
  const int64_t count = in[0].count(), rank = dims.size();
  const Tensor out = Tensor::of(Type::kInt64, {count - std::count(flags, flags + count, 0), rank});
  int64_t* row = out.as<int64_t>();
  for (int64_t place = 0; place < count; ++place) {
    if (!flags[place]) continue;
    for (int64_t axis = rank, rest = place; axis-- > 0; rest /= dims[axis])
      row[axis] = rest % dims[axis];
    row += rank;
  }
  return out;
}

inline constexpr Op kOps[] = {
    eager("read_size", "a>s", "index:n", read_size),
    eager("read_slice", "xs*>x", "axes:n* steps:p* picks:b*", read_slice),
    eager("write_slice", "xxs*>x", "axes:n* steps:p* picks:b*", write_slice),
    eager("nonzero", "b>i", "", nonzero),
};

}  // namespace paddle_ext::network::dynamic
