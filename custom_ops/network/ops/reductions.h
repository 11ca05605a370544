// Sums, means and extremes along some axes, which stay with size 1.
#pragma once

#include <cmath>

#include "cpu/norm/rows.h"
#include "network/ops/moves.h"

namespace paddle_ext::network::reductions {

using cpu::Reduction;

inline Dims reduced_shape(const Site& at, bool needs_a_number) {
  Dims dims = at.input(0);
  for (int64_t axis : at.node.integers("axes")) {
    require(dims[axis_of(dims, axis)] > 0 || !needs_a_number, "axis ", axis, " of shape ", dims,
            " is empty");
    dims[axis] = 1;
  }
  return dims;
}

// x is `out` with one more axis, the last, which is reduced.
inline Step step(Reduction reduction, const View& x, const View& out) {
  View first = x;
  first.dims.pop_back(), first.steps.pop_back();
  return [reduction, nest = Nest{out, first}, count = x.dims.back(),
          step = x.steps.back()](const Buffers& buffers) {
    nest.run(buffers, kMove * count, [&](const Nest::Block& block) {
      const cpu::Matrix from = block.of(1);
      const int64_t columns = block.extent.columns;
      for (int64_t row = 0; row < block.extent.rows; ++row) {
        float* const to = block.of(0).row(row);
        if (step == 1) {
          cpu::reduce_rows(reduction, {from.row(row), from.column_step}, to, {columns, count});
        } else if (from.column_step == 1) {
          cpu::reduce_columns(reduction, {from.row(row), step}, to, {count, columns});
        } else {
          for (int64_t i = 0; i < columns; ++i)
            cpu::reduce_columns(reduction, {&from.at(row, i), step}, to + i, {count, 1});
        }
      }
    });
  };
}

// Into how many equal parts to cut the pixels of a pool such as squeeze-excite's. Threads then
// reduce the parts that they have just made. The cut depends on neither their number nor the batch.
inline int64_t count_parts(int64_t count) {
  constexpr int64_t kMostParts = 32, kLeastSize = 64;
  int64_t parts = std::clamp<int64_t>(count / kLeastSize, 1, kMostParts);
  while (count % parts) --parts;
  return parts;
}

inline View reduce(Reduction reduction, const Site& at, Layout& layout) {
  const View& source = layout.input(0);
  const Dims& dims = at.result();
  Order kept, reduced;
  Dims sizes;
  for (int64_t axis : source.order())
    (dims[axis] == source.dims[axis] ? kept : reduced).push_back(axis);
  for (int64_t axis : kept) sizes.push_back(dims[axis]);
  const View out = layout.result(reduced + kept);
  if (source.count() == 0) {
    layout.add_fill(reduction == Reduction::kMean ? NAN : 0, out);
    return out;
  }
  const int64_t count = source.count() / out.count();
  View x = moves::reshaped(source.transposed(kept + reduced), sizes + Dims{count}, layout);
  if (const int64_t parts = count_parts(count); parts > 1 && x.steps.back() > 1) {
    const View cut = *x.reshaped(sizes + Dims{parts, count / parts});
    x = layout.temporary(sizes + Dims{parts}, x.order());
    layout.add_step(step(reduction, cut, x), {x, cut});
  }
  layout.add_step(step(reduction, x, *out.transposed(kept + reduced).reshaped(sizes)), {out, x});
  return out;
}

template <Reduction kReduction>
constexpr Op reduction(const char* name) {
  const auto shape = [](const Site& at) -> Shapes {
    return reduced_shape(at, kReduction == Reduction::kMax || kReduction == Reduction::kMin);
  };
  const auto plan = [](const Site& at, Layout& layout) -> Views {
    return reduce(kReduction, at, layout);
  };
  return {name, "t>t", "axes:n*", shape, plan};
}

// The gradient of a broadcast: x summed down to the shape that its sizes give.
inline Shapes sum_to_shape(const Site& at) {
  const Dims dims = at.sizes_from(1);
  require(dims.size() == at.input(0).size() && broadcast(dims, at.input(0)) == at.input(0),
          "shape ", at.input(0), " is no broadcast of ", dims);
  return dims;
}

inline Views sum_to(const Site& at, Layout& layout) {
  return at.result() == at.input(0) ? layout.input(0) : reduce(Reduction::kSum, at, layout);
}

inline constexpr Op kOps[] = {
    reduction<Reduction::kSum>("sum"),
    reduction<Reduction::kMean>("mean"),
    reduction<Reduction::kMax>("max"),
    reduction<Reduction::kMin>("min"),
    {"sum_to", "ts*>t", "", sum_to_shape, sum_to},
};

}  // namespace paddle_ext::network::reductions
